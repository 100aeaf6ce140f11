"""Reads SciPy's sparse arrays and matrices. SciPy itself is never imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._core import kernel
from .._core.sparse.csr_matrix import CsrMatrix
from .._core.sparse.structure import has_duplicate_columns
from .column_params import resolve_categorical, resolve_feature_weights
from .columns import to_supported_dtype
from .errors import MAX_SPARSE_COLUMNS, check_shape, raise_column_count_mismatch, raise_unsupported_type
from .sparse_indices import convert_to_csr, read_compressed_indices
from .table import Schema, Table


def read_sparse_table(
    X: Any, categorical: Any, feature_weights: Any, zero_weight_reason: str, is_partition: bool
) -> Table:
    """Implements `read_table`."""
    matrix = read_csr_matrix(X, is_partition)
    n_columns = matrix.n_columns
    if listed := resolve_categorical(categorical, None, n_columns):
        raise_categorical_column(f"categorical lists column {min(listed)}")
    weights = resolve_feature_weights(feature_weights, None, n_columns)
    schema = Schema(
        n_columns=n_columns,
        names=None,
        numeric=range(n_columns),
        categorical=(),
        levels=(),
        exclusions=tuple((position, zero_weight_reason) for position, weight in weights.items() if not weight),
        feature_weights=tuple((position, weight) for position, weight in weights.items() if weight),
    )
    return Table(schema, len(matrix), [], [], sparse=matrix)


def read_sparse_with_schema(X: Any, schema: Schema, is_partition: bool = False) -> Table:
    """Implements `read_with_schema`."""
    matrix = read_csr_matrix(X, is_partition)
    if matrix.n_columns != schema.n_columns:
        raise_column_count_mismatch(matrix.n_columns, schema.n_columns)
    if schema.categorical:
        raise_categorical_column(f"{schema.format_column(schema.categorical[0])} was categorical in the fit")
    return Table(schema, len(matrix), [], [], sparse=matrix)


def read_sparse_centers(centers: Any, schema: Schema, check_centers_shape: Callable[[tuple[int, ...]], None]) -> Table:
    """Read a sparse matrix or an array of numbers as a table whose matrix has the form of points."""
    matrix = read_csr_matrix(centers)
    check_centers_shape(matrix.shape)
    if not isinstance(centers, np.ndarray):
        matrix = kernel.SparseRowReader(matrix).gather_rows(np.arange(len(matrix), dtype=np.int32))
    return read_sparse_with_schema(matrix, schema)


def raise_categorical_column(cause: str) -> NoReturn:
    raise ValueError(
        f"X is a sparse matrix, whose columns must all be numeric, but {cause}. "
        "Encode the column as one-hot columns, or pass a data frame."
    )


def read_csr_matrix(X: Any, allow_no_rows: bool = False) -> CsrMatrix:
    """Return a view of X if it is in CSR format and has no duplicate entries, and otherwise a converted copy."""
    if isinstance(X, CsrMatrix):
        return X
    if isinstance(X, np.ndarray):
        check_shape(X.shape, allow_no_rows, max_columns=MAX_SPARSE_COLUMNS)
        return CsrMatrix.from_dense(X)
    if not hasattr(X, "tocsr") or not hasattr(X, "format"):
        raise TypeError(f"Got a sparse {type(X).__name__}, which is not SciPy's. Convert it to scipy.sparse.csr_array.")
    check_shape(X.shape, allow_no_rows, max_columns=MAX_SPARSE_COLUMNS)
    if X.dtype.kind not in "biuf":
        raise_unsupported_type("complex" if X.dtype.kind == "c" else "other", "X", f"values of type {X.dtype}")
    if X.format != "csr":
        X = convert_to_csr(X)
    offsets, indices = read_compressed_indices(X)
    if has_duplicate_columns(offsets, indices, X.shape[1]):
        X = type(X)((X.data[: len(indices)], indices, offsets), X.shape, copy=True)  # without X's cached flags
        X.sum_duplicates()
        offsets, indices = read_compressed_indices(X)
    values = to_supported_dtype(np.asarray(X.data[: len(indices)]))
    return CsrMatrix(offsets, indices, np.require(values, values.dtype.newbyteorder("="), ["C", "A"]), X.shape[1])
