"""Finds a subspace of low dimension near which the rows lie, if there is one, so that the search can work in it.

A pivoted Cholesky factorization of the Gram matrix of a few rows gives their distances from the span of the pivots.
The arithmetic is elementwise or the reference distance, so the axes have the same bits everywhere.
"""

from __future__ import annotations

from math import fsum, sqrt

import numpy as np

from .._core import ThreadPool, kernel
from ..spaces.numeric import Space
from ..utils.exact import sum_in_order

N_PROBE_ROWS = 96
AXIS_COUNTS = (16, 32)  # multiples of the block size of `kernel.Projection`
MIN_COLUMNS_PER_AXIS = 3
MAX_PROBE_VALUES = 1 << 19
MIN_RELATIVE_PIVOT = 1e-10  # of a squared norm; below it, rounding errors would decide the axis


def find_subspace(
    reader: kernel.DenseRowReader, indices: np.ndarray, scale: float, max_relative_residual: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return an origin, and orthonormal axes as columns. Those beyond the rank of the rows are zero.

    The residual is relative to half the squared distance between nearest neighbors, which estimates a row's loss.
    """
    if N_PROBE_ROWS * reader.n_numeric > MAX_PROBE_VALUES:
        return None
    rows = reader.gather_rows(indices[np.arange(N_PROBE_ROWS) * len(indices) // N_PROBE_ROWS])
    origin = sum_in_order(rows, axis=0) / N_PROBE_ROWS + 0.0  # converts −0 to +0
    points = (rows - origin) * scale
    distances = compute_squared_distances(np.vstack([points, np.zeros_like(origin)]))
    norms, distances = distances[-1, :-1], distances[:-1, :-1]
    gram = (norms[:, None] + norms - distances) / 2
    np.fill_diagonal(distances, np.inf)
    max_mean_residual = max_relative_residual * fsum(distances.min(axis=1).tolist()) / (2 * N_PROBE_ROWS)

    steps: list[tuple[int, np.ndarray]] = []  # each axis's pivot row, and all rows' coordinates on it
    for n_axes in AXIS_COUNTS:
        if n_axes * MIN_COLUMNS_PER_AXIS > reader.n_numeric:
            break
        while len(steps) < n_axes and gram.diagonal().max() > MIN_RELATIVE_PIVOT * norms.max():
            pivot = int(gram.diagonal().argmax())
            coordinates = gram[pivot] / sqrt(gram[pivot, pivot])
            gram -= coordinates[:, None] * coordinates
            steps.append((pivot, coordinates))
        if steps and fsum(gram.diagonal().tolist()) <= max_mean_residual * (N_PROBE_ROWS - len(steps)):
            return origin, compute_axes(points, steps, n_axes)
    return None


def compute_squared_distances(points: np.ndarray) -> np.ndarray:
    thread_pool = ThreadPool(1)
    centers = Space(points.shape[1]).create_centers(points, thread_pool)
    distances = kernel.compute_pairwise_distances(kernel.DenseRowReader([points]), centers, False, np.inf, thread_pool)
    assert distances is not None
    return distances


def compute_axes(points: np.ndarray, steps: list[tuple[int, np.ndarray]], n_axes: int) -> np.ndarray:
    """Orthonormalize the pivot rows by Gram–Schmidt, with the coordinates that the factorization gave."""
    pivots = [pivot for pivot, _ in steps]
    remainders = points[pivots]
    axes = np.zeros((points.shape[1], n_axes))
    for index, (pivot, coordinates) in enumerate(steps):
        axes[:, index] = axis = remainders[index] / coordinates[pivot]
        remainders -= coordinates[pivots, None] * axis
    return axes
