"""k-means|| (Bahmani et al., 2012): a few passes over the data, where k-means++ takes one pass per center.

Each round samples many candidates at once. They are sampled with replacement, not by a Bernoulli trial per row as in
the paper, so that a weight acts as that many copies and the result does not depend on the shards.
"""

from __future__ import annotations

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..datasets.gather import gather_rows
from ..datasets.local import LocalDataset
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .kmeans_plusplus import init_kmeans_plusplus
from .random_rows import UniqueRows, sample_unique_rows

MIN_ROUNDS = 5
MIN_SAMPLES_PER_ROUND = 32  # fewer would save no time


def init_kmeans_parallel(
    dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter
) -> tuple[np.ndarray, np.ndarray]:
    """Weight each candidate by the rows nearest to it, and choose k of the candidates by greedy k-means++."""
    row_indices, values = sample_candidates(dataset, k, rng)
    centers = dataset.create_centers(dataset.embed_rows(values))
    dataset.start_run(centers)
    _, weight_sums = kernel.compute_means(dataset.sum_layout, dataset.assign(centers).cluster_sums, dataset.thread_pool)
    candidates = LocalDataset(gather_rows(dataset, row_indices), weight_sums[:, 0].copy(), dataset.thread_pool)
    candidates.set_space(dataset.space, k)
    chosen, _ = init_kmeans_plusplus(candidates, k, rng, progress)
    return row_indices[chosen], values[chosen]


def sample_candidates(dataset: Dataset, k: int, rng: RandomStream) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of at least k distinct rows, or of all distinct rows if there are fewer."""
    unique_rows: UniqueRows = {}
    dataset.start_seeding()
    n_rounds = 0
    while any(dataset.potentials):
        n_previous = len(unique_rows)
        n_samples = 1 if n_rounds == 0 else max(k, MIN_SAMPLES_PER_ROUND)
        row_indices, values = sample_unique_rows(dataset, rng.uniform(n_samples), unique_rows)
        if n_rounds >= MIN_ROUNDS and len(unique_rows) >= k:
            break
        dataset.add_centers(dataset.create_centers(dataset.embed_rows(values[n_previous:])))
        n_rounds += 1
    return row_indices, values
