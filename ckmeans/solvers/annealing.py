"""Lloyd iterations with decreasing noise on the centers: they refine a p that the local search does not minimize."""

from __future__ import annotations

from math import sqrt

import numpy as np

from ..datasets.base import Dataset
from ..seeding.search_schedule import compute_temperatures
from ..utils.rng import RandomStream
from .center_update import update_centers
from .lloyd import start_run

ANNEALING_ITERS = 150


def anneal_centers(dataset: Dataset, initial_points: np.ndarray, rng: RandomStream) -> np.ndarray:
    """Return the centers after the last iteration. Their loss can be above that of `initial_points`."""
    space = dataset.space
    state = start_run(dataset, initial_points)
    losses = dataset.compute_cluster_losses(state.centers).round_all()
    weights = np.where(losses > 0, state.weight_sums[:, 0], 1)
    radii = approximate_root(losses / weights / initial_points.shape[1], space.p)
    for temperature in compute_temperatures(ANNEALING_ITERS):
        points = update_centers(state, state.means, state.weight_sums)
        noise = sqrt(12) * (rng.uniform(points.shape) - 0.5)  # of variance 1
        points = space.project_centers(points + temperature * radii[:, None] * noise, points[0])
        state.assign(dataset.create_centers(points))
    return state.centers.points


def approximate_root(values: np.ndarray, p: float) -> np.ndarray:
    """Interpolate log2 and exp2 linearly, because the result of `pow` depends on the platform."""
    significands, exponents = np.frexp(values)
    logarithms = (exponents + 2 * significands - 2) / p
    integer_parts = np.floor(logarithms)
    return np.where(values > 0, np.ldexp(1 + logarithms - integer_parts, integer_parts.astype(np.int32)), 0)
