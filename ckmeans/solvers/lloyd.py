"""Lloyd's algorithm: alternates assignment and center update until convergence."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import fsum, sqrt
from operator import mul
from typing import Any

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.base import Dataset
from ..utils.config import FitConfig
from ..utils.exact import round_to_float
from ..utils.progress import ProgressReporter
from .center_update import update_centers
from .empty_clusters import relocate_rows_and_update_centers
from .interface import SolverState

MIN_RELATIVE_DECREASE = 1e-4  # for tol="auto"


def run_lloyd(
    dataset: Dataset, initial_points: np.ndarray, config: FitConfig, progress: ProgressReporter
) -> Iterator[SolverState]:
    """Implements `Solver`."""
    return iterate_lloyd(start_run(dataset, initial_points), config.max_iter, config.tol)


def start_run(dataset: Dataset, initial_points: np.ndarray) -> SolverState:
    """Return the state after the first assignment."""
    state = SolverState(dataset, dataset.create_centers(initial_points))
    dataset.start_run(state.centers)
    state.assign(state.centers)
    return state


def iterate_lloyd(
    state: SolverState,
    max_iter: int,
    tol: float | None,
    fill_empty_clusters: Callable[[SolverState], np.ndarray] = relocate_rows_and_update_centers,
) -> Iterator[SolverState]:
    """Yield `state`, which holds the dataset's last assignment, and its successors. A `tol` of None means "auto"."""
    dataset = state.dataset
    yield state
    # Rounded means of rows that differ in their last bits can cycle. Brent's algorithm detects that, by comparing
    # with the centers of iteration 0, 1, 2, 4, 8 and so on.
    matches_checkpoint = create_checkpoint(dataset, state.centers)
    while state.n_iter < max_iter and not state.converged:
        had_empty_cluster = state.has_empty_cluster()
        if had_empty_cluster:
            centers = dataset.create_centers(fill_empty_clusters(state))
        else:
            centers = dataset.create_centers(update_centers(state, state.means, state.weight_sums))
            if tol is None and state.n_iter > 0 and is_decrease_small(state, centers, MIN_RELATIVE_DECREASE):
                state.converged = True
                return
        state.n_iter += 1
        if centers.equals(state.centers) or matches_checkpoint(centers):
            if had_empty_cluster:  # restore the labels of the relocated rows
                state.assign(state.centers)
                if dataset.stats.has_missing:  # no relocation can fill the empty clusters
                    state.n_distinct = int(np.count_nonzero(state.weight_sums[:, 0]))
            state.converged = True
            return
        if state.n_iter.bit_count() == 1:
            matches_checkpoint = create_checkpoint(dataset, centers)
        within_tolerance = tol is not None and not had_empty_cluster and is_within_tolerance(state, centers, tol)
        state.assign(centers)
        state.converged = state.n_distinct is not None or (within_tolerance and not state.has_empty_cluster())
        yield state
    # At max_iter, the run has also converged if another update would change nothing.
    state.converged = state.converged or (state.n_moved == 0 and not state.has_empty_cluster())


def create_checkpoint(dataset: Dataset, centers: kernel.Centers) -> Callable[[kernel.Centers], bool]:
    """Return a test for equality with `centers`. For the memory bound, sparse ones are kept as a 64-bit hash each."""
    if not dataset.is_sparse:
        return centers.equals

    def compute_hashes(points: Any) -> bytes:  # on one thread, since each needs a buffer for the longest center
        return kernel.compute_row_hashes(kernel.SparseRowReader(points), ThreadPool(1)).tobytes()

    size, hashes = centers.points.nbytes, compute_hashes(centers.points)
    return lambda other: other.points.nbytes == size and compute_hashes(other.points) == hashes


def is_within_tolerance(state: SolverState, new_centers: kernel.Centers, tol: float) -> bool:
    """Return whether both the moved weight and the center shift are within `tol`.

    The shift is relative to the variance, which one outlier can inflate. The test of the moved weight covers that case.
    """
    dataset = state.dataset
    if tol == 0 or round_to_float(state.moved_weight) > sqrt(tol) * dataset.total_weight:
        return False
    return fsum(new_centers.compute_squared_shifts(state.centers)) <= tol * dataset.compute_variance(state.cluster_sums)


def is_decrease_small(state: SolverState, new_centers: kernel.Centers, fraction: float) -> bool:
    """Return whether the update to `new_centers` lowers the loss by at most `fraction` of it, for p = 2."""
    weights = state.weight_sums[:, 0].tolist()
    decrease = fsum(map(mul, weights, new_centers.compute_squared_shifts(state.centers)))
    if decrease == 0:
        return True
    if state.reference_loss is None:
        state.reference_loss = state.compute_inertia() / state.dataset.space.loss_scale
    if decrease > state.reference_loss / 4:  # the loss is about to fall too far to serve as the reference
        state.reference_loss = None
        return False
    return decrease <= fraction * state.reference_loss
