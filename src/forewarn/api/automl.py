"""Run AutoML on a DataFrame in this process, without a pipeline, test period, gate or registry."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from forewarn.api.types import PathLike
from forewarn.settings import resolve_settings

if TYPE_CHECKING:
    import pandas as pd

    from forewarn.training.estimator import Estimator


def automl(
    frame: "pd.DataFrame",
    label: str,
    *,
    budget: str | None = None,
    trials: int | None = None,
    seed: int = 0,
    trusted_columns: Sequence[str] = (),
) -> "Estimator":
    """Search for a model that predicts the column `label` of `frame` from the other columns.

    Rows are treated as independent. A label with two distinct values is a binary classification, a numeric label
    with more than two is a regression, and any other is a multi-class classification.

    Args:
        frame: The features and the label.
        label: The name of the target column.
        budget: The time limit of the search, such as `10min`.
        trials: The maximum number of trials.
        seed: The random seed.
        trusted_columns: Columns to use even if they are suspected of leaking the label.
    """
    from forewarn.training.estimator import Estimator

    config = {"fleet": {"trusted_columns": trusted_columns}}
    return Estimator.fit_with_search(
        frame, label, resolve_settings(config, {"budget": budget, "trials": trials, "seed": seed})
    )


def load_estimator(path: PathLike) -> "Estimator":
    """Load the estimator that its `save` method wrote to `path`."""
    from forewarn.training.estimator import Estimator

    return Estimator.from_bytes(Path(path).read_bytes(), str(path))
