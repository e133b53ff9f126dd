"""Settings of anomaly detection in time series."""

from typing import Literal

from pydantic import Field

from forewarn.core.records import Record

DEFAULT_SENSITIVITY = 85
MIN_POINT_COUNT = 12
AlgorithmName = Literal["auto", "learnt", "zscore", "esd", "dynamic", "fourier", "stl", "sr", "sr-cnn"]


class SeriesDetectionConfig(Record):
    """Settings that control how the points of a series are scored and flagged.

    Attributes:
        period: The seasonal period in points. 0 means no seasonality, and None detects the period.
        stream: Whether to score each point from earlier points only, instead of from the whole series.
    """

    sensitivity: float = Field(DEFAULT_SENSITIVITY, ge=0, le=100)
    algorithm: AlgorithmName = "auto"
    period: int | None = Field(None, ge=0)
    stream: bool = False
