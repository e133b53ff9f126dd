"""The ingest step, which the training and scoring pipelines share."""

from kfp.dsl import Dataset, Output

from forewarn.components import component


@component
def ingest_readings(plan: str, ingested: Output[Dataset]) -> None:
    """Ingest the data of `plan`: convert tables to clean, typed Parquet, or list the distinct images."""
    from forewarn.steps import running

    with running("ingest") as step:
        from forewarn.runs.step_cache import save_cached_output
        from forewarn.tasks import load_task

        task = load_task(plan)
        run_plan = task.plan_type.load(plan)
        save_cached_output(
            run_plan.context, step, plan, lambda: task.ingest_data(run_plan, step), ingested.path
        )
        ingested.metadata.update(task.ingestion_type.load(ingested.path).artifact_metadata)
