"""Tests of the conversion cache's grouping of overlapping chunks, and of its file digests."""

import os
import time

import pytest

from forewarn.core import storage
from forewarn.data.conversion_cache import ReadingChunk, group_overlapping_chunks
from forewarn.data.sources import digests


def test_only_chunks_with_common_times_and_assets_are_grouped():
    ranges_by_path = {"a": ((0, 9), "AC"), "b": ((1, 2), "CD"), "c": ((5, 6), "EF"), "d": ((10, 10), "AF")}
    chunks = [
        ReadingChunk(
            path=path, row_count=1, size_bytes=1, time_range_s=time_range_s, asset_range=tuple(asset_range)
        )
        for path, (time_range_s, asset_range) in ranges_by_path.items()
    ]
    assert [[chunk.path for chunk in group] for group in group_overlapping_chunks(chunks)] == [
        ["a", "b"],
        ["c"],
        ["d"],
    ]


def test_digest_is_cached_until_content_changes_even_with_same_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_MIN_FILE_AGE_NS", 0)
    (path := tmp_path / "d.csv").write_text("1")
    file_stat, original_digests = path.stat(), digests.compute_file_digests([str(path)], f"{tmp_path}/store")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "compute_digest", lambda uri: pytest.fail("the digest was recomputed"))
        assert digests.compute_file_digests([str(path)], f"{tmp_path}/store") == original_digests
    time.sleep(0.05)
    path.write_text("2")
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    assert digests.compute_file_digests([str(path)], f"{tmp_path}/store") != original_digests
