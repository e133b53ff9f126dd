"""The report step, which is the last step of training."""

from kfp.dsl import HTML, Input, Model, Output

from forewarn.components import component


@component
def write_report(outcome: Input[Model], report: Output[HTML]) -> None:
    """Write report.html and summary.json, and delete the work directory unless `task.can_reuse_work` is true."""
    from pathlib import Path

    from forewarn.steps import running

    with running("report") as step:
        from forewarn.core import storage
        from forewarn.tasks import load_task
        from forewarn.training.release import load_release_output

        task = load_task(outcome.path)
        release = load_release_output(task, outcome.path)
        Path(report.path).write_bytes(task.publish_report(release))
        if not task.can_reuse_work:
            storage.remove_directory(release.context.work_uri)
        step.outcome = "written"
