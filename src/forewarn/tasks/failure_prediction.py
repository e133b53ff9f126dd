"""The failure prediction task."""

from collections.abc import Sequence
from typing import Any

from forewarn.manifests import (
    FailureEvaluation,
    IngestOutput,
    Prepared,
    ReleaseOutput,
    TabularTrainerStatus,
    ValidationOutput,
)
from forewarn.registry.gate import ComparisonResult, GateCheck, GateDecision
from forewarn.registry.model_registry import ModelVersion
from forewarn.registry.tabular_bundle import TabularBundle
from forewarn.runs.table_plan import TablePlan
from forewarn.settings import Settings
from forewarn.steps import Step
from forewarn.tasks.tabular import TabularTask
from forewarn.training.task import UiMetrics


class FailurePredictionTask(TabularTask[FailureEvaluation]):
    """Predict failures within a horizon from readings and recorded failures. `Task` documents the methods."""

    evaluation_type = FailureEvaluation

    def plan_run(self, data: Sequence[str], settings: Settings, run_id: str, step: Step) -> TablePlan:
        from forewarn.training.tasks.failure_prediction.planning import plan_failure_run

        return plan_failure_run(data, settings, run_id, step)

    def validate_data(self, ingestion: IngestOutput, step: Step) -> ValidationOutput:
        from forewarn.spark_jobs import engine
        from forewarn.spark_jobs.validate import validate_labeled_readings

        return engine.run_job(validate_labeled_readings, ingestion, step)

    def prepare_dataset(self, validation: ValidationOutput, step: Step) -> Prepared:
        from forewarn.spark_jobs import engine
        from forewarn.spark_jobs.prepare import prepare_samples

        return engine.run_job(prepare_samples, validation, step)

    def fit_model(self, dataset: Prepared, model_name: str, step: Step) -> TabularTrainerStatus:
        from forewarn.training.tasks.failure_prediction.fitting import fit_failure_model

        return fit_failure_model(dataset, model_name, step)

    def evaluate_models(
        self, dataset: Prepared, statuses: Sequence[TabularTrainerStatus], step: Step
    ) -> FailureEvaluation:
        from forewarn.spark_jobs import engine
        from forewarn.spark_jobs.evaluate import evaluate_failure_models

        return engine.run_job(evaluate_failure_models, dataset, statuses, step)

    def get_ui_metrics(self, evaluation: FailureEvaluation) -> UiMetrics:
        from forewarn.reports import tabs

        return UiMetrics(
            tabs.collect_scalar_metrics(evaluation),
            tabs.build_roc_curve(evaluation),
            tabs.build_confusion_matrix(evaluation),
        )

    def find_champion(self, settings: Settings) -> ModelVersion[Any] | None:
        from forewarn.training.tasks.failure_prediction.gate_checks import find_failure_champion

        return find_failure_champion(settings)

    def check_winner(self, evaluation: FailureEvaluation) -> list[GateCheck]:
        from forewarn.training.tasks.failure_prediction.gate_checks import check_failure_model

        return check_failure_model(evaluation)

    def compare_with_champion(
        self, evaluation: FailureEvaluation, champion: TabularBundle, step: Step
    ) -> ComparisonResult:
        from forewarn.spark_jobs.evaluate import compare_failure_models

        return compare_failure_models(evaluation, champion, step)

    def build_bundle(
        self, evaluation: FailureEvaluation, decision: GateDecision, *, refit: bool
    ) -> TabularBundle:
        from forewarn.training.tasks.failure_prediction.bundle import build_failure_bundle

        return build_failure_bundle(evaluation, decision, refit=refit)

    def publish_report(self, release: ReleaseOutput[FailureEvaluation]) -> bytes:
        from forewarn.reports.publish import publish_failure_report

        return publish_failure_report(release)
