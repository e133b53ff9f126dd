"""Encode a ranking as CSV, JSON or Parquet."""

from collections.abc import Callable
from pathlib import PurePath

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from forewarn import tables
from forewarn.core.errors import InputError
from forewarn.scoring.ranking import convert_to_records, format_time_column


def encode_csv(table: pa.Table) -> bytes:
    """Return `table` as CSV. Text that a spreadsheet would run as a formula is prefixed with an apostrophe."""
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            table = table.set_column(
                index, field, pc.replace_substring_regex(table[index], r"^([=+\-@\t\r])", r"'\1")
            )
    sink = pa.BufferOutputStream()
    pacsv.write_csv(format_time_column(table), sink, pacsv.WriteOptions(quoting_header="none"))
    return bytes(sink.getvalue())


def encode_json(table: pa.Table) -> bytes:
    """Return `table` as a JSON array of objects."""
    return msgspec.json.encode(convert_to_records(table))


def get_encoder(output_path: str) -> Callable[[pa.Table], bytes]:
    """Return the encoder for the suffix of `output_path`. Raises InputError for an unsupported one."""
    encoders = {".csv": encode_csv, ".parquet": tables.encode_parquet, ".json": encode_json}
    suffix = PurePath(output_path).suffix.lower()
    if suffix not in encoders:
        raise InputError(
            f"--out {output_path} has no supported extension. End the name in .csv, .parquet or .json.",
            code="unsupported_format",
        )
    return encoders[suffix]
