"""The serialized form in which a bundle stores a fitted model or detector."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forewarn.detectors.catalog import get_detector_class, is_detector
from forewarn.models import Detector, Features, Model, Scores
from forewarn.models.catalog import get_model_class


@dataclass(frozen=True)
class SerializedModel:
    """A fitted model or detector in serialized form, which is loaded on first use.

    Attributes:
        name: The name of the model or detector in the catalog.
        weights: The bytes that the model's `save` method returned.
        negative_rate: The fraction of the fleet's negative rows that were sampled for training.
        view: The columns of the feature matrix that are the model's input.
    """

    name: str
    weights: bytes
    negative_rate: float
    view: slice | NDArray[np.intp] = field(default_factory=lambda: slice(None), compare=False)

    @cached_property
    def _model(self) -> Model | Detector:
        if is_detector(self.name):
            return get_detector_class(self.name).load(self.weights)
        return get_model_class(self.name).load(self.weights)

    def compute_scores(self, x: Features) -> Scores:
        """Return a model's prevalence-corrected log-odds, or a detector's anomaly score, for each row of `x`.

        A detector's score is the minimum over the consecutive windows in `view`.
        """
        if isinstance(self.view, np.ndarray) and self.view.ndim == 3:
            window_scores = [self._model.decision_function(x[:, window]) for window in self.view]
            return np.asarray(np.min(window_scores, axis=0))
        return self._model.decision_function(x[:, self.view]) + math.log(self.negative_rate)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without the cached `_model`, which may hold a native handle."""
        return {key: value for key, value in self.__dict__.items() if key != "_model"}
