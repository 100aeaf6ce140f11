"""Finds the missing numbers of a table, and its blank rows: those with no value in any column that is read."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Schema, Table
from ..spaces.numeric import Space
from ..spaces.scaled import select_columns

MAX_INSPECTED_VALUES = 64
NO_ROWS = np.empty(0, np.intp)


class ColumnScan(NamedTuple):
    """The masks span all numeric columns, and are False for those that were not scanned."""

    is_incomplete: np.ndarray
    is_observed: np.ndarray  # in a row of positive weight
    rows_without_numbers: np.ndarray


class MissingValueScanner:
    """Scans selections of the numeric columns of one table, each at most once."""

    def __init__(self, table: Table, weights: np.ndarray | None, thread_pool: ThreadPool) -> None:
        self.table = table
        self.weights = weights
        self.thread_pool = thread_pool
        self._scans: dict[bytes, ColumnScan] = {}

    @cached_property
    def _is_complete(self) -> np.ndarray:
        """The mask of the numeric columns that are known to have no missing value."""
        return np.zeros(len(self.table.schema.numeric), bool)

    def scan_columns(self, numeric_mask: np.ndarray) -> ColumnScan:
        key = numeric_mask.tobytes()
        if key not in self._scans:
            is_incomplete, is_observed = np.zeros((2, len(numeric_mask)), bool)
            rows = NO_ROWS
            if blocks := select_columns(self.table.numeric_blocks, numeric_mask):
                is_incomplete[numeric_mask], is_observed[numeric_mask], rows = kernel.scan_missing_values(
                    blocks, self.weights, self.thread_pool
                )
            self._is_complete[numeric_mask & ~is_incomplete] = True
            self._scans[key] = ColumnScan(is_incomplete, is_observed, rows)
        return self._scans[key]

    def find_blank_rows(self, numeric_mask: np.ndarray, categorical_columns: Iterable[int]) -> np.ndarray:
        """Return the indices of the rows that have no value in these columns. Without numeric columns none is blank."""
        if (self._is_complete & numeric_mask).any():
            return NO_ROWS
        rows = self.scan_columns(numeric_mask).rows_without_numbers
        for column in categorical_columns:
            rows = rows[self.table.is_level_missing(column, rows)]
        return rows

    def find_rows_without_distance(self, space: Space) -> np.ndarray:
        """Return the indices of the rows that are blank in `space`."""
        if self.table.sparse is not None:
            return space.find_blank_sparse_rows(self.table.sparse)
        return self.find_blank_rows(*space.get_used_columns())


def has_only_expected_missing_values(row: Table, schema: Schema) -> bool:
    """Return whether the table of one `row` lacks some but not all numbers, and only in `schema.incomplete`.

    It then needs no scan, which takes three times as long as the prediction. For a long row this returns False.
    """
    if len(schema.numeric) > MAX_INSPECTED_VALUES:
        return False
    values = [value for block in row.numeric_blocks for value in block.tolist()[0]]
    missing = {position for position, value in zip(schema.numeric, values, strict=True) if value != value}
    used_missing = missing.difference(schema.ignored)
    if not used_missing or not used_missing.issubset(schema.incomplete):
        return False
    return not missing.union(schema.ignored).issuperset(schema.numeric)


def get_unignored_columns(schema: Schema) -> tuple[np.ndarray, list[int]]:
    """Like `Space.get_used_columns`, for all columns that `schema` does not ignore."""
    numeric_mask = np.ones(schema.n_columns, bool)
    numeric_mask[[*schema.ignored]] = False
    categorical_columns = [column for column, position in enumerate(schema.categorical) if numeric_mask[position]]
    return np.delete(numeric_mask, np.array(schema.categorical, np.intp)), categorical_columns


def exclude_rows(weights: np.ndarray | None, n_rows: int, row_indices: np.ndarray) -> np.ndarray | None:
    """Return `weights` with 0 at `row_indices`. The argument is not modified."""
    if not len(row_indices):
        return weights
    weights = np.ones(n_rows) if weights is None else weights.copy()
    weights[row_indices] = 0
    return weights
