"""Computes the statistics of the numeric columns, and scales them to comparable units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import pi
from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..datasets.group_means import compute_group_means
from ..datasets.row_source import RowSource
from ..datasets.shard import Shard
from ..datasets.weight_stats import WeightStats
from ..input import raise_invalid_value
from ..spaces.scaled import ScaledSpace
from .extreme_rows import exclude_extreme_rows

MIN_DEVIATION = 1e-280  # keeps the scale factor of a column finite
MAX_DEVIATION = 1 / MIN_DEVIATION
MIN_SHAPE_FACTOR = 2.0**-40

Ranges = tuple[np.ndarray, np.ndarray]  # the minimum and the maximum of each column


class ColumnStats(NamedTuple):
    """Statistics of the numeric axes that are not constant, over the rows that are not extreme."""

    rows: RowSource
    weight_stats: WeightStats  # of `rows`
    unscaled_space: ScaledSpace
    centered_space: ScaledSpace  # each column has mean 0 and magnitudes below 2
    origin: np.ndarray  # the value in each column's range that is nearest to 0
    variances: np.ndarray  # in `centered_space`


def _compute_shard_ranges(shard: Shard, space: ScaledSpace) -> Ranges:
    ranges = kernel.compute_column_ranges(space.create_reader(shard.table, shard.weights), shard.thread_pool)
    if ranges is None:
        raise_invalid_value(space.select_numeric(shard.table), np.inf, shard.first_row)
    return ranges


def merge_ranges(first: Ranges, second: Ranges) -> Ranges:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


def compute_column_ranges(rows: RowSource, space: ScaledSpace) -> Ranges:
    """Validate every value on the axes of the unscaled `space`, and return the minimum and the maximum of each."""
    if not space.n_numeric:
        return np.empty(0), np.empty(0)
    minima, maxima = rows.map_reduce(merge_ranges, _compute_shard_ranges, space)
    return minima + 0.0, maxima + 0.0  # converts −0 to +0, as either may come first


class ColumnMeasures(NamedTuple):
    """The passes over the rows from which the statistics follow. Sparse rows have their own."""

    compute_ranges: Callable[[RowSource, ScaledSpace], Ranges]
    exclude_extreme_rows: Callable[[RowSource, WeightStats, ScaledSpace], tuple[RowSource, WeightStats]]
    compute_means: Callable[..., np.ndarray]


DENSE_MEASURES = ColumnMeasures(compute_column_ranges, exclude_extreme_rows, compute_group_means)


def compute_column_stats(
    dataset: RowSource, weight_stats: WeightStats, space: ScaledSpace, measures: ColumnMeasures = DENSE_MEASURES
) -> ColumnStats:
    minima, maxima = measures.compute_ranges(dataset, space)
    constants = space.constants.copy()
    is_varying = minima < maxima
    # A model stores the constants, so they omit the minimum of a varying column, which is one row's value.
    constants[space.numeric_mask] = np.where(is_varying, 0, minima)[: space.n_numeric - len(space.rank_maps)]
    unscaled_space = replace(space, constants=constants).select_axes(is_varying)
    minima, maxima = minima[is_varying], maxima[is_varying]
    if not is_varying.any():
        return ColumnStats(dataset, weight_stats, unscaled_space, unscaled_space, minima, np.empty(0))
    all_weight_stats = weight_stats
    rows, weight_stats = measures.exclude_extreme_rows(dataset, weight_stats, unscaled_space)
    inlier_minima, inlier_maxima = (
        (minima, maxima) if rows is dataset else measures.compute_ranges(rows, unscaled_space)
    )
    if not (inlier_minima <= inlier_maxima).all():  # a column has values only in the extreme rows
        rows, weight_stats, inlier_minima, inlier_maxima = dataset, all_weight_stats, minima, maxima
    is_varying = inlier_minima < inlier_maxima  # any other column takes its unit from the extreme rows
    minima = np.where(is_varying, inlier_minima, minima)
    maxima = np.where(is_varying, inlier_maxima, maxima)
    # Relative to this origin, values far from 0 keep their differences, and small values beside an outlier keep their
    # precision.
    origin = np.clip(0.0, minima, maxima)
    max_deviations = np.maximum(maxima - origin, origin - minima)
    if max_deviations.min() < MIN_DEVIATION or max_deviations.max() > MAX_DEVIATION:
        column = int(max_deviations.argmin() if max_deviations.min() < MIN_DEVIATION else max_deviations.argmax())
        label = dataset.schema.format_column(unscaled_space.get_axis_positions(dataset.schema)[column])
        raise ValueError(
            f"The values of {label} span {minima[column]:g} to {maxima[column]:g}, but the supported range of a "
            f"column's differences is {MIN_DEVIATION:g} to {MAX_DEVIATION:g}. "
            "Rescale the column, or drop values that are placeholders for missing data."
        )
    factor = np.ldexp(1.0, -np.frexp(max_deviations)[1])
    (means,) = measures.compute_means(rows, weight_stats, replace(unscaled_space, shift=origin, factor=factor))
    shift = np.clip(origin + means / factor, inlier_minima, inlier_maxima)
    centered_space = replace(unscaled_space, shift=shift, factor=factor)
    # `shift` is the mean rounded to float64. The residual matters if the values differ only in their last digits.
    residuals = means - (shift - origin) * factor
    (mean_squares,) = measures.compute_means(rows, weight_stats, centered_space, moment=2)
    variances = mean_squares - residuals * residuals
    # A variance is 0 only if the rows that differ are extreme or have negligible weights.
    return ColumnStats(
        rows, weight_stats, unscaled_space, centered_space, origin, np.where(variances > 0, variances, 1.0)
    )


def standardize(stats: ColumnStats) -> ScaledSpace:
    """Return the space in which each column has variance 1."""
    if stats.centered_space.factor is None:
        return stats.unscaled_space
    factor = stats.centered_space.factor / np.sqrt(stats.variances)
    return replace(stats.unscaled_space, shift=stats.origin, factor=factor)


def scale_by_shape(stats: ColumnStats) -> ScaledSpace:
    """Standardize each column to z, and multiply it by π/2 × (mean |z|)².

    That factor is 1 for a normal column, larger for a bimodal one and smaller for a heavy-tailed one.
    """
    space = standardize(stats)
    if space.factor is None:
        return space
    (mean_deviations,) = compute_group_means(stats.rows, stats.weight_stats, stats.centered_space, moment=1)
    shape_factors = np.clip(mean_deviations * mean_deviations / stats.variances, MIN_SHAPE_FACTOR, 1)
    return replace(space, factor=space.factor * (pi / 2 * shape_factors))
