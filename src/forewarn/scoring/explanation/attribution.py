"""Attribute scores by ablation: replace a signal or feature with a typical value and measure the score's change."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from forewarn.core.types import FeatureMatrix, Indices, Mask
from forewarn.features.pipeline import FeaturePipeline, build_feature_matrix
from forewarn.models import Scores
from forewarn.registry.predictor import Predictor

# The number of feature values in one call to the model, which bounds memory.
_MEDIAN_BATCH_VALUE_COUNT = 8_000_000
_NEIGHBOR_BATCH_VALUE_COUNT = 4_000_000
_MAX_NEIGHBOR_CANDIDATE_COUNT = 500


@dataclass(frozen=True)
class Explainer(ABC):
    """Attributes the scores of `predictor`. `reference` holds the unscaled features of healthy rows.

    An effect is a score minus the score after a replacement. Methods take unscaled features and their scores.
    """

    predictor: Predictor
    features: FeaturePipeline
    reference: pa.Table

    @staticmethod
    def create(predictor: Predictor, features: FeaturePipeline, reference: pa.Table) -> Explainer:
        """Return a `NeighborAblationExplainer` if `features` are windows, else a `MedianAblationExplainer`."""
        explainer_type = NeighborAblationExplainer if features.columns.window else MedianAblationExplainer
        return explainer_type(predictor, features, reference)

    @cached_property
    def signals(self) -> list[str]:
        """The signal names, in the order of the columns of signal effects."""
        return self.features.columns.signals

    @cached_property
    def signal_indices(self) -> Indices:
        """The index in `signals` of each feature's signal."""
        return np.array([self.signals.index(feature.signal) for feature in self.features.columns.layout])

    @cached_property
    def feature_indices(self) -> list[Indices]:
        """The indices of each signal's features."""
        return [np.flatnonzero(self.signal_indices == index) for index in range(len(self.signals))]

    @abstractmethod
    def compute_signal_effects(self, raw_features: FeatureMatrix, scores: Scores) -> Scores:
        """Return the (rows, signals) effects of replacing all features of a signal together.

        Replacing one feature at a time would underestimate the effect, because a signal's features are correlated.
        """

    @abstractmethod
    def compute_feature_effects(
        self, raw_features: FeatureMatrix, scores: Scores, signal_mask: Mask
    ) -> Scores:
        """Return the (rows, features) effects, which are 0 outside the (rows, signals) mask `signal_mask`."""

    def compute_importance(self, raw_features: FeatureMatrix, scores: Scores) -> dict[str, float]:
        """Return each signal's fraction of the positive effects on `scores`, in descending order."""
        total_effects = np.maximum(self.compute_signal_effects(raw_features, scores), 0).sum(axis=0)
        return {
            self.signals[index]: float(total_effects[index] / (total_effects.sum() or 1))
            for index in np.argsort(-total_effects, kind="stable")
        }

    def _read_reference_features(self) -> FeatureMatrix:
        return build_feature_matrix(self.reference, self.features.columns.feature_names)


class MedianAblationExplainer(Explainer):
    """Replaces features with their medians over the reference rows. It explains failure predictors."""

    @cached_property
    def medians(self) -> NDArray[np.float32]:
        """The median of each unscaled feature, or NaN if it has no finite value in `reference`."""
        medians = np.ma.median(np.ma.masked_invalid(self._read_reference_features()), axis=0)
        return np.asarray(medians.filled(np.nan), np.float32)

    def compute_signal_effects(self, raw_features: FeatureMatrix, scores: Scores) -> Scores:
        group_masks = self.signal_indices == np.arange(len(self.signals))[:, None]
        return self._ablate_groups(
            raw_features, scores, group_masks, np.ones((len(raw_features), len(group_masks)), np.bool_)
        )

    def compute_feature_effects(
        self, raw_features: FeatureMatrix, scores: Scores, signal_mask: Mask
    ) -> Scores:
        group_masks = np.eye(raw_features.shape[1], dtype=np.bool_)
        return self._ablate_groups(raw_features, scores, group_masks, signal_mask[:, self.signal_indices])

    def _ablate_groups(
        self, raw_features: FeatureMatrix, scores: Scores, group_masks: Mask, selection_mask: Mask
    ) -> Scores:
        """Return the (rows, groups) effects of ablating each row of `group_masks`, or 0 outside `selection_mask`.

        NaN values in `raw_features` are not replaced, and a group that equals `medians` is not rescored.
        """
        x = self.features.scaling.transform(raw_features)
        scaled_medians = self.features.scaling.transform(self.medians[None])
        is_different = (x != scaled_medians) & ~np.isnan(raw_features)
        has_difference = is_different.astype(np.float32) @ group_masks.T.astype(np.float32) > 0
        row_indices, group_indices = np.nonzero(selection_mask & has_difference)
        effects = np.zeros(selection_mask.shape)
        batch_size = _MEDIAN_BATCH_VALUE_COUNT // x.shape[1]
        for start_index in range(0, len(row_indices), batch_size):
            batch_row_indices = row_indices[start_index : start_index + batch_size]
            batch_group_indices = group_indices[start_index : start_index + batch_size]
            ablated_features = np.where(
                group_masks[batch_group_indices] & is_different[batch_row_indices],
                scaled_medians,
                x[batch_row_indices],
            )
            effects[batch_row_indices, batch_group_indices] = scores[
                batch_row_indices
            ] - self.predictor.predict_probabilities(ablated_features)
        return effects


class NeighborAblationExplainer(Explainer):
    """Replaces a signal's window with that of the reference row whose other signals are most similar.

    It explains anomaly detectors, which would score a constant median window as a stuck sensor.
    """

    def compute_signal_effects(self, raw_features: FeatureMatrix, scores: Scores) -> Scores:
        x, signal_count = self.features.scaling.transform(raw_features), len(self.signals)
        candidate_windows = self._candidate_windows
        effects = np.empty((len(x), signal_count))
        values_per_row = signal_count * max(x.shape[1], candidate_windows.shape[1])
        batch_size = max(_NEIGHBOR_BATCH_VALUE_COUNT // values_per_row, 1)
        for start_index in range(0, len(x), batch_size):
            batch_slice = slice(start_index, start_index + batch_size)
            windows = x[batch_slice].reshape(len(x[batch_slice]), signal_count, -1)
            # Squared distances by signal, without the row's own norm, which is the same for every candidate.
            distances = (
                np.square(candidate_windows).sum(axis=2)[:, None]
                - 2 * windows.swapaxes(0, 1).astype(np.float64) @ candidate_windows.mT
            )
            neighbor_indices = (distances.sum(axis=0) - distances).argmin(axis=2)
            ablated_windows = np.tile(windows[None], (signal_count, 1, 1, 1))
            for signal_index in range(signal_count):
                ablated_windows[signal_index, :, signal_index] = candidate_windows[
                    signal_index, neighbor_indices[signal_index]
                ]
            ablated_scores = self.predictor.predict_probabilities(ablated_windows.reshape(-1, x.shape[1]))
            effects[batch_slice] = scores[batch_slice, None] - ablated_scores.reshape(signal_count, -1).T
        return effects

    def compute_feature_effects(
        self, raw_features: FeatureMatrix, scores: Scores, signal_mask: Mask
    ) -> Scores:
        """Return zeros, because effects are computed per signal and not per window step."""
        return np.zeros(raw_features.shape)

    @cached_property
    def _candidate_windows(self) -> NDArray[np.float64]:
        """The scaled (signals, rows, steps) windows of up to `_MAX_NEIGHBOR_CANDIDATE_COUNT` reference rows."""
        x = self.features.scaling.transform(self._read_reference_features())
        x = x[:: len(x) // _MAX_NEIGHBOR_CANDIDATE_COUNT + 1]
        return x.reshape(len(x), len(self.signals), -1).swapaxes(0, 1).astype(np.float64)
