"""Validates `categorical` and `feature_weights`, and resolves the columns that they name to positions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

from .errors import format_values, truncate_repr
from .levels import as_float
from .table import format_column_label

MAX_FEATURE_WEIGHT = 1e20


def resolve_categorical(categorical: Any, labels: Sequence[Hashable] | None, n_columns: int) -> set[int]:
    """The column positions that `categorical` specifies by name, by position or as a mask."""
    if isinstance(categorical, str) and categorical == "auto":
        return set()
    if isinstance(categorical, str | int | np.integer) and not isinstance(categorical, bool):
        categorical = [categorical]
    if isinstance(categorical, Iterator):
        raise TypeError("categorical is an iterator, which would be empty in the next fit. Convert it to a list.")
    if not isinstance(categorical, Iterable) or isinstance(categorical, dict | bytes):
        raise TypeError(f'categorical must be "auto", or names, positions or a mask; got {truncate_repr(categorical)}.')
    entries = list(categorical)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != n_columns:
            raise ValueError(f"categorical is a mask of {len(entries)} values, but the data has {n_columns} columns.")
        return {position for position, is_selected in enumerate(entries) if is_selected}
    position_by_label = {label: position for position, label in enumerate(labels or ())}
    return {resolve_column_position(entry, position_by_label, n_columns) for entry in entries}


def resolve_column_position(
    column: object,
    position_by_label: dict[Hashable, int],
    n_columns: int,
    error_prefix: str = "categorical lists",
    alternative: str = "a mask",
) -> int:
    """The position, in ``range(n_columns)``, of a column given by name or by a possibly negative position."""
    if isinstance(column, str):
        if column not in position_by_label:
            if position_by_label:
                hint = f"The columns are {format_values(position_by_label, 20)}"
            else:
                hint = "An array has no names: use positions"
            raise ValueError(f"{error_prefix} {truncate_repr(column)}, but no column has that name. {hint}.")
        return position_by_label[column]
    if isinstance(column, bool) or not isinstance(column, int | np.integer):
        raise TypeError(f"{error_prefix} {truncate_repr(column)}, which is neither a name nor a position.")
    position = int(column)
    if position_by_label.get(position, position) != position:
        raise ValueError(
            f"{error_prefix} {position}, which is ambiguous: integers are positions, but it is also the label of "
            f"the column at position {position_by_label[position]}. Pass {alternative}, or use strings as column names."
        )
    if not -n_columns <= position < n_columns:
        raise ValueError(f"{error_prefix} position {position}, but the data has {n_columns} columns, indexed from 0.")
    return position % n_columns


def resolve_feature_weights(
    feature_weights: Any, labels: Sequence[Hashable] | None, n_columns: int
) -> dict[int, float]:
    """The weight that `feature_weights`, a mapping or a sequence, gives to each position that it specifies."""
    if feature_weights is None:
        return {}
    if hasattr(feature_weights, "items"):  # includes a pandas Series
        entries = list(feature_weights.items())
        position_by_label = {label: position for position, label in enumerate(labels or ())}
        positions = [
            resolve_column_position(key, position_by_label, n_columns, "feature_weights has the key", "a sequence")
            for key, _ in entries
        ]
        values = [value for _, value in entries]
    elif np.iterable(feature_weights) and not isinstance(feature_weights, str | bytes | Set | Iterator):
        values = list(feature_weights)
        positions = list(range(n_columns))
        if len(values) != n_columns:
            raise ValueError(f"feature_weights has {len(values)} values, but the data has {n_columns} columns.")
    else:
        raise TypeError(
            "feature_weights must be a mapping from column names or positions to weights, or a sequence of one weight "
            f"per column; got {truncate_repr(feature_weights)}."
        )
    weights = {}
    for position, value in sorted(zip(positions, values, strict=True), key=lambda entry: entry[0]):
        column_label = format_column_label(labels, position)
        if position in weights:
            raise ValueError(f"feature_weights has more than one key for {column_label}.")
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"feature_weights has {truncate_repr(value)} for {column_label}, which is not a number.")
        weights[position] = weight = as_float(value)
        if weight != 0 and not 1 / MAX_FEATURE_WEIGHT <= weight <= MAX_FEATURE_WEIGHT:
            raise ValueError(
                f"feature_weights has {weight!r} for {column_label}, "
                f"but a weight must be 0, or from {1 / MAX_FEATURE_WEIGHT:g} to {MAX_FEATURE_WEIGHT:g}."
            )
    if len(weights) == n_columns and not any(weights.values()):
        raise ValueError("feature_weights is 0 for every column. Give at least one column a positive weight.")
    return weights
