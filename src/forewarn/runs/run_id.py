"""Generate and validate run IDs."""

import os
import uuid
from datetime import UTC, datetime

from forewarn.core.config_types import validate_name
from forewarn.core.errors import build_invalid_value_error
from forewarn.steps import RUN_VARIABLE


def generate_run_id() -> str:
    """Return a unique run ID that sorts by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"


def resolve_run_id(run_id: str) -> str:
    """Return the validated `run_id`, or a generated ID if it is empty.

    The result is empty if `RUN_VARIABLE` is set and `run_id` is empty or equal to it, so that the plan is reusable.
    """
    environment_run_id = os.environ.get(RUN_VARIABLE)
    if environment_run_id and run_id in ("", environment_run_id):
        return ""
    try:
        return validate_name(run_id or generate_run_id())
    except ValueError as error:
        raise build_invalid_value_error("run_id", run_id, str(error)) from None
