"""Makes a `Column` of a NumPy array or of a list of Python objects."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .columns import (
    SUPPORTED_KINDS,
    Column,
    Factorization,
    check_value_kinds,
    get_mask,
    is_high_precision,
    to_supported_dtype,
)
from .errors import format_values, raise_unsupported_type, truncate_repr
from .levels import as_float, as_level, get_value_kind

if TYPE_CHECKING:
    from .temporal import TemporalKind


def factorize_objects(keys: list[Any]) -> Factorization:
    index_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return list(index_by_key), np.fromiter(map(index_by_key.__getitem__, keys), np.intp, len(keys))


def make_key(value: Any) -> Any:
    """The dict key of a value: its level, unless matching or validation needs the original value."""
    if get_value_kind(value.__class__) == "temporal":
        from .temporal import as_temporal

        return as_temporal(value)  # datetimes that differ only in `fold` are equal
    level = as_level(value)
    if level is None or type(value) in (str, int, float):
        return level
    return value if isinstance(value, bytes) or is_high_precision(value) else level


def make_vector_column(
    get_lengths: Callable[[], np.ndarray], get_elements: Callable[[], Column], column_label: str
) -> Column:
    """A column that has at least one vector. A missing one has the length −1, and no elements."""

    def factorize() -> NoReturn:
        raise_unsupported_type("vector", column_label, "lists or vectors")

    def to_vectors() -> np.ndarray:
        from .vectors import stack_vectors

        elements = get_elements()
        if elements.to_numeric is not None:
            return stack_vectors(get_lengths(), elements.to_numeric(), column_label)
        values, indices = elements.read_values(column_label)
        if examples := format_values((value for value in values if as_level(value) is not None), 3):
            raise_unsupported_type("vector", column_label, f"lists of values such as {examples}")
        return stack_vectors(get_lengths(), np.full(len(indices), np.nan), column_label)

    return Column(factorize, to_vectors=to_vectors)


def make_object_vector_column(values: list[Any], column_label: str) -> Column:
    """A column of lists, tuples or arrays, and of missing values."""
    is_vector = [get_value_kind(value.__class__) == "vector" and getattr(value, "ndim", 1) == 1 for value in values]
    for value, is_valid in zip(values, is_vector, strict=True):
        is_missing = not is_valid and get_value_kind(value.__class__) in SUPPORTED_KINDS and as_level(value) is None
        if not is_valid and not is_missing:
            raise_unsupported_type("vector", column_label, f"lists or arrays, and the value {truncate_repr(value)}")
    vectors = list(compress(values, is_vector))

    def get_lengths() -> np.ndarray:
        return np.array([len(value) if is_valid else -1 for value, is_valid in zip(values, is_vector, strict=True)])

    def get_elements() -> Column:
        if all(type(vector) is np.ndarray and vector.dtype.kind in "biuf" for vector in vectors):
            return make_array_column(np.concatenate(vectors), column_label)
        return make_object_column(list(chain.from_iterable(vectors)), column_label)

    return make_vector_column(get_lengths, get_elements, column_label)


def make_temporal_column(values: np.ndarray, kind: TemporalKind | None = None, zone: str | None = None) -> Column:
    """A column of datetime64 in UTC, or of timedelta64. By default the dtype decides `kind`."""
    from .temporal import list_temporal_values, read_temporal_array

    def factorize() -> Factorization:
        distinct, indices = np.unique(values, return_inverse=True)
        return list_temporal_values(distinct, kind, zone), indices

    return Column(factorize, to_temporal=lambda: read_temporal_array(values, kind, zone))


def make_object_column(values: list[Any], column_label: str) -> Column:
    """A column of Python objects. It converts to numbers if it has a number or a boolean, and no text or date."""
    types = set(map(type, values))
    kinds = set(map(get_value_kind, types))
    if "vector" in kinds:
        return make_object_vector_column(values, column_label)
    if not kinds <= SUPPORTED_KINDS:
        check_value_kinds(values, column_label)

    def factorize() -> Factorization:
        if kinds <= {"text"}:
            keys = values
        else:  # missing values cannot be dict keys: pd.NA cannot be compared, and NaN != NaN
            keys = [make_key(value) for value in values]
            if {"boolean", "number"} <= kinds and not all(isinstance(key, bool | str | bytes | None) for key in keys):
                # True == 1, so without this the row order would determine which of them represents the level.
                keys = [int(key) if isinstance(key, bool) else key for key in keys]
        return factorize_objects(keys)

    def to_numeric() -> np.ndarray:
        if types <= {float, int, type(None)}:
            with suppress(OverflowError):
                return np.array(values, np.float64)
        return np.fromiter(map(as_float, values), np.float64, len(values))

    if "text" in kinds or "temporal" in kinds or kinds <= {"missing"}:
        return Column(factorize)
    # NaN is a float, but if all other values are booleans it only marks the missing ones.
    is_boolean = "boolean" in kinds and all(isinstance(as_level(value), bool | None) for value in values)
    return Column(factorize, to_numeric, is_boolean=is_boolean)


def make_array_column(values: np.ndarray, column_label: str) -> Column:
    dtype_kind = values.dtype.kind
    if dtype_kind in "cV" or values.ndim > 2:
        description = f"values of type {values.dtype}" if values.ndim == 1 else "arrays"
        raise_unsupported_type("complex" if dtype_kind == "c" else "other", column_label, description)
    if values.ndim == 2:
        lengths = np.full(len(values), values.shape[1])
        return make_vector_column(
            lambda: lengths, lambda: make_array_column(values.ravel(), column_label), column_label
        )
    if dtype_kind in "mM":
        mask = get_mask(values)
        return make_temporal_column(
            np.asarray(values) if mask is None else np.where(mask, values.dtype.type("NaT"), values)
        )
    if dtype_kind not in "biuf":
        return make_object_column(values.tolist(), column_label)  # masked elements become None
    if get_mask(values) is not None:
        return Column(
            lambda: make_object_column(values.tolist(), column_label).factorize(),
            lambda: np.ma.filled(values.astype(np.float64), np.nan),
            is_boolean=dtype_kind == "b",
        )
    values = np.asarray(values)

    def factorize() -> Factorization:
        distinct = np.unique(values)
        return distinct.tolist(), np.searchsorted(distinct, values)

    return Column(factorize, lambda: to_supported_dtype(values), is_boolean=dtype_kind == "b")
