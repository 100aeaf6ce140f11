"""Opens NumPy arrays, lists of rows and other array-likes as a `Source`."""

from __future__ import annotations

import mmap
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .array_columns import make_array_column
from .columns import Column, Source, get_mask, to_supported_dtype
from .errors import check_shape, raise_one_dimensional, truncate_repr

EXACT_INTEGER_LIMIT = 2**53  # from this magnitude on, distinct integers can round to the same float64


def is_memory_mapped(array: np.ndarray) -> bool:
    """Whether the array's buffer is a mapped file. The class does not show it: a copy of a np.memmap keeps it."""
    owner: Any = array.base
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None


def is_mapping(data: Any) -> bool:
    return isinstance(data, Mapping) and not hasattr(data, "nnz")  # SciPy's DOK matrix is a dict


def is_sparse(X: Any) -> bool:
    """Whether X is a sparse matrix. The type is inspected, as a column can have any name."""
    return hasattr(type(X), "nnz")


def check_dense(X: Any, subject: str) -> None:
    if is_sparse(getattr(X, "_meta", X) if hasattr(type(X), "__dask_graph__") else X):
        raise TypeError(f"{subject} does not support sparse matrices. Convert the matrix with toarray().")


def get_row_length(row: Any) -> int | None:
    """The length of `row`. None for a scalar, and for a set, whose elements have no order."""
    if isinstance(row, str | bytes | set | frozenset) or getattr(row, "ndim", 1) == 0:
        return None
    return len(row) if hasattr(row, "__len__") else None


def format_row_length(length: int | None) -> str:
    return "is a single value" if length is None else f"has {length} values"


def stack_rows(rows: Sequence[Any]) -> np.ndarray:
    """Convert a list of rows to an array. Its dtype is object unless the values are all numbers or all booleans."""
    lengths = [get_row_length(row) for row in rows]
    if any(isinstance(row, Mapping) for row in rows):
        raise TypeError("Some rows of the list are dicts, and others are not. All rows must have the same form.")
    if len(set(lengths)) > 1:
        index = next(index for index, length in enumerate(lengths) if length != lengths[0])
        raise ValueError(
            f"The list is ragged (inhomogeneous): row 0 {format_row_length(lengths[0])}, "
            f"but row {index} {format_row_length(lengths[index])}. All rows must have the same length."
        )
    if not rows:
        raise ValueError("The list has no rows: 0 sample(s) while a minimum of 1 is required.")
    if not lengths[0]:  # scalars or empty rows, which the callers report
        return np.array(rows, dtype=object)
    if all(type(row) is np.ndarray and row.ndim == 1 and row.dtype.kind in "iuf" for row in rows):
        return np.array(rows)
    values = list(chain.from_iterable(rows))
    types = set(map(type, values))
    if types <= {list, tuple, np.ndarray}:  # a third dimension, for which `check_shape` raises
        shape = (len(rows), lengths[0], *np.array(values[0], dtype=object, ndmin=1).shape)
        check_shape(shape, array_expression="np.asarray(X)")
    if types <= {bool, np.bool_} or types <= {int, float, np.float64}:
        array = np.array(values)
        if not (np.abs(array) >= EXACT_INTEGER_LIMIT).any():  # or else distinct integer levels could merge
            return array.reshape(len(rows), -1)
    return np.fromiter(values, object, len(values)).reshape(len(rows), -1)


def as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ndarray):
        return np.asarray(data) if isinstance(data, np.matrix) else data  # a matrix has no 1-D columns
    if isinstance(data, list | tuple):
        return stack_rows(data)
    check_dense(data, "This argument")
    array = np.asarray(data)
    if array.ndim == 0:
        error_type = ValueError if array.dtype.kind in "biuf" else TypeError
        raise error_type(
            "Expected a 2D array, a list of rows or a data frame, "
            f"got the {type(data).__name__} {truncate_repr(data)}. "
            "Load files and iterators into one of those types first."
        )
    return array


def open_array(data: Any) -> Source:
    array = as_array(data)
    is_mapped = is_memory_mapped(array)
    is_masked = type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)
    field_names = array.dtype.names
    if field_names is not None and array.ndim == 1:

        def get_field(position: int, column_label: str) -> Column:
            return make_array_column(array[field_names[position]], column_label)

        shape = (len(array), len(field_names))
        return Source(shape, get_field, field_names, is_memory_mapped=is_mapped, is_masked=is_masked)
    if array.ndim == 1:
        raise_one_dimensional(data)
    if not isinstance(data, np.ndarray) and array.ndim > 2:  # an image object, for example, has no `reshape`
        check_shape(array.shape, array_expression="np.asarray(X)")
    if array.dtype.kind == "b" and get_mask(array) is not None:
        array = array.view(np.uint8)  # keeps the columns numeric, so that a masked value is a missing number

    def get_column(position: int, column_label: str) -> Column:
        return make_array_column(array[:, position], column_label)

    if array.dtype.kind == "O":
        return Source(
            array.shape, get_column, list_values=lambda position: array[:, position].tolist(), is_masked=is_masked
        )
    block = to_supported_dtype(np.asarray(array)) if array.dtype.kind in "biuf" else None
    if block is not None and (mask := get_mask(array)) is not None:
        block = block.astype(np.promote_types(block.dtype, np.float32))  # a copy that can hold NaN
        np.copyto(block, np.nan, where=mask)
        is_mapped = False
    return Source(array.shape, get_column, None, lambda: block, is_mapped, is_masked=is_masked)
