"""The Minkowski space of numeric columns, which is the base class of all spaces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Schema, Table, raise_invalid_value, raise_zero_row
from ..input.errors import CHUNK_ELEMENTS, find_invalid_value, find_out_of_range

if TYPE_CHECKING:
    from .._core.sparse.column_transform import ColumnTransform
    from .._core.sparse.csr_matrix import CsrMatrix

# distance^p stays within 10^±200, so that weighted sums over columns and rows neither overflow nor underflow.
MAX_DECIMAL_EXPONENT = 200


@dataclass(frozen=True, eq=False)
class Space:
    """Numeric columns, read as (x − shift) × factor, with the Minkowski distance of exponent `p`."""

    metric: ClassVar[str] = "minkowski"
    normalizes_rows: ClassVar[bool] = False
    loss_scale: ClassVar[float] = 1.0  # the reported loss is this multiple of Σ weight × distance^p
    is_invertible: ClassVar[bool] = True  # whether `inverse_transform` recovers a row's numeric values
    is_scaled: ClassVar[bool] = False  # whether columns can be excluded or scaled

    n_numeric: int
    p: float = 2.0
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None

    @cached_property
    def max_magnitude(self) -> float:
        """The largest valid magnitude of a coordinate."""
        return 10.0 ** (MAX_DECIMAL_EXPONENT / max(self.p, 2))

    def to_euclidean(self) -> Space:
        """Return a space with the same points, in which p is 2 and the center of a cluster is its mean."""
        return self if self.p == 2 else replace(self, p=2.0)

    def get_numeric_blocks(self, table: Table) -> list[np.ndarray]:
        """Return the blocks that hold the `n_numeric` columns, before scaling."""
        return table.numeric_blocks

    def select_numeric(self, table: Table) -> Table:
        """Return a table that has only the numeric columns that this space reads."""
        return table

    def get_excluded_columns(self) -> np.ndarray:
        """Return the ascending indices of the numeric columns that this space does not read."""
        return np.empty(0, np.intp)

    def get_used_columns(self) -> tuple[np.ndarray, list[int]]:
        """Return the mask of the numeric columns that this space reads, and the indices of the categorical ones."""
        excluded_columns = self.get_excluded_columns()
        numeric_mask = np.ones(self.n_numeric + len(excluded_columns), bool)
        numeric_mask[excluded_columns] = False
        return numeric_mask, []

    def get_axis_positions(self, schema: Schema) -> list[int]:
        """Return the table position of the column of each numeric axis."""
        return np.delete(np.array(schema.numeric, np.intp), self.get_excluded_columns()).tolist()

    @property
    def column_transform(self) -> ColumnTransform | None:
        """How sparse rows are read, or None if they are points as they are."""
        return None

    def _create_column_transform(self, excluded_values: np.ndarray, scaled_axes: np.ndarray) -> ColumnTransform:
        from .._core.sparse.column_transform import ColumnTransform

        shift, factor = (np.empty(0) if values is None else values for values in (self.shift, self.factor))
        return ColumnTransform(self.n_numeric, self.get_excluded_columns(), excluded_values, scaled_axes, shift, factor)

    def create_reader(self, table: Table, weights: np.ndarray | None = None) -> kernel.RowReader:
        if table.sparse is not None:
            return self.create_sparse_reader(table.sparse, weights)
        blocks, normalize = self.get_numeric_blocks(table), self.normalizes_rows
        return kernel.DenseRowReader(blocks, (), (), weights, self.shift, self.factor, normalize, table.has_missing)

    def create_sparse_reader(self, matrix: CsrMatrix, weights: np.ndarray | None = None) -> kernel.SparseRowReader:
        if self.p != 2:
            raise ValueError(
                f"p={self.p:g} is not supported for a sparse matrix. Use the Euclidean distance (p=2) or "
                'metric="cosine", or pass X.toarray().'
            )
        return kernel.SparseRowReader(matrix, weights, self.column_transform, self.normalizes_rows)

    def find_blank_sparse_rows(self, matrix: CsrMatrix) -> np.ndarray:
        """Return the indices of the rows that have no distance to any center."""
        return self.create_sparse_reader(matrix).find_zero_rows() if self.normalizes_rows else np.empty(0, np.intp)

    def create_centers_for(self, is_sparse: bool, points: np.ndarray, thread_pool: ThreadPool) -> kernel.Centers:
        """Return the centers for sparse rows or for dense ones. `points` may have either form."""
        if is_sparse:
            return kernel.SparseCenters(points, thread_pool)
        return self.create_centers(np.asarray(points), thread_pool)

    def create_centers(self, points: np.ndarray, thread_pool: ThreadPool) -> kernel.Centers:
        return kernel.Centers(points, self.n_numeric, self.p)

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        """Convert values to points."""
        return values

    def embed_table(self, table: Table) -> np.ndarray:
        """Validate a small table, such as the user's centers, and convert it to points. Missing values stay NaN."""
        reader = self.create_reader(table)
        values = reader.gather_rows(np.arange(table.n_rows, dtype=np.int32))
        if table.sparse is not None:
            if values.find_invalid_value(self.max_magnitude):
                self.raise_invalid_row(table)
            if len(zero_rows := self.find_blank_sparse_rows(table.sparse)):
                raise_zero_row(int(zero_rows[0]))
        elif self.n_numeric and find_out_of_range(values[:, : self.n_numeric], self.max_magnitude, reader.has_missing):
            self.raise_invalid_row(table)
        return self.embed_values(values)

    def inverse_transform(self, points: Any) -> Any:
        """Return the numeric columns of `points` in the units of the table: a new array, or a sparse matrix."""
        if isinstance(points, np.ndarray):
            return self._restore_dense_columns(points)
        return points if self.column_transform is None else self.column_transform.restore_columns(points)

    def _restore_dense_columns(self, points: np.ndarray) -> np.ndarray:
        numeric = points[:, : self.n_numeric]
        return numeric.copy() if self.factor is None else numeric / self.factor + self.shift

    def compute_centers(
        self, numeric: np.ndarray, weight_sums: np.ndarray, thread_pool: ThreadPool, previous: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the point that minimizes the loss of each cluster.

        `numeric` holds the minimizers of the numeric columns. Each row of `weight_sums` holds a cluster's weight, then
        its weight at each level. A cluster whose loss is the same at every point keeps its row of `previous`.
        """
        return numeric

    def project_centers(self, points: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        """Return the nearest valid center to each point, or the point `fallback` where none is nearest."""
        return np.clip(points, -self.max_magnitude, self.max_magnitude)

    def compute_distances(self, table: Table, centers: kernel.Centers, thread_pool: ThreadPool) -> np.ndarray | None:
        """Return the distances that `KMeans.transform` reports, or None if a row is invalid."""
        return kernel.compute_pairwise_distances(
            self.create_reader(table), centers, True, self.max_magnitude, thread_pool
        )

    def convert_powers(self, powers: np.ndarray) -> np.ndarray:
        """Convert a vector of reference distances to the units of `compute_distances`."""
        return kernel.compute_roots(np.ascontiguousarray(powers), self.p)

    def raise_invalid_row(self, table: Table, first_row: int = 0) -> NoReturn:
        """Locate and report the value that failed validation in the core. Row indices start at `first_row`."""
        if table.sparse is not None:
            self._raise_invalid_sparse_row(table, table.sparse, first_row)
        self._raise_invalid_dense_row(table, first_row)

    def _raise_invalid_sparse_row(self, table: Table, matrix: CsrMatrix, first_row: int) -> NoReturn:
        """A value that is out of range only once it is scaled is reported as that of a dense row."""
        if self.factor is not None and find_invalid_value(table, np.inf) is None:
            for block_start, block in matrix.iterate_blocks():
                points = self.create_sparse_reader(block).gather_rows(np.arange(len(block), dtype=np.int32))
                if invalid := points.find_invalid_value(self.max_magnitude):
                    row = replace(table, n_rows=1, numeric_blocks=[block[invalid[0]].to_dense()], sparse=None)
                    self._raise_invalid_dense_row(row, first_row + block_start + invalid[0])
        is_unbounded = self.factor is not None or self.normalizes_rows
        raise_invalid_value(table, np.inf if is_unbounded else self.max_magnitude, first_row)

    def _raise_invalid_dense_row(self, table: Table, first_row: int) -> NoReturn:
        raise_invalid_value(self.select_numeric(table), self.max_magnitude, first_row)

    def raise_distance_underflow(self) -> NoReturn:
        raise ValueError(
            f"Distances between rows of X underflow float64 for p={self.p:g}. The supported range of values and of "
            f"their differences is {1 / self.max_magnitude:g} to {self.max_magnitude:g}. Rescale X or set scale=True."
        )

    def _find_invalid_coordinate(self, table: Table) -> tuple[int, int] | None:
        """Return the row and numeric column of the first coordinate that is NaN or exceeds `max_magnitude`."""
        reader = self.create_reader(table)
        chunk_rows = 1 + CHUNK_ELEMENTS // self.n_numeric
        for start in range(0, table.n_rows, chunk_rows):
            values = reader.gather_rows(np.arange(start, min(start + chunk_rows, table.n_rows), dtype=np.int32))
            if location := find_out_of_range(values[:, : self.n_numeric], self.max_magnitude, reader.has_missing):
                return start + location[0], location[1]
        return None
