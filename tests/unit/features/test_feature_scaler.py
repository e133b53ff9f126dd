"""Tests of the scaling of feature matrices."""

import numpy as np

from forewarn.features.scaling import FeatureScaler

FEATURES = np.float32([[1, 0, np.nan], [2, 0, np.nan], [6, 0, np.nan], [np.nan, 0, np.nan]])


def test_scaler_standardizes_and_imputes():
    scaled_features = FeatureScaler.fit(FEATURES, signed_log=False).transform(FEATURES)
    np.testing.assert_allclose(scaled_features[:, 0], np.array([-2, -1, 3, 0]) / np.std([1, 2, 6]), rtol=1e-6)
    assert not scaled_features[:, 1:].any()


def test_signed_log_bounds_extreme_values():
    scaled_features = FeatureScaler.fit(FEATURES, signed_log=True).transform(np.float32([[3e38, -np.inf, 5]]))
    assert np.abs(scaled_features).max() < 70
