"""The alert rule for inspected images."""

import uuid
from collections.abc import Sequence

from forewarn.alerts.state import Alert, AlertState
from forewarn.core.hashing import hash_strings
from forewarn.scoring.image_scoring import InspectionResult

_MAX_LISTED_IMAGES = 200
_MAX_RETAINED_DIGESTS = 2000


def apply_image_rule(
    name: str,
    version: int,
    alert_levels: Sequence[str],
    inspections: Sequence[InspectionResult],
    state: AlertState,
) -> tuple[AlertState, Alert | None]:
    """Return the next state, and one alert for the unreported `inspections` at `alert_levels` or `unknown`."""
    flagged_predictions_by_digest = {
        hash_strings([inspection.prediction.image, inspection.digest]): inspection.prediction
        for inspection in inspections
        if inspection.prediction.level in (*alert_levels, "unknown")
    }
    reported_digests = set(state.images)
    new_findings = [
        finding for digest, finding in flagged_predictions_by_digest.items() if digest not in reported_digests
    ]
    if not new_findings:
        return state, None
    new_findings.sort(key=lambda finding: -(finding.score or 0))
    defect_count = sum(finding.level == "act" for finding in new_findings)
    unreadable_count = sum(finding.level == "unknown" for finding in new_findings)
    counts_by_description = {
        "with a defect": defect_count,
        "with a possible defect": len(new_findings) - defect_count - unreadable_count,
        "that cannot be read": unreadable_count,
    }
    count_summary = " and ".join(
        f"{count:,} {'image' if count == 1 else 'images'} {description}"
        for description, count in counts_by_description.items()
        if count
    )
    listed_findings = new_findings[:_MAX_LISTED_IMAGES]
    alert = Alert.create(
        incident=uuid.uuid4().hex,
        kind="pictures",
        severity="error" if defect_count else "warning",
        name=name,
        version=version,
        run_id="",
        summary=f"{name}: {count_summary}, first {new_findings[0].image}.",
        lines=[
            finding.problem or f"{finding.image}: score {finding.score:.3g} {finding.kind}".strip()
            for finding in listed_findings
        ],
        details={
            "count": len(new_findings),
            "pictures": [finding.model_dump(mode="json") for finding in listed_findings],
        },
    )
    retained_digests = [digest for digest in state.images if digest not in flagged_predictions_by_digest][
        -_MAX_RETAINED_DIGESTS:
    ]
    return state.model_copy(update={"images": [*retained_digests, *flagged_predictions_by_digest]}), alert
