"""Reads user input as a `Table` with the schema of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..exceptions import warn
from .arrays import get_row_length, is_mapping, is_memory_mapped, is_sparse, open_array
from .columns import Source
from .errors import MAX_COLUMNS, format_values
from .levels import Level
from .names import format_labels, match_columns
from .read import is_native_array, open_source
from .table import Schema, Table

if TYPE_CHECKING:
    from .table_reader import TableReader

MIN_UNSEEN_ROWS = 3  # fewer rows with unseen levels are no evidence that a column's encoding has changed
MAX_INSPECTED_INDEX = 10_000  # for a model of one column, a longer series is not tested for being a row


def read_with_schema(X: Any, schema: Schema, *, is_partition: bool = False, allow_extra_columns: bool = True) -> Table:
    """Read X with the columns and levels of `schema`. Columns match by label if both have labels, or else by position.

    Parameters
    ----------
    X : array, list of rows, data frame, series, dict or list of dicts
    schema : Schema
    is_partition : bool
        X is one partition of a table, and may have no rows.
    allow_extra_columns : bool
        If the columns match by label, X may have others, which are not read.
    """
    is_plain_array = is_native_array(X) and X.shape[1] == schema.n_columns and schema.is_plain_numeric
    if is_plain_array and schema.n_columns <= MAX_COLUMNS:
        return Table(schema, len(X), [X], [], is_memory_mapped(X))
    if is_plain_array or is_sparse(X):  # only sparse rows can be that wide
        from .sparse import read_sparse_with_schema

        return read_sparse_with_schema(X, schema, is_partition)
    table = None
    if schema.names and allow_extra_columns and not schema.vectors:
        if type(X) is dict:
            table = get_table_reader(schema).read_records([X])
        elif type(X) is list and set(map(type, X)) == {dict}:
            table = get_table_reader(schema).read_records(X)
    source = None
    if table is None:
        source = open_source_for(X, schema, is_partition)
        table = apply_schema(source, schema, allow_extra_columns)
    table.is_nullable = source is None or source.is_nullable
    if not is_partition:  # a shard must not keep its input in memory
        table.read_missing_levels = lambda column: read_missing_levels(
            source or open_source_for(X, schema), schema, column
        )
    if table.n_rows >= MIN_UNSEEN_ROWS:
        warn_if_mostly_unseen(table)
    return table


def get_table_reader(schema: Schema, has_vectors: bool = False) -> TableReader:
    """The reader is cached, because creating it takes longer than predicting a few rows."""
    if has_vectors not in schema.table_readers:
        from .table_reader import TableReader

        schema.table_readers[has_vectors] = TableReader(schema, has_vectors)
    return schema.table_readers[has_vectors]


def open_source_for(X: Any, schema: Schema, allow_no_rows: bool = False) -> Source:
    """Like `open_source`, but `schema` decides whether a dict or a series is a row."""
    reader = get_table_reader(schema, bool(schema.vectors))
    if is_mapping(X) and is_record(X, reader):
        X = [X]
    source = open_source(X, allow_no_rows)
    if source.is_mapping and not (schema.names or schema.labels):
        raise TypeError(
            "X is a dict or a list of dicts, but the data of the fit had no column names to match its keys. "
            "Pass rows of values in the column order of the fit, or fit on a data frame."
        )
    return source if source.open_as_row is None else orient_series(source, reader)


def is_record(mapping: Mapping[Any, Any], reader: TableReader) -> bool:
    """Whether `mapping` is one row, and not a column for each name."""
    if any(get_row_length(value) is None for value in mapping.values()):
        return True
    names = reader.input_schema.names or ()
    vectors = [mapping[name] for index, name in enumerate(names) if index in reader.vector_lengths and name in mapping]
    return any(len(vector) and all(get_row_length(element) is None for element in vector) for vector in vectors)


def orient_series(series: Source, reader: TableReader) -> Source:
    """Open a series as one column, as one row, or as a row for each of its vectors."""
    assert series.open_as_row is not None
    schema = reader.input_schema
    names = schema.names or ()
    if len(names) == len(schema.ignored) + 1:
        (used_name,) = (name for position, name in enumerate(names) if position not in schema.ignored)
        if series.labels == [used_name]:
            return series
    if schema.n_columns == 1:
        is_inspected = bool(names) and series.shape[0] <= MAX_INSPECTED_INDEX
        if is_inspected and names[0] in ((row := series.open_as_row()).labels or ()):
            return row
        return series._replace(labels=None)
    if (row := series.open_as_row()).labels and not set(schema.names or ()).isdisjoint(row.labels):
        return row
    if to_vectors := series.get_column(0, "the series").to_vectors:
        return open_array(to_vectors())._replace(library=series.library)
    if row.shape[1] != schema.n_columns and not (row.labels and any(isinstance(label, str) for label in row.labels)):
        raise ValueError(
            f"X is a series, but not one row with a value for each of the fit's {schema.n_columns} columns. "
            "Pass a data frame with the columns of the fit, or one of its rows."
        )
    return row


def match_source(
    source: Source, schema: Schema, allow_extra_columns: bool = True
) -> tuple[TableReader, list[int] | None]:
    """Return the reader of `source`, and the result of `match_columns` for its `input_schema`."""
    labels, n_columns = source.labels, source.shape[1]
    reader = get_table_reader(schema, bool(schema.vectors))
    if schema.vectors:
        expected = schema.names or schema.labels
        if labels and expected:
            if not set(format_labels(labels)).isdisjoint(expected[i] for i in schema.vector_positions):
                reader = get_table_reader(schema)
        elif n_columns == schema.n_columns:
            reader = get_table_reader(schema, source.get_block() is None and n_columns == reader.input_schema.n_columns)
    return reader, match_columns(labels, n_columns, reader.input_schema, allow_extra_columns)


def apply_schema(source: Source, schema: Schema, allow_extra_columns: bool = True) -> Table:
    reader, permutation = match_source(source, schema, allow_extra_columns)
    return reader.read_source(source, permutation)


def read_observed_levels(source: Source, schema: Schema, column: int) -> list[Level]:
    """The levels that `source` has in the categorical column of index `column`, unsorted."""
    return read_column_levels(source, schema, column)[0]


def read_missing_levels(source: Source, schema: Schema, column: int) -> np.ndarray:
    levels, indices = read_column_levels(source, schema, column)
    return np.array([level is None for level in levels])[indices]


def read_column_levels(source: Source, schema: Schema, column: int) -> tuple[list[Level], np.ndarray]:
    reader, permutation = match_source(source, schema)
    position = reader.input_schema.categorical[column]
    column_label = reader.input_schema.format_column(position)
    source_position = position if permutation is None else permutation[position]
    return source.get_column(source_position, column_label).read_levels(column_label)


def warn_if_mostly_unseen(table: Table) -> None:
    schema = table.schema
    for position, levels, codes in zip(schema.categorical, schema.levels, table.codes, strict=True):
        n_unseen = np.count_nonzero(codes == len(levels))
        if levels and position not in schema.ignored and n_unseen >= MIN_UNSEEN_ROWS and 2 * n_unseen > table.n_rows:
            warn(
                f"Most rows of {schema.format_column(position)} have a level that is unseen: the fit did not have it, "
                f"or did not keep it. Check their spelling against the fitted levels ({format_values(levels)}).",
                UserWarning,
            )
