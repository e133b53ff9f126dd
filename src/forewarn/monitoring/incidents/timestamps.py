"""Find the outlier timestamps of a table, such as those with a mistyped year."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from forewarn.detectors.series.time_grid import estimate_step_s

type Timestamps = NDArray[np.int64]

MIN_LONG_GAP_SECONDS = 12 * 3600
_MIN_LONG_GAP_STEPS = 7
# A gap that occurs at least this many times, such as a weekend, is regular.
_RECURRING_GAP_COUNT = 2
_MAX_UNCONFIRMED_STEPS = 5


def _find_segments(times_s: Timestamps, min_gap_s: float = 0) -> list[slice]:
    """Return the slices of the sorted, distinct `times_s` between its gaps.

    A gap must exceed `_MIN_LONG_GAP_STEPS` steps, `MIN_LONG_GAP_SECONDS` and `min_gap_s`.
    """
    gaps_s = np.diff(times_s)
    step_s = estimate_step_s(gaps_s.astype(float)) if len(gaps_s) else 0
    long_gap_s = max(_MIN_LONG_GAP_STEPS * step_s, MIN_LONG_GAP_SECONDS, min_gap_s)
    start_indices = [0, *(np.flatnonzero(gaps_s > long_gap_s) + 1).tolist()]
    return [
        slice(start_index, stop_index) for start_index, stop_index in pairwise([*start_indices, len(times_s)])
    ]


def _find_irregular_gap_threshold(times_s: Timestamps) -> int:
    """Return twice the longest gap that recurs in `times_s`, in seconds."""
    gaps_s = np.sort(np.diff(times_s))
    return 2 * int(gaps_s[-_RECURRING_GAP_COUNT]) if len(gaps_s) >= _RECURRING_GAP_COUNT else 0


def find_covered_periods(times_s: Timestamps) -> list[tuple[int, int]]:
    """Return the first and last time of each segment of `times_s`, split by `_find_irregular_gap_threshold`."""
    segments = _find_segments(times_s, _find_irregular_gap_threshold(times_s))
    return [(int(times_s[segment.start]), int(times_s[segment.stop - 1])) for segment in segments]


def find_confirmed_range(times_s: Timestamps, row_counts: NDArray[np.int64]) -> slice:
    """Return the slice of the sorted, distinct `times_s` that excludes the outliers at both ends.

    An outlier is a segment with at most `_MAX_UNCONFIRMED_STEPS` times the median of `row_counts`. The system clock
    is not used, so a run with an incorrect clock scores the same rows.
    """
    if len(times_s) <= 1:
        return slice(0, len(times_s))
    max_row_count = _MAX_UNCONFIRMED_STEPS * np.median(row_counts)
    confirmed_segments = [
        segment for segment in _find_segments(times_s) if row_counts[segment].sum() > max_row_count
    ]
    if not confirmed_segments:
        return slice(0, len(times_s))
    start_index, stop_index = confirmed_segments[0].start, confirmed_segments[-1].stop
    min_gap_s = _find_irregular_gap_threshold(times_s[start_index:stop_index])
    segments = [
        segment
        for segment in _find_segments(times_s, min_gap_s)
        if segment.stop > start_index and segment.start < stop_index
    ]
    return slice(segments[0].start, segments[-1].stop)


def infer_intended_times(outlier_times_s: Timestamps, times_s: Timestamps) -> dict[int, int]:
    """Map each of `outlier_times_s` to the latest of `times_s` that differs from it only in the year, if any."""

    def format_times_without_year(timestamps_s: Timestamps) -> list[str]:
        return [
            text.partition("-")[2] for text in np.datetime_as_string(timestamps_s.astype("datetime64[s]"))
        ]

    latest_times_s = dict(zip(format_times_without_year(times_s), times_s.tolist(), strict=True))
    outliers = zip(outlier_times_s.tolist(), format_times_without_year(outlier_times_s), strict=True)
    return {time_s: latest_times_s[key] for time_s, key in outliers if key in latest_times_s}
