"""The model of remaining useful life: by default the mean of boosted trees and a neural network."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from forewarn.models.base import Features, Model, Scores, limit_to_one_thread
from forewarn.models.catalog import AUTOML_NAME, create_model, get_model_class


@dataclass(frozen=True)
class RemainingLifeModel:
    """A serialized ensemble that estimates the remaining useful life as a fraction of its cap."""

    weights: bytes

    @classmethod
    def fit(cls, x: Features, life_fractions: Scores, seed: int, options: dict[str, Any]) -> Self:
        """Return the ensemble configured by `options`, fitted on `x` and `life_fractions`."""
        with limit_to_one_thread():
            return cls(create_model(AUTOML_NAME, seed, options).fit(x, life_fractions).save())

    def predict(self, x: Features) -> Scores:
        """Return the estimated remaining life fraction of each row of `x`, between 0 and 1."""
        # Adding zero turns -0.0 into 0.0.
        return (self._model.decision_function(x) + 0.0).clip(0, 1)

    @cached_property
    def _model(self) -> Model:
        return get_model_class(AUTOML_NAME).load(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        """Return the pickle state: `weights` only, since `_model` holds native handles."""
        return {"weights": self.weights}
