"""Completes the rows that the local search reads, since it works on whole points. Suite: missing.

A missing value is read from the nearest of a few prototypes, which lie among the rows. With column means, the search
would spend centers on the artificial rows that they form.
"""

from __future__ import annotations

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.assigners import predict_labels
from ..datasets.base import Dataset
from ..datasets.local import LocalDataset
from ..input import read_table
from ..spaces.numeric import Space

PROTOTYPES_PER_CENTER = 2
MIN_PROTOTYPES = 32
MAX_PROTOTYPES = 128
ROWS_PER_PROTOTYPE = 16
MIN_ROWS_PER_PROTOTYPE = 4
N_ITERATIONS = 2
MAX_NEIGHBORS = 16
BLOCK_VALUES = 1 << 19  # in a float64 copy of rows
GOLDEN_RATIO_BITS = 0x9E3779B9


def fill_sample(
    dataset: Dataset, reader: kernel.DenseRowReader, indices: np.ndarray, k: int, prototypes: np.ndarray | None
) -> None:
    """Make `reader` complete the rows `indices` from `prototypes`, which are computed if they are None."""
    thread_pool, n_columns = dataset.thread_pool, reader.n_numeric
    block_rows = 1 + BLOCK_VALUES // n_columns
    if prototypes is None:
        n_prototypes = min(max(PROTOTYPES_PER_CENTER * k, MIN_PROTOTYPES), MAX_PROTOTYPES)
        n_rows = min(ROWS_PER_PROTOTYPE * n_prototypes, block_rows, len(indices))
        rows = reader.gather_rows(indices[np.arange(n_rows, dtype=np.int64) * len(indices) // n_rows])
        initial_rows = select_most_complete(rows, min(n_prototypes, 1 + n_rows // MIN_ROWS_PER_PROTOTYPE))
        fill_from_neighbors(initial_rows, rows, thread_pool)
        prototypes = improve_prototypes(dataset.fill_missing(initial_rows), rows, thread_pool)
    centers = kernel.Centers(prototypes, n_columns, 2)
    labels = np.zeros(reader.n_rows, np.int32)
    for start in range(0, len(indices), block_rows):
        block_indices = indices[start : start + block_rows]
        block_reader = kernel.DenseRowReader([reader.gather_rows(block_indices)], has_missing=True)
        block_labels = predict_labels(block_reader, centers, np.inf, thread_pool)
        assert block_labels is not None  # the dataset has validated the rows
        labels[block_indices] = block_labels
    reader.fill_missing(prototypes, labels)


def select_most_complete(rows: np.ndarray, count: int) -> np.ndarray:
    """Ties are broken by a low-discrepancy sequence, which spreads the selection over sorted rows."""
    tie_breakers = np.arange(len(rows), dtype=np.uint32) * np.uint32(GOLDEN_RATIO_BITS)
    return rows[np.lexsort((tie_breakers, np.count_nonzero(np.isnan(rows), axis=1)))[:count]]


def fill_from_neighbors(points: np.ndarray, rows: np.ndarray, thread_pool: ThreadPool) -> None:
    """Replace each missing value of `points` by that of the nearest row that has one, among `MAX_NEIGHBORS` rows."""
    if not np.isnan(points).any():
        return
    # Between ones and zeros with the same NaNs, the squared distance is the number of shared columns.
    n_shared = compute_shared_distances(0 * points + 1, 0 * rows, thread_pool)
    distances = compute_shared_distances(points, rows, thread_pool) / np.maximum(n_shared, 1)
    distances[n_shared == 0] = np.inf
    for _ in range(MAX_NEIGHBORS):
        is_missing = np.isnan(points)
        if not is_missing.any():
            break
        nearest = distances.argmin(axis=1)
        np.copyto(points, rows[nearest], where=is_missing)
        distances[np.arange(len(points)), nearest] = np.inf


def compute_shared_distances(points: np.ndarray, rows: np.ndarray, thread_pool: ThreadPool) -> np.ndarray:
    """Return the squared distance from each point to each row, over the columns that both have."""
    reader = kernel.DenseRowReader([points], has_missing=True)
    centers = kernel.Centers(rows, rows.shape[1], 2)
    distances = kernel.compute_pairwise_distances(reader, centers, False, np.inf, thread_pool)
    assert distances is not None  # the dataset has validated the rows
    return distances


def improve_prototypes(points: np.ndarray, rows: np.ndarray, thread_pool: ThreadPool) -> np.ndarray:
    """Run Lloyd iterations, in which a coordinate without an observed value stays."""
    table = read_table(rows)
    table.has_missing = True
    dataset = LocalDataset(table, None, thread_pool)
    dataset.set_space(Space(rows.shape[1]), len(points))
    dataset.start_run(dataset.create_centers(points))
    for _ in range(N_ITERATIONS):
        sums = dataset.assign(dataset.create_centers(points)).cluster_sums
        means, _ = kernel.compute_means(dataset.sum_layout, sums, thread_pool)
        points = np.where(kernel.compute_observed_weights(dataset.sum_layout, sums) > 0, means, points)
    return points
