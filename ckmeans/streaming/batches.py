"""Reads a batch with the columns of its stream, whose types and orders the earlier batches may have left open."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.sparse.csr_matrix import CsrMatrix
from ..datasets.dispatch import read_fit_table
from ..datasets.predictor import Predictor
from ..input import Level, Schema, Table, read_table, read_with_schema
from ..input.arrays import is_sparse
from ..input.column_readers import LevelReader
from ..input.columns import merge_orders
from ..input.conform import apply_schema, open_source_for, read_column_levels
from ..input.levels import encode_levels, make_code_map, sort_levels
from ..input.vectors import collapse_vectors, expand_vectors
from ..model.decoding import table_to_array
from ..preprocessing.exclusions import CONSTANT, EMPTY
from ..utils.config import FitConfig
from .levels import MISSING_DIGEST
from .rows import Rows, stack_numeric
from .state import Stream


def read_first_batch(X: Any, config: FitConfig) -> tuple[Table, Stream]:
    check_series_orientation(X)
    table = read_fit_table(config, X)
    orders = dict(table.schema.level_orders)
    levels = tuple(sort_levels(orders.get(position, ())) for position in table.schema.categorical)
    return table, Stream(replace(table.schema, levels=levels), is_seeded=config.has_initial_centers)


def check_series_orientation(X: Any) -> None:
    """Raise for a pandas series with a text index, as from `iterrows`. It would be read as one column."""
    if getattr(X, "ndim", None) == 1 and getattr(getattr(X, "index", None), "inferred_type", None) == "string":
        raise TypeError(
            "The first batch is a series with a text index, which may be one row or one column. "
            "Pass [X.to_dict()] for a row, or X.to_frame() for a column."
        )


def read_batch(X: Any, stream: Stream, predictor: Predictor, config: FitConfig) -> tuple[Table, Stream]:
    """The table's schema has the levels of X. The returned stream may have new column types."""
    if isinstance(predictor.points, CsrMatrix):
        return convert_to_sparse(read_with_schema(X, stream.schema)), stream
    if is_sparse(X):
        X = table_to_array(read_with_schema(X, stream.schema))
    if empty_positions := find_empty_positions(stream, predictor.schema):
        inferred = infer_table(X, stream.schema, config)
        stream = adopt_vectors(adopt_types(stream, empty_positions, inferred), empty_positions, inferred.schema)
    schema = stream.schema
    table = read_with_own_levels(X, schema) if schema.categorical else read_with_schema(X, schema)
    ordered_columns = [schema.categorical.index(position) for position, _ in schema.level_orders]
    if any(set(table.schema.levels[column]) - {None, *schema.levels[column]} for column in ordered_columns):
        stream = stream._replace(schema=extend_orders(schema, infer_table(X, schema, config).schema))
    if not schema.allows_missing and (table.is_nullable if config.allow_missing is None else config.allow_missing):
        stream = stream._replace(schema=replace(stream.schema, allows_missing=True))
    return table, stream


def read_with_own_levels(X: Any, schema: Schema) -> Table:
    """Read X with the columns of `schema`. Its levels change with most batches, so indexing them would not pay."""
    source = open_source_for(X, schema)
    table = apply_schema(source, replace(schema, levels=((),) * len(schema.levels)))
    column_levels, ordered = [], dict(schema.level_orders)
    for column, (position, matcher) in enumerate(zip(schema.categorical, schema.level_matchers, strict=True)):
        levels, indices = read_column_levels(source, table.schema, column)
        LevelReader(schema.format_column(position), schema.levels[column], matcher).check_level_types(levels)
        if position in ordered:  # another spelling of a declared level has its rank
            levels = [(*schema.levels[column], level)[matcher.find_code(level)] for level in levels]
        column_levels.append(tuple(dict.fromkeys(levels)))
        table.codes[column] = encode_levels(levels, indices, make_code_map(column_levels[-1]))
    return replace(table, schema=replace(schema, levels=tuple(column_levels)), is_nullable=source.is_nullable)


def convert_to_sparse(table: Table) -> Table:
    if table.sparse is not None:
        return table
    return Table(table.schema, table.n_rows, [], [], sparse=CsrMatrix.from_dense(stack_numeric(table)))


def infer_table(X: Any, schema: Schema, config: FitConfig) -> Table:
    """Read X as if it were the first batch."""
    return read_table(
        X, config.categorical, config.feature_weights, is_partition=True, keep_boolean_levels=bool(schema.categorical)
    )


def find_position(schema: Schema, position: int, other: Schema) -> int | None:
    """Return the position in `other` of a column of `schema`."""
    labels, other_labels = schema.names or schema.labels, other.names or other.labels
    if labels and other_labels:
        return other_labels.index(labels[position]) if labels[position] in other_labels else None
    return position if position < other.n_columns else None


def find_empty_positions(stream: Stream, model_schema: Schema) -> list[int]:
    """Return the positions of the columns that have had no value yet, so that their types are guesses."""
    levels_by_position = dict(zip(stream.schema.categorical, stream.schema.levels, strict=True))
    return [
        position
        for position, reason in model_schema.exclusions
        if reason == EMPTY or (reason == CONSTANT and levels_by_position.get(position) == (None,))
    ]


def adopt_types(stream: Stream, empty_positions: list[int], inferred: Table) -> Stream:
    """Give each empty column the type that it has in `inferred`, if it has a value there."""
    other = inferred.schema
    for position in empty_positions:
        source = find_position(stream.schema, position, other)
        if source is None:
            continue
        if source in other.categorical:
            has_value = other.levels[other.categorical.index(source)] != (None,)
        else:
            has_value = not np.isnan(stack_numeric(inferred)[:, other.numeric.index(source)]).all()
        if has_value:
            schema = retype_column(stream.schema, position, other, source)
            chunks = tuple(retype_rows(chunk, stream.schema, schema) for chunk in stream.chunks)
            stream = stream._replace(schema=schema, chunks=chunks)
    return stream


def adopt_vectors(stream: Stream, empty_positions: list[int], other: Schema) -> Stream:
    """Replace each empty numeric column that holds vectors in `other` with a column for each element."""
    old = stream.schema
    schema, lengths = collapse_vectors(old)
    other, other_lengths = collapse_vectors(other)
    widths = np.ones(old.n_columns, np.intp)  # the number of new columns for each old one
    for position in set(empty_positions).intersection(old.numeric) - old.vector_positions:
        index = position - sum(length - 1 for start, length in old.vectors if start < position)
        if (source := find_position(schema, index, other)) in other_lengths:
            widths[position] = lengths[index] = other_lengths[source]
    if len(lengths) == len(old.vectors):
        return stream
    starts = (np.cumsum(widths) - widths).tolist()
    numeric_widths = widths[list(old.numeric)]
    return stream._replace(
        schema=expand_vectors(schema, lengths),
        chunks=tuple(rows._replace(numeric=rows.numeric.repeat(numeric_widths, axis=1)) for rows in stream.chunks),
        selected=tuple(starts[position] for position in stream.selected),
        reported=tuple(starts[position] for position in stream.reported),
        identifiers=tuple(starts[position] for position in stream.identifiers),
    )


def retype_column(schema: Schema, position: int, other: Schema, source: int) -> Schema:
    """Give the empty column at `position` the type of the column `source` of `other`."""

    def copy_item(items: tuple[tuple[int, Any], ...], other_items: tuple[tuple[int, Any], ...]) -> tuple[Any, ...]:
        kept = [item for item in items if item[0] != position]
        return tuple(sorted(kept + [(position, value) for key, value in other_items if key == source]))

    levels: dict[int, tuple[Level, ...]] = dict(zip(schema.categorical, schema.levels, strict=True))
    levels.pop(position, None)
    if source in other.categorical:
        levels[position] = sort_levels((*dict(other.level_orders).get(source, ()), None))
    return replace(
        schema,
        numeric=tuple(index for index in range(schema.n_columns) if index not in levels),
        categorical=tuple(sorted(levels)),
        levels=tuple(levels[index] for index in sorted(levels)),
        level_orders=copy_item(schema.level_orders, other.level_orders),
        incomplete=tuple(index for index in schema.incomplete if index not in levels),
        temporal=copy_item(schema.temporal, other.temporal),
    )


def retype_rows(rows: Rows, old: Schema, new: Schema) -> Rows:
    """A column that has changed between numeric and categorical is missing in every row."""
    numeric = np.full((rows.n_rows, len(new.numeric)), np.nan)
    numeric[:, np.isin(new.numeric, old.numeric)] = rows.numeric[:, np.isin(old.numeric, new.numeric)]
    digests = np.full((rows.n_rows, len(new.categorical)), MISSING_DIGEST)
    digests[:, np.isin(new.categorical, old.categorical)] = rows.digests[:, np.isin(old.categorical, new.categorical)]
    return rows._replace(numeric=numeric, digests=digests)


def extend_orders(schema: Schema, other: Schema) -> Schema:
    """Add the levels that `other` declares for the ordered columns."""
    other_orders: dict[int | None, tuple[Level, ...]] = dict(other.level_orders)
    orders = {
        position: merge_orders(
            [order, other_orders.get(find_position(schema, position, other), ())], schema.format_column(position)
        )
        for position, order in schema.level_orders
    }
    columns = zip(schema.categorical, schema.levels, strict=True)
    levels = tuple(sort_levels((*levels, *orders.get(position, ()))) for position, levels in columns)
    return replace(schema, levels=levels, level_orders=tuple(orders.items()))
