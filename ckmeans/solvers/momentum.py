"""Lloyd's algorithm after a phase with momentum, which crosses its slow tail in a fraction of the iterations.

The loss can rise during that phase, so it yields no state: it belongs to the initialization.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..datasets.base import Dataset
from ..utils.config import FitConfig
from ..utils.progress import ProgressReporter
from .center_update import update_centers
from .interface import SolverState
from .lloyd import is_decrease_small, iterate_lloyd, start_run

# Suite: defaults.
OVERRELAXATION = 1.5  # multiplies the step to the means
MOMENTUM = 0.7  # the fraction of its last step that a center repeats
MAX_MOMENTUM_ITERS = 40
MIN_FIRST_DECREASE = 5e-4  # relative to the loss; from a start that is this close, plain iterations end sooner
MIN_DECREASE_PER_ITER = 2.5e-5  # later thresholds grow, because momentum takes a few iterations to build up

# The memory bound of sparse fits. Suite: memory.
BYTES_PER_STORED_VALUE = 80  # of the centers, in four CSR matrices and the exact sums
BYTES_PER_TABLE_ELEMENT = 28  # four float64 tables, less the float32 index of the centers
SPARE_BYTES = 16 << 20


def run_lloyd_with_momentum(
    dataset: Dataset, initial_points: np.ndarray, config: FitConfig, progress: ProgressReporter
) -> Iterator[SolverState]:
    """Implements `Solver`, for p = 2."""
    state = start_run(dataset, initial_points)
    del initial_points  # each matrix of points counts towards the memory bound
    apply_momentum(state, config.max_iter, progress)
    return iterate_lloyd(state, config.max_iter, config.tol)


def apply_momentum(state: SolverState, max_iter: int, progress: ProgressReporter) -> None:
    """Advance the first state of a run, without counting the iterations."""
    dataset = state.dataset
    moved_weight, n_moved = state.moved_weight, state.n_moved
    max_values = compute_max_stored_values(state.means) if dataset.is_sparse else None
    velocity = None
    for iteration in range(min(MAX_MOMENTUM_ITERS, max_iter)):
        if state.has_empty_cluster():
            break
        if max_values is not None and count_stored_values(state) > max_values:
            break
        centers = dataset.create_centers(update_centers(state, state.means, state.weight_sums))
        min_decrease = MIN_DECREASE_PER_ITER * iteration if iteration else MIN_FIRST_DECREASE
        if is_decrease_small(state, centers, min_decrease):
            break
        progress.report_momentum(iteration)
        if velocity is None:  # the first step mostly removes the sampling error, which must not be repeated
            velocity = np.zeros_like(centers.points)
        else:
            del state.means  # `assign` replaces them; each of these matrices counts towards the memory bound
            points = state.centers.points
            step = centers.points - points
            del centers
            step = OVERRELAXATION * step
            velocity = MOMENTUM * velocity
            velocity = velocity + step
            del step
            centers = dataset.create_centers(dataset.space.project_centers(points + velocity, points[0]))
            del points
        state.assign(centers)
    state.moved_weight, state.n_moved = moved_weight, n_moved  # the first state counts every row as moved


def compute_max_stored_values(means: Any) -> int:
    """Return the number of nonzero values of sparse centers up to which momentum stays within the memory bound.

    It omits the input's share of the bound, so that it depends on neither shards nor copies of rows.
    """
    from .._core.sparse.rank_bitmap import find_distinct_columns

    n_elements = len(means) * len(find_distinct_columns(means.columns[means.values != 0]))
    return (BYTES_PER_TABLE_ELEMENT * n_elements + SPARE_BYTES) // BYTES_PER_STORED_VALUE


def count_stored_values(state: SolverState) -> int:
    """Return the number of nonzero values in the sparse centers or in their means, whichever is larger."""
    matrices: tuple[Any, Any] = state.centers.points, state.means
    return max(int(np.count_nonzero(matrix.values)) for matrix in matrices)
