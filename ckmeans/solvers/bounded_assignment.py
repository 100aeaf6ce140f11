"""The optimal assignment under size bounds: a transportation problem, solved by column generation.

The dual has an offset for each cluster. A scan lists the arcs that are nearly tight under the last offsets, shortest
paths solve the problem on those arcs, and the next scan adds those that the new offsets violate, until none is left.
The last solution stays feasible for new centers, so every restricted problem has a solution.
"""

from __future__ import annotations

import numpy as np

from .._core import ThreadPool, kernel
from .._core.constrained.arc_set import ArcSet, plan_transfers
from .._core.constrained.shortest_paths import ShortestPathSolver
from ..utils.exact import ceil_div
from .flow_rounding import round_split_rows
from .transportation import Transportation

TOLERANCE = 2.0**-48  # a relative difference of prices that rounding could cause
MAX_SHIFT_RATIO = 256  # offsets that all moved by more than this multiple of the price scale have lost precision
SCAN_BLOCK_ARCS = 1 << 19
N_SCALE_SAMPLES = 31

# Suite: constrained.
N_NEW_ARCS = 3  # for one row in one scan
N_NEW_ARCS_SMALL_CLUSTERS = 8
SMALL_CLUSTER_ROWS = 32
SAMPLE_STRIDE = 7
MIN_SAMPLE_ROWS_PER_CLUSTER = 4
MIN_EXCESS_ROWS_PER_CLUSTER = 12  # with less excess, a sample would not reduce it


class BoundedAssignment:
    """Keeps an optimal flow for a sequence of centers. The last entry of `offsets` is that of the solver's sink."""

    def __init__(self, reader: kernel.RowReader, problem: Transportation, thread_pool: ThreadPool) -> None:
        self.reader = reader
        self.problem = problem
        self.thread_pool = thread_pool
        self.k = k = len(problem.lower)
        self.n_rows = n_rows = len(problem.row_indices)
        self.mean_supply = int(problem.supplies.sum()) / n_rows
        self.scan = kernel.PricingScan(reader, problem.row_indices, k, thread_pool)
        self.arcs = ArcSet(problem.supplies, self.scan.labels, self.scan.costs)
        self.solver = ShortestPathSolver(self.arcs, k)
        self.offsets = np.zeros(k + 1)
        self.margin = np.inf
        self.price_scale = 0.0
        self.has_incumbent = False
        self.sizes = np.zeros(k, np.int64)  # of the incumbent flow
        self.transfers: list[tuple[int, int, int]] = []  # the parts of split rows, as in `ArcSet.list_transfers`
        n_new_arcs = N_NEW_ARCS_SMALL_CLUSTERS if n_rows < SMALL_CLUSTER_ROWS * k else N_NEW_ARCS
        block_shape = min(n_rows, SCAN_BLOCK_ARCS // n_new_arcs), n_new_arcs
        self.block_counts = np.empty(block_shape[0], np.uint8)
        self.block_clusters = np.empty(block_shape, np.int32)
        self.block_costs = np.empty(block_shape)

    def solve(self, centers: kernel.Centers) -> None:
        if not self.has_incumbent and self.n_rows >= SAMPLE_STRIDE * MIN_SAMPLE_ROWS_PER_CLUSTER * self.k:
            self._start_from_sample(centers)
        initial_offsets = self.offsets.copy()
        self.arcs.clear(self.scan.lower_bounds)
        self._add_arcs(centers, threshold=self.margin)
        self._add_transfers(centers)
        while True:
            has_lost_precision = self._solve_restricted_problem()
            if self._add_arcs(centers, threshold=-4 * TOLERANCE * self.price_scale):
                self._undo_overshoot(initial_offsets)
            elif not has_lost_precision:
                break
        self.transfers = self.arcs.list_transfers() if self.mean_supply > 1 else []
        changes = np.sort((self.offsets - initial_offsets)[:-1])
        self.margin = changes[-1 - self.k // 10] - changes[self.k // 10]  # the interdecile range

    def get_labels(self, centers: kernel.Centers) -> np.ndarray:
        """Return the label of each row of the reader. Split rows are rounded; rows of weight 0 follow the offsets."""
        labels = self.scan.labels
        if self.transfers:
            labels = round_split_rows(labels, self.problem.supplies, self.transfers)
        if self.n_rows == self.reader.n_rows:
            return labels
        all_labels = np.full(self.reader.n_rows, -1, np.int32)
        all_labels[self.problem.row_indices] = labels
        other_rows = np.flatnonzero(all_labels < 0).astype(np.int32)
        scan = kernel.OffsetScan(self.reader, other_rows, self.k, self.thread_pool)
        scan.find_cheapest_clusters(centers, self.offsets)
        all_labels[other_rows] = scan.labels
        return all_labels

    def separate_ties(self) -> None:
        """Move the offsets into the interior of the optimal set, so that they imply the labels where any offsets can.

        Shortest paths leave up to k rows tied between two clusters. `solve` must not be called after this.
        """
        self.arcs.penalize_labels(self.offsets)
        self._start_solver(self.offsets, 1)
        self.solver.solve()

    def _start_from_sample(self, centers: kernel.Centers) -> None:
        sample = BoundedAssignment(self.reader, self.problem.select_sample(SAMPLE_STRIDE), self.thread_pool)
        sample.solve(centers)
        self.offsets, self.margin = sample.offsets, sample.margin

    def _add_arcs(self, centers: kernel.Centers, threshold: float) -> bool:
        """Scan the rows, and return whether there is a new arc."""
        n_arcs = self.arcs.n_arcs
        self.scan.start_pass(centers, self.offsets, threshold, 4 * TOLERANCE, self.margin)
        for first in range(0, self.n_rows, len(self.block_counts)):
            counts = self.block_counts[: self.n_rows - first]
            self.scan.find_arcs(first, counts, self.block_clusters, self.block_costs)
            self.arcs.add_arcs(first, counts, self.block_clusters, self.block_costs)
        return self.arcs.n_arcs > n_arcs

    def _add_transfers(self, centers: kernel.Centers) -> None:
        """Make the incumbent feasible: repair the labels of the first scan, or restore the parts of split rows."""
        problem, labels = self.problem, self.scan.labels
        if not self.has_incumbent:
            self.has_incumbent = True
            sizes = np.zeros(self.k, np.int64)
            np.add.at(sizes, labels, problem.supplies)
            self.sizes = find_feasible_sizes(sizes, problem.lower, problem.upper)
            rows, clusters, amounts = plan_transfers(labels, problem.supplies, sizes - self.sizes)
        elif self.transfers:
            rows, clusters, amounts = np.array(self.transfers, np.int64).T.copy()
            rows, clusters = rows.astype(np.int32), clusters.astype(np.int32)
        else:
            return
        row_indices = problem.row_indices[rows]
        self.scan.costs[rows] = kernel.compute_arc_costs(
            self.reader, centers, row_indices, labels[rows], self.thread_pool
        )
        costs = kernel.compute_arc_costs(self.reader, centers, row_indices, clusters, self.thread_pool)
        self.arcs.add_transfers(rows, clusters, amounts, costs)

    def _undo_overshoot(self, initial_offsets: np.ndarray) -> None:
        """Too few arcs can force extreme offsets. With the new arcs, the initial ones may leave less excess."""
        excess = self._start_solver(self.offsets, 1)
        if excess > self.k * self.mean_supply and self._start_solver(initial_offsets, 1) < excess:
            self.offsets = initial_offsets.copy()

    def _solve_restricted_problem(self) -> bool:
        """Update the incumbent and the offsets, and return whether the offsets have lost precision."""
        typical_cost = estimate_median(self.scan.costs)
        self.price_scale = typical_cost + estimate_median(np.abs(self.offsets))
        self.offsets = self._solve_level(1)
        self.arcs.accept_trial_flow()
        self.solver.add_size_changes(self.sizes)
        # Only differences matter. One far center must not make all other offsets large, so the median becomes 0.
        shift = estimate_median(self.offsets[:-1])
        self.offsets -= shift
        self.price_scale = typical_cost + estimate_median(np.abs(self.offsets))
        return abs(shift) > MAX_SHIFT_RATIO * self.price_scale > 0

    def _solve_level(self, stride: int) -> np.ndarray:
        """Return optimal offsets for every `stride`-th active row. A large excess is first reduced on a sample."""
        offsets = self.offsets.copy()
        excess = self._start_solver(offsets, stride)
        if excess > MIN_EXCESS_ROWS_PER_CLUSTER * self.k * self.mean_supply:
            sample_offsets = self._solve_level(stride * SAMPLE_STRIDE)
            if self._start_solver(sample_offsets, stride) < excess:
                offsets = sample_offsets
            else:
                self._start_solver(offsets, stride)
        self.solver.solve()
        return offsets

    def _start_solver(self, offsets: np.ndarray, stride: int) -> float:
        max_decrease, max_increase = self.sizes - self.problem.lower, self.problem.upper - self.sizes
        return self.solver.start(offsets, max_decrease, max_increase, stride, TOLERANCE * self.price_scale, TOLERANCE)


def estimate_median(values: np.ndarray) -> float:
    sample = np.sort(values[:: ceil_div(len(values), N_SCALE_SAMPLES)])
    return float(sample[len(sample) // 2])


def find_feasible_sizes(sizes: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Clip `sizes` to the bounds, and restore their total as evenly as the bounds allow."""
    clipped = np.clip(sizes, lower, upper)
    shortfall = int(sizes.sum()) - int(clipped.sum())
    sign, capacities = (1, upper - clipped) if shortfall > 0 else (-1, clipped - lower)
    remaining = abs(shortfall)
    for rank, cluster in enumerate(np.argsort(capacities, kind="stable").tolist()):
        amount = min(int(capacities[cluster]), ceil_div(remaining, len(sizes) - rank))
        clipped[cluster] += sign * amount
        remaining -= amount
    return clipped
