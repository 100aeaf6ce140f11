"""Prepares the sample of the local search for sparse rows."""

from __future__ import annotations

from math import frexp
from typing import Any

import numpy as np

from .._core import ThreadPool, kernel
from .._core.sparse.csr_matrix import CsrMatrix
from ..datasets.assigners import predict_labels
from ..datasets.base import Dataset
from ..datasets.gather import gather_values
from ..datasets.local import LocalDataset
from ..input import Schema, Table
from ..spaces.numeric import Space
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .kmeans_plusplus import init_kmeans_plusplus
from .search_scale import ORIGIN_SAMPLE_ROWS, choose_point_scale
from .search_schedule import Effort, SearchSchedule

MAX_SHORT_ROW_VALUES = 32  # on average. Suite: sparse
MAX_OFFSET_RATIO = 5e4  # of the means' squared norms to the loss; float32 scores then err by about 1% of it
MIN_LOSS = 2.0**-100


def search_sparse_centers(
    dataset: Dataset,
    row_indices: np.ndarray,
    weights: np.ndarray,
    has_all_rows: bool,
    k: int,
    rng: RandomStream,
    progress: ProgressReporter,
    effort: Effort,
    initial_points: Any,
) -> Any:
    """Implements `search_centers` for the sample of `row_indices` and `weights`. Points are each a `CsrMatrix`."""
    points: Any = gather_values(dataset, row_indices)
    initial_labels = None
    if initial_points is None and k > 1 and has_short_rows(points):
        initial_points = seed_sample(points, weights, k, rng, dataset.thread_pool)
    if initial_points is not None:
        centers = dataset.create_centers(initial_points)
        initial_labels = predict_labels(kernel.SparseRowReader(points), centers, np.inf, dataset.thread_pool)
    fallback = points[[0]]
    origin = find_origin(points[np.arange(0, len(points), 1 + len(points) // ORIGIN_SAMPLE_ROWS)])
    if len(origin.values):
        points = points - origin[np.zeros(len(points), np.intp)]
    max_exponent = frexp(max(points.values.max(), -points.values.min()))[1]
    sample = kernel.SparseSearchSample(points, weights, choose_point_scale(max_exponent))
    del points
    schedule = SearchSchedule(sample, k, effort._replace(n_annealing_runs=0), rng, dataset.thread_pool, progress)
    search = schedule.search
    if not schedule.start(initial_labels) or search.loss < MIN_LOSS + search.compute_offset_loss() / MAX_OFFSET_RATIO:
        return None
    return dataset.space.project_centers(schedule.improve(has_all_rows) + origin[np.zeros(k, np.intp)], fallback)


def has_short_rows(points: Any) -> bool:
    return bool(points.nnz <= MAX_SHORT_ROW_VALUES * len(points))


def seed_sample(points: CsrMatrix, weights: np.ndarray, k: int, rng: RandomStream, thread_pool: ThreadPool) -> Any:
    """Return k of `points`, by k-means++.

    A cluster of short rows is the rows that share a term. Bisection would split these off one large cluster one at a
    time, and so spend most of its splits elsewhere.
    """
    schema = Schema(points.n_columns, None, range(points.n_columns), (), ())
    sample = LocalDataset(Table(schema, len(points), [], [], sparse=points), weights, thread_pool)
    sample.set_space(Space(points.n_columns), k)
    return init_kmeans_plusplus(sample, k, rng, ProgressReporter())[1]


def find_origin(rows: CsrMatrix) -> CsrMatrix:
    """Return the medians of the columns whose values are close together beside their magnitude, such as a year."""
    columns, counts = np.unique(rows.columns, return_counts=True)
    columns = columns[counts == len(rows)]
    values = np.sort(rows.values[np.isin(rows.columns, columns)].reshape(len(rows), len(columns)), axis=0)
    lower, medians, upper = values[[len(rows) // 4, len(rows) // 2, 3 * len(rows) // 4]]
    is_offset = np.abs(medians) > upper - lower
    return CsrMatrix(np.array([0, is_offset.sum()], np.int64), columns[is_offset], medians[is_offset], rows.n_columns)
