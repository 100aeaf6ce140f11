"""Finds the optimal partition of ascending values into k intervals, by a search on a penalty for each interval.

The optimal loss L(k) is convex in k, so every penalty from L(k) − L(k + 1) to L(k − 1) − L(k) has an optimum with k
intervals. See Grønlund et al., arXiv 1701.07204. The guesses use only correctly rounded operations, because they decide
between optima of equal loss.
"""

from __future__ import annotations

from math import fsum, inf, prod, sqrt
from typing import NamedTuple

import numpy as np

from .._core import ThreadPool
from .._core.one_column.penalized_partition import PenalizedPartitioner
from .._core.one_column.sorted_values import summarize_intervals
from ..utils.progress import ProgressReporter

MAX_PENALTY_RATIO = 1024  # to the loss; under a larger penalty, the sums of the dynamic program round the loss away

# The coarse problem that estimates the penalty. Suite: one_column.
MIN_GROUPS = 2048  # fewer misjudge heavy tails
MIN_GROUPS_PER_CLUSTER = 8
CLUSTERS_PER_EXTRA_GROUP = 8  # the range of valid penalties narrows as 1 / k
MIN_VALUES_PER_GROUP = 32
MIN_COARSENED_VALUES = 4096


class Partition(NamedTuple):
    boundaries: np.ndarray  # the index of each interval's first value, and then the number of values
    loss: float
    penalty: float  # for which it is optimal

    @property
    def n_intervals(self) -> int:
        return len(self.boundaries) - 1


class PenaltySearch:
    """Keeps the partitions that it has found, which bracket the penalty for any k."""

    def __init__(
        self, values: np.ndarray, weights: np.ndarray, p: int, thread_pool: ThreadPool, progress: ProgressReporter
    ) -> None:
        self.values = values
        self.weights = weights
        self.p = p
        self.progress = progress
        self.partitioner = PenalizedPartitioner(values, weights, p, thread_pool)
        self.partitions: dict[int, Partition] = {}  # by number of intervals

    def find_partition(self, k: int, penalty: float | None = None) -> Partition:
        """Return an optimal partition into k intervals. `penalty` is the first guess."""
        n_passes = 0
        if not penalty:
            fewer, more = self._get_bracket(k)
            if fewer.n_intervals == k or more.n_intervals == k:
                return fewer if fewer.n_intervals == k else more
            penalty = self._guess_penalty(fewer, k, 0) or None
        previous_count_error, n_stalls = inf, 0
        while True:
            n_passes += 1
            self.progress.report_search(n_passes / (n_passes + 2))
            is_secant = penalty is None
            if penalty is None:
                penalty = (fewer.loss - more.loss) / (more.n_intervals - fewer.n_intervals)
                if not more.penalty < penalty < fewer.penalty:
                    return self._splice_partitions(fewer, more, k)
            partition = self._solve(penalty)
            if partition.n_intervals == k:
                return self.partitions.setdefault(k, partition)
            if is_secant and not fewer.n_intervals < partition.n_intervals < more.n_intervals:
                return self._splice_partitions(fewer, more, k)  # L is linear between the two
            self.partitions[partition.n_intervals] = partition
            fewer, more = self._get_bracket(k)
            count_error = abs(partition.n_intervals - k)
            if 2 * count_error > previous_count_error:
                n_stalls += 1
            previous_count_error = count_error
            penalty = self._guess_penalty(partition, k, n_stalls)
            if not more.penalty < penalty < fewer.penalty:
                penalty = None

    def _get_bracket(self, k: int) -> tuple[Partition, Partition]:
        """Return the nearest known partitions with at most k and with at least k intervals."""
        n_values, partitions = len(self.values), self.partitions
        if min(partitions, default=inf) > k:
            partitions[1] = self._create_partition(np.array([0, n_values], np.int32), inf)
        if max(partitions) < k:
            partitions[n_values] = Partition(np.arange(n_values + 1, dtype=np.int32), 0, 0)
        fewer_count = max(count for count in partitions if count <= k)
        more_count = min(count for count in partitions if count >= k)
        return partitions[fewer_count], partitions[more_count]

    def _guess_penalty(self, known: Partition, k: int, n_stalls: int) -> float:
        """Extrapolate as for a smooth density, where the loss falls as k^−p. Each stall doubles the step."""
        count = known.n_intervals
        factor = prod([count / k] * (self.p + 1))
        for _ in range(n_stalls):
            factor *= factor
        if count > k:
            return known.penalty * factor
        # The second bound holds for any data, and applies once the outliers have their own intervals.
        return min(min(known.penalty, self.p * known.loss / count) * factor, known.loss / (k - count))

    def _solve(self, penalty: float) -> Partition:
        partition = self._create_partition(self.partitioner.find_boundaries(penalty), penalty)
        if 0 < MAX_PENALTY_RATIO * partition.loss < penalty:
            return self._solve(2 * partition.loss)  # another interval gains at most the loss, so their number stays
        return partition

    def _create_partition(self, boundaries: np.ndarray, penalty: float) -> Partition:
        _, _, losses = summarize_intervals(self.values, self.weights, boundaries, self.p)
        return Partition(boundaries, fsum(losses.data), penalty)

    def _splice_partitions(self, fewer: Partition, more: Partition, k: int) -> Partition:
        """Combine two partitions that are optimal for one penalty into one with k intervals.

        Where an interval of `more` lies within one of `fewer`, exchanging their ends does not raise the total loss, by
        the Monge inequality. So both results are optimal too. The first interval i of `fewer` that does not end before
        interval i + shift of `more` contains it, and the result that starts as `more` has k intervals.
        """
        shift = k - fewer.n_intervals
        index = int((more.boundaries[shift + 1 : k + 1] <= fewer.boundaries[1:]).argmax())
        boundaries = np.concatenate([more.boundaries[: index + shift + 1], fewer.boundaries[index + 1 :]])
        return self._create_partition(boundaries, more.penalty)


def find_optimal_boundaries(
    values: np.ndarray, weights: np.ndarray, k: int, p: int, thread_pool: ThreadPool, progress: ProgressReporter
) -> np.ndarray:
    """Return `Partition.boundaries` of an optimum for more than k distinct, ascending `values`."""
    if k == 1:
        return np.array([0, len(values)], np.int32)
    penalty = estimate_penalty(values, weights, k, p, thread_pool)
    return PenaltySearch(values, weights, p, thread_pool, progress).find_partition(k, penalty).boundaries


def estimate_penalty(values: np.ndarray, weights: np.ndarray, k: int, p: int, thread_pool: ThreadPool) -> float | None:
    """Return the middle of the valid penalties for groups of adjacent values, or None if that would save no time."""
    n_values = len(values)
    n_groups = max(k * (MIN_GROUPS_PER_CLUSTER + k // CLUSTERS_PER_EXTRA_GROUP), MIN_GROUPS)
    n_groups = min(n_groups, n_values // MIN_VALUES_PER_GROUP)
    if n_values < MIN_COARSENED_VALUES or n_groups < MIN_GROUPS_PER_CLUSTER * k:
        return None
    # Groups have equal counts, and are also split at the largest differences, which separates outliers and tails.
    diffs = np.diff(values)
    is_boundary = np.ones(n_values + 1, bool)
    np.greater(diffs, np.partition(diffs, -n_groups)[-n_groups], out=is_boundary[1:-1])
    is_boundary[:: n_values // n_groups] = True
    boundaries = np.flatnonzero(is_boundary).astype(np.int32)
    group_weights, centers, _ = summarize_intervals(values, weights, boundaries, p)
    search = PenaltySearch(centers, group_weights, p, thread_pool, ProgressReporter())
    previous_loss, loss, next_loss = (search.find_partition(count).loss for count in (k - 1, k, k + 1))
    return min(sqrt(max(previous_loss - loss, 0)) * sqrt(max(loss - next_loss, 0)), loss)
