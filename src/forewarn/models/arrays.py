"""Base classes for models that are stored as arrays and run with NumPy, so that scoring needs no TensorFlow."""

import io
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from forewarn.models.base import Features, Scores
from forewarn.models.ramps import append_ramps

_ROWS_PER_BATCH = 512


class ArrayModel:
    """A model whose state is a list of arrays. A subclass sets `_arrays` in `fit` and implements `_forward`.

    Attributes:
        losses: The training losses in order, for a neural network. `fit` sets them, and `load` does not.
    """

    _arrays: list[NDArray[np.float64]]
    losses: list[float]

    def _forward(self, x: NDArray[np.float64]) -> Scores:
        """Return the scores of the batch of rows `x`."""
        raise NotImplementedError

    def decision_function(self, x: Features) -> Scores:
        """Return the score of each row of `x`."""
        scores = np.empty(len(x))
        for start_index in range(0, len(x), _ROWS_PER_BATCH):
            batch_slice = slice(start_index, start_index + _ROWS_PER_BATCH)
            # In single precision, a row's score would depend on the size of its batch.
            scores[batch_slice] = self._forward(x[batch_slice].astype(np.float64))
        return scores

    def save(self) -> bytes:
        """Serialize the arrays as an .npz file."""
        return serialize_arrays(self._arrays)

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Restore a model from `data`, the result of `save`."""
        model = cls()
        model._arrays = deserialize_arrays(data)
        return model


class DenseArrayModel(ArrayModel):
    """A feed-forward network. Its first array holds the ramp features, and the others the dense layers."""

    def _forward(self, x: NDArray[np.float64]) -> Scores:
        # BLAS processes rows in groups, and would round the remaining rows differently.
        padded_x = np.concatenate([x, np.zeros((-len(x) % 8, x.shape[1]))]) if len(x) % 8 else x
        return apply_dense_layers(append_ramps(padded_x, self._arrays[0]), self._arrays[1:])[: len(x), 0]


def apply_dense_layers(x: NDArray[np.float64], arrays: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Apply dense layers with ReLU between them to `x`. `arrays` holds each layer's kernel followed by its bias."""
    for index in range(0, len(arrays), 2):
        x = (np.maximum(x, 0) if index else x) @ arrays[index] + arrays[index + 1]
    return x


def serialize_arrays(arrays: list[NDArray[Any]], **named_arrays: Any) -> bytes:
    """Return the contents of an .npz file that holds `arrays` and `named_arrays`."""
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, **named_arrays)
    return buffer.getvalue()


def deserialize_arrays(data: bytes) -> list[NDArray[np.float64]]:
    """Return the arrays of the .npz content `data`, which must all be positional, as float64."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return [arrays[f"arr_{index}"].astype(np.float64) for index in range(len(arrays.files))]


def compute_squared_distances(rows: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    """Return the squared Euclidean distances between `rows` and `points`, with shape (rows, points)."""
    squared_norms = np.square(rows).sum(axis=1)[:, None] + np.square(points).sum(axis=1)
    return np.asarray(np.maximum(squared_norms - 2 * rows @ points.T, 0))
