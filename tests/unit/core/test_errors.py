"""Tests of the propagation of an error's type and code from a step's process to the caller."""

import pytest

from forewarn import ForewarnError, InputError
from forewarn.steps import EVENTS_VARIABLE, StepEvent, build_run_error, running


@pytest.mark.parametrize(
    ("step_error", "expected_type", "expected_code"),
    [
        (InputError("No column x.", code="missing_column"), InputError, "missing_column"),
        (ForewarnError("No response.", code="storage_unreachable"), ForewarnError, "storage_unreachable"),
        (ZeroDivisionError("division by zero"), ForewarnError, "step_failed"),
    ],
)
def test_run_error_has_code_of_step_error(step_error, expected_type, expected_code, tmp_path, monkeypatch):
    events_path = tmp_path / "events"
    monkeypatch.setenv(EVENTS_VARIABLE, str(events_path))
    with pytest.raises(type(step_error)), running("ingest"):
        raise step_error
    events = [StepEvent.model_validate_json(line) for line in events_path.read_text().splitlines()]
    run_error = build_run_error(events, "The run failed", "See the log")
    assert (type(run_error), run_error.code) == (expected_type, expected_code)
    assert str(step_error).rstrip(".") in str(run_error)


def test_run_error_without_step_error_uses_default_cause():
    run_error = build_run_error([], "The run failed.", "See the log")
    assert (str(run_error), run_error.code) == ("The run failed. See the log", "run_failed")
