"""A model for Forewarn: naive Bayes on whether each feature is above its usual value."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from forewarn.models import Features, Labels, Scores


@dataclass
class NaiveBayes:
    seed: int = 0
    smoothing: PositiveFloat = 1.0

    def fit(self, x: Features, y: Labels) -> Self:
        from sklearn.naive_bayes import BernoulliNB

        fitted = BernoulliNB(alpha=self.smoothing).fit(x > 0, y)
        # Its log-odds are linear in the features, so these few numbers are the whole model.
        joint = fitted.predict_joint_log_proba(np.eye(x.shape[1] + 1, x.shape[1]))
        log_odds = joint[:, 1] - joint[:, 0]
        self._bias, self._weights = log_odds[-1], log_odds[:-1] - log_odds[-1]
        return self

    def decision_function(self, x: Features) -> Scores:
        return (x > 0) @ self._weights + self._bias

    def save(self) -> bytes:
        return json.dumps({"bias": self._bias, "weights": self._weights.tolist()}).encode()

    @classmethod
    def load(cls, data: bytes) -> Self:
        model, saved = cls(), json.loads(data)
        model._bias, model._weights = saved["bias"], np.array(saved["weights"])
        return model
