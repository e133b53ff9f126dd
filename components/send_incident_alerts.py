"""The alert step of the incidents pipeline."""

from kfp.dsl import Dataset, Input

from forewarn.components import component


@component
def send_incident_alerts(staged: Input[Dataset], save: bool) -> None:
    """If `save` is true, store the incidents, raise an alert for each new incident, and send all pending alerts."""
    from forewarn.steps import running

    with running("alert") as step:
        from forewarn.alerts.rules.incidents import alert_on_incidents
        from forewarn.manifests import StagingOutput

        context = StagingOutput.load(staged.path).context
        step.outcome = (
            alert_on_incidents(context.settings.store, context.results_uri, step)
            if save
            else "none, with --no-save"
        )
