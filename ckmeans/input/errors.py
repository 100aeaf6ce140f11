"""Errors for an invalid table shape, column type or value, and helpers that format values for messages."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from .table import Table

MAX_COLUMNS = 1_000_000
MAX_SPARSE_COLUMNS = 1 << 24  # the core's exact sums of squares rely on it
MAX_REPR_LENGTH = 60
CHUNK_ELEMENTS = 1 << 18  # limits the temporary arrays of a search for an invalid value
RESHAPE_ADVICE = "X.reshape(-1, 1) if it is one column; X.reshape(1, -1) if it is one row"
MAX_INSPECTED_VALUES = 100  # of 1-D input, to detect vectors


def truncate_repr(value: object) -> str:
    """``repr(value)``, truncated to `MAX_REPR_LENGTH` characters."""
    text = repr(value)
    return text if len(text) <= MAX_REPR_LENGTH else text[: MAX_REPR_LENGTH - 3] + "..."


def format_values(values: Iterable[object], max_count: int = 5) -> str:
    """The first `max_count` values, separated by commas, and "..." if there are more."""
    texts = [truncate_repr(value) for value in islice(values, max_count + 1)]
    if len(texts) > max_count:
        texts[-1] = "..."
    return ", ".join(texts)


def raise_one_dimensional(data: Any) -> NoReturn:
    """Raise for a 1-D array or list, with advice for its type. "Reshape your data" is scikit-learn's."""
    values = np.asarray(data)[:MAX_INSPECTED_VALUES]
    if any(isinstance(value, list | tuple | np.ndarray) for value in values):
        advice = "its values are vectors, so pass np.stack(np.asarray(X))"
    elif isinstance(data, np.ndarray):
        advice = RESHAPE_ADVICE
    elif isinstance(data, list | tuple):
        advice = "[[value] for value in X] if it is one column; [X] if it is one row"
    else:
        advice = RESHAPE_ADVICE.replace("X.", "np.asarray(X).")
    raise ValueError(
        f"Expected a 2D array or table, got a 1D {type(data).__name__} of {len(data)} values. "
        f"Reshape your data: {advice}."
    )


def check_shape(
    shape: tuple[int, ...], allow_no_rows: bool = False, array_expression: str = "X", max_columns: int = MAX_COLUMNS
) -> None:
    """Raise unless `shape` is that of a table. The messages contain scikit-learn's wording, which its checks match.

    `array_expression` is the code that gives the input as an array, for the advice in the messages.
    """
    if len(shape) == 1:  # a Dask array, whose values are not known yet
        raise ValueError(f"Expected a 2D array or table, got a 1D array. Reshape your data: {RESHAPE_ADVICE}.")
    if len(shape) != 2:
        advice = f"{array_expression}.reshape(len(X), -1) if each X[i] is one sample, such as one of many images"
        if shape:
            advice = f"{array_expression}.reshape(-1, {shape[-1]}) to cluster the pixels of an image; {advice}"
        raise ValueError(
            f"Expected a 2D array or table, got an array with dim {len(shape)} (shape={shape}). "
            f"Reshape your data to one row per sample: {advice}."
        )
    if shape[1] == 0:
        raise ValueError(f"The data has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] == 0 and not allow_no_rows:
        raise ValueError(f"The data has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > max_columns:
        raise ValueError(
            f"The data has {shape[1]:,} columns, and the limit is {max_columns:,}. "
            "Transpose it if the samples are its columns, or else reduce its dimension first."
        )


def raise_column_count_mismatch(n_columns: int, n_expected: int) -> NoReturn:
    """The first sentence is scikit-learn's wording, which its checks match."""
    raise ValueError(
        f"X has {n_columns} features, but ckmeans is expecting {n_expected} features as input. "
        "Pass the same columns as to fit."
    )


def raise_unsupported_type(kind: str, column_label: str, description: str) -> NoReturn:
    """Raise for a column whose values are of the `kind` "complex", "vector" or "other".

    scikit-learn's checks match "Complex data not supported" and "argument must be a string ... number".
    """
    if kind == "complex":
        raise ValueError(
            f"Complex data not supported: {column_label} contains {description}. "
            "Use the real and imaginary parts as two columns."
        )
    raise TypeError(
        f"Cannot cluster {column_label}, which contains {description}: each value of the argument must be a string, "
        "a boolean, a number, a date or a duration, or all must be vectors of numbers that are not in `categorical`. "
        "Expand other lists and records into separate columns, or drop the column."
    )


def find_out_of_range(block: np.ndarray, limit: float, allow_nan: bool = False) -> tuple[int, int] | None:
    """(row, column) of the first element, in row-major order, that is NaN, infinite or above `limit` in magnitude."""
    limit = min(limit, sys.float_info.max)
    chunk_rows = max(1, CHUNK_ELEMENTS // block.shape[1])
    for start in range(0, len(block), chunk_rows):
        # In float64, because a narrower type would round the limit, and abs(int8(-128)) is negative.
        magnitudes = np.abs(block[start : start + chunk_rows], dtype=np.float64)
        is_valid = ~(magnitudes > limit) if allow_nan else magnitudes <= limit
        if not is_valid.all():
            row, column = divmod(int(is_valid.argmin()), block.shape[1])
            return start + row, column
    return None


def find_invalid_value(table: Table, limit: float) -> tuple[int, int, float] | None:
    """(row, column position, value) of the first numeric value, in row-major order, not finite and within ±limit."""
    if table.sparse is not None:
        return table.sparse.find_invalid_value(limit, list(table.schema.ignored))
    result = None
    column_offset = 0
    row_stop = table.n_rows
    for block in table.numeric_blocks:
        if location := find_out_of_range(block[:row_stop], limit, table.has_missing):
            row, column = location
            result = row, table.schema.numeric[column_offset + column], float(block[row, column])
            row_stop = row  # a value in a later block precedes this one only if its row is earlier
        column_offset += block.shape[1]
    return result


def raise_invalid_value(table: Table, limit: float, first_row: int = 0) -> NoReturn:
    """Locate and report the first invalid value, after the core has detected that there is one.

    Parameters
    ----------
    table : Table
    limit : float
        A value is invalid if it is infinite or above `limit` in magnitude, or NaN unless ``table.has_missing``.
    first_row : int
        The global index of the table's first row, if the table is a partition.
    """
    invalid = find_invalid_value(table, limit)
    if invalid is None:
        raise ValueError(
            f"X was modified during the call: validation found a NaN or a value above {limit:g} in magnitude, "
            "but a second pass did not. Do not write to X concurrently."
        )
    row, position, value = invalid
    location = f"row {first_row + row}, {table.schema.format_column(position)}"
    if math.isnan(value) and table.sparse is not None:
        raise ValueError(
            f"The sparse matrix has NaN at {location}. Missing numbers are supported only in dense data, whatever "
            "allow_missing is. Drop such rows or impute the values."
        )
    if math.isnan(value):
        raise ValueError(
            f"The data has a missing value (NaN, null, blank or masked) at {location}. "
            "Pass allow_missing=True to KMeans to use the observed values, or drop such rows; "
            "if the column contains booleans or category codes, "
            "list it in `categorical`, where missing is a separate level."
        )
    if math.isinf(value):
        raise ValueError(
            f"The data has an infinite value ({value}) at {location}. Drop such rows or replace the value."
        )
    raise ValueError(
        f"The value {value!r} at {location} is too large: the supported range is {-limit:g} to {limit:g}. "
        "Rescale the data, or drop the row if the value is a placeholder for a missing one."
    )


def raise_zero_row(row: int) -> NoReturn:
    """Report a row of norm 0, which cannot be normalized."""
    raise ValueError(
        f'The data is all zeros in row {row}, which has no direction for metric="cosine". Drop such rows, '
        'or use metric="minkowski".'
    )
