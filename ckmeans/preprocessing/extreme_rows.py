"""Finds the few rows, such as totals or placeholders like 99999, that are far beyond all others in some column."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core import kernel
from ..datasets.group_means import compute_group_sums
from ..datasets.row_source import InlierRows, RowSource
from ..datasets.shard import Shard
from ..datasets.weight_stats import WeightStats, compute_weight_stats, get_weight_quantum, quantize_weights
from ..spaces.scaled import ScaledSpace

MIN_GAP = 3  # between the extreme values and the others, in multiples of the others' range
MAX_EXTREME_FRACTION = 0.02  # of the observations, in one column
MAX_EXTREME_COUNT = 5  # observations that may be extreme in a small table, up to `MAX_SMALL_FRACTION` of it
MAX_SMALL_FRACTION = 1 / 6
MIN_INLIER_FRACTION = 0.75  # of the weight, over all columns
BATCH_COLUMNS = 256  # bounds the memory of each thread's tails


def _compute_shard_tails(shard: Shard, space: ScaledSpace, quantum: float) -> np.ndarray:
    reader = space.create_reader(shard.table, quantize_weights(shard.weights, quantum))
    return kernel.compute_column_tails(reader, shard.thread_pool)


def find_inlier_limits(tails: np.ndarray, total_weight: np.ndarray, max_extreme_weight: np.ndarray) -> np.ndarray:
    """Return each column's narrowest (minimum, maximum) beyond which there are only gaps and extreme values.

    The two weights are given for each column.
    """
    total_weight, max_extreme_weight = total_weight[:, None, None], max_extreme_weight[:, None, None]
    values, weights = np.split(tails, 2, axis=2)  # [side, column, rank]; the upper side is negated
    outer_weights = np.cumsum(weights, axis=2) - weights
    with np.errstate(invalid="ignore", over="ignore"):  # unused ranks are infinite, and fail the tests below
        gaps = np.diff(values, prepend=-np.inf)
        # Each array is indexed by [column, rank of the minimum, rank of the maximum].
        ranges = -values[1, :, None, :] - values[0, :, :, None]
        is_valid = np.minimum(gaps[0, :, :, None], gaps[1, :, None, :]) > MIN_GAP * ranges
    is_valid &= ranges > 0
    extreme_weights = outer_weights[0, :, :, None] + outer_weights[1, :, None, :]
    is_valid &= extreme_weights <= max_extreme_weight
    # If nearly all inliers have one value, their range says nothing about the column's scale.
    is_valid &= weights.max(axis=(0, 2))[:, None, None] < total_weight - extreme_weights - max_extreme_weight
    narrowest = np.where(is_valid, ranges, np.inf).reshape(len(ranges), -1).argmin(axis=1)
    lower_ranks, upper_ranks = np.divmod(narrowest, values.shape[2])
    columns = np.arange(len(ranges))
    minima = np.where(lower_ranks > 0, values[0, columns, lower_ranks], -np.inf)
    maxima = np.where(upper_ranks > 0, -values[1, columns, upper_ranks], np.inf)
    return np.column_stack([minima, maxima])


def count_observations(dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace) -> np.ndarray:
    """Return the number of observations that have a value, for each axis of `space`."""
    if not dataset.schema.incomplete:
        return np.full(space.n_numeric, weight_stats.n_observations)
    zeros = np.zeros(space.n_numeric)
    sums = compute_group_sums(dataset, weight_stats, replace(space, shift=zeros, factor=zeros))  # NaN stays NaN
    return kernel.compute_observed_weights(*sums)[0] / weight_stats.weight_per_observation


def exclude_extreme_rows(
    dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace
) -> tuple[RowSource, WeightStats]:
    """Return the rows that are not extreme on any axis of the unscaled `space`, and their weight statistics."""
    n = count_observations(dataset, weight_stats, space)
    max_count = np.maximum(MAX_EXTREME_FRACTION * n, np.minimum(MAX_EXTREME_COUNT, MAX_SMALL_FRACTION * n))
    unit_weight = weight_stats.weight_per_observation
    limits = np.empty((space.n_numeric, 2))
    for start in range(0, space.n_numeric, BATCH_COLUMNS):
        batch = np.zeros(space.n_numeric, bool)
        batch[start : start + BATCH_COLUMNS] = True
        tails = dataset.map_reduce(
            merge_tails, _compute_shard_tails, space.select_axes(batch), get_weight_quantum(weight_stats.total)
        )
        limits[batch] = find_inlier_limits(tails, n[batch] * unit_weight, max_count[batch] * unit_weight)
    has_limit = np.isfinite(limits[:, 0]) | np.isfinite(limits[:, 1])
    if has_limit.any():
        inliers = InlierRows(dataset, space.select_axes(has_limit), limits[has_limit])
        inlier_stats = compute_weight_stats(inliers)
        if inlier_stats.total / weight_stats.total >= MIN_INLIER_FRACTION:
            return inliers, inlier_stats
    return dataset, weight_stats


def merge_tails(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Unlike the kernel's function, this one can be sent to a process that uses another instruction set."""
    return kernel.merge_column_tails(first, second)
