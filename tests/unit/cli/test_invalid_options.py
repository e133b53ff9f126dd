"""Tests of the validation of option values before the pipeline starts."""

import pytest

from support.cli_errors import assert_input_error
from support.harness import run_cli_in_process


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        (["--horizon", "soon"], ["--horizon", "'soon'", "such as 7d"]),
        (["--horizn", "7d"], ["--horizn", "forewarn train --help"]),
        (["--engine", "flink"], ["--engine", "'embedded' or 'spark'"]),
        (["--models", "rf,xgb"], ["--models", "'xgb'", "gbdt"]),
        (["--workers", "0"], ["--workers", "1"]),
        (["--name", "../up"], ["--name", "letters"]),
        (["--config", "absent.yaml"], ["--config absent.yaml", "Check the path"]),
        (["--out", "/dev/null/out"], ["--out", "Name a writable directory"]),
        (["--store", "/dev/null/store"], ["--store", "Name a writable directory"]),
    ],
    ids=lambda value: value[0],
)
def test_train_rejects_invalid_option(fleet, options, fragments):
    assert_input_error(run_cli_in_process("train", fleet, *options), *fragments)
