"""Greedy k-means++: sample candidates by weight × distance^p, and add the one that reduces the potential most."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from ..datasets.base import Dataset
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream

MIN_CANDIDATES = 8  # fills one tile of the scan
CANDIDATE_THRESHOLDS = (1097, 2981, 8104, 22027, 59875, 162755, 442414)  # ⌈e^7⌉ to ⌈e^13⌉, independent of libm


def get_candidate_count(k: int) -> int:
    """Return max(8, 2 + ⌊ln k⌋), which is at least scikit-learn's number of candidates per center."""
    return MIN_CANDIDATES + bisect_right(CANDIDATE_THRESHOLDS, k)


def init_kmeans_plusplus(
    dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter
) -> tuple[np.ndarray, np.ndarray]:
    dataset.start_seeding()
    row_indices, values = dataset.sample_rows(rng.uniform(1))
    return add_greedy_centers(dataset, row_indices, values, k, get_candidate_count(k), rng, progress)


def add_greedy_centers(
    dataset: Dataset,
    row_indices: np.ndarray,
    values: np.ndarray,
    k: int,
    n_candidates: int,
    rng: RandomStream,
    progress: ProgressReporter,
) -> tuple[np.ndarray, np.ndarray]:
    """Extend the initial `row_indices` and `values` to k rows, each the best of `n_candidates` samples."""
    n_initial = len(row_indices)
    if n_initial == k:
        return row_indices, values
    dataset.add_centers(dataset.create_centers(dataset.embed_rows(values)))
    # If the potential reaches 0 early, the remaining centers repeat the last initial row.
    positions = np.arange(k)
    row_indices = row_indices.take(positions, mode="clip")
    seed_values = [values[position : position + 1] for position in np.minimum(positions, n_initial - 1).tolist()]
    for center_index, uniforms in enumerate(rng.uniform((k - n_initial, n_candidates)), n_initial):
        if not any(dataset.potentials):
            break
        candidate_indices, candidate_values = dataset.sample_rows(uniforms)
        best = dataset.add_best_candidate(dataset.create_centers(dataset.embed_rows(candidate_values)))
        row_indices[center_index] = candidate_indices[best]
        seed_values[center_index] = candidate_values[[best]]
        progress.report_seeding(center_index + 1, k)
    return row_indices, np.concatenate(seed_values)
