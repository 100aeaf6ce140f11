"""The exact median of each cluster of one column. Medians cannot be merged, so they are selected from histograms.

Each pass divides the range that holds a cluster's median into bins, and narrows it to the values of one bin.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..._core import kernel
from ...utils.exact import ExactSumArray
from ..base import Dataset
from ..row_order import to_sort_keys
from ..shard import Shard

TOTAL_BINS = 1 << 12  # of all clusters; each thread has a superaccumulator for each
MIN_BINS_PER_CLUSTER = 4
BLOCK_ROWS = 1 << 18
EMPTY_RANGE = (np.inf, -np.inf)


class Histogram(NamedTuple):
    """The exact weight and the range of the values in each bin. The bins of a cluster are consecutive."""

    weights: ExactSumArray
    minima: np.ndarray
    maxima: np.ndarray

    def merge(self, other: Histogram) -> Histogram:
        minima, maxima = np.minimum(self.minima, other.minima), np.maximum(self.maxima, other.maxima)
        return Histogram(self.weights + other.weights, minima, maxima)


def _compute_shard_histogram(shard: Shard, ranges: np.ndarray, n_bins: int) -> Histogram:
    """Divide each cluster's (minimum, maximum) in `ranges` into `n_bins` ranges of equally many floats."""
    min_keys, max_keys = to_sort_keys(ranges).T
    widths = (max_keys - min_keys) // np.uint64(n_bins) + np.uint64(1)
    zero_centers = kernel.Centers(np.zeros((len(ranges) * n_bins, 1)), 1, 2.0)

    def compute_block_histogram(start: int) -> Histogram:
        end = min(start + BLOCK_ROWS, shard.table.n_rows)
        values = shard.reader.gather_rows(np.arange(start, end, dtype=np.int32))[:, 0]
        labels = shard.labeling.labels[start:end]
        weights = np.ones(end - start) if shard.weights is None else shard.weights[start:end]
        is_counted = (values >= ranges[labels, 0]) & (values <= ranges[labels, 1]) & (weights > 0)
        values, labels, weights = values[is_counted], labels[is_counted], weights[is_counted]
        bins = labels * n_bins + ((to_sort_keys(values) - min_keys[labels]) // widths[labels]).astype(np.int32)
        minima, maxima = (np.full(zero_centers.k, limit) for limit in EMPTY_RANGE)
        np.minimum.at(minima, bins, values)
        np.maximum.at(maxima, bins, values)
        # The loss of rows at distance 1 is their weight.
        ones = kernel.DenseRowReader([np.ones((len(bins), 1))], weights=weights)
        limbs = kernel.compute_cluster_losses(ones, zero_centers, bins, shard.thread_pool)
        return Histogram(ExactSumArray(limbs), minima, maxima)

    return reduce(Histogram.merge, map(compute_block_histogram, range(0, shard.table.n_rows, BLOCK_ROWS)))


def compute_medians(dataset: Dataset, fallback: np.ndarray) -> np.ndarray:
    """Return the weighted median of each cluster of the last assignment. An empty one has its row of `fallback`.

    As in memory, the median is the midpoint of two values if exactly half of the weight lies on each side of them.
    """
    k = len(fallback)
    n_bins = max(TOTAL_BINS // k, MIN_BINS_PER_CLUSTER)
    medians = fallback.copy()
    ranges = np.tile([-1.0, 1.0], (k, 1)) * dataset.stats.value_range.max_magnitude
    balances: dict[int, int] = {}  # by cluster, the exact weight below its range minus all its other weight
    while pending_clusters := np.flatnonzero(ranges[:, 0] <= ranges[:, 1]).tolist():
        histogram = dataset.map_reduce(Histogram.merge, _compute_shard_histogram, ranges, n_bins)
        limbs = np.column_stack(list(histogram.weights.limbs.values())).reshape(k, n_bins, -1)
        minima, maxima = histogram.minima.reshape(k, n_bins), histogram.maxima.reshape(k, n_bins)
        ranges = np.tile(EMPTY_RANGE, (k, 1))
        for cluster in pending_clusters:
            weights = list(map(kernel.sum_exact, limbs[cluster]))
            if not any(weights):
                continue
            edge_balances = list(
                accumulate((2 * weight for weight in weights), initial=balances.get(cluster, -sum(weights)))
            )
            index = bisect_left(edge_balances, 0) - 1  # of the bin in which half of the weight is reached
            minimum, maximum = minima[cluster, index], maxima[cluster, index]
            if edge_balances[index + 1] == 0:
                medians[cluster] = (maximum + minima[cluster, index + 1 :].min()) / 2
            elif minimum == maximum:
                medians[cluster] = minimum
            else:
                ranges[cluster] = minimum, maximum
                balances[cluster] = edge_balances[index]
    return medians + 0.0  # converts −0 to +0
