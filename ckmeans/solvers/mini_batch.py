"""The solver of `MiniBatchKMeans`: the local search on a sample, and then a single update on all rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..datasets.base import Dataset
from ..seeding.local_search import is_search_profitable, search_centers
from ..seeding.registry import supports_optimal_1d
from ..seeding.search_schedule import DEFAULT_EFFORT, Effort
from ..utils.config import FitConfig, is_auto
from ..utils.progress import ProgressReporter
from .center_update import update_centers
from .interface import SolverState
from .lloyd import iterate_lloyd, run_lloyd, start_run
from .multi_start import MultiStart


def run_single_update(
    dataset: Dataset, initial_points: np.ndarray, config: FitConfig, progress: ProgressReporter
) -> Iterator[SolverState]:
    """Implements `Solver`. The center of an empty cluster stays where it is."""
    state = start_run(dataset, initial_points)
    yield state
    points = update_centers(state, state.means, state.weight_sums)
    state.assign(dataset.create_centers(np.where(state.weight_sums[:, :1] == 0, initial_points, points)))
    state.n_iter, state.converged = 1, True
    yield state


@dataclass
class MiniBatchRuns(MultiStart):
    """Each run starts the search from its initial centers. Where the search does not apply, Lloyd's algorithm does."""

    effort: Effort = DEFAULT_EFFORT

    def _iterate_solver(self) -> Iterator[SolverState]:
        initial_points = None if is_auto(self.config.init) else self._init_centers()
        points = self._search_centers(initial_points)
        if points is not None:
            return self._iterate_after_search(points)
        initial_points = self._init_centers() if initial_points is None else initial_points
        return run_lloyd(self.dataset, initial_points, self.config, self.progress)

    def _search_centers(self, initial_points: np.ndarray | None) -> np.ndarray | None:
        dataset, k = self.dataset, self.config.n_clusters
        if supports_optimal_1d(dataset) or not is_search_profitable(dataset, k):
            return None
        return search_centers(dataset, k, self.rng, self.progress, self.effort, initial_points)

    def _iterate_after_search(self, points: np.ndarray) -> Iterator[SolverState]:
        for state in run_single_update(self.dataset, points, self.config, self.progress):
            yield state
        if state.has_empty_cluster():
            state.converged = False
            yield from iterate_lloyd(state, self.config.max_iter, self.config.tol)
