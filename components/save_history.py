"""The step of training that updates the fleet's history."""

from kfp.dsl import Input, Model

from forewarn.components import component


@component
def save_history(deployed: Input[Model]) -> None:
    """Add the training data of the model version `deployed` to the fleet's history."""
    from forewarn.steps import running

    with running("history") as step:
        from forewarn.tasks import load_task
        from forewarn.training.release import load_release_output

        task = load_task(deployed.path)
        task.save_history(load_release_output(task, deployed.path).evaluation, step)
