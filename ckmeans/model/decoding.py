"""Decodes points to the form of `cluster_centers_`: numbers in the table's units, and the most frequent levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..input import Level, Schema, Table
from ..input.array_columns import make_object_column
from ..spaces.scaled import ScaledSpace

N_TOP_LEVELS = 3
NO_CODES = np.empty((0, 0), np.intp)


class TopLevels(NamedTuple):
    """The most frequent levels. Each array has the shape (clusters, categorical columns, `N_TOP_LEVELS`)."""

    codes: np.ndarray  # indices into the column's levels
    proportions: np.ndarray  # of the cluster's weight; 0 marks an unused entry
    overall_proportions: np.ndarray  # of the total weight, for the same levels


def find_top_levels(dataset: Dataset, centers: kernel.Centers) -> TopLevels:
    """Levels of equal weight are ranked in their sort order."""
    from ..datasets.level_counts import sum_level_weights  # a numeric fit does not need this module

    k = centers.k
    shape = (k, len(dataset.schema.categorical), N_TOP_LEVELS)
    top = TopLevels(np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape))
    for column, (keys, weights) in enumerate(sum_level_weights(dataset, dataset.stats.total_weight, centers)):
        if dataset.schema.categorical[column] in dataset.schema.ignored:  # a refit does not read it
            continue
        clusters, codes = np.divmod(keys, len(dataset.schema.levels[column]))
        cluster_weights = np.bincount(clusters, weights, k)
        level_weights = np.bincount(codes, weights)
        permutation = np.lexsort((-weights, clusters))
        cluster_offsets = np.searchsorted(clusters, np.arange(k + 1))
        sorted_indices = cluster_offsets[:-1, None] + np.arange(N_TOP_LEVELS)
        is_used = sorted_indices < cluster_offsets[1:, None]
        indices = permutation[np.where(is_used, sorted_indices, 0)]
        top.codes[:, column] = codes[indices]
        top.proportions[:, column] = np.where(is_used, weights[indices] / cluster_weights[clusters[indices]], 0)
        top.overall_proportions[:, column] = np.where(is_used, level_weights[codes[indices]] / cluster_weights.sum(), 0)
    # With fewer than k distinct rows, the center of an empty cluster duplicates another one, and takes its levels.
    is_empty = ~top.proportions[:, :, 0].any(axis=1)
    if is_empty.any():
        cluster_by_point = {centers.points[index].tobytes(): index for index in np.flatnonzero(~is_empty)}
        sources = [cluster_by_point.get(centers.points[index].tobytes(), index) for index in np.flatnonzero(is_empty)]
        top.codes[is_empty] = top.codes[sources]
    return top


def decode_rows(schema: Schema, numeric: np.ndarray, codes: np.ndarray = NO_CODES) -> np.ndarray:
    """Return rows in the table's column order: float64, or objects if there are categorical or temporal columns.

    The code of unseen levels gives None.
    """
    if schema.is_plain_numeric:
        return numeric
    rows = np.empty((len(numeric), schema.n_columns), object)
    rows[:, schema.numeric] = numeric
    for position, temporal_type in schema.temporal:
        for row in rows:  # NumPy would convert a list of datetime64 to integers
            row[position] = temporal_type.to_object(row[position])
    for position, levels, column_codes in zip(schema.categorical, schema.levels, codes.T.tolist(), strict=True):
        rows[:, position] = np.array([levels[code] if code < len(levels) else None for code in column_codes], object)
    return rows


def encode_numeric_columns(schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Return the `numeric` from which `decode_rows` gives the object array `rows`."""
    from ..input.column_readers import TemporalReader

    rows = rows.copy()
    for position, temporal_type in schema.temporal:
        reader = TemporalReader(schema.format_column(position), temporal_type)
        column = make_object_column(rows[:, position].tolist(), reader.column_label)
        rows[:, position] = reader.read_column(column)[:, 0]
    return rows[:, schema.numeric].astype(np.float64)


def decode_centers(dataset: Dataset, points: np.ndarray) -> tuple[np.ndarray, TopLevels | None]:
    """Return `cluster_centers_` for points of the dataset's space, and the top levels if there are any levels."""
    numeric = dataset.space.inverse_transform(points)
    if not dataset.schema.categorical:
        return decode_rows(dataset.schema, numeric), None
    top_levels = find_top_levels(dataset, dataset.create_centers(points))
    codes = top_levels.codes[:, :, 0].copy()
    space = dataset.space
    assert isinstance(space, ScaledSpace)
    for (column, rank_map), ranks in zip(space.rank_maps.items(), space.decode_ranks(points).T, strict=True):
        codes[:, column] = find_nearest_levels(dataset.schema.levels[column], rank_map, ranks)
    return decode_rows(dataset.schema, numeric, codes), top_levels


def find_nearest_levels(levels: tuple[Level, ...], rank_map: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the code of the level of an ordered column that is nearest to each of `ranks`."""
    level_ranks = rank_map[: len(levels) - (levels[-1] is None)]
    codes = np.argsort(level_ranks, kind="stable")
    sorted_ranks = level_ranks[codes].astype(np.float64)
    return codes[np.searchsorted((sorted_ranks[:-1] + sorted_ranks[1:]) / 2, ranks)]


def table_to_array(table: Table) -> np.ndarray:
    """Convert a small table to the form of `cluster_centers_`."""
    if table.sparse is not None:
        return decode_rows(table.schema, table.sparse.to_dense())
    numeric = np.hstack([np.empty((table.n_rows, 0)), *table.numeric_blocks])
    return decode_rows(table.schema, numeric, np.array(table.codes).T)
