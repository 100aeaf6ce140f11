"""The entries of a model that was fitted on a sparse matrix. Their size does not depend on the number of columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.sparse.csr_matrix import CsrMatrix
from ..input import Schema
from ..input.errors import MAX_SPARSE_COLUMNS
from ..input.read import ZERO_WEIGHT
from ..spaces.sparse import SPARSE_SPACES, SparseScaledSpace
from .entries import Entries, get_array, get_indices, get_value


def encode_sparse_schema(schema: Schema) -> Entries:
    return {"sparse_columns": schema.n_columns, "ignored_columns": np.array(list(schema.ignored), np.int64)}


def decode_sparse_schema(entries: Entries) -> Schema:
    n_columns = get_value(entries, "sparse_columns", int)
    if not 0 < n_columns <= MAX_SPARSE_COLUMNS:
        raise ValueError(f"sparse_columns is {n_columns}, expected 1 to {MAX_SPARSE_COLUMNS}")
    ignored = get_indices(entries, "ignored_columns", n_columns, None).tolist()
    exclusions = tuple((position, ZERO_WEIGHT) for position in ignored)
    return Schema(n_columns, None, range(n_columns), (), (), exclusions=exclusions)


def decode_sparse_space(entries: Entries, schema: Schema, metric: str, p: float) -> SparseScaledSpace:
    if not schema.is_plain_numeric:
        raise ValueError("scaled_axes requires that all columns are numeric")
    excluded_columns = np.array(sorted(schema.ignored), np.int32)
    n_axes = schema.n_columns - len(excluded_columns)
    axes = get_array(entries, "scaled_axes", np.int32, None, low=0, high=n_axes - 1)
    if (axes[1:] <= axes[:-1]).any():
        raise ValueError("scaled_axes does not ascend")
    shift = factor = None
    if len(axes):
        shift = get_array(entries, "shift", np.float64, len(axes))
        factor = get_array(entries, "factor", np.float64, len(axes), low=math.ulp(0))
    return SPARSE_SPACES[metric](n_axes, p, shift, factor, excluded_columns=excluded_columns, scaled_axes=axes)


def encode_matrix(name: str, matrix: CsrMatrix) -> Entries:
    return {name: matrix.values, f"{name}_offsets": matrix.offsets, f"{name}_columns": matrix.columns}


def decode_matrix(
    entries: Entries,
    name: str,
    k: int | None,
    n_columns: int,
    limit: float = math.inf,
    ignored: list[int] | None = None,
) -> Any:
    """Return a `CsrMatrix` of k points, or at least one. Only the `ignored` columns may have NaN."""
    offsets = get_array(entries, f"{name}_offsets", np.int64, None if k is None else k + 1)
    if len(offsets) < 2 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"{name}_offsets does not ascend from 0")
    n_values = int(offsets[-1])
    columns = get_array(entries, f"{name}_columns", np.int32, n_values, low=0, high=n_columns - 1)
    if not np.isin(np.flatnonzero(columns[1:] <= columns[:-1]) + 1, offsets).all():
        raise ValueError(f"{name}_columns does not ascend within a row")
    is_ignored = np.isin(columns, ignored or [])
    values = get_array(entries, name, np.float64, n_values, low=-limit, high=limit, allow_nan=is_ignored)
    return CsrMatrix(offsets, columns, values, n_columns)
