"""The section of the settings for the deployment gate."""

from forewarn.core.config_types import Proportion
from forewarn.core.records import Record


class GateConfig(Record):
    """The gate's settings: whether deployment is enabled, and the metric limits for the run's best model."""

    deploy: bool = True
    min_bcr: Proportion | None = None
    min_pr_auc: Proportion | None = None
    max_false_alarms: Proportion | None = None
    min_catch: Proportion = 0.3
    replace_champion: bool = False
