"""The names of the machine learning tasks that Forewarn supports."""

from enum import StrEnum


class TaskName(StrEnum):
    """The name of a machine learning task."""

    FAILURE_PREDICTION = "failure_prediction"
    ANOMALY_DETECTION = "anomaly_detection"
    IMAGE_INSPECTION = "image_inspection"
