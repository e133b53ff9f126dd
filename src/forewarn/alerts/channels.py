"""Alert channels and their payload formats. Their URLs and keys are secrets, so only the environment sets them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from forewarn.alerts import (
    PAGERDUTY_KEY_VARIABLE,
    PAGERDUTY_URL_VARIABLE,
    SLACK_URL_VARIABLE,
    WEBHOOK_URL_VARIABLE,
)
from forewarn.alerts.state import Alert

_DEFAULT_PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
# Slack allows 3,000 characters in a section, and escaping makes a text up to five times as long.
_MAX_SLACK_SUMMARY_BYTES = 3000 // 5
_MAX_PAGERDUTY_SUMMARY_BYTES = 1024
_MAX_LINE_COUNT = 15
_MAX_LINE_BYTES = 400


@dataclass(frozen=True)
class AlertChannel:
    """An HTTP endpoint that receives alerts.

    Attributes:
        variable_names: The names of the environment variables that configure the channel, for error messages.
        min_interval_s: The minimum time between two requests.
    """

    name: str
    variable_names: str
    url: str = field(repr=False)
    build_payload: Callable[[Alert], dict[str, Any]] = field(repr=False)
    min_interval_s: float = 0.0


def list_configured_channels() -> list[AlertChannel]:
    """Return the channels whose environment variables are set."""
    channels = []
    if url := _read_environment_variable(WEBHOOK_URL_VARIABLE):
        channels.append(AlertChannel("webhook", WEBHOOK_URL_VARIABLE, url, Alert.model_dump))
    if url := _read_environment_variable(SLACK_URL_VARIABLE):
        channels.append(
            AlertChannel("slack", SLACK_URL_VARIABLE, url, _build_slack_payload, min_interval_s=1)
        )
    if routing_key := _read_environment_variable(PAGERDUTY_KEY_VARIABLE):
        channels.append(
            AlertChannel(
                "pagerduty",
                f"{PAGERDUTY_KEY_VARIABLE} and {PAGERDUTY_URL_VARIABLE}",
                _read_environment_variable(PAGERDUTY_URL_VARIABLE) or _DEFAULT_PAGERDUTY_URL,
                partial(_build_pagerduty_payload, routing_key),
                min_interval_s=0.5,
            )
        )
    return channels


def _read_environment_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _build_slack_payload(alert: Alert) -> dict[str, Any]:
    """Return the Slack payload of `alert` in plain text, so that an asset id such as <!channel> is not a mention.

    The top-level `text` appears in the notification, and has to be escaped.
    """
    summary = _truncate_text(alert.summary, _MAX_SLACK_SUMMARY_BYTES)
    escaped_summary = summary.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        for text in (summary, *_truncate_lines(alert))
    ]
    return {"text": escaped_summary, "mrkdwn": False, "blocks": blocks}


def _build_pagerduty_payload(routing_key: str, alert: Alert) -> dict[str, Any]:
    """Return the PagerDuty Events API v2 event that triggers or resolves the incident of `alert`."""
    event: dict[str, Any] = {
        "routing_key": routing_key,
        "dedup_key": f"forewarn-{alert.name}-{alert.incident}",
    }
    if alert.status == "resolved":
        return event | {"event_action": "resolve"}
    payload = {
        "summary": _truncate_text(alert.summary, _MAX_PAGERDUTY_SUMMARY_BYTES),
        "source": alert.name,
        "severity": alert.severity,
        "timestamp": alert.time,
        "class": alert.kind,
        "custom_details": {"version": alert.version, "run_id": alert.run_id, "lines": _truncate_lines(alert)},
    }
    return event | {"event_action": "trigger", "client": "Forewarn", "payload": payload}


def _truncate_lines(alert: Alert) -> list[str]:
    """Return up to `_MAX_LINE_COUNT` of `alert.lines`, truncated to `_MAX_LINE_BYTES`, and a count of the omitted.

    The limits keep the payload within Slack's 50 blocks and PagerDuty's 512 KB.
    """
    lines = [_truncate_text(line, _MAX_LINE_BYTES) for line in alert.lines[:_MAX_LINE_COUNT]]
    omitted_count = alert.details.get("count", len(alert.lines)) - _MAX_LINE_COUNT
    if omitted_count > 0:
        lines.append(f"And {omitted_count:,} more.")
    return lines


def _truncate_text(text: str, max_bytes: int) -> str:
    """Return `text` truncated to `max_bytes` of UTF-8, which also satisfies a limit in characters."""
    encoded_text = text.encode()
    return (
        text
        if len(encoded_text) <= max_bytes
        else encoded_text[: max_bytes - 3].decode(errors="ignore") + "..."
    )
