"""Compute the fleet's current time that a delivery confirms, and the as-of time of a scoring run."""

import pyarrow.compute as pc

from forewarn.core.time import MAX_TIME_S, TimeAxis
from forewarn.history.current_time import (
    LONG_GAP_S,
    MIN_FLEET_FRACTION_AFTER_GAP,
    count_typical_assets,
    find_current_time,
    get_day_s,
)
from forewarn.history.incoming import IncomingData
from forewarn.history.snapshot import History
from forewarn.history.transaction import Transaction


def find_confirmed_time_s(
    transaction: Transaction, incoming_data: IncomingData, as_of_s: int | None
) -> int | None:
    """Return the new current time of the fleet that `incoming_data` confirms, or None if there is none.

    If `as_of_s` is set, the result is the earlier of `as_of_s` and the last reading time on its day. Otherwise it is
    the end time of `incoming_data`, if the new readings start within `silent_after_s` of the current time and end less
    than `LONG_GAP_S` after it.
    """
    current_time_s, config = transaction.state.current_time_s, transaction.state.config
    if current_time_s is None:
        return None
    later_day_statistics = incoming_data.day_statistics.filter(pc.field("last_s") > current_time_s)
    if not len(later_day_statistics):
        return None
    if as_of_s is not None:
        last_reading_times_s = later_day_statistics.filter(pc.field("day_s") == get_day_s(as_of_s))[
            "last_s"
        ].to_pylist()
        return min(as_of_s, *last_reading_times_s) if last_reading_times_s else None
    data_end_s = find_current_time(incoming_data.day_statistics, config) or current_time_s
    is_continuation = later_day_statistics["first_s"][0].as_py() - current_time_s <= config.silent_after_s
    return data_end_s if is_continuation and 0 < data_end_s - current_time_s < LONG_GAP_S else None


def choose_as_of_time_s(
    history: History, incoming_data: IncomingData, min_history_s: int, *, prefer_data_end: bool
) -> int:
    """Return the end time of `incoming_data` if it is accepted as the as-of time, else the current time of `history`.

    An end time that is `LONG_GAP_S` or more after the current time is accepted only if the new readings span
    `min_history_s` and their last day has `MIN_FLEET_FRACTION_AFTER_GAP` of the typical asset count. If
    `prefer_data_end` is true, any end time is accepted. If the time axis is not `DATES`, the result is `MAX_TIME_S`.
    """
    config, current_time_s = history.state.config, history.current_time_s or 0
    if config.clock is not TimeAxis.DATES:
        return MAX_TIME_S
    data_end_s = find_current_time(incoming_data.day_statistics, config)
    if data_end_s is None:
        return current_time_s
    if prefer_data_end or 0 < data_end_s - current_time_s < LONG_GAP_S:
        return data_end_s
    later_day_statistics = incoming_data.day_statistics.filter(
        (pc.field("day_s") > current_time_s) & (pc.field("day_s") <= data_end_s)
    )
    if not len(later_day_statistics):
        return current_time_s
    min_asset_count = MIN_FLEET_FRACTION_AFTER_GAP * count_typical_assets(
        history.day_statistics, current_time_s
    )
    has_min_asset_count = later_day_statistics["asset_count"][-1].as_py() >= min_asset_count
    has_min_history = data_end_s - later_day_statistics["first_s"][0].as_py() >= max(min_history_s, 1)
    return data_end_s if has_min_history and has_min_asset_count else current_time_s
