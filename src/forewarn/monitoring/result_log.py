"""Read and publish monitoring results. The champion's results are also appended to a log for the web page."""

from forewarn.core.storage import layout
from forewarn.core.storage.append_only_log import AppendOnlyLog
from forewarn.core.storage.formats import read_record
from forewarn.history.snapshot import open_history
from forewarn.monitoring.results import MonitoringResult
from forewarn.registry.model_registry import ModelRegistry


def read_run_result(results_uri: str) -> MonitoringResult:
    """Return the monitoring result in the run directory `results_uri`."""
    return read_record(MonitoringResult, f"{results_uri}/drift.json")


def publish_monitoring_result(
    result: MonitoringResult, store_uri: str, has_explicit_as_of: bool = False
) -> bool:
    """Append `result` to its fleet's log, and return whether it was appended.

    `result` is skipped if its version is not the champion. It is also skipped if its `as_of_s` precedes that of the
    latest result, provided that `has_explicit_as_of` is true or the history has later readings.
    """
    previous_result, champion = (
        read_latest_monitoring_result(store_uri, result.name),
        ModelRegistry(store_uri, result.name).get_champion(),
    )
    if not champion or champion.number != result.version:
        return False
    # The previous result may come from a file with a mistyped year, which the history's current time ignores.
    is_retrospective = has_explicit_as_of or result.as_of_s < (
        open_history(store_uri, result.name).current_time_s or 0
    )
    if previous_result and result.as_of_s < previous_result.as_of_s and is_retrospective:
        return False
    _open_result_log(store_uri, result.name).append_record(
        result, f"-{result.as_of_s}", layout.RETAINED_RUN_COUNT
    )
    return True


def read_latest_monitoring_result(store_uri: str, name: str) -> MonitoringResult | None:
    """Return the last published result of the fleet `name`, or None if there is none."""
    return _open_result_log(store_uri, name).read_last_record()


def read_first_result_as_of(store_uri: str, name: str, as_of_s: int) -> MonitoringResult | None:
    """Return the first published result whose data ends at `as_of_s`, or None if there is none."""
    log = _open_result_log(store_uri, name)
    return next(map(log.read_record, log.list_uris(f"-{as_of_s}")), None)


def _open_result_log(store_uri: str, name: str) -> AppendOnlyLog[MonitoringResult]:
    return AppendOnlyLog(f"{layout.get_fleet_directory(store_uri, name)}/drift", MonitoringResult)
