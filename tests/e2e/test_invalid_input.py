"""Tests of the exit code and error message of `forewarn train` on invalid input."""

import gzip
import json
import os
import shutil

import pytest

from support.cli_errors import assert_input_error
from support.harness import run_cli

pytestmark = pytest.mark.slow

HEALTHY_CSV = "date,serial_number,failure,smart_5_raw\n" + "".join(
    f"2024-01-01,A{index},0,{index}\n" for index in range(500)
)


def test_train_rejects_missing_path(tmp_path):
    result = run_cli("train", tmp_path / "absent")
    assert_input_error(result, tmp_path / "absent", "does not exist", "Check the path")


def test_train_rejects_empty_directory(tmp_path):
    assert_input_error(run_cli("train", tmp_path), tmp_path, "holds no data files", "Put .csv")


def test_train_rejects_file_without_asset_column(tmp_path):
    (tmp_path / "good.csv").write_text(HEALTHY_CSV)
    (tmp_path / "odd.csv").write_text(HEALTHY_CSV.replace("serial_number", "disk"))
    assert_input_error(run_cli("train", tmp_path), "odd.csv", "'serial_number'", "`fleet.asset`")


def test_train_rejects_truncated_gzip(tmp_path):
    (tmp_path / "good.csv").write_text(HEALTHY_CSV)
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(HEALTHY_CSV.encode())[:1000])
    assert_input_error(run_cli("train", tmp_path), "cut.csv.gz", "truncated", "Fetch it again")


def test_train_without_failures_stops_at_validation_and_writes_report(tmp_path):
    output_directory = tmp_path / "out"
    (tmp_path / "healthy.csv").write_text(HEALTHY_CSV)
    output_directory.mkdir()
    (output_directory / "summary.json").write_text(
        json.dumps({"run_id": "earlier", "winner": "rf", "deployed": True, "reason": "", "models": {}})
    )
    result = run_cli("train", tmp_path / "healthy.csv", "--out", output_directory)
    assert_input_error(result, "healthy.csv has no failures", "Add days", output_directory / "report.html")
    assert "  prepare" not in result.stderr
    assert "healthy.csv has no failures" in (output_directory / "report.html").read_text()
    assert json.loads((output_directory / "validation.json").read_text())["passed"] is False
    assert not (output_directory / "summary.json").exists()


def test_train_rejects_spark_engine_without_java(fleet, tmp_path):
    for program in ("sh", "mktemp"):
        (tmp_path / program).symlink_to(shutil.which(program))
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
    result = run_cli("train", fleet, "--engine", "spark", env=environment | {"PATH": str(tmp_path)})
    assert_input_error(result, "needs Java", "--engine embedded")
