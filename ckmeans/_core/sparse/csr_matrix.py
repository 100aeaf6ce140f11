"""A compressed sparse row matrix that needs no SciPy: a view of the user's input, or sparse points."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import kernel

BLOCK_ELEMENTS = 1 << 18  # of a dense array that is converted at a time


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """Row i has ``values[offsets[i] : offsets[i + 1]]``, in the `columns` of the same range. It is immutable.

    The user's input may have any real dtype, int32 or int64 columns, and unsorted rows. *Points* have float64 values
    and int32 columns that ascend. They support the operations that seeding and the solvers apply to dense points:
    selecting rows, `+`, `-`, scaling, and `np.clip`, `np.concatenate`, `np.where` by row and `np.zeros_like`.
    """

    offsets: np.ndarray  # int64, from 0
    columns: np.ndarray
    values: np.ndarray
    n_columns: int

    __array_ufunc__ = None  # so that `array * matrix` calls `__rmul__`
    ndim = 2

    @classmethod
    def from_dense(cls, array: np.ndarray) -> CsrMatrix:
        """Return the points of a 2-D array."""
        n_rows, n_columns = array.shape
        block_rows = 1 + BLOCK_ELEMENTS // n_columns
        blocks = []
        for start in range(0, max(n_rows, 1), block_rows):
            block = array[start : start + block_rows]
            positions = np.flatnonzero(block != 0)
            offsets = positions.searchsorted(np.arange(len(block) + 1) * n_columns).astype(np.int64)
            values = block.ravel()[positions].astype(np.float64, copy=False)
            blocks.append(cls(offsets, (positions % n_columns).astype(np.int32), values, n_columns))
        return concatenate_rows(blocks)

    @classmethod
    def from_row(cls, columns: np.ndarray, values: np.ndarray, n_columns: int) -> CsrMatrix:
        """Return one point. `columns` must ascend."""
        return cls(np.array([0, len(values)], np.int64), columns.astype(np.int32), values, n_columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.columns.nbytes + self.values.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def list_rows(self) -> np.ndarray:
        """Return the row of each stored value."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def to_dense(self) -> np.ndarray:
        array = np.zeros(self.shape)
        for first_row, block in self.iterate_blocks():
            array[first_row + block.list_rows(), block.columns] = block.values
        return array

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.to_dense().astype(dtype or np.float64, copy=False)

    def __getitem__(self, rows: Any) -> CsrMatrix:
        """Select rows by a slice, indices or a mask. An integer gives a matrix of one row."""
        if isinstance(rows, int | np.integer):
            rows = slice(rows, rows + 1 or None)
        if isinstance(rows, slice) and rows.step is None:
            first, end, _ = rows.indices(len(self))
            offsets = self.offsets[first : max(first, end) + 1]
            positions: Any = slice(offsets[0], offsets[-1])
            offsets = offsets - offsets[0]
        else:
            starts = self.offsets[:-1][rows]
            lengths = self.offsets[1:][rows] - starts
            offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
            positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return CsrMatrix(offsets, self.columns[positions], self.values[positions], self.n_columns)

    def __iter__(self) -> Iterator[CsrMatrix]:
        return map(self.__getitem__, range(len(self)))

    def select_columns(self, columns: Any) -> np.ndarray:
        """Return distinct `columns` as a dense array."""
        order = np.argsort(columns)
        selected = self.filter_values(np.isin(self.columns, columns))
        array = np.zeros((len(self), len(order)))
        array[selected.list_rows(), order[np.searchsorted(columns, selected.columns, sorter=order)]] = selected.values
        return array

    def filter_values(self, mask: np.ndarray) -> CsrMatrix:
        """Return the matrix of the stored values in `mask`."""
        positions = np.flatnonzero(mask)
        offsets = positions.searchsorted(self.offsets).astype(np.int64)
        return CsrMatrix(offsets, self.columns[positions], self.values[positions], self.n_columns)

    def find_invalid_value(self, limit: float, skipped_columns: Sequence[int] = ()) -> tuple[int, int, float] | None:
        """Return (row, column, value) of the first value in row-major order that is not finite and within ±limit."""
        for first_row, block in self.iterate_blocks():
            is_invalid = ~(np.abs(block.values, dtype=np.float64) <= min(limit, sys.float_info.max))
            if is_invalid.any() and (is_invalid := is_invalid & ~np.isin(block.columns, skipped_columns)).any():
                invalid = block.filter_values(is_invalid)
                row = int(invalid.list_rows()[0])
                position = invalid.columns[: invalid.offsets[row + 1]].argmin()
                return first_row + row, int(invalid.columns[position]), float(invalid.values[position])
        return None

    def iterate_blocks(self, max_rows: int = BLOCK_ELEMENTS) -> Iterator[tuple[int, CsrMatrix]]:
        """Yield the index of the first row and a view, for ranges of rows with a bounded number of values."""
        first_row = 0
        while first_row < len(self):
            end_row = int(self.offsets.searchsorted(self.offsets[first_row] + BLOCK_ELEMENTS))
            end_row = min(end_row, first_row + max_rows)
            yield first_row, self[first_row:end_row]
            first_row = end_row

    def copy(self) -> CsrMatrix:
        return self

    def tobytes(self) -> bytes:
        return self.offsets.tobytes() + self.columns.tobytes() + self.values.tobytes()

    def equals(self, other: CsrMatrix) -> bool:
        pairs = (self.offsets, other.offsets), (self.columns, other.columns), (self.values, other.values)
        return all(np.array_equal(first, second) for first, second in pairs)

    def __add__(self, other: CsrMatrix | float) -> CsrMatrix:
        if isinstance(other, CsrMatrix):
            return kernel.add_sparse_matrices(self, other, 1)
        return self if isinstance(other, float) and other == 0 else NotImplemented

    def __sub__(self, other: CsrMatrix) -> CsrMatrix:
        return kernel.add_sparse_matrices(self, other, -1)

    def __mul__(self, factor: Any) -> CsrMatrix:
        """`factor` is a number, or a column of one number for each row."""
        if np.ndim(factor) == 0:
            return replace(self, values=self.values * factor)
        row_factors = np.broadcast_to(factor, (len(self), 1))[:, 0]
        return replace(self, values=self.values * np.repeat(row_factors, np.diff(self.offsets)))

    __rmul__ = __mul__

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        implementation = ARRAY_FUNCTIONS.get(function)
        return NotImplemented if implementation is None else implementation(*args, **kwargs)


def concatenate_rows(matrices: Sequence[CsrMatrix]) -> CsrMatrix:
    if len(matrices) == 1:
        return matrices[0]
    starts = np.cumsum([0, *(len(matrix.values) for matrix in matrices)], dtype=np.int64)
    offsets = [matrix.offsets[:-1] + start for matrix, start in zip(matrices, starts, strict=False)]
    columns = np.concatenate([matrix.columns for matrix in matrices])
    values = np.concatenate([matrix.values for matrix in matrices])
    return CsrMatrix(np.concatenate([*offsets, starts[-1:]]), columns, values, matrices[0].n_columns)


def choose_rows(mask: np.ndarray, if_true: CsrMatrix, if_false: CsrMatrix) -> CsrMatrix:
    """`mask` is a column with one value for each row. `if_true` may have one row, which is then repeated."""
    if not mask.any():
        return if_false
    rows = np.arange(len(if_false))
    return concatenate_rows([if_false, if_true])[np.where(mask[:, 0], len(rows) + rows % len(if_true), rows)]


def create_zeros_like(matrix: CsrMatrix) -> CsrMatrix:
    return CsrMatrix(np.zeros_like(matrix.offsets), np.empty(0, np.int32), np.empty(0), matrix.n_columns)


ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: lambda matrix, low, high: replace(matrix, values=matrix.values.clip(low, high)),
    np.concatenate: concatenate_rows,
    np.where: choose_rows,
    np.zeros_like: create_zeros_like,
}
