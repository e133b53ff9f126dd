"""Describe in text how one signal's window differs from the reference windows."""

import warnings
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from forewarn.core.types import FeatureMatrix, Floats
from forewarn.features.columns import FeatureColumns
from forewarn.scoring.explanation.feature_text import format_number

# In standard deviations from the reference median.
_MIN_UNUSUAL_DEVIATION = 2.5


class _Statistic(IntEnum):
    """The index of each statistic in the result of `_compute_statistics`."""

    LAST_VALUE = 0
    RECENT_MEAN = 1
    TREND = 2
    VOLATILITY = 3


@dataclass(frozen=True)
class WindowStatistics:
    """The median and standard deviation of each window statistic of one signal, over the reference rows."""

    medians: Floats
    standard_deviations: Floats

    @classmethod
    def from_windows(cls, windows: FeatureMatrix) -> Self:
        """Return the statistics of the (rows, steps) reference `windows`."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            statistics = _compute_statistics(windows)
            return cls(np.nanmedian(statistics, axis=1), np.nanstd(statistics, axis=1))


def describe_window(
    label: str,
    window: FeatureMatrix,
    asset_level: float,
    reference: WindowStatistics,
    columns: FeatureColumns,
    *,
    is_relative: bool,
    is_cause: bool,
) -> str:
    """Return the description of the statistic of `window` that deviates most from `reference`.

    Args:
        window: The signal's values from newest to oldest, minus `asset_level`.
        is_relative: Whether the detector's input is only the signal's changes, so that its level is ignored.
        is_cause: Whether the signal contributes to a flagged score.
    """
    if np.isnan(window[0]):
        return f"{label} has stopped reporting"
    statistics = _compute_statistics(window[None])[:, 0]
    deviations = np.nan_to_num(
        np.abs(statistics - reference.medians) / np.maximum(reference.standard_deviations, 1e-12)
    )
    if is_relative:
        deviations[[_Statistic.LAST_VALUE, _Statistic.RECENT_MEAN]] = 0
    selected_statistic = _Statistic(int(deviations.argmax()))
    # A sustained level shift is the simplest description, so it takes precedence if it is significant.
    if deviations[_Statistic.RECENT_MEAN] >= max(_MIN_UNUSUAL_DEVIATION, deviations.max() / 2):
        selected_statistic = _Statistic.RECENT_MEAN

    last_value, recent_mean, trend, volatility = statistics
    last_value, recent_mean = last_value + asset_level, recent_mean + asset_level
    medians = reference.medians + asset_level * np.array([1, 1, 0, 0])
    recent_span_text = columns.clock.describe_duration(_count_recent_steps(len(window)) * columns.step_s)
    last_text = format_number(last_value)
    if len(window) > 1 and not volatility and medians[_Statistic.VOLATILITY]:
        return f"{label} has been stuck at {last_text} for {recent_span_text}"
    if deviations[selected_statistic] < _MIN_UNUSUAL_DEVIATION:
        if not is_cause:
            return f"{label} at {last_text}"
        if len(columns.value_columns) > 1:
            return f"{label} at {last_text} does not fit the other signals"
        return f"{label} at {last_text} is on an unusual course"
    if selected_statistic is _Statistic.LAST_VALUE or len(window) == 1:
        return f"{label} at {last_text} (usually {format_number(medians[_Statistic.LAST_VALUE])})"
    comparison_text = f"(usually {format_number(medians[selected_statistic])})"
    if selected_statistic is _Statistic.RECENT_MEAN:
        return f"{label} averaged {format_number(recent_mean)} over {recent_span_text} {comparison_text}"
    if selected_statistic is _Statistic.TREND:
        direction = "rose" if trend > 0 else "fell"
        change_text = f"{direction} by {format_number(abs(trend))}" if trend else "did not move"
        window_span_text = columns.clock.describe_duration(len(window) * columns.step_s)
        return f"{label} {change_text} in {window_span_text}, to {last_text}"
    return f"{label} jumps by {format_number(volatility)} from step to step {comparison_text}"


def _compute_statistics(windows: FeatureMatrix) -> Floats:
    """Return a (4, rows) array: the last value, recent mean, trend and recent mean absolute difference."""
    recent_step_count = _count_recent_steps(windows.shape[1])
    recent_values = windows[:, :recent_step_count]
    recent_mean = recent_values.mean(axis=1)
    trend = recent_mean - windows[:, -recent_step_count:].mean(axis=1)
    volatility = np.abs(np.diff(recent_values, append=recent_values[:, -1:])).sum(axis=1) / max(
        recent_step_count - 1, 1
    )
    return np.array([windows[:, 0], recent_mean, trend, volatility], np.float64)


def _count_recent_steps(step_count: int) -> int:
    return max(step_count // 4, min(step_count, 2))
