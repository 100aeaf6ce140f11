"""Validates the indices of each of SciPy's sparse formats, which its conversions use without checking them."""

from __future__ import annotations

from itertools import chain
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from .._core.sparse.structure import find_invalid_column


def convert_to_csr(X: Any) -> Any:
    """Validate a matrix of another format, and return SciPy's conversion of it."""
    if X.format in ("csc", "bsr"):
        read_compressed_indices(X)
    elif X.format == "coo":
        check_coordinates(X)
    elif X.format == "lil":
        check_row_lists(X)
    elif X.format == "dok":
        check_keys(X)
    elif X.format == "dia":
        X = select_inner_diagonals(X)
    return X.tocsr()


def raise_malformed(X: Any, problem: str) -> NoReturn:
    raise ValueError(f"The {X.format.upper()} matrix of shape {X.shape} is malformed: {problem}.")


def read_index_array(X: Any, name: str, indices: Any) -> np.ndarray:
    """Return `indices` as contiguous int32 or int64 values."""
    indices = np.asarray(indices)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise_malformed(X, f"{name} has the shape {indices.shape} and the type {indices.dtype}, not 1-D integers")
    return np.require(indices, np.int32 if np.can_cast(indices.dtype, np.int32) else np.int64, ["C", "A"])


def check_index_range(X: Any, name: str, indices: np.ndarray, end: int) -> None:
    position = find_invalid_column(indices, min(end, np.iinfo(indices.dtype).max))
    if position >= 0:
        raise_malformed(X, f"{name}[{position}] is {indices[position]}, which is not in the range 0 to {end - 1}")


def read_compressed_indices(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Validate `indptr` and `indices`. Return the first as int64, and the part of the second that is in use."""
    block_shape = X.blocksize if X.format == "bsr" else (1, 1)
    if X.format == "bsr" and (len(block_shape) != 2 or 0 in block_shape or np.remainder(X.shape, block_shape).any()):
        raise_malformed(X, f"data has the shape {X.data.shape}, whose blocks do not tile the matrix")
    n_major, n_minor = (size // block_size for size, block_size in zip(X.shape, block_shape, strict=True))
    if X.format == "csc":
        n_major, n_minor = n_minor, n_major
    offsets = read_index_array(X, "indptr", X.indptr).astype(np.int64, copy=False)
    indices = read_index_array(X, "indices", X.indices)
    if X.data.ndim != (3 if X.format == "bsr" else 1) or len(X.data) != len(indices):
        raise_malformed(X, f"data has the shape {X.data.shape}, but indices has {len(indices)} values")
    if len(offsets) != n_major + 1:
        raise_malformed(X, f"indptr has {len(offsets)} values, expected {n_major + 1}")
    if offsets[0] != 0 or offsets[-1] > len(indices):
        raise_malformed(X, f"indptr spans {offsets[0]} to {offsets[-1]}, expected 0 to at most {len(indices)}")
    if (is_decreasing := offsets[1:] < offsets[:-1]).any():
        raise_malformed(X, f"indptr decreases after index {is_decreasing.argmax()}")
    indices = indices[: offsets[-1]]
    check_index_range(X, "indices", indices, n_minor)
    return offsets, indices


def check_coordinates(X: Any) -> None:
    for name, end in zip(("row", "col"), X.shape, strict=True):
        indices = read_index_array(X, name, getattr(X, name))
        if indices.shape != X.data.shape:
            raise_malformed(X, f"data has the shape {X.data.shape}, but {name} has {len(indices)} values")
        check_index_range(X, name, indices, end)


def check_index_list(X: Any, name: str, indices: list[Any], end: int) -> None:
    if not all(issubclass(index_type, Integral) for index_type in set(map(type, indices))):
        raise_malformed(X, f"a {name} index is not an integer")
    for index in (min(indices, default=0), max(indices, default=0)):
        if indices and not 0 <= index < end:
            raise_malformed(X, f"the {name} index {index} is not in the range 0 to {end - 1}")


def check_row_lists(X: Any) -> None:
    for name in ("rows", "data"):
        lists = getattr(X, name)
        if getattr(lists, "shape", None) != X.shape[:1] or not all(isinstance(item, list) for item in lists):
            raise_malformed(X, f"{name} is not an array of {X.shape[0]} lists")
    for row, (columns, values) in enumerate(zip(X.rows, X.data, strict=True)):
        if len(columns) != len(values):
            raise_malformed(X, f"data[{row}] has {len(values)} values, but rows[{row}] has {len(columns)}")
    check_index_list(X, "column", list(chain.from_iterable(X.rows)), X.shape[1])


def check_keys(X: Any) -> None:
    keys = list(X.keys())
    if not all(isinstance(key, tuple) and len(key) == 2 for key in keys):
        raise_malformed(X, "a key is not a pair of indices")
    for axis, name in enumerate(("row", "column")):
        check_index_list(X, name, [key[axis] for key in keys], X.shape[axis])


def select_inner_diagonals(X: Any) -> Any:
    """Drop the diagonals outside the matrix. They are valid, but their offsets can overflow SciPy's index type."""
    offsets = read_index_array(X, "offsets", X.offsets)
    if X.data.ndim != 2 or len(X.data) != len(offsets):
        raise_malformed(X, f"data has the shape {X.data.shape}, but offsets has {len(offsets)} values")
    if len(np.unique(offsets)) < len(offsets):
        raise_malformed(X, "offsets has a duplicate")
    is_inner = (offsets > -X.shape[0]) & (offsets < X.shape[1])
    return type(X)((X.data if is_inner.all() else X.data[is_inner], offsets[is_inner]), X.shape)
