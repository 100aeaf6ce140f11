"""The update step: moves each center to the point that minimizes the loss of its cluster."""

from __future__ import annotations

import numpy as np

from .interface import SolverState


def update_centers(state: SolverState, means: np.ndarray, weight_sums: np.ndarray) -> np.ndarray:
    """Return the new points for the clusters that have these `means` and `weight_sums`."""
    dataset = state.dataset
    space = dataset.space
    previous = state.centers.points
    numeric = means if space.p == 2 else dataset.find_lp_centers(means, previous[:, : space.n_numeric])
    return space.compute_centers(numeric, weight_sums, dataset.thread_pool, previous)
