"""Gathers rows by their index in the dataset, from the shards that hold them."""

from __future__ import annotations

from operator import add
from typing import Any, cast

import numpy as np

from ..input import Table
from .base import Dataset
from .shard import Shard


def gather_rows(dataset: Dataset, row_indices: np.ndarray) -> Table:
    """Return a table of the rows at `row_indices`, with their original values and level codes."""
    shard_results = dataset.map_reduce(add, _gather_shard_rows, row_indices)
    output_indices, numeric, *codes = map(np.concatenate, zip(*shard_results, strict=True))
    permutation = np.argsort(output_indices)
    if dataset.is_sparse:
        return Table(dataset.schema, len(row_indices), [], [], sparse=cast(Any, numeric)[permutation])
    numeric_blocks = [numeric[permutation]] if numeric.size else []
    codes = [column[permutation] for column in codes]
    return Table(dataset.schema, len(row_indices), numeric_blocks, codes, has_missing=bool(dataset.schema.incomplete))


def _gather_shard_rows(shard: Shard, row_indices: np.ndarray) -> list[tuple[Any, ...]]:
    """Return [(indices into `row_indices`, numeric values, *codes)], or [] if the shard holds none of the rows."""
    table = shard.table
    local_indices = row_indices - shard.first_row
    output_indices = np.flatnonzero((local_indices >= 0) & (local_indices < table.n_rows))
    if not len(output_indices):
        return []
    local_indices = local_indices[output_indices]
    if table.sparse is not None:
        return [(output_indices, table.sparse[local_indices])]
    numeric = np.hstack([np.empty((len(local_indices), 0)), *(block[local_indices] for block in table.numeric_blocks)])
    return [(output_indices, numeric, *(codes[local_indices] for codes in table.codes))]


def gather_values(dataset: Dataset, row_indices: np.ndarray) -> np.ndarray:
    """Return the rows at the ascending `row_indices` as values of the dataset's space."""
    return np.concatenate(dataset.map_shards(_gather_shard_values, row_indices))


def _gather_shard_values(shard: Shard, row_indices: np.ndarray) -> np.ndarray:
    start, end = row_indices.searchsorted([shard.first_row, shard.first_row + shard.table.n_rows])
    return shard.reader.gather_rows((row_indices[start:end] - shard.first_row).astype(np.int32))
