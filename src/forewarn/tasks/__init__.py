"""The implementations of `training.task.Task`, and the functions that select a run's task.

Each class composes the algorithms in `training.tasks` with the Spark jobs and the reports that it needs.
"""

from forewarn.core.task_name import TaskName
from forewarn.runs.step_output import read_context
from forewarn.settings import Settings
from forewarn.tasks.anomaly_detection import AnomalyDetectionTask
from forewarn.tasks.failure_prediction import FailurePredictionTask
from forewarn.tasks.image_inspection import ImageInspectionTask
from forewarn.training.task import AnyTask

_TASKS: dict[TaskName, AnyTask] = {
    TaskName.FAILURE_PREDICTION: FailurePredictionTask(),
    TaskName.ANOMALY_DETECTION: AnomalyDetectionTask(),
    TaskName.IMAGE_INSPECTION: ImageInspectionTask(),
}


def select_task(settings: Settings) -> AnyTask:
    """Return the task for `settings.task`."""
    return _TASKS[settings.task]


def load_task(path: str) -> AnyTask:
    """Return the task of the run that wrote the step output at `path`."""
    return select_task(read_context(path).settings)
