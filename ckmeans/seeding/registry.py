"""The initializer for each string value of the `init` parameter.

An initializer takes (dataset, k, rng, progress), and returns k points. It repeats a row if fewer than k are distinct.
Rows are sampled on exact cumulative sums, so an integer weight acts as that many copies, and the result does not depend
on threads or shards.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..datasets.base import Dataset
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .kmeans_parallel import init_kmeans_parallel
from .kmeans_plusplus import init_kmeans_plusplus
from .local_search import init_local_search
from .random_rows import init_random

Initializer = Callable[[Dataset, int, RandomStream, ProgressReporter], np.ndarray]
RowSelector = Callable[[Dataset, int, RandomStream, ProgressReporter], tuple[np.ndarray, np.ndarray]]


def embed_selected_rows(
    select_rows: RowSelector, dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter
) -> np.ndarray:
    _, values = select_rows(dataset, k, rng, progress)
    return dataset.embed_rows(values)


def supports_optimal_1d(dataset: Dataset) -> bool:
    """Return whether the dataset's space is one numeric axis, on which the global optimum can be computed."""
    space, stats = dataset.space, dataset.stats
    return stats.n_numeric == 1 and not stats.n_categorical and space.metric == "minkowski" and space.p in (1, 2)


def init_auto(dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter) -> np.ndarray:
    if supports_optimal_1d(dataset):
        from .optimal_1d import init_optimal_1d

        return init_optimal_1d(dataset, k, rng, progress)
    return init_local_search(dataset, k, rng, progress)


INITIALIZERS: dict[str, Initializer] = {
    "auto": init_auto,
    "k-means++": partial(embed_selected_rows, init_kmeans_plusplus),
    "k-means||": partial(embed_selected_rows, init_kmeans_parallel),
    "random": partial(embed_selected_rows, init_random),
}
