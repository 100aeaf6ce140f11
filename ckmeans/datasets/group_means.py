"""Weighted column means from exact sums, over all rows or grouped by a categorical column."""

from __future__ import annotations

from operator import add

import numpy as np

from .._core import kernel
from ..spaces.scaled import ScaledSpace
from .dataset_stats import DatasetStats, ExponentRange
from .row_source import RowSource
from .shard import Shard
from .weight_stats import WeightStats

MAX_TERM = 4.0  # the square of the largest coordinate

GroupBy = tuple[int, np.ndarray]  # the index of a categorical column, and the group of each of its level codes


def compute_group_means(
    dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace, group_by: GroupBy | None = None, moment: int = 0
) -> np.ndarray:
    """Return the means of the observed values of each group. See `compute_group_sums` for the arguments."""
    means, _ = kernel.compute_means(
        *compute_group_sums(dataset, weight_stats, space, group_by, moment), dataset.thread_pool
    )
    return means


def compute_group_sums(
    dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace, group_by: GroupBy | None = None, moment: int = 0
) -> tuple[kernel.SumLayout, np.ndarray]:
    """Return the exact sums of each group. `space` must be numeric, with coordinates below 2 in magnitude.

    Without `group_by`, all rows form one group. If `moment` is 1 or 2, the sums are those of |x|^moment.
    """
    sum_layout = create_moment_layout(dataset, weight_stats, space)
    return sum_layout, dataset.map_reduce(add, _compute_shard_group_sums, space, group_by, moment, sum_layout)


def create_moment_layout(dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace) -> kernel.SumLayout:
    return DatasetStats(
        n_rows=dataset.n_rows,
        total_weight=weight_stats.total,
        value_range=ExponentRange(MAX_TERM, kernel.MOMENT_MIN_EXPONENT),
        weight_range=weight_stats.exponent_range,
        n_numeric=space.n_numeric,
        n_categorical=0,
        n_levels=0,
        has_missing=bool(dataset.schema.incomplete),
    ).create_sum_layout()


def _compute_shard_group_sums(
    shard: Shard, space: ScaledSpace, group_by: GroupBy | None, moment: int, sum_layout: kernel.SumLayout
) -> np.ndarray:
    reader = space.create_reader(shard.table, shard.weights)
    if group_by is None:
        return kernel.compute_group_sums(reader, None, 1, moment, sum_layout, shard.thread_pool)
    column, level_map = group_by
    labels = level_map.astype(np.int32)[shard.table.codes[column]]
    return kernel.compute_group_sums(reader, labels, int(level_map.max()) + 1, moment, sum_layout, shard.thread_pool)
