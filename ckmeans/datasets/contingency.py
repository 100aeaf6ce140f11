"""Contingency tables of many pairs of categorical columns, from one pass over the rows.

Columns with few levels are packed into one code, so that one addition counts several pairs. All sums are exact, so the
packing does not change the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from math import isqrt, prod
from operator import add

import numpy as np

from .._core import kernel
from ..input import Table
from ..spaces.scaled import LevelMaps
from .row_source import RowSource
from .shard import Shard
from .weight_stats import WeightStats, get_weight_quantum, quantize_weights

MAX_PACKED_CODES = 64  # the table of two packed columns then fits in the L1 cache
MIN_ROWS_PER_ELEMENT = 16  # with fewer, unpacking a table takes longer than counting its rows
CHUNK_CODES = 1 << 20  # in memory at a time


class PackedColumn:
    """Categorical columns whose merged levels are the digits of one mixed-radix code."""

    def __init__(self, level_maps: LevelMaps, shape: list[int]) -> None:
        self.level_maps = level_maps
        self.shape = shape
        self.n_codes = prod(self.shape)

    def encode_rows(self, table: Table, rows: slice) -> np.ndarray:
        terms = (
            (level_map * prod(self.shape[digit + 1 :])).astype(np.int32).take(table.codes[column][rows])
            for digit, (column, level_map) in enumerate(self.level_maps.items())
        )
        return sum(terms, next(terms))

    def unpack_sums(self, sums: np.ndarray) -> np.ndarray:
        """Convert a row for each packed code to a row for each merged level of each column."""
        if len(self.shape) == 1:
            return sums
        digits = range(len(self.shape))
        sums = sums.reshape(*self.shape, -1)
        return np.concatenate([sums.sum(axis=tuple(set(digits) - {digit})) for digit in digits])


def pack_columns(level_maps: LevelMaps, max_codes: int) -> Iterator[PackedColumn]:
    pending: LevelMaps = {}
    shape: list[int] = []
    for column, level_map in level_maps.items():
        n_levels = int(level_map.max()) + 1
        if pending and prod(shape) * n_levels > max_codes:
            yield PackedColumn(pending, shape)
            pending = {}
            shape = []
        pending[column] = level_map
        shape.append(n_levels)
    yield PackedColumn(pending, shape)


def sum_level_pairs(dataset: RowSource, weight_stats: WeightStats, left: LevelMaps, right: LevelMaps) -> np.ndarray:
    """Return the weight at each pair of merged levels: a row for each one in `left`, a column for each in `right`."""
    return dataset.map_reduce(add, _sum_shard_level_pairs, get_weight_quantum(weight_stats.total), left, right)


def _sum_shard_level_pairs(shard: Shard, quantum: float, left: LevelMaps, right: LevelMaps) -> np.ndarray:
    table = shard.table
    max_codes = min(MAX_PACKED_CODES, isqrt(table.n_rows // MIN_ROWS_PER_ELEMENT))
    left_columns = list(pack_columns(left, max_codes))
    right_columns = list(pack_columns(right, max_codes))
    offsets = np.cumsum([0, *(column.n_codes for column in right_columns)]).tolist()
    chunk_rows = CHUNK_CODES // len(right_columns) | 1  # a power of two would map all columns to one cache set

    def sum_chunk(rows: slice) -> np.ndarray:
        weights = quantize_weights(shard.weights, quantum, rows)
        right_codes = np.empty((len(right_columns), len(range(table.n_rows)[rows])), np.int32)
        for index, column in enumerate(right_columns):
            np.add(column.encode_rows(table, rows), offsets[index], out=right_codes[index])
        blocks = []
        for column in left_columns:
            codes = column.encode_rows(table, rows)
            sums = kernel.sum_code_pairs(codes, right_codes, weights, column.n_codes, offsets[-1], shard.thread_pool)
            blocks.append(column.unpack_sums(sums))
        return np.concatenate(blocks)

    packed_sums = sum(sum_chunk(slice(start, start + chunk_rows)) for start in range(0, table.n_rows, chunk_rows))
    blocks = (np.transpose(packed_sums)[start:end] for start, end in pairwise(offsets))
    return np.concatenate([column.unpack_sums(block) for column, block in zip(right_columns, blocks, strict=True)]).T
