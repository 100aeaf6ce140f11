"""Lloyd's algorithm in which every assignment is the optimum under size bounds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.base import Dataset
from ..datasets.predictor import Predictor
from ..datasets.shard import Shard
from ..input import Table
from ..utils.config import FitConfig, is_auto
from ..utils.progress import ProgressReporter
from ..utils.size_bounds import SizeBounds
from .bounded_assignment import BoundedAssignment
from .bounded_seeding import adapt_centers_to_bounds
from .center_update import update_centers
from .interface import SolverState
from .lloyd import iterate_lloyd
from .momentum import apply_momentum
from .transportation import Transportation, create_transportation

MAX_STALLED_ITERS = 5  # without a new minimum of the loss


class ConstrainedState(SolverState):
    """The state of a run on one local shard."""

    def __init__(self, dataset: Dataset, problem: Transportation, points: np.ndarray) -> None:
        super().__init__(dataset, dataset.create_centers(points))
        shard = get_shard(dataset)
        shard.start_labeling(self.centers, dataset.sum_layout)
        self.labeling = shard.labeling
        self.assignment = BoundedAssignment(shard.reader, problem, dataset.thread_pool)
        self.assignment.solve(self.centers)
        self._commit_labels(is_first_pass=True)

    def assign(self, centers: kernel.Centers) -> None:
        self.centers = centers
        self.assignment.solve(centers)
        self._commit_labels(is_first_pass=False)

    def finish(self) -> None:
        """Set the final offsets, and the labels that depend on them."""
        self.assignment.separate_ties()
        self.offsets = self.assignment.offsets[:-1] + 0.0  # a copy without −0
        self._commit_labels(is_first_pass=False)

    def relocate_and_update_centers(self) -> np.ndarray:
        """Return the next points. A cluster that may hold rows but has no flow moves to one of the farthest rows."""
        points = update_centers(self, self.means, self.weight_sums)
        points = np.where(self.weight_sums[:, :1] == 0, self.centers.points, points)
        clusters = np.flatnonzero((self.assignment.sizes == 0) & (self.assignment.problem.upper > 0))
        if len(clusters):
            distances, values = self.dataset.find_farthest_rows(self.centers, len(clusters))
            values = values[distances > 0]
            points[clusters[: len(values)]] = self.dataset.embed_rows(values)
        return points

    def _commit_labels(self, is_first_pass: bool) -> None:
        dataset = self.dataset
        labels = self.assignment.get_labels(self.centers)
        kernel.commit_given_labels(self.labeling, labels, is_first_pass, dataset.thread_pool)
        self.moved_weight, self.n_moved = self.labeling.finish_assignment()
        self.cluster_sums = self.labeling.sums.accumulators
        self.means, self.weight_sums = kernel.compute_means(dataset.sum_layout, self.cluster_sums, dataset.thread_pool)


def run_constrained_lloyd(
    dataset: Dataset, initial_points: np.ndarray, config: FitConfig, progress: ProgressReporter
) -> Iterator[SolverState]:
    """Implements `Solver`, for a local dataset."""
    problem = create_problem(dataset, config)
    if isinstance(config.init, str):
        initial_points = adapt_centers_to_bounds(dataset, initial_points, problem)
    state = ConstrainedState(dataset, problem, initial_points)
    if is_auto(config.init) and dataset.space.p == 2:
        apply_momentum(state, config.max_iter, progress)
    min_loss, n_stalled = np.inf, 0
    for _ in iterate_lloyd(state, config.max_iter, config.tol, lambda _: state.relocate_and_update_centers()):
        if state.assignment.transfers:  # rounding split rows can raise the loss, so the centers may never stop
            loss = state.compute_inertia()
            n_stalled = 0 if loss < min_loss else n_stalled + 1
            min_loss = min(min_loss, loss)
            state.converged = state.converged or n_stalled == MAX_STALLED_ITERS
        yield state
    state.finish()


def get_shard(dataset: Dataset) -> Shard:
    shard = dataset.get_local_shard()
    assert shard is not None
    return shard


def create_problem(dataset: Dataset, config: FitConfig) -> Transportation:
    shard = get_shard(dataset)
    row_indices = np.delete(np.arange(dataset.n_rows, dtype=np.int32), shard.blank_rows)
    return create_transportation(config.size_bounds, config.n_clusters, row_indices, shard.base_weights)


def predict_within_bounds(
    predictor: Predictor, table: Table, weights: np.ndarray | None, bounds: SizeBounds, thread_pool: ThreadPool
) -> np.ndarray:
    """Return the optimal labels for the predictor's centers."""
    nearest = predictor.predict(table, thread_pool)  # this also validates the rows
    is_blank = nearest < 0
    problem = create_transportation(bounds, len(predictor.points), np.flatnonzero(~is_blank).astype(np.int32), weights)
    if not len(problem.row_indices):  # no row counts, so no bound can bind
        return nearest
    centers = predictor.get_centers(thread_pool)
    assignment = BoundedAssignment(predictor.space.create_reader(table), problem, thread_pool)
    assignment.solve(centers)
    labels = assignment.get_labels(centers)
    labels[is_blank] = -1
    return labels
