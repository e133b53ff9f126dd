"""Tests of the exports of `forewarn`, and of their shared input and error handling."""

import inspect
from pathlib import Path

import pandas as pd
import pytest

import forewarn
from forewarn import InputError
from forewarn.api.inputs import stage_data
from forewarn.api.training import copy_results_on_exit
from support.errors import raises_error


@pytest.mark.parametrize("name", forewarn.__all__)
def test_public_name_is_importable_and_documented(name):
    exported_object = getattr(forewarn, name)
    assert inspect.signature(exported_object)
    assert exported_object.__doc__


def test_staged_dataframes_exist_only_inside_the_context():
    with stage_data({"readings": pd.DataFrame({"value": [1, "n/a"]})}) as (path,):
        assert Path(path).name == "readings.parquet"
        assert pd.read_parquet(path)["value"].tolist() == ["1", "n/a"]
    assert not Path(path).exists()


def test_input_error_keeps_its_code_when_the_report_path_is_added(tmp_path):
    (tmp_path / "report.html").write_text("")
    with (
        raises_error("no_failures", f"{tmp_path}/report.html", error_type=InputError),
        copy_results_on_exit(str(tmp_path), None),
    ):
        raise InputError("The data has no failures.", code="no_failures")
