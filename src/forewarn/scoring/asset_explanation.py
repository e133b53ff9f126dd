"""Explain one asset: the feature effects on the score of its latest reading, its recent scores and its events."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forewarn.core.errors import InputError
from forewarn.core.time import MAX_TIME_S, TimeAxis
from forewarn.core.types import Indices
from forewarn.data.events import EventTables
from forewarn.history.snapshot import History
from forewarn.models import Scores
from forewarn.registry.score_scale import TASK_FLAG_KEY, encode_task_flag
from forewarn.scoring.explanation import feature_text
from forewarn.scoring.explanation.reasons import ReasonBuilder
from forewarn.scoring.ranking import convert_to_records
from forewarn.scoring.scorer import Scorer
from forewarn.tables import convert_time_column, get_column_values

_MAX_FEATURE_COUNT = 10
_MAX_EVENT_COUNT = 10


def explain_readings(
    scorer: Scorer, readings: pa.Table, as_of_s: int, event_tables: EventTables
) -> dict[str, Any]:
    """Return the JSON explanation of the last of one asset's `readings`, which are sorted by time.

    If the asset has a terminal failure at or before `as_of_s`, readings after the failure time are ignored.
    """
    card, columns, clock = scorer.bundle.card, scorer.bundle.features.columns, scorer.clock
    event_tables = event_tables.select_assets(readings["asset"]).filter_events(pc.field("time") <= as_of_s)
    (end_of_life_s,) = event_tables.find_failure_times_s(readings[-1:], card.fleet.has_single_life)
    failure_time_s = int(end_of_life_s) if np.isfinite(end_of_life_s) else None
    if failure_time_s is not None and failure_time_s >= readings["time"][0].as_py():
        readings, as_of_s = readings.filter(pc.field("time") <= failure_time_s), failure_time_s
    times_s = readings["time"].to_numpy()
    readings = columns.prepare_readings(readings, event_tables)
    lookback_s = columns.lookback_s if card.fleet.time else 0
    recent_row_indices = np.flatnonzero(times_s >= times_s[-1] - lookback_s)
    last_row_indices = recent_row_indices[-1:]

    (assessment,) = convert_to_records(
        convert_time_column(scorer.assess_rows(readings, last_row_indices, as_of_s), clock)
    )
    if failure_time_s is not None:
        assessment["action"] = ""
    raw_features, scores = (
        scorer.compute_features(readings, last_row_indices),
        np.array([assessment["score"]]),
    )
    reason_builder = scorer.strategy.create_reason_builder(readings, last_row_indices, raw_features, scores)
    signal_mask = np.ones(reason_builder.signal_effects.shape, np.bool_)
    (feature_effects,) = scorer.explainer.compute_feature_effects(raw_features, scores, signal_mask)
    recent_assessments = convert_time_column(
        scorer.assess_rows(readings, recent_row_indices, include_reasons=False), clock
    )
    delay_s = card.fleet.known_after_s
    return assessment | {
        "failed": None if failure_time_s is None else clock.format_timestamp(failure_time_s + delay_s),
        "clock": clock,
        "risks": [
            {"part": target.part, "horizon": target.horizon, "risk": assessment[column]}
            for target, column in scorer.risk_columns.items()
        ],
        "life_cap": card.life.cap if card.life else None,
        "events": [
            {
                "time": clock.format_timestamp(event["time"] + delay_s),
                "kind": event["kind"].removesuffix("s"),
                "name": event["name"],
            }
            for event in event_tables.events.to_pylist()[::-1][:_MAX_EVENT_COUNT]
        ],
        "horizon": card.horizon,
        TASK_FLAG_KEY: encode_task_flag(card.task),
        "simulated": card.simulated,
        "thresholds": dict(scorer.bundle.thresholds),
        "features": _list_top_features(scorer, reason_builder, feature_effects),
        "signals": _list_signals(scorer, reason_builder, feature_effects, recent_row_indices),
        "history": convert_to_records(recent_assessments.select(["level", "time", "score"])),
    }


def explain_stored_asset(scorer: Scorer, history: History, asset: str, as_of_s: int | None) -> dict[str, Any]:
    """Return the JSON explanation of `asset` from `history`, as of `as_of_s` or the fleet's current time."""
    card, lookback_s = scorer.bundle.card, scorer.bundle.features.columns.lookback_s
    event_tables = history.read_event_tables(asset)
    start_time_s = -MAX_TIME_S
    if scorer.clock is TimeAxis.DATES:
        if as_of_s is None:
            as_of_s = history.current_time_s or 0
        failure_times_s = (
            event_tables.get_failures(has_single_life=True)["time"].to_pylist()
            if card.fleet.has_single_life
            else []
        )
        start_time_s = (
            min([as_of_s, *failure_times_s]) - card.policy.get_retire_after_s(lookback_s) - 2 * lookback_s
        )
    elif as_of_s is None:
        as_of_s = MAX_TIME_S
    readings = history.read_asset(asset, start_time_s, as_of_s)
    if not len(readings):
        last_time_s = history.find_last_time_s(asset)
        if last_time_s is None or last_time_s > as_of_s:
            period_text = f" up to {scorer.clock.format_timestamp(as_of_s)}" if as_of_s < MAX_TIME_S else ""
            raise InputError(
                f"There is no reading of {asset!r} in the history{period_text}. Check the id and its letter case, "
                "or name the files that hold it.",
                code="unknown_asset",
            )
        readings = history.read_asset(asset, last_time_s - 2 * lookback_s, last_time_s)
    return explain_readings(scorer, readings, as_of_s, event_tables)


def _list_top_features(
    scorer: Scorer, reason_builder: ReasonBuilder[Any], feature_effects: Scores
) -> list[dict[str, Any]]:
    """Return up to `_MAX_FEATURE_COUNT` features with nonzero `feature_effects`, by descending magnitude."""
    return [
        {
            "name": scorer.feature_names[index],
            "effect": float(feature_effects[index]),
            "text": reason_builder.describe_feature(0, index),
        }
        for index in np.argsort(-np.abs(feature_effects), kind="stable")[:_MAX_FEATURE_COUNT]
        if feature_effects[index]
    ]


def _list_signals(
    scorer: Scorer, reason_builder: ReasonBuilder[Any], feature_effects: Scores, recent_row_indices: Indices
) -> list[dict[str, Any]]:
    """Return the numeric signals with their values at `recent_row_indices`, those with positive effects first."""
    columns = scorer.bundle.features.columns
    (effects,) = reason_builder.signal_effects
    signals = []
    for index in np.lexsort((-np.abs(effects), effects <= 0)):
        name = scorer.explainer.signals[index]
        if name in columns.categories or name in columns.words:
            continue
        values = get_column_values(reason_builder.readings, name)[recent_row_indices]
        if np.isfinite(values).any():
            signals.append(
                {
                    "name": name,
                    "label": feature_text.get_signal_label(name, columns, scorer.bundle.card.fleet),
                    "effect": float(effects[index]),
                    "text": reason_builder.describe_signal(0, index, feature_effects),
                    "values": pa.array(values, from_pandas=True).to_pylist(),
                }
            )
    return signals
