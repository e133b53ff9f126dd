"""The criteria that an image model must meet before the gate compares it with the champion."""

from forewarn.registry.gate import GateCheck, GateCode, build_duplicate_check
from forewarn.registry.image_bundle import open_image_registry
from forewarn.training.champion import find_deployed_version
from forewarn.training.tasks.image_inspection.evaluation import describe_test_defects
from forewarn.training.tasks.image_inspection.outputs import ImageEvaluation

_SIGNIFICANCE_LEVEL = 0.05


def check_image_model(evaluation: ImageEvaluation) -> list[GateCheck]:
    """Return the checks for a duplicate run and for an image AUROC that is significantly above chance."""
    settings, dataset, winner_name = evaluation.settings, evaluation.dataset, evaluation.winner
    duplicate_version = find_deployed_version(
        open_image_registry(settings.store, settings.name),
        lambda version: version.card.identity == dataset.identity,
    )
    metrics = evaluation.results[winner_name]
    metric_description = (
        f"image AUROC {metrics['image_auroc']:.3f}, with {len(dataset.find_positive_indices('test')):,} "
        f"{describe_test_defects(dataset)} and {len(dataset.find_indices('test', 'good')):,} good images"
    )
    return [
        build_duplicate_check(duplicate_version.number if duplicate_version else None),
        GateCheck(
            GateCode.NOT_ABOVE_CHANCE,
            has_passed=metrics["p_value"] < _SIGNIFICANCE_LEVEL,
            failure_reason=f"{winner_name} does not beat chance significantly ({metric_description}). "
            "Add images, or try other --models.",
            summary=f"{winner_name} beats chance ({metric_description})",
        ),
    ]
