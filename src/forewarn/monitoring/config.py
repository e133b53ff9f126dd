"""The section of the settings for drift monitoring and retraining."""

from pydantic import Field

from forewarn.core.records import Record
from forewarn.core.time import Duration

DEFAULT_METRICS_NAME = "metrics"


class MonitoringConfig(Record):
    """The monitoring settings: the significance level, the maximum model age and the minimum retraining interval."""

    drift_level: float = Field(0.01, gt=0, le=0.2)
    retrain_after: Duration | None = None
    cool_down: Duration = "7d"
