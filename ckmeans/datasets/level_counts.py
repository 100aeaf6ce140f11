"""Weighted counts of the levels of categorical columns. The sums are exact, so shards merge in any order."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from .._core import kernel
from .assigners import find_nearest_centers
from .row_source import RowSource
from .shard import Shard
from .weight_stats import WeightStats, get_weight_quantum, quantize_weights

CHUNK_ROWS = 1 << 21  # limits the duration of one NumPy call, which Ctrl-C cannot interrupt

KeyedSums = tuple[np.ndarray, np.ndarray]  # ascending keys, and the sum for each key


def count_levels(dataset: RowSource, weight_stats: WeightStats) -> list[np.ndarray]:
    """Return for each categorical column the observations at each level, followed by 0 for unseen levels."""
    if not dataset.schema.categorical:
        return []
    level_weights = sum_level_weights(dataset, weight_stats.total, None)
    return [
        np.bincount(keys, weights / weight_stats.weight_per_observation, len(levels) + 1)
        for levels, (keys, weights) in zip(dataset.schema.levels, level_weights, strict=True)
    ]


def sum_level_weights(dataset: RowSource, total_weight: int, centers: kernel.Centers | None) -> list[KeyedSums]:
    """Return for each categorical column the weight at each key, where key = cluster × n_levels + level code.

    If `centers` is None, all rows are in cluster 0.
    """
    quantum = get_weight_quantum(total_weight)
    k = 1 if centers is None else centers.k
    key_counts = [len(levels) * k for levels in dataset.schema.levels]
    return dataset.map_reduce(partial(_merge_sums, key_counts), _sum_shard_level_weights, centers, quantum, key_counts)


def sum_by_key(keys: np.ndarray, weights: np.ndarray | None, n_keys: int) -> KeyedSums:
    """Return the keys that have a positive sum, and those sums, in O(min(len(keys), n_keys)) memory."""
    if n_keys <= 2 * len(keys):
        sums = np.bincount(keys, weights)
        (used_keys,) = sums.nonzero()
        return used_keys, sums[used_keys].astype(np.float64, copy=False)
    unique_keys, inverse = np.unique(keys, return_inverse=True)
    sums = np.bincount(inverse, weights).astype(np.float64)
    return unique_keys[sums > 0], sums[sums > 0]


def _sum_shard_level_weights(
    shard: Shard, centers: kernel.Centers | None, quantum: float, key_counts: list[int]
) -> list[KeyedSums]:
    table = shard.table
    labels = None if centers is None else find_nearest_centers(shard.packed_rows, centers, shard.thread_pool)

    def sum_chunk(rows: slice) -> list[KeyedSums]:
        weights = quantize_weights(shard.weights, quantum, rows)
        if labels is None:
            return [
                sum_by_key(codes[rows], weights, n_keys) for codes, n_keys in zip(table.codes, key_counts, strict=True)
            ]
        clusters = labels[rows].astype(np.int64)
        columns = zip(table.codes, table.schema.levels, key_counts, strict=True)
        return [sum_by_key(clusters * len(levels) + codes[rows], weights, n_keys) for codes, levels, n_keys in columns]

    chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, max(table.n_rows, 1), CHUNK_ROWS))
    return reduce(partial(_merge_sums, key_counts), map(sum_chunk, chunks))


def _merge_sums(key_counts: list[int], first: list[KeyedSums], second: list[KeyedSums]) -> list[KeyedSums]:
    return [
        sum_by_key(np.concatenate([keys, other_keys], dtype=np.int64), np.concatenate([sums, other_sums]), n_keys)
        for (keys, sums), (other_keys, other_sums), n_keys in zip(first, second, key_counts, strict=True)
    ]
