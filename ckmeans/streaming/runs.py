"""The runs of a fit on the summary of a stream: they start from its clusters, and keep their numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..datasets.local import LocalDataset
from ..datasets.predictor import Predictor
from ..fitting import run_fit
from ..model.result import FitResult
from ..preprocessing.numeric_stage import Preprocessor
from ..solvers.interface import SolverState
from ..solvers.lloyd import run_lloyd, start_run
from ..solvers.mini_batch import MiniBatchRuns, run_single_update
from ..solvers.multi_start import MultiStart, RunResult
from .numbering import match_clusters

MIN_RESTART_GAIN = 0.01  # relative to the loss; for less, the clusters are not rearranged


def fit_stages(preprocessor: Preprocessor, create_runs: Callable[[], MultiStart]) -> FitResult:
    """Run a fit whose dataset is in its initial space. The result is not redacted yet."""
    if preprocessor.dataset.stats.n_categorical:
        from ..preprocessing.vdm_stage import set_vdm_space

        set_vdm_space(preprocessor, preprocessor.config, create_runs().find_best_run().weight_sums)
    return run_fit(preprocessor, create_runs())


@dataclass
class PreviousClusters:
    """The model before a refit, and its labels for the rows of the refit."""

    predictor: Predictor
    labels: np.ndarray  # −1 for a row that it could not label
    weights: np.ndarray  # with which the rows vote for the numbers of their clusters

    def find_points(self, dataset: LocalDataset) -> np.ndarray | None:
        """Return the centers in the dataset's space, or None if the space is new and they cannot be computed in it."""
        space, k = dataset.space, len(self.predictor.points)
        if not space.is_scaled and not self.predictor.space.is_scaled:
            return self.predictor.points
        if dataset.is_sparse:
            return None
        thread_pool, layout = dataset.thread_pool, dataset.sum_layout
        groups = np.where(self.labels < 0, np.int32(k), self.labels)
        sums = kernel.compute_group_sums(cast(Any, dataset.shard.reader), groups, k + 1, 0, layout, thread_pool)
        means, weight_sums = kernel.compute_means(layout, sums[:k], thread_pool)
        if not weight_sums[:, 0].all():
            return None
        points = space.compute_centers(means, weight_sums, thread_pool)
        return points if np.isfinite(points).all() else None


@dataclass
class RefitRuns(MiniBatchRuns):
    """Continues from `previous`, or starts from ``config.init`` if that is None."""

    previous: PreviousClusters | None = None
    is_seeded: bool = False  # keeps the initial centers of the clusters that have no rows yet

    def solve(self) -> RunResult:
        run = super().solve()
        if self.previous is not None and not self.is_seeded:
            k = self.config.n_clusters
            sources = match_clusters(self.previous.labels, run.labels, self.previous.weights, k)
            if (sources != np.arange(k)).any():
                run = RunResult.from_state(start_run(self.dataset, run.points[sources]))
        return run._replace(n_iter=1, converged=True, n_distinct=None)  # too few rows are no fault in a stream

    def _iterate_solver(self) -> Iterator[SolverState]:
        dataset, config, progress = self.dataset, self.config, self.progress
        assert isinstance(dataset, LocalDataset)
        initial_points = None if self.previous is None else self.previous.find_points(dataset)
        if initial_points is None and self.is_seeded and config.has_initial_centers:
            initial_points = self._init_centers()
        if initial_points is None:
            return super()._iterate_solver()
        if self.is_seeded:
            return run_single_update(dataset, initial_points, config, progress)
        if (points := self._search_centers(initial_points)) is not None:
            return self._iterate_after_search(points)
        return run_lloyd(dataset, self._restart_if_better(initial_points), config, progress)

    def _restart_if_better(self, initial_points: np.ndarray) -> np.ndarray:
        """Lloyd's algorithm alone moves no center to a new region, so its result must compete with a new start."""
        *_, continued = run_lloyd(self.dataset, initial_points, self.config, self.progress)
        max_loss = (1 - MIN_RESTART_GAIN) * continued.compute_inertia()
        *_, restarted = run_lloyd(self.dataset, self._init_centers(), self.config, self.progress)
        return (restarted if restarted.compute_inertia() < max_loss else continued).centers.points


def supports_merging(dataset: Dataset, preprocessor: Preprocessor) -> bool:
    """Return whether the means of sub-clusters can stand for their rows: in a fixed space, where centers are means."""
    is_dense = dataset.schema.is_plain_numeric and not dataset.schema.incomplete and not dataset.is_sparse
    return is_dense and type(preprocessor) is Preprocessor and dataset.space.p == 2
