"""The space of selected and scaled numeric columns, and of the ranks of ordered categorical columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import TYPE_CHECKING, NoReturn, Self

import numpy as np

from ..input import Schema, Table, raise_invalid_value
from ..input.errors import find_invalid_value
from .numeric import Space

if TYPE_CHECKING:
    from .._core.sparse.column_transform import ColumnTransform

LevelMaps = dict[int, np.ndarray]  # index among the categorical columns → an integer for each level code


def select_columns(blocks: list[np.ndarray], mask: np.ndarray) -> list[np.ndarray]:
    """Return a view of each run of adjacent columns in `mask`, which spans the columns of all `blocks`."""
    if b"\0" not in mask.tobytes():  # a tenth of the time of `mask.all()`, which matters for one row
        return blocks
    views = []
    offset = 0
    for block in blocks:
        padded_mask = [False, *mask[offset : offset + block.shape[1]].tolist(), False]
        edges = [index for index, (left, right) in enumerate(pairwise(padded_mask)) if left != right]
        views += [block[:, start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        offset += block.shape[1]
    return views


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledSpace(Space):
    """The numeric axes are the columns in `numeric_mask`, and then the ordered columns in `rank_maps`.

    Any other numeric column j was equal to ``constants[j]`` in the fit, which is NaN if it was excluded for another
    reason. A rank map has the rank of each level code, including the code for unseen levels.
    """

    is_scaled = True

    numeric_mask: np.ndarray
    constants: np.ndarray
    rank_maps: LevelMaps = field(default_factory=dict)

    def get_excluded_columns(self) -> np.ndarray:
        return np.flatnonzero(~self.numeric_mask)

    def get_axis_positions(self, schema: Schema) -> list[int]:
        return super().get_axis_positions(schema) + [schema.categorical[column] for column in self.rank_maps]

    @cached_property
    def column_transform(self) -> ColumnTransform:
        scaled_axes = np.arange(0 if self.factor is None else self.n_numeric)
        return self._create_column_transform(self.constants[~self.numeric_mask], scaled_axes)

    def get_used_columns(self) -> tuple[np.ndarray, list[int]]:
        return self.numeric_mask, list(self.rank_maps)

    def select_axes(self, axis_mask: np.ndarray) -> Self:
        """Return this space with only the numeric axes in `axis_mask`."""
        n_unranked = self.n_numeric - len(self.rank_maps)
        numeric_mask = self.numeric_mask.copy()
        numeric_mask[self.numeric_mask] = axis_mask[:n_unranked]
        return replace(
            self,
            n_numeric=int(axis_mask.sum()),
            numeric_mask=numeric_mask,
            rank_maps=dict(compress(self.rank_maps.items(), axis_mask[n_unranked:])),
            shift=None if self.shift is None else self.shift[axis_mask],
            factor=None if self.factor is None else self.factor[axis_mask],
        )

    def get_numeric_blocks(self, table: Table) -> list[np.ndarray]:
        ranks = [rank_map[table.codes[column]][:, None] for column, rank_map in self.rank_maps.items()]
        return select_columns(table.numeric_blocks, self.numeric_mask) + ranks

    def select_numeric(self, table: Table) -> Table:
        schema = replace(table.schema, numeric=tuple(compress(table.schema.numeric, self.numeric_mask)))
        blocks = select_columns(table.numeric_blocks, self.numeric_mask)
        return Table(schema, table.n_rows, blocks, [], has_missing=table.has_missing)

    def _restore_dense_columns(self, points: np.ndarray) -> np.ndarray:
        numeric = np.tile(self.constants, (len(points), 1))
        numeric[:, self.numeric_mask] = super()._restore_dense_columns(points)[
            :, : self.n_numeric - len(self.rank_maps)
        ]
        return numeric

    def decode_ranks(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates of `points` on the axes of the ordered columns, in units of ranks."""
        return super()._restore_dense_columns(points)[:, self.n_numeric - len(self.rank_maps) :]

    def _raise_invalid_dense_row(self, table: Table, first_row: int) -> NoReturn:
        selected = self.select_numeric(table)
        schema = table.schema
        if self.factor is None:
            raise_invalid_value(selected, self.max_magnitude, first_row)
        if find_invalid_value(selected, np.inf) is None and (location := self._find_invalid_coordinate(table)):
            row, column = location
            value = np.hstack([block[row] for block in self.get_numeric_blocks(table)])[column]
            label = schema.format_column(self.get_axis_positions(schema)[column])
            alternative = ", or lower p" if self.p > 2 else ""
            raise ValueError(
                f"The value {float(value)!r} at row {first_row + row}, {label} "
                f"is out of range: for p={self.p:g} the supported range is {self.max_magnitude:g} times the column's "
                f"fitted scale, which is {1 / self.factor[column]:g}. "
                f"Drop the row if the value is a placeholder for missing data{alternative}."
            )
        raise_invalid_value(selected, np.inf, first_row)
