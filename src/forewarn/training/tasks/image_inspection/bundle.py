"""Build the bundle of an image model, optionally refitted on all good images."""

from forewarn import __version__
from forewarn.core.time import get_current_timestamp
from forewarn.detectors.image.methods import IMAGE_METHODS
from forewarn.registry.gate import GateDecision
from forewarn.registry.image_bundle import ImageBundle, ImageModelCard
from forewarn.training.tasks.image_inspection.fitting import load_image_model, refit_image_model
from forewarn.training.tasks.image_inspection.outputs import ImageEvaluation


def build_image_bundle(evaluation: ImageEvaluation, decision: GateDecision, *, refit: bool) -> ImageBundle:
    """Return the winner's bundle. With `refit`, the serving model is refitted on all good images."""
    dataset, winner_name = evaluation.dataset, evaluation.winner
    model = load_image_model(dataset, winner_name)
    card = ImageModelCard(
        model=winner_name,
        created=get_current_timestamp(),
        run_id=evaluation.context.run_id,
        forewarn_version=__version__,
        data=evaluation.context.data_description,
        identity=dataset.identity,
        backbone=evaluation.settings.inspection.backbone
        if IMAGE_METHODS[winner_name].network == "pretrained"
        else None,
        image_counts=dataset.count_images(),
        refitted=refit,
        metrics=evaluation.results[winner_name],
        act_chosen=model.parameters.act_chosen,
        verdict=decision.reason,
        test_labels="injected defects" if dataset.find_indices("test", "injected") else "real defects",
    )
    serving_model = refit_image_model(dataset, model) if refit else model
    training_digests = sorted(
        {sample.digest[:16] for sample in dataset.samples if sample.partition != "test"}
    )
    return ImageBundle(card, model, serving_model, training_digests)
