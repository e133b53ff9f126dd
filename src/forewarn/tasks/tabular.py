"""The steps that failure prediction and anomaly detection share, because both read tables of readings."""

from typing import Any

from forewarn.manifests import (
    IngestOutput,
    Prepared,
    TabularEvaluation,
    TabularTrainerStatus,
    ValidationOutput,
)
from forewarn.registry.model_registry import AnyModelRegistry, ModelRegistry, ModelVersion
from forewarn.registry.tabular_bundle import TabularBundle
from forewarn.runs.table_plan import TablePlan
from forewarn.settings import Settings
from forewarn.steps import Step
from forewarn.training.champion import list_used_leaks
from forewarn.training.task import Task


class TabularTask[Evaluation: TabularEvaluation](
    Task[TablePlan, IngestOutput, ValidationOutput, Prepared, TabularTrainerStatus, Evaluation, TabularBundle]
):
    """The base class of the tasks that train on tables. `Task` documents the methods."""

    plan_type = TablePlan
    ingestion_type = IngestOutput
    validation_type = ValidationOutput
    dataset_type = Prepared
    status_type = TabularTrainerStatus
    can_reuse_work = True

    def ingest_data(self, plan: TablePlan, step: Step) -> IngestOutput:
        from forewarn.spark_jobs import engine
        from forewarn.spark_jobs.ingest import ingest_tables

        return engine.run_job(ingest_tables, plan, step)

    def render_validation_report(self, validation: ValidationOutput) -> bytes:
        from forewarn.reports.publish import render_validation_page

        return render_validation_page(validation)

    def enforce_validation(self, validation: ValidationOutput) -> None:
        from forewarn.reports.publish import publish_validation

        publish_validation(validation)
        validation.raise_on_fault()

    def open_registry(self, settings: Settings) -> AnyModelRegistry:
        return ModelRegistry(settings.store, settings.name)

    def list_champion_leaks(self, evaluation: Evaluation, champion: ModelVersion[Any]) -> list[str]:
        return list_used_leaks(evaluation.validation, champion)

    def load_smoke_test_sample(self, evaluation: Evaluation) -> None:
        return None

    def save_history(self, evaluation: Evaluation, step: Step) -> None:
        from forewarn.training.history_data import deliver_training_data

        deliver_training_data(evaluation.prepared, step)
