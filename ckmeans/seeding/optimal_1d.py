"""The initializer for ``init="auto"`` on one numeric column: the centers of the global optimum."""

from __future__ import annotations

import numpy as np

from .._core.one_column.sorted_values import summarize_intervals
from ..datasets.base import Dataset
from ..datasets.distinct_values import NO_VALUES, DistinctValues, add_rows
from ..datasets.gather import gather_values
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .penalty_search import find_optimal_boundaries
from .search_sample import select_search_rows

MIN_SAMPLE_DRAWS = 1 << 20
MIN_DRAWS_PER_CENTER = 4


def init_optimal_1d(dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter) -> np.ndarray:
    """Return ascending centers: the optimum of all values, or of a sample if too many are distinct."""
    progress.report_search(0)
    distinct = dataset.distinct_values or draw_sample(dataset, k, rng)
    values, weights = distinct.round_weights()
    if len(values) <= k:
        return values[np.minimum(np.arange(k), len(values) - 1), None]
    p = int(dataset.space.p)
    boundaries = find_optimal_boundaries(values, weights, k, p, dataset.thread_pool, progress)
    _, centers, _ = summarize_intervals(values, weights, boundaries, p)
    return centers[:, None].copy()


def draw_sample(dataset: Dataset, k: int, rng: RandomStream) -> DistinctValues:
    n_draws = max(MIN_SAMPLE_DRAWS, MIN_DRAWS_PER_CENTER * k)
    rows = select_search_rows(dataset, k, n_draws, rng)
    return add_rows(NO_VALUES, np.asarray(gather_values(dataset, rows.indices))[:, 0], rows.weights)
