"""``refine=True``: a longer local search from the best run. Its result is kept only if the exact loss is lower."""

from __future__ import annotations

from operator import itemgetter

import numpy as np

from ..seeding.local_search import search_centers
from ..seeding.search_schedule import REFINE_EFFORT
from ..utils.config import FitConfig
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .annealing import anneal_centers
from .interface import SolverState
from .lloyd import run_lloyd
from .momentum import run_lloyd_with_momentum


def refine_centers(
    state: SolverState, config: FitConfig, rng: RandomStream, progress: ProgressReporter
) -> np.ndarray | None:
    """Return points with a lower loss than that of `state`, or None. The dataset is left in another run."""
    dataset, centers = state.dataset, state.centers
    initial_loss = dataset.compute_cluster_losses(centers).sum_exact()
    if centers.k == 1 or initial_loss == 0:
        return None
    solver = run_lloyd_with_momentum if dataset.space.p == 2 else run_lloyd

    def run_solver(points: np.ndarray) -> tuple[int, np.ndarray]:
        *_, final_state = solver(dataset, points, config, progress)
        return dataset.compute_cluster_losses(final_state.centers).sum_exact(), final_state.centers.points

    progress.start_refinement()
    best = initial_loss, centers.points
    points = search_centers(dataset, centers.k, rng, progress, REFINE_EFFORT, centers.points)
    if points is not None:
        best = min(best, run_solver(points), key=itemgetter(0))
    if dataset.space.p != 2:
        best = min(best, run_solver(anneal_centers(dataset, best[1], rng)), key=itemgetter(0))
    best_loss, best_points = best
    return best_points if best_loss < initial_loss else None
