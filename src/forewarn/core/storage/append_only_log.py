"""An append-only log of records in write order, which supports concurrent writers."""

import re
import uuid
from dataclasses import dataclass

from forewarn.core import storage
from forewarn.core.records import Record
from forewarn.core.storage.formats import read_record

# Format 1 numbered its records by the clock, in nanoseconds.
_NUMBER_WIDTH = 19


@dataclass(frozen=True)
class AppendOnlyLog[RecordT: Record]:
    """An append-only log of `record_type` in `directory`, with files named by sequence number, random ID and tag."""

    directory: str
    record_type: type[RecordT]

    def append_record(self, record: RecordT, tag: str = "", keep_count: int | None = None) -> None:
        """Append `record` with the suffix `tag`. If `keep_count` is set, retain only the last `keep_count` records."""
        uris = self.list_uris()
        sequence_number = _parse_sequence_number(uris[-1]) + 1 if uris else 1
        file_name = f"{sequence_number:0{_NUMBER_WIDTH}d}-{uuid.uuid4().hex[:12]}{tag}.json"
        storage.create_file_if_absent(f"{self.directory}/{file_name}", record.model_dump_json().encode())
        if keep_count is not None:
            for uri in uris[: max(len(uris) + 1 - keep_count, 0)]:
                storage.remove_file(uri)

    def list_uris(self, tag: str = "") -> list[str]:
        """Return the URIs of the records whose name ends with `tag`, oldest first."""
        pattern = re.compile(rf"/\d+-(?=[^/]*$).*{re.escape(tag)}\.json$")
        return sorted(filter(pattern.search, storage.list_files(self.directory)), key=_parse_sequence_number)

    def read_record(self, uri: str) -> RecordT:
        """Return the record at `uri`."""
        return read_record(self.record_type, uri)

    def read_all_records(self) -> list[RecordT]:
        """Return all records, oldest first."""
        return [self.read_record(uri) for uri in self.list_uris()]

    def read_last_record(self) -> RecordT | None:
        """Return the newest record, or None if the log is empty."""
        uris = self.list_uris()
        return self.read_record(uris[-1]) if uris else None


def _parse_sequence_number(uri: str) -> int:
    return int(uri.rpartition("/")[2].partition("-")[0])
