"""The space of spherical k-means, for metric="cosine"."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table, raise_invalid_value, raise_zero_row
from ..input.errors import find_invalid_value
from .numeric import Space
from .scaled import ScaledSpace


class CosineSpace(Space):
    """Rows and centers are normalized to length 1, where 1 − cos is half the squared Euclidean distance."""

    metric = "cosine"
    normalizes_rows = True
    loss_scale = 0.5
    is_invertible = False

    def to_euclidean(self) -> Space:
        return Space(self.n_numeric)

    def compute_centers(
        self, numeric: np.ndarray, weight_sums: np.ndarray, thread_pool: ThreadPool, previous: np.ndarray | None = None
    ) -> np.ndarray:
        return normalize_points(numeric, np.nan if previous is None else previous)

    def project_centers(self, points: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        return normalize_points(points, fallback)

    def compute_distances(self, table: Table, centers: kernel.Centers, thread_pool: ThreadPool) -> np.ndarray | None:
        distances = kernel.compute_pairwise_distances(
            self.create_reader(table), centers, False, self.max_magnitude, thread_pool
        )
        if distances is not None:
            distances *= self.loss_scale
        return distances

    def convert_powers(self, powers: np.ndarray) -> np.ndarray:
        return powers * self.loss_scale

    def _raise_invalid_dense_row(self, table: Table, first_row: int) -> NoReturn:
        # Normalization turns a finite row into NaN only if the row is zero.
        selected = self.select_numeric(table)
        if find_invalid_value(selected, np.inf) is None and (location := self._find_invalid_coordinate(table)):
            raise_zero_row(first_row + location[0])
        raise_invalid_value(selected, np.inf, first_row)


class ScaledCosineSpace(CosineSpace, ScaledSpace):
    """Columns are selected and weighted before the rows are normalized."""


def normalize_points(points: Any, fallback: Any) -> Any:
    """Scale each point to length 1. A zero vector has no direction, and is replaced by `fallback`.

    `fallback` is points or NaN. In place of NaN, a sparse zero vector stays one.
    """
    row_indices = np.arange(len(points), dtype=np.int32)
    if isinstance(points, np.ndarray):
        normalized = kernel.DenseRowReader([points], normalize=True).gather_rows(row_indices)
        return np.where(np.isnan(normalized), fallback, normalized)
    matrix = kernel.SparseRowReader(points, normalize=True).gather_rows(row_indices)
    return matrix if isinstance(fallback, float) else np.where(np.diff(matrix.offsets)[:, None] == 0, fallback, matrix)
