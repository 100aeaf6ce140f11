"""Merges the schemas of a table's partitions into the schema that the whole table would have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from .columns import merge_orders
from .errors import format_values
from .levels import MISSING_MARKER, Level, sort_levels
from .numeric_text import parse_numbers
from .table import Schema
from .temporal import merge_summaries
from .vectors import collapse_vectors, expand_vectors


def is_boolean_or_missing(levels: Iterable[Level]) -> bool:
    return all(isinstance(level, bool | None) for level in levels)


def group_by_position(partition_items: Iterable[Iterable[tuple[int, Any]]]) -> dict[int, list[Any]]:
    """Collect the values of (position, value) items, by ascending position."""
    values_by_position: dict[int, list[Any]] = {}
    for position, value in chain.from_iterable(partition_items):
        values_by_position.setdefault(position, []).append(value)
    return dict(sorted(values_by_position.items()))


def merge_schemas(schemas: Iterable[Schema]) -> Schema:
    """The caller must pass the result to `check_levels`, and read again each partition that `is_compatible` rejects."""
    schemas = list(schemas)
    if all(isinstance(schema.numeric, range) and schema == schemas[0] for schema in schemas):  # sparse chunks
        return schemas[0]
    if not any(schema.vectors for schema in schemas):
        return merge_scalar_schemas(schemas)
    # A partition in which all vectors are missing has one column in their place.
    collapsed_schemas, partition_lengths = zip(*map(collapse_vectors, schemas), strict=True)
    merged = merge_scalar_schemas(collapsed_schemas)
    lengths = group_by_position(lengths.items() for lengths in partition_lengths)
    for position, values in lengths.items():
        if len(set(values)) > 1:
            raise ValueError(
                f"The lists of {merged.format_column(position)} differ in length between partitions: {min(values)} and "
                f"{max(values)}. Only vectors of equal length can be clustered."
            )
    return expand_vectors(merged, {position: values[0] for position, values in lengths.items()})


def merge_scalar_schemas(schemas: Sequence[Schema]) -> Schema:
    first = schemas[0]
    for index, other in enumerate(schemas):
        if (other.n_columns, other.names, other.labels) != (first.n_columns, first.names, first.labels):
            raise ValueError(
                f"Partitions 0 and {index} have different columns. All must have the same columns in the same order."
            )
    summaries = {
        position: merge_summaries(values, first.format_column(position))
        for position, values in group_by_position(schema.temporal_summaries for schema in schemas).items()
    }
    declared = tuple(sorted({position for schema in schemas for position in schema.declared}))
    merged_levels = {}
    level_items = (zip(schema.categorical, schema.levels, strict=True) for schema in schemas)
    for position, partition_levels in group_by_position(level_items).items():
        levels = sort_levels(chain.from_iterable(partition_levels))
        if len(partition_levels) == len(schemas):
            merged_levels[position] = levels
        elif position in summaries:
            check_missing_dates(levels, first.format_column(position))
        elif not is_boolean_or_missing(levels) and parse_numbers(levels) is None:  # a numeric column accepts those
            raise ValueError(
                f"The type of {first.format_column(position)} is numeric in some partitions and categorical in others, "
                f"which contain {format_values(levels, 3)}. Convert it to one type, or list it in `categorical`."
            )
    if first.allows_missing:  # an empty column is numeric, as in `read_table`
        merged_levels = {
            position: levels for position, levels in merged_levels.items() if levels != (None,) or position in declared
        }
    # A partition in which a column is entirely missing has read its boolean columns as categorical.
    if not declared and all(is_boolean_or_missing(levels) and levels != (None,) for levels in merged_levels.values()):
        merged_levels = {}
    orders = group_by_position(schema.level_orders for schema in schemas)
    markers = group_by_position(schema.nan_markers for schema in schemas)
    temporal = dict(item for schema in schemas for item in schema.temporal)  # from a fit, if there is no summary
    temporal |= {position: summary.infer_type() for position, summary in summaries.items()}
    return replace(
        first,
        numeric=tuple(position for position in range(first.n_columns) if position not in merged_levels),
        categorical=tuple(merged_levels),
        levels=tuple(merged_levels.values()),
        declared=declared,
        level_orders=tuple((key, merge_orders(values, first.format_column(key))) for key, values in orders.items()),
        temporal=tuple(sorted(temporal.items())),
        temporal_summaries=tuple(summaries.items()),
        nan_markers=tuple((position, max(values)) for position, values in markers.items()),
    )


def check_missing_dates(levels: Sequence[Level], column_label: str) -> None:
    """Raise unless all `levels`, from the partitions in which a temporal column is categorical, are missing values."""
    if invalid := [level for level in levels if level is not None and not re.fullmatch(MISSING_MARKER, str(level))]:
        raise ValueError(
            f"Some partitions of {column_label} contain only dates or times, and others text that is not all valid, "
            f"such as {format_values(invalid[::-1], 3)}. Convert it to one type, or list it in `categorical`."
        )


def is_compatible(partition_schema: Schema, merged_schema: Schema) -> bool:
    """Whether a partition's numeric values are those that `merged_schema` would give it."""
    return all(
        getattr(partition_schema, name) == getattr(merged_schema, name) for name in ("numeric", "temporal", "vectors")
    )
