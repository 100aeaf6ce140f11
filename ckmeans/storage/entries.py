"""The format version, and validated access to entries. The core does not check shapes or indices, so this does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from ..input import Level, Schema
from ..input.errors import format_values, truncate_repr
from ..model.decoding import decode_rows, encode_numeric_columns

Entries: TypeAlias = dict[str, Any]

FORMAT_KEY = "ckmeans_format"  # the first entry in every format version
FORMAT_VERSION = 2  # increment it if an older release would misread the entries, and keep reading all earlier versions
MANIFEST_KEY = "manifest"


def check_format_version(version: Any, source: str) -> None:
    if np.shape(version) != () or np.asarray(version).dtype.kind not in "iu" or version < 1:
        raise ValueError(f"{source} is damaged: {FORMAT_KEY} is not a positive integer.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} was saved by a newer release of ckmeans, in format {version}. This release reads formats up to "
            f"{FORMAT_VERSION}: upgrade ckmeans."
        )


@contextmanager
def translate_entry_errors(source: str) -> Iterator[None]:
    """Report a missing or invalid entry as a ValueError that names `source`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"the entry {error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} is damaged: {problem}.") from error


def add_manifest(entries: Entries) -> Entries:
    """Add the list of all entry names, without which a lost optional entry would silently change the model."""
    return entries | {MANIFEST_KEY: sorted(entries.keys() - {MANIFEST_KEY})}


def check_manifest(entries: Entries) -> None:
    expected_names = {MANIFEST_KEY, *get_value(entries, MANIFEST_KEY, list)}
    if missing_names := sorted(expected_names - entries.keys()):
        raise KeyError(missing_names[0])
    if unexpected_names := sorted(entries.keys() - expected_names):
        raise ValueError(f"{MANIFEST_KEY} does not list {format_values(unexpected_names)}")


def get_value(entries: Entries, name: str, *types: type) -> Any:
    """Return a JSON value whose type is exactly one of `types`, so that a bool is not accepted as an int."""
    value = entries[name]
    if type(value) not in types:
        type_names = " or ".join(expected.__name__ for expected in types)
        raise ValueError(f"{name} is {truncate_repr(value)}, expected {type_names}")
    return value


def get_non_negative(entries: Entries, name: str, *types: type) -> Any:
    value = get_value(entries, name, *types)
    if not value >= 0:  # also rejects NaN
        raise ValueError(f"{name} is {truncate_repr(value)}, expected at least 0")
    return value


def get_strings(entries: Entries, name: str, length: int) -> tuple[str, ...] | None:
    """Return `length` distinct strings, or None if the entry is null."""
    if entries[name] is None:
        return None
    strings = get_value(entries, name, list)
    if len(strings) != length or set(map(type, strings)) - {str} or len(set(strings)) != length:
        raise ValueError(f"{name} is {truncate_repr(strings)}, expected {length} distinct strings")
    return tuple(strings)


def decode_levels(name: str, levels: Any) -> tuple[Level, ...]:
    """Validate the JSON list of one column's levels, and return it as a tuple."""
    if type(levels) is not list or set(map(type, levels)) - {str, bool, int, float, type(None)}:
        raise ValueError(f"{name} has {truncate_repr(levels)}, expected a list of levels")
    if any(type(level) is float and not math.isfinite(level) for level in levels):
        raise ValueError(f"{name} has a level that is not finite")
    if len(set(levels)) < len(levels):
        raise ValueError(f"{name} has a duplicate level in one column")
    return tuple(levels)


def get_array(
    entries: Entries,
    name: str,
    dtype: type,
    *shape: int | None,
    low: float = -math.inf,
    high: float = math.inf,
    allow_nan: Any = False,
) -> np.ndarray:
    """Return a copy in native byte order of a finite array within [low, high]. None in `shape` allows any length.

    `allow_nan` is a mask of the elements that may also be NaN, which is broadcast against the array.
    """
    array = entries[name]
    if not isinstance(array, np.ndarray):
        raise ValueError(f"{name} is {truncate_repr(array)}, expected an array")
    lengths = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(expected not in (None, actual) for expected, actual in lengths):
        raise ValueError(f"{name} has the shape {array.shape}, expected {shape}")
    if not np.can_cast(array.dtype, dtype) or not (np.isfinite(array) | (np.isnan(array) & allow_nan)).all():
        raise ValueError(f"{name} does not hold finite values of type {np.dtype(dtype)}")
    if array.size and (float(array.min()) < low or float(array.max()) > high):
        raise ValueError(f"{name} has a value outside the range {low:g} to {high:g}")
    return np.array(array, dtype, order="C")


def get_indices(entries: Entries, name: str, upper_bounds: Any, *shape: int | None) -> np.ndarray:
    """Return an array of indices in [0, upper_bounds). `upper_bounds` is broadcast against it."""
    indices = get_array(entries, name, np.int64, *shape)
    if ((indices < 0) | (indices >= upper_bounds)).any():
        raise ValueError(f"{name} has an index out of range")
    return indices


def encode_rows(name: str, rows: np.ndarray, schema: Schema) -> Entries:
    """Encode rows in the form of `cluster_centers_` as their numeric values and their level codes.

    A level that is not in `schema` gets the code of unseen levels, and is decoded as None.
    """
    if schema.is_plain_numeric:
        return {name: rows}
    numeric = encode_numeric_columns(schema, rows)
    if not schema.categorical:
        return {name: numeric}
    codes = [
        [matcher.find_code(value) for value in rows[:, position]]
        for position, matcher in zip(schema.categorical, schema.level_matchers, strict=True)
    ]
    return {name: numeric, f"{name}_levels": np.array(codes, np.int64).T}


def find_ignored_numeric(schema: Schema) -> np.ndarray:
    """Return the mask of the numeric columns that are ignored."""
    return np.isin(schema.numeric, list(schema.ignored))


def get_rows(entries: Entries, name: str, schema: Schema, allow_missing: bool = False) -> np.ndarray:
    """The inverse of `encode_rows`."""
    allow_nan = find_ignored_numeric(schema) | allow_missing
    numeric = get_array(entries, name, np.float64, None, len(schema.numeric), allow_nan=allow_nan)
    if not len(numeric):
        raise ValueError(f"{name} has no rows")
    if not schema.categorical:
        return decode_rows(schema, numeric)
    code_counts = [len(levels) + 1 for levels in schema.levels]  # including the code of unseen levels
    codes = get_indices(entries, f"{name}_levels", code_counts, len(numeric), len(code_counts))
    return decode_rows(schema, numeric, codes)
