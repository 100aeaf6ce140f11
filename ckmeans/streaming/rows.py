"""`Rows`: the weighted rows that summarize a stream, in the units and with the columns of its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import kernel
from ..input import Schema, Table
from ..spaces.numeric import Space
from .blocks import map_blocks


class Rows(NamedTuple):
    """A row is one of the stream, a synthetic one, or the mean of a sub-cluster. The arrays are never modified."""

    numeric: Any  # an array with NaN in the columns that are not read, or a `CsrMatrix` of points without them
    digests: np.ndarray  # of each categorical column's level
    weights: np.ndarray
    losses: np.ndarray  # of the rows that a row stands for, with that row as their center
    labels: np.ndarray
    is_input: np.ndarray  # whether a row has exact values of the input, which may be stored only if they are a center's

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numeric, np.ndarray)

    def select(self, indices: np.ndarray) -> Rows:
        """Return a copy of the rows at `indices`."""
        return Rows(*(array[indices] for array in self))


Chunks = tuple[Rows, ...]


def stack_numeric(table: Table) -> Any:
    """Return the numeric columns as one float matrix, which may be a view of the user's array."""
    if table.sparse is not None:
        return kernel.SparseRowReader(table.sparse).gather_rows(np.arange(table.n_rows, dtype=np.int32))
    blocks = table.numeric_blocks
    if len(blocks) == 1 and blocks[0].dtype in (np.float32, np.float64):
        return blocks[0]
    return np.concatenate([np.empty((table.n_rows, 0)), *blocks], axis=1)


def clear_ignored_columns(rows: Rows, schema: Schema) -> Rows:
    """Remove the values of the numeric columns that `schema` ignores, which may be identifiers."""
    if not schema.exclusions:
        return rows
    if rows.is_sparse:
        return rows._replace(numeric=rows.numeric.filter_values(~np.isin(rows.numeric.columns, list(schema.ignored))))
    return rows._replace(numeric=np.where(np.isin(schema.numeric, list(schema.ignored)), np.nan, rows.numeric))


def drop_unused_rows(rows: Rows) -> Rows:
    """Return a copy without the rows of weight 0 and the blank rows."""
    is_used = (rows.weights > 0) & (rows.labels >= 0)
    if not is_used.all():
        return rows.select(np.flatnonzero(is_used))
    numeric = rows.numeric.copy() if rows.is_sparse else map_blocks(np.ndarray.copy, rows.numeric)
    return Rows(numeric, *(map_blocks(np.ndarray.copy, array) for array in rows[1:]))


def create_table(schema: Schema, rows: Rows, codes: Sequence[np.ndarray] = ()) -> Table:
    if rows.is_sparse:
        return Table(schema, rows.n_rows, [], [], sparse=rows.numeric)
    return Table(
        schema, rows.n_rows, [rows.numeric] if schema.numeric else [], list(codes), has_missing=bool(schema.incomplete)
    )


def concatenate_rows(chunks: Sequence[Rows]) -> Rows:
    return chunks[0] if len(chunks) == 1 else Rows(*map(np.concatenate, zip(*chunks, strict=True)))


def compute_lost_weights(space: Space, losses: np.ndarray) -> np.ndarray | float:
    """Return how much less the mean of a group weighs than its rows.

    Under cosine the sum of the unit rows is the center times weight − loss. Any other mean has the whole weight.
    """
    return losses if space.metric == "cosine" else 0.0
