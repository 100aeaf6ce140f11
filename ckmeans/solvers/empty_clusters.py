"""Relocates the rows that are farthest from their centers to empty clusters."""

from __future__ import annotations

import numpy as np

from .._core import kernel
from .center_update import update_centers
from .interface import SolverState


def relocate_rows_and_update_centers(state: SolverState) -> np.ndarray:
    """Move one of the farthest rows, with all its duplicates, to each empty cluster, and return the updated centers.

    If the dataset has fewer distinct rows than clusters, set ``state.n_distinct`` and return those rows as centers.
    """
    dataset, centers, weight_sums = state.dataset, state.centers, state.weight_sums
    k = centers.k
    empty_clusters = np.flatnonzero(weight_sums[:, 0] == 0).astype(np.int32)
    distances, values = dataset.find_farthest_rows(centers, len(empty_clusters))
    if dataset.stats.has_missing:  # distinct rows that agree in their observed values can all be at distance 0
        n_relocated = np.count_nonzero(distances)
        distances, values, empty_clusters = distances[:n_relocated], values[:n_relocated], empty_clusters[:n_relocated]
    can_relocate = 0 < len(values) == len(empty_clusters) and distances[-1] > 0
    if can_relocate:
        cluster_sums = dataset.relocate_rows(centers, distances, values, empty_clusters)
        means, weight_sums = kernel.compute_means(dataset.sum_layout, cluster_sums, dataset.thread_pool)
    if not weight_sums[:, 0].all() and dataset.min_distinct_rows < k:
        _, distinct_rows = dataset.find_farthest_rows(centers, k)
        if len(distinct_rows) < k:
            state.n_distinct = len(distinct_rows)
            if can_relocate:  # restore the labels, so that the next assignment counts its moves from them
                state.assign(centers)
            return dataset.embed_rows(sort_and_pad_rows(distinct_rows, k))
    if not can_relocate and dataset.stats.has_missing:
        return centers.points
    if not can_relocate:
        # There are k distinct rows, and a cluster has at most one of them at distance 0 unless distances underflow.
        dataset.space.raise_distance_underflow()
    # Relocation can empty another cluster, which keeps its center until the next iteration.
    return np.where(weight_sums[:, :1] == 0, centers.points, update_centers(state, means, weight_sums))


def sort_and_pad_rows(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Sort the rows lexicographically, and repeat the last one until there are `n_rows`."""
    from ..datasets.row_order import sort_rows

    return sort_rows(values)[np.minimum(np.arange(n_rows), len(values) - 1)]
