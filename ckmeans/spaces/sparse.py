"""The spaces of a sparse matrix with excluded or scaled columns. They keep no array over all columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np

from .._core import kernel
from .._core.sparse.column_transform import ColumnTransform
from .._core.sparse.csr_matrix import CsrMatrix
from ..input import Table
from .cosine import CosineSpace
from .numeric import Space
from .registry import SCALED_SPACES
from .scaled import ScaledSpace


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseScaledSpace(Space):
    """The axes are the columns that are not in `excluded_columns`. `shift` and `factor` apply to `scaled_axes`.

    Both index arrays ascend. Dense rows are read in the equivalent `ScaledSpace`.
    """

    is_scaled = True

    excluded_columns: np.ndarray
    scaled_axes: np.ndarray

    @cached_property
    def column_transform(self) -> ColumnTransform:
        return self._create_column_transform(np.full(len(self.excluded_columns), np.nan), self.scaled_axes)

    @cached_property
    def dense_space(self) -> ScaledSpace:
        mask, _ = self.get_used_columns()
        shift = factor = None
        if self.factor is not None:
            shift, factor = np.zeros(self.n_numeric), np.ones(self.n_numeric)
            shift[self.scaled_axes], factor[self.scaled_axes] = self.shift, self.factor
        constants = np.where(mask, 0, np.nan)
        return SCALED_SPACES[self.metric](self.n_numeric, self.p, shift, factor, numeric_mask=mask, constants=constants)

    def get_excluded_columns(self) -> np.ndarray:
        return self.excluded_columns

    def select_numeric(self, table: Table) -> Table:
        return self.dense_space.select_numeric(table)

    def create_reader(self, table: Table, weights: np.ndarray | None = None) -> kernel.RowReader:
        if table.sparse is None:
            return self.dense_space.create_reader(table, weights)
        return self.create_sparse_reader(table.sparse, weights)

    def _restore_dense_columns(self, points: np.ndarray) -> np.ndarray:
        return self.column_transform.restore_columns(CsrMatrix.from_dense(points)).to_dense()

    def _raise_invalid_dense_row(self, table: Table, first_row: int) -> NoReturn:
        self.dense_space.raise_invalid_row(table, first_row)


class SparseScaledCosineSpace(SparseScaledSpace, CosineSpace):
    """Columns are selected and weighted before the rows are normalized."""


SPARSE_SPACES: dict[str, type[SparseScaledSpace]] = {
    space.metric: space for space in (SparseScaledSpace, SparseScaledCosineSpace)
}
