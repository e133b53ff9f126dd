"""Raise and send the alert for a batch of inspected images."""

from collections.abc import Sequence
from functools import partial

from forewarn.alerts.delivery import NO_CHANNEL_MESSAGE, raise_and_send_alerts
from forewarn.alerts.rules.images import apply_image_rule
from forewarn.scoring.image_scoring import InspectionResult


def send_image_alerts(
    store_uri: str, name: str, version: int, alert_levels: Sequence[str], results: Sequence[InspectionResult]
) -> list[str]:
    """Apply the image alert rule to `results`, send the pending alerts, and return the delivery warnings."""
    warnings: list[str] = []
    rule = partial(apply_image_rule, name, version, alert_levels, results)
    delivery_summary = raise_and_send_alerts(store_uri, name, [rule], warnings.append)
    if delivery_summary == NO_CHANNEL_MESSAGE:
        warnings.append(f"Alerts: {delivery_summary}.")
    return warnings
