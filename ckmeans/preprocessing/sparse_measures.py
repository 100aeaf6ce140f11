"""The ranges and the moments of the columns of a sparse matrix, in time that follows the stored values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np

from .._core import kernel
from .._core.sparse.csr_matrix import CsrMatrix
from .._core.sparse.rank_bitmap import RankBitmap
from .._core.sparse.sparse_sums import SparseSums
from ..datasets.group_means import create_moment_layout
from ..datasets.row_source import RowSource
from ..datasets.shard import Shard
from ..datasets.sparse_shard import sum_sparse_groups
from ..datasets.weight_stats import WeightStats
from ..spaces.scaled import ScaledSpace
from .scaling import Ranges, merge_ranges


class ColumnGroup:
    """A `RowSource` of sparse rows, whose schema has only the ascending `columns` of the matrix as numeric ones."""

    def __init__(self, rows: RowSource, columns: np.ndarray) -> None:
        self.schema = replace(rows.schema, numeric=cast(Any, columns))
        self.n_rows = rows.n_rows
        self.thread_pool = rows.thread_pool
        self.map_reduce = rows.map_reduce

    def create_space(self) -> ScaledSpace:
        n_columns = len(self.schema.numeric)
        return ScaledSpace(n_columns, numeric_mask=np.ones(n_columns, bool), constants=np.zeros(n_columns))


def get_axis_columns(rows: RowSource, space: ScaledSpace) -> np.ndarray:
    """Return the column of the matrix for each axis of `space`. `rows` has the schema of a `ColumnGroup`."""
    return np.asarray(rows.schema.numeric)[space.numeric_mask]


def get_matrix(shard: Shard) -> CsrMatrix:
    assert shard.table.sparse is not None
    return shard.table.sparse


def _iterate_axis_blocks(shard: Shard, columns: np.ndarray) -> Iterator[tuple[CsrMatrix, np.ndarray | None]]:
    """Yield blocks of the float64 values in `columns`, which are renumbered, and their weights. No weight is 0."""
    bitmap = RankBitmap.from_members(columns, shard.table.schema.n_columns)
    for first_row, block in get_matrix(shard).iterate_blocks():
        block = block.filter_values((block.columns >= columns[0]) & (block.columns <= columns[-1]))
        weights = None if shard.weights is None else shard.weights[first_row : first_row + len(block)]
        if weights is not None and not weights.all():
            block, weights = block[weights > 0], weights[weights > 0]
        block = CsrMatrix(
            block.offsets, bitmap.find_ranks(block.columns), block.values.astype(np.float64), len(columns)
        )
        yield block.filter_values((block.columns >= 0) & (block.values != 0)), weights


def _compute_shard_ranges(shard: Shard, columns: np.ndarray) -> Ranges:
    minima, maxima = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    absent_counts = np.zeros(len(columns), np.int64)
    for block, _ in _iterate_axis_blocks(shard, columns):
        np.minimum.at(minima, block.columns, block.values)
        np.maximum.at(maxima, block.columns, block.values)
        absent_counts += len(block) - np.bincount(block.columns, minlength=len(columns))
    has_zero = absent_counts > 0
    return np.where(has_zero, np.minimum(minima, 0), minima), np.where(has_zero, np.maximum(maxima, 0), maxima)


def compute_sparse_ranges(rows: RowSource, space: ScaledSpace) -> Ranges:
    minima, maxima = rows.map_reduce(merge_ranges, _compute_shard_ranges, get_axis_columns(rows, space))
    return minima + 0.0, maxima + 0.0  # converts −0 to +0


def _compute_terms(space: ScaledSpace, values: Any, axes: Any, moment: int) -> np.ndarray:
    """Return the terms that `compute_group_sums` adds."""
    assert space.shift is not None
    assert space.factor is not None
    terms = (values - space.shift[axes]) * space.factor[axes]
    terms = terms * terms if moment == 2 else np.abs(terms) if moment else terms
    return np.ldexp(np.rint(np.ldexp(terms, -kernel.MOMENT_MIN_EXPONENT)), kernel.MOMENT_MIN_EXPONENT)


def _sum_stored_terms(
    shard: Shard, columns: np.ndarray, space: ScaledSpace, moment: int | None, layout: kernel.SumLayout
) -> SparseSums:
    """If `moment` is None, each term is 1."""

    def sum_block(block: CsrMatrix, weights: np.ndarray | None) -> SparseSums:
        terms = np.ones(block.nnz) if moment is None else _compute_terms(space, block.values, block.columns, moment)
        reader = kernel.SparseRowReader(replace(block, values=terms), weights)
        return sum_sparse_groups(reader, np.zeros(len(block), np.int32), 1, layout, shard.thread_pool)

    return reduce(add, (sum_block(*block) for block in _iterate_axis_blocks(shard, columns)))


def average_stored_terms(
    rows: RowSource, weight_stats: WeightStats, space: ScaledSpace, moment: int | None
) -> np.ndarray:
    layout = create_moment_layout(rows, weight_stats, space)
    sums = rows.map_reduce(add, _sum_stored_terms, get_axis_columns(rows, space), space, moment, layout)
    return np.asarray(kernel.compute_means(layout, sums, rows.thread_pool)[0])


def compute_sparse_means(rows: RowSource, weight_stats: WeightStats, space: ScaledSpace, moment: int = 0) -> np.ndarray:
    """Implements `compute_group_means` for one group."""
    means = average_stored_terms(rows, weight_stats, space, moment)
    absent_proportions = 1 - average_stored_terms(rows, weight_stats, space, None)[0]
    (axes,) = np.nonzero(absent_proportions)  # the term of 0 can be out of range on any other axis
    means[0, axes] += absent_proportions[axes] * _compute_terms(space, 0, axes, moment)
    return means
