"""Columns of equal-length vectors. A schema has one numeric column for each element, named "name[index]"."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from .errors import MAX_COLUMNS
from .names import check_unique_labels
from .table import Schema

POSITION_FIELDS = ("numeric", "categorical", "declared", "redacted", "incomplete", "listed")
# These hold (position, value) items.
ITEM_FIELDS = ("exclusions", "feature_weights", "level_orders", "temporal", "temporal_summaries", "nan_markers")


def stack_vectors(lengths: np.ndarray, elements: np.ndarray, column_label: str) -> np.ndarray:
    """Return the concatenated `elements` as a matrix. A missing vector has the length −1, and becomes a row of NaN."""
    is_present = lengths >= 0
    first_row = int(is_present.argmax())
    length = int(lengths[first_row])
    if (is_different := is_present & (lengths != length)).any():
        row = int(is_different.argmax())
        raise ValueError(
            f"The lists of {column_label} differ in length: {length} at row {first_row}, and {lengths[row]} at row "
            f"{row}. Only vectors of equal length can be clustered: pad or summarize the lists, or drop the column."
        )
    if length == 0:
        raise ValueError(f"The lists of {column_label} are all empty. Drop the column.")
    if is_present.all():
        return elements.reshape(-1, length)
    matrix = np.full((len(lengths), length), np.nan, np.result_type(elements, np.float32))
    matrix[is_present] = elements.reshape(-1, length)
    return matrix


def remap_positions(schema: Schema, get_positions: Callable[[int], Iterable[int]]) -> dict[str, Any]:
    """Return the fields of `schema` that hold positions, with each position replaced by any number of others."""
    fields: dict[str, Any] = {}
    for name in POSITION_FIELDS:
        fields[name] = tuple(new for old in getattr(schema, name) for new in get_positions(old))
    for name in ITEM_FIELDS:
        fields[name] = tuple((new, value) for old, value in getattr(schema, name) for new in get_positions(old))
    return fields


def expand_vectors(schema: Schema, lengths: Mapping[int, int]) -> Schema:
    """Replace the numeric column at each position in `lengths` with that many columns."""
    starts = [0, *accumulate(lengths.get(position, 1) for position in range(schema.n_columns))]
    if starts[-1] > MAX_COLUMNS:
        raise ValueError(
            f"With the elements of its vectors the data has {starts[-1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Reduce the dimension of the vectors first."
        )

    def expand_labels(labels: Sequence[str]) -> tuple[str, ...]:
        expanded: list[str] = []
        for position, label in enumerate(labels):
            expanded += [f"{label}[{index}]" for index in range(lengths[position])] if position in lengths else [label]
        check_unique_labels(expanded)
        return tuple(expanded)

    return replace(
        schema,
        n_columns=starts[-1],
        names=schema.names and expand_labels(schema.names),
        labels=schema.labels and expand_labels(schema.labels),
        vectors=tuple((starts[position], length) for position, length in sorted(lengths.items())),
        **remap_positions(schema, lambda position: range(starts[position], starts[position + 1])),
    )


def collapse_vectors(schema: Schema) -> tuple[Schema, dict[int, int]]:
    """The inverse of `expand_vectors`. A vector is ignored only if all its elements are."""
    starts = dict(schema.vectors)
    kept = [
        position
        for position in range(schema.n_columns)
        if position in starts or position not in schema.vector_positions
    ]
    new_positions = {position: [index] for index, position in enumerate(kept)}

    def collapse_labels(labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(labels[position].removesuffix("[0]" if position in starts else "") for position in kept)

    ignored = dict(schema.ignored)
    for start, length in schema.vectors:
        if not all(position in schema.ignored for position in range(start, start + length)):
            ignored.pop(start, None)
    collapsed = replace(
        schema,
        n_columns=len(kept),
        names=schema.names and collapse_labels(schema.names),
        labels=schema.labels and collapse_labels(schema.labels),
        vectors=(),
        **remap_positions(replace(schema, exclusions=tuple(ignored.items())), lambda old: new_positions.get(old, ())),
    )
    return collapsed, {new_positions[start][0]: length for start, length in schema.vectors}
