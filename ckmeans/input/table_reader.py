"""Converts the columns of an input to those of a fit: column by column, or value by value if it has few rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import call, itemgetter
from typing import Any

import numpy as np

from .column_readers import create_column_readers
from .columns import Source, exclude_columns, make_placeholder
from .table import Schema, Table
from .vectors import collapse_vectors

MAX_SCALAR_ROWS = 128  # up to here, converting each value is faster than the fixed cost of a library's column calls
# A value that `ColumnReader.read_value` rejects, an absent key, or a type that a library cannot convert to objects.
SCALAR_ERRORS = (ValueError, TypeError, KeyError, OverflowError, NotImplementedError)


class TableReader:
    """Reads tables of `schema`. With `has_vectors` the input has the fit's vectors, and otherwise their elements.

    `input_schema` has the columns of that input, and the positions in this class refer to it.
    """

    def __init__(self, schema: Schema, has_vectors: bool) -> None:
        self.schema = schema
        self.input_schema, self.vector_lengths = collapse_vectors(schema) if has_vectors else (schema, {})
        self.is_numeric = schema.is_plain_numeric and not has_vectors
        self.n_numeric = len(self.input_schema.numeric)

    @cached_property
    def column_readers(self) -> dict[int, Any]:
        return create_column_readers(self.input_schema, self.vector_lengths)

    @cached_property
    def value_readers(self) -> list[Any]:
        """In the order of `column_readers`. An ignored column is NaN, or has the code of unseen levels."""
        schema = self.input_schema
        placeholders = [math.nan] * self.n_numeric + list(map(len, schema.levels))
        return [
            (lambda _, placeholder=placeholder: placeholder) if position in schema.ignored else reader.read_value
            for (position, reader), placeholder in zip(self.column_readers.items(), placeholders, strict=True)
        ]

    @cached_property
    def get_record_values(self) -> Callable[[Mapping[Any, Any]], tuple[Any, ...]]:
        """Gives a value for each of `value_readers`, and one more value so that the result is always a tuple."""
        schema = self.input_schema
        assert schema.names is not None
        dummy_key = next(name for position, name in enumerate(schema.names) if position not in schema.ignored)
        keys = (dummy_key if position in schema.ignored else schema.names[position] for position in self.column_readers)
        return itemgetter(*keys, dummy_key)

    def read_records(self, records: Sequence[Mapping[Any, Any]]) -> Table | None:
        """Read dicts that have the names of the fit. Return None if they must be read as a `Source`."""
        try:
            return self._read_rows(map(self.get_record_values, records))
        except SCALAR_ERRORS:
            return None

    def read_source(self, source: Source, permutation: Sequence[int] | None) -> Table:
        """`permutation` is the result of `match_columns`."""
        is_small = 0 < source.shape[0] <= MAX_SCALAR_ROWS and not self.vector_lengths
        block = source.get_block() if self.is_numeric or not is_small else None
        if is_small and block is None and (table := self._read_values(source, permutation)):
            return table
        return self._read_columns(source, permutation, block)

    def _read_values(self, source: Source, permutation: Sequence[int] | None) -> Table | None:
        if source.list_values is None:
            return None
        ignored = self.input_schema.ignored
        source_positions = permutation or range(source.shape[1])
        try:
            columns = [
                [None] * source.shape[0] if position in ignored else source.list_values(source_positions[position])
                for position in self.column_readers
            ]
            table = self._read_rows(zip(*columns, strict=True))
        except SCALAR_ERRORS:
            return None
        table.library = source.library
        return table

    def _read_rows(self, rows: Iterable[Sequence[Any]]) -> Table:
        readers, n_numeric = self.value_readers, self.n_numeric
        values = np.array([list(map(call, readers, row)) for row in rows], np.float64)
        numeric_blocks = [values[:, :n_numeric]] if n_numeric else []
        codes = values.T[n_numeric:].astype(np.intp)
        return Table(self.schema, len(values), numeric_blocks, [codes[index] for index in range(len(codes))])

    def _read_columns(self, source: Source, permutation: Sequence[int] | None, block: np.ndarray | None) -> Table:
        schema, n_rows = self.input_schema, source.shape[0]
        source_positions = permutation or range(source.shape[1])
        if schema.temporal or self.vector_lengths:
            block = None  # the readers report the numbers in such a column

        def read_column(position: int) -> np.ndarray:
            reader = self.column_readers[position]
            return reader.read_column(source.get_column(source_positions[position], reader.column_label))

        def read_numeric_block(position: int) -> np.ndarray:
            if position in schema.ignored:
                return make_placeholder(n_rows, self.vector_lengths.get(position, 1))
            return read_column(position) if block is None else block[:, source_positions[position], None]

        if block is not None and permutation is None:
            numeric_blocks = exclude_columns(block, schema.categorical)
        else:
            numeric_blocks = list(map(read_numeric_block, schema.numeric))
        codes = [
            np.broadcast_to(np.uint32(len(levels)), n_rows) if position in schema.ignored else read_column(position)
            for position, levels in zip(schema.categorical, schema.levels, strict=True)
        ]
        return Table(self.schema, n_rows, numeric_blocks, codes, source.is_memory_mapped, source.library)
