"""Reads a table with the columns of a fit, and adds the levels that the fit did not have."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import Any

from .arrays import is_sparse
from .conform import apply_schema, open_source_for, read_observed_levels, read_with_schema
from .levels import sort_levels
from .table import Schema, Table


def read_with_new_levels(X: Any, schema: Schema, allow_missing: bool | None, *, is_partition: bool = False) -> Table:
    """Like `read_with_schema`, but the table's schema also has the unseen levels of the columns that are read."""
    if is_sparse(X):
        return read_with_schema(X, replace(schema, allows_missing=False, incomplete=()), is_partition=is_partition)
    schema = replace(schema, declared=schema.categorical)  # or `merge_schemas` could make booleans numeric
    source = open_source_for(X, schema, allow_no_rows=is_partition)
    if allow_missing is None:
        allow_missing = schema.allows_missing or source.is_nullable
    schema = replace(schema, allows_missing=allow_missing, incomplete=schema.incomplete if allow_missing else ())
    table = apply_schema(source, schema)
    column_levels = list(schema.levels)
    for column, (position, matcher) in enumerate(zip(schema.categorical, schema.level_matchers, strict=True)):
        if position not in schema.ignored and (table.codes[column] == matcher.unseen_code).any():
            observed_levels = read_observed_levels(source, schema, column)
            new_levels = (level for level in observed_levels if matcher.find_code(level) == matcher.unseen_code)
            column_levels[column] = sort_levels(chain(schema.levels[column], new_levels))
    if tuple(column_levels) == schema.levels:
        return table
    return apply_schema(source, replace(schema, levels=tuple(column_levels)))
