"""Deploy a version that has passed the gate, locally or on a cluster."""

from typing import Any

from numpy.typing import NDArray

from forewarn.core import kubernetes
from forewarn.registry.gate import GateDecision
from forewarn.registry.model_registry import AnyModelRegistry
from forewarn.steps import Step


def deploy_approved_version(
    registry: AnyModelRegistry,
    version_number: int,
    decision: GateDecision,
    step: Step,
    smoke_test_sample: NDArray[Any] | None = None,
) -> GateDecision:
    """Deploy `version_number`. Return `decision`, or a rejection if the champion changed after the gate ran.

    On a cluster the version must pass a smoke test first. `smoke_test_sample` is the test's input, which only
    an image model needs.
    """
    version = registry.get_version(version_number)
    if kubernetes.is_in_pod():
        from forewarn.registry.rollout import roll_out_version

        request = registry.load_verified_bundle(version).build_smoke_test(
            registry.name, version_number, smoke_test_sample
        )
        is_deployed = roll_out_version(registry, request, decision.champion_version, step)
    else:
        is_deployed = registry.deploy_version(version, decision.champion_version)
    return decision if is_deployed else decision.with_champion_change(version.card.model, version_number)
