"""The distinct values of a dataset with one numeric axis, in ascending order, and their exact total weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.one_column.sorted_values import merge_sorted_values, round_weight_terms
from .shard import Shard

MAX_DISTINCT_VALUES = 1 << 22
BLOCK_ROWS = 1 << 20  # NumPy's sort does not check for signals
FILE_BLOCK_ROWS = 1 << 18  # for the fixed part of the memory bound


class DistinctValues(NamedTuple):
    """A value is repeated if its total weight is not a float64. Its positive `weight_terms` then sum to it exactly."""

    values: np.ndarray
    weight_terms: np.ndarray
    n_distinct: int

    def round_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each value once, and its weight. Unlike the terms, these do not depend on the order of the rows."""
        if self.n_distinct == len(self.values):
            return self.values, self.weight_terms
        return round_weight_terms(self.values, self.weight_terms, self.n_distinct)


NO_VALUES = DistinctValues(np.empty(0), np.empty(0), 0)


def add_rows(distinct: DistinctValues, values: np.ndarray, weights: np.ndarray | None) -> DistinctValues:
    """Add unsorted rows, except those that are missing or have the weight 0. This may reorder `values`."""
    if weights is None:
        values.sort()
    else:
        is_positive = weights > 0
        if not is_positive.all():
            values, weights = values[is_positive], weights[is_positive]
        permutation = values.argsort()
        values, weights = values[permutation], weights[permutation]
    n_observed = values.searchsorted(np.nan)
    return DistinctValues(*merge_sorted_values(distinct.values, distinct.weight_terms, values[:n_observed], weights))


def collect_shard_values(shard: Shard) -> DistinctValues | None:
    """Return None if there are more than `MAX_DISTINCT_VALUES`."""
    n_rows = shard.table.n_rows
    block_rows = FILE_BLOCK_ROWS if shard.table.is_memory_mapped else BLOCK_ROWS
    distinct = NO_VALUES
    for start in range(0, n_rows, block_rows):
        end = min(start + block_rows, n_rows)
        values = np.asarray(shard.reader.gather_rows(np.arange(start, end, dtype=np.int32)))[:, 0]
        distinct = add_rows(distinct, values, None if shard.weights is None else shard.weights[start:end])
        if distinct.n_distinct > MAX_DISTINCT_VALUES:
            return None
    return distinct


def merge_distinct_values(first: DistinctValues | None, second: DistinctValues | None) -> DistinctValues | None:
    """Merge two results of `collect_shard_values`."""
    if first is None or second is None:
        return None
    merged = DistinctValues(*merge_sorted_values(first.values, first.weight_terms, second.values, second.weight_terms))
    return merged if merged.n_distinct <= MAX_DISTINCT_VALUES else None
