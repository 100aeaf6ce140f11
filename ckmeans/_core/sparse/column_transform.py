"""The map from sparse rows to points and back, which lists only the columns that it excludes or scales."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .csr_matrix import CsrMatrix
from .rank_bitmap import RankBitmap

BLOCK_COLUMNS = 1 << 16  # bounds the temporary arrays of a lookup


class ColumnLookup(NamedTuple):
    """What the reader needs for a column that is excluded or scaled. The arrays are indexed by rank in `bitmap`."""

    bitmap: RankBitmap
    shift: np.ndarray
    factor: np.ndarray  # 0 for an excluded column
    shifted_positions: np.ndarray  # the index of the column's value in `zero_point`, or −1
    excluded_counts: np.ndarray  # of the lower ranks, with one more entry for all


@dataclass(frozen=True, eq=False)
class ColumnTransform:
    """The axes are the columns that are not excluded. Axis ``scaled_axes[i]`` is read as (x − shift[i]) × factor[i].

    `excluded_values` are those that `restore_columns` gives the excluded columns. Both index arrays ascend.
    """

    n_axes: int
    excluded_columns: np.ndarray
    excluded_values: np.ndarray
    scaled_axes: np.ndarray
    shift: np.ndarray
    factor: np.ndarray

    def __reduce__(self) -> tuple:
        """Omit the cached lookup."""
        return ColumnTransform, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_columns(self) -> int:
        return self.n_axes + len(self.excluded_columns)

    @cached_property
    def lookup(self) -> ColumnLookup:
        scaled_columns = self.find_columns(self.scaled_axes)
        excluded_indices = scaled_columns.searchsorted(self.excluded_columns)
        shift, factor = (np.insert(values, excluded_indices, 0) for values in (self.shift, self.factor))
        return ColumnLookup(
            RankBitmap.from_members(np.append(scaled_columns, self.excluded_columns), self.n_columns),
            shift,
            factor,
            np.where(shift != 0, np.cumsum(shift != 0, dtype=np.int32) - 1, -1),
            np.cumsum(np.append(False, factor == 0), dtype=np.int32),
        )

    @cached_property
    def zero_point(self) -> CsrMatrix:
        """The point of an empty row. It stores each axis whose shift is not 0."""
        (indices,) = self.shift.nonzero()
        return CsrMatrix.from_row(self.scaled_axes[indices], -self.shift[indices] * self.factor[indices], self.n_axes)

    def find_factors(self, columns: np.ndarray) -> np.ndarray:
        """Return the factor of each column, which is 0 if it is excluded."""
        factors = np.ones(len(columns))
        for start in range(0, len(columns), BLOCK_COLUMNS):
            ranks = self.lookup.bitmap.find_ranks(columns[start : start + BLOCK_COLUMNS])
            (indices,) = (ranks >= 0).nonzero()
            factors[start + indices] = self.lookup.factor[ranks[indices]]
        return factors

    def find_columns(self, axes: np.ndarray) -> np.ndarray:
        """Return the column of each axis."""
        next_axes = self.excluded_columns - np.arange(len(self.excluded_columns))
        return (axes + next_axes.searchsorted(axes, side="right")).astype(np.int32)

    def restore_columns(self, points: CsrMatrix) -> CsrMatrix:
        """Return `points` in the columns and units of the rows."""
        columns = self.find_columns(points.columns)
        (indices,) = self.shift.nonzero()
        shift = CsrMatrix.from_row(self.find_columns(self.scaled_axes[indices]), self.shift[indices], self.n_columns)
        origin = shift + CsrMatrix.from_row(self.excluded_columns, self.excluded_values, self.n_columns)
        unshifted = CsrMatrix(points.offsets, columns, points.values / self.find_factors(columns), self.n_columns)
        return unshifted + origin[np.zeros(len(points), np.intp)]
