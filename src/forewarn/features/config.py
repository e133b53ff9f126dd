"""The configuration section for feature engineering."""

from typing import Literal

from forewarn.core.config_types import Proportion
from forewarn.core.records import Record
from forewarn.core.time import Duration, parse_duration_s


class FeatureConfig(Record):
    """Settings for column selection, missing values and the step of the rolling windows."""

    max_missing_share: Proportion = 0.25
    missing_by_group: bool = True
    incomplete_rows: Literal["impute", "drop"] = "impute"
    trailing_features: bool = True
    signed_log: bool = True
    window_step: Duration | None = None
    min_history: Duration | None = None

    @property
    def window_step_s(self) -> int | None:
        return parse_duration_s(self.window_step) if self.window_step else None
