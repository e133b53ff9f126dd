"""Tests of hard negative sampling."""

import numpy as np
import pytest

from forewarn.data.hard_negatives import sample_hard_negatives
from support.model_samples import generate_search_sample


def test_sampling_keeps_positives_hard_negatives_and_total_weight():
    x, y = generate_search_sample(0, 100_000, intercept=-8)
    row_indices, weights = sample_hard_negatives(x, y == 1, np.ones(len(x)), 0)
    is_kept, is_hard = np.isin(np.arange(len(x)), row_indices), (2 * x[:, 0] - x[:, 2] > 5) & (y == 0)
    assert len(row_indices) < 15_000
    assert is_kept[y == 1].all()
    assert is_kept[is_hard].mean() > 4 * is_kept.mean()
    assert weights.sum() == pytest.approx(len(x), rel=0.04)
