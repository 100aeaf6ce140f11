"""Finds the extreme rows of a sparse matrix, by the rule for dense columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from ..datasets.base import Dataset, Result
from ..datasets.row_source import InlierRows, RowSource
from ..datasets.shard import Shard
from ..datasets.weight_stats import WeightStats
from ..input import Table
from ..input.read import get_numeric_schema
from ..spaces.scaled import ScaledSpace
from .extreme_rows import exclude_extreme_rows
from .feature_weights import select_numeric_columns
from .sparse_measures import get_matrix

DENSE_BLOCK_ELEMENTS = 1 << 19


class DenseColumns:
    """A `RowSource` of a few `columns` of a sparse dataset, which converts them to dense a block of rows at a time."""

    def __init__(self, dataset: Dataset, columns: np.ndarray) -> None:
        self.dataset = dataset
        self.columns = columns
        self.schema = get_numeric_schema(len(columns))
        self.n_rows = dataset.n_rows
        self.thread_pool = dataset.thread_pool

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        return self.dataset.map_reduce(merge, _apply_to_dense_blocks, self.columns, merge, function, *args)


def _iterate_dense_blocks(shard: Shard, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for first_row, block in get_matrix(shard).iterate_blocks(1 + DENSE_BLOCK_ELEMENTS // len(columns)):
        yield slice(first_row, first_row + len(block)), block.select_columns(columns)


def _apply_to_dense_blocks(
    shard: Shard, columns: np.ndarray, merge: Callable[..., Result], function: Callable[..., Result], *args: Any
) -> Result:
    def apply_function(rows: slice, values: np.ndarray) -> Result:
        table = Table(get_numeric_schema(len(columns)), len(values), [values], [])
        return function(Shard(table, None if shard.weights is None else shard.weights[rows], shard.thread_pool), *args)

    return reduce(merge, (apply_function(*block) for block in _iterate_dense_blocks(shard, columns)))


class SparseInlierRows(DenseColumns):
    """The whole sparse dataset, in which a row has weight 0 if it is outside `limits` in one of the `columns`."""

    def __init__(self, dataset: Dataset, columns: np.ndarray, limits: np.ndarray) -> None:
        super().__init__(dataset, columns)
        self.schema = dataset.schema
        self.limits = limits

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        return self.dataset.map_reduce(merge, _apply_to_inliers, self.columns, self.limits, function, *args)


def _apply_to_inliers(
    shard: Shard, columns: np.ndarray, limits: np.ndarray, function: Callable[..., Result], *args: Any
) -> Result:
    weights = np.ones(shard.table.n_rows) if shard.weights is None else shard.weights.copy()
    for rows, values in _iterate_dense_blocks(shard, columns):
        weights[rows] *= ((values >= limits[:, 0]) & (values <= limits[:, 1])).all(axis=1)
    return function(Shard(shard.table, weights, shard.thread_pool, shard.first_row), *args)


def exclude_extreme_sparse_rows(
    dataset: Dataset, weight_stats: WeightStats, columns: np.ndarray
) -> tuple[RowSource, WeightStats]:
    """Implements `exclude_extreme_rows` for a few `columns`."""
    if len(columns):
        dense_columns = DenseColumns(dataset, columns)
        dense_space = select_numeric_columns(dense_columns.schema, ScaledSpace.metric)
        rows, inlier_stats = exclude_extreme_rows(dense_columns, weight_stats, dense_space)
        if isinstance(rows, InlierRows):
            return SparseInlierRows(dataset, columns[rows.space.numeric_mask], rows.limits), inlier_stats
    return dataset, weight_stats
