"""Runs the solver from `n_init` initializations, keeps the run with the lowest loss, and optionally refines it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..datasets.base import Dataset
from ..input import read_centers
from ..seeding.local_search import is_search_profitable
from ..seeding.registry import INITIALIZERS, supports_optimal_1d
from ..utils.config import DEFAULT_TOL, FitConfig, is_auto
from ..utils.exact import ExactSumArray, round_to_float
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .interface import SolverState
from .lloyd import iterate_lloyd
from .registry import SOLVERS


class RunResult(NamedTuple):
    """The final state of a run, which stays valid when the next run starts."""

    points: np.ndarray
    labels: Any
    cluster_losses: ExactSumArray
    weight_sums: np.ndarray
    n_iter: int
    converged: bool
    n_distinct: int | None
    offsets: np.ndarray | None = None

    @classmethod
    def from_state(cls, state: SolverState) -> RunResult:
        labels = state.dataset.get_labels(state.centers)
        losses = state.dataset.compute_cluster_losses(state.centers)
        points = state.centers.points
        return cls(
            points, labels, losses, state.weight_sums, state.n_iter, state.converged, state.n_distinct, state.offsets
        )


@dataclass(slots=True)
class MultiStart:
    """Clusters the dataset in its current space."""

    dataset: Dataset
    config: FitConfig
    n_init: int
    rng: RandomStream
    progress: ProgressReporter

    def __post_init__(self) -> None:
        """Resolve ``init="auto"`` and ``tol="auto"`` for the dataset's space."""
        config = self.config
        if config.size_bounds is not None:
            from .constrained import create_problem

            create_problem(self.dataset, config)  # rejects infeasible bounds before seeding
        if is_auto(config.init) and supports_optimal_1d(self.dataset):
            tol = DEFAULT_TOL if config.tol is None and config.p != 2 else config.tol
            self.config = config._replace(tol=tol, refine=False)
            self.n_init = 1
        elif is_auto(config.init) and is_search_profitable(self.dataset, config.n_clusters):
            self.config = config._replace(solver="momentum") if config.solver == "lloyd" else config
            self.n_init = config.n_init or 1  # the search's trials replace restarts
        else:
            init = "k-means++" if is_auto(config.init) else config.init
            self.config = config._replace(init=init, tol=DEFAULT_TOL if config.tol is None else config.tol)

    def solve(self) -> RunResult:
        """Return the best run, refined if ``config.refine`` is set."""
        dataset = self.dataset
        run = self.find_best_run()
        if self.config.refine and run.n_distinct is None:
            state = SolverState(dataset, dataset.create_centers(run.points), run.n_iter, run.converged)
            state.assign(state.centers)  # the dataset holds the labels of the last run, which may not be the best
            for refined_state in self._iterate_refined_run(state):
                state = refined_state
            run = RunResult.from_state(state)
        loss_scale = dataset.space.loss_scale
        self.progress.report_result(run.n_iter, lambda: round_to_float(run.cluster_losses.sum_exact()) * loss_scale)
        return run

    def find_best_run(self) -> RunResult:
        return min(self._generate_runs(), key=lambda run: run.cluster_losses.sum_exact())

    def iterate_states(self) -> Iterator[SolverState]:
        """Yield the states that lead to the result of `solve` for ``n_init=1``."""
        self.progress.start_run(0, 1)
        for state in self._iterate_run():
            yield state
        if self.config.refine and state.n_distinct is None:
            for refined_state in self._iterate_refined_run(state):
                state = refined_state
                yield state
        self.progress.report_result(state.n_iter, state.compute_inertia)

    def _init_centers(self) -> np.ndarray:
        dataset, init, k = self.dataset, self.config.init, self.config.n_clusters
        if self.config.fitted_predictor is not None:  # `init` has its centers with only their most frequent levels
            return self.config.fitted_predictor.points
        if isinstance(init, str):
            return INITIALIZERS[init](dataset, k, self.rng, self.progress)
        centers = init(k) if callable(init) else init
        table = read_centers(
            centers, dataset.schema, k, allow_missing=bool(dataset.schema.incomplete), as_sparse=dataset.is_sparse
        )
        return dataset.fill_missing(dataset.space.embed_table(table))

    def _iterate_run(self) -> Iterator[SolverState]:
        """Yield the states of one run from a new initialization."""
        for state in self._iterate_solver():
            self.progress.report_iteration(state.n_iter, state.n_moved, self.dataset.n_rows, state.compute_inertia)
            yield state

    def _iterate_solver(self) -> Iterator[SolverState]:
        return SOLVERS[self.config.solver](self.dataset, self._init_centers(), self.config, self.progress)

    def _generate_runs(self) -> Iterator[RunResult]:
        for run_index in range(self.n_init):
            self.progress.start_run(run_index, self.n_init)
            run = RunResult.from_state(list(self._iterate_run())[-1])
            yield run
            if run.n_distinct is not None:  # every distinct row is a center, so no run can be better
                return
            del run  # for the memory bound, only the best run is kept during the next one

    def _iterate_refined_run(self, final_state: SolverState) -> Iterator[SolverState]:
        """Yield Lloyd's iterations from refined centers. If none are found, restore the labels of `final_state`."""
        from .refine import refine_centers

        dataset, config = self.dataset, self.config
        points = refine_centers(final_state, config, self.rng, self.progress)
        dataset.start_run(final_state.centers)
        final_state.assign(final_state.centers)
        if points is not None:
            state = SolverState(dataset, dataset.create_centers(points), final_state.n_iter + 1)
            state.assign(state.centers)
            yield from iterate_lloyd(state, state.n_iter + config.max_iter, config.tol)
