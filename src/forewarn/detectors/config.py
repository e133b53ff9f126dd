"""Configuration sections for anomaly detection and image inspection."""

from pydantic import Field

from forewarn.core.config_types import Text
from forewarn.core.records import Record
from forewarn.core.time import Duration
from forewarn.evaluation.config import ThresholdRule

DEFAULT_DETECTORS = ("spc", "pca", "forecast", "auto")
DEFAULT_IMAGE_MODELS = ("patchcore", "padim")
DEFAULT_INSPECTION_NAME = "pictures"


class DetectionConfig(Record):
    """Settings of a detector's window, and of the `watch` and `act` threshold rules for sensors and images."""

    window_steps: int = Field(32, ge=1, le=256)
    window_mean: Duration | None = None
    persistence: int = Field(1, ge=1, le=64)
    merge_within: Duration | None = None
    watch: ThresholdRule = ThresholdRule(method="quantile")
    act: ThresholdRule = ThresholdRule(method="budget")
    start_from: int | None = Field(None, ge=1)


class InspectionConfig(Record):
    """Settings for resizing images, grouping them by part and embedding them."""

    backbone: Text = "timm/resnet18.a1_in1k"
    image_size: int = Field(256, ge=64, le=512, multiple_of=16)
    part_pattern: Text | None = Field(None, max_length=200)
    network_steps: int = Field(600, ge=50, le=1_000_000, multiple_of=50)
