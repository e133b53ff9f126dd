"""Apply another alarm policy or fleet schema to a bundle, without changing its model."""

from dataclasses import replace
from typing import Any

from forewarn.core.errors import InputError
from forewarn.data.schema import FleetSpec
from forewarn.evaluation.config import AlarmPolicy
from forewarn.evaluation.metrics import RANKING_METRICS
from forewarn.registry.score_scale import TASK_FLAG_KEY
from forewarn.registry.tabular_bundle import TabularBundle
from forewarn.scoring.strategies import SCORING_STRATEGIES


def adjust_bundle(
    bundle: TabularBundle, policy_overrides: AlarmPolicy, reset: bool = False, *, schema_overrides: FleetSpec
) -> TabularBundle:
    """Return `bundle` with the keys that are set in `policy_overrides` and `schema_overrides`.

    If `reset` is true, the policy of `bundle` is cleared first.
    """
    card = bundle.card
    overrides = schema_overrides.model_dump(exclude_unset=True)
    # Overrides cannot change the task of a trained model.
    overrides.pop(TASK_FLAG_KEY, None)
    fleet = card.fleet.with_overrides(overrides)
    _check_schema_compatible(bundle, fleet)
    policy_overrides.check_score_type(not card.score_scale.is_probability)
    features = SCORING_STRATEGIES[card.task](bundle).apply_schema(fleet)
    bundle = replace(bundle, card=card.model_copy(update={"fleet": fleet}), features=features)
    return apply_policy(bundle, policy_overrides.apply_defaults(AlarmPolicy() if reset else card.policy))


def apply_policy(bundle: TabularBundle, policy: AlarmPolicy) -> TabularBundle:
    """Return `bundle` with `policy`, reselecting thresholds if `act_criteria` differ, unless `keep_threshold`."""
    is_unchanged = policy.act_criteria == bundle.card.policy.act_criteria
    if policy.keep_threshold and policy.has_target and not is_unchanged:
        [(key, value)] = policy.act_criteria.items()
        raise InputError(
            f"--{key.replace('_', '-')} {value:g} moves the act threshold, and --keep-threshold keeps it. "
            "Give only one of them.",
            code="conflicting_options",
        )
    card = bundle.card.model_copy(update={"policy": policy, "act_description": bundle.card.act_chosen})
    bundle = replace(bundle, card=card)
    return bundle if is_unchanged or policy.keep_threshold else reselect_thresholds(bundle)


def reselect_thresholds(bundle: TabularBundle) -> TabularBundle:
    """Return `bundle` with the thresholds for its policy, without the test metrics of any changed threshold."""
    card, policy, previous_thresholds = bundle.card, bundle.card.policy, bundle.evaluated.thresholds
    evaluated_predictor, serving_predictor = (
        replace(predictor, thresholds=predictor.curve.choose_thresholds(policy))
        for predictor in (bundle.evaluated, bundle.serving)
    )
    card_updates: dict[str, Any] = {
        "act_description": policy.describe_act_criteria(card.default_act_description)
    }
    if evaluated_predictor.thresholds != previous_thresholds:
        if failure_reason := serving_predictor.curve.choose_act_threshold(policy)[1]:
            raise InputError(
                f"{failure_reason} Set a target no stricter than that value.", code="unreachable_target"
            )
        metrics = {name: value for name, value in card.metrics.items() if not name.startswith("act_")}
        if evaluated_predictor.thresholds.watch != previous_thresholds.watch:
            metrics = {name: metrics[name] for name in RANKING_METRICS}
        intervals = {name: interval for name, interval in card.intervals.items() if name in metrics}
        card_updates |= {"metrics": metrics, "intervals": intervals, "alarms": {}}
    return replace(
        bundle,
        card=card.model_copy(update=card_updates),
        evaluated=evaluated_predictor,
        serving=serving_predictor,
    )


def _check_schema_compatible(bundle: TabularBundle, fleet: FleetSpec) -> None:
    """Raise InputError if `fleet` would change the meaning of the model's labels or inputs."""
    trained_fleet = bundle.card.fleet
    if (
        fleet.clock != trained_fleet.clock
        or fleet.known_after_s != trained_fleet.known_after_s
        or fleet.has_single_life != trained_fleet.has_single_life
    ):
        raise InputError(
            "`fleet` defines time or failure differently from the model's training spec. Leave out `time`, "
            "`cycles`, `known_after`, `repairable` and `run_to_failure`, or train again.",
            code="incompatible_schema",
        )
    for column in bundle.features.columns.input_columns:
        if fleet.get_cleaning_rule(column) != trained_fleet.get_cleaning_rule(column):
            raise InputError(
                f"`fleet.repairs` cleans {column} differently from the model's training spec, which would change "
                "its input. Use the spec that it was trained with, or train again.",
                code="incompatible_schema",
            )
