"""Reads the input of a fit as a `Table`, and infers its schema."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from .array_columns import make_array_column
from .arrays import is_mapping, is_memory_mapped, is_sparse, open_array
from .column_params import resolve_categorical, resolve_feature_weights
from .columns import Column, Factorization, Source, convert_to_levels, exclude_columns, make_placeholder
from .errors import MAX_COLUMNS, check_shape
from .levels import Level, encode_levels, make_code_map, sort_levels
from .names import check_unique_labels, format_labels, get_column_names
from .numeric_text import parse_marked_numbers
from .table import Schema, Table, format_column_label
from .text_checks import check_levels, may_contain_dates

if TYPE_CHECKING:
    from .temporal import TemporalArray, TemporalSummary

CORE_DTYPES = frozenset("?bBhHiIlLqQefd")  # values of `dtype.char`: bool, the integers, and float16 to float64
ZERO_WEIGHT = "its feature weight is 0"  # a reason in `Schema.exclusions`


@functools.lru_cache(maxsize=8)
def get_numeric_schema(n_columns: int) -> Schema:
    return Schema(n_columns, None, tuple(range(n_columns)), (), ())


def is_native_array(X: Any) -> bool:
    """Whether the core can read X without conversion."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in CORE_DTYPES and X.size > 0


def open_source(X: Any, allow_no_rows: bool = False) -> Source:
    """The modules for data frames and dicts are imported on first use."""
    source = None
    if is_mapping(X) or (isinstance(X, list | tuple) and X and is_mapping(X[0])):
        from .mappings import open_mappings

        source = open_mappings(X)
    elif not isinstance(X, np.ndarray | list | tuple):
        from .frames import open_frame

        source = open_frame(X)
    if source is None:
        source = open_array(X)
    check_shape(source.shape, allow_no_rows)
    check_unique_labels(source.labels or ())
    return source


def encode_values(
    factorization: Factorization, column_label: str, declared_levels: Sequence[Level] = ()
) -> tuple[tuple[Level, ...], np.ndarray]:
    """A column's sorted levels, and each row's code."""
    values, indices = factorization
    observed_levels = convert_to_levels(values, column_label)
    levels = sort_levels(chain(observed_levels, declared_levels))
    return levels, encode_levels(observed_levels, indices, make_code_map(levels))


class ConvertedColumns:
    """The converted columns of a fit's input, by their position in it."""

    def __init__(self, declared: set[int]) -> None:
        self.declared = declared
        self.numeric: dict[int, np.ndarray] = {}  # 2-D blocks
        self.encoded: dict[int, tuple[tuple[Level, ...], np.ndarray]] = {}
        self.boolean: dict[int, tuple[Column, str]] = {}  # not yet converted
        self.level_orders: dict[int, tuple[Level, ...]] = {}
        self.temporal_summaries: dict[int, TemporalSummary] = {}
        self.nan_markers: dict[int, str] = {}
        self.vector_lengths: dict[int, int] = {}

    def add_column(self, position: int, column: Column, column_label: str) -> None:
        if column.has_categorical_dtype:
            self.declared.add(position)
        if position in self.declared:
            if order := column.read_order(column_label):
                self.level_orders[position] = order
            self.encoded[position] = encode_values(column.factorize(), column_label, order)
        elif column.is_boolean:
            self.boolean[position] = column, column_label
        elif column.to_numeric is not None:
            self.numeric[position] = column.to_numeric()[:, None]
        elif column.to_temporal is not None:
            self._add_temporal(position, column.to_temporal())
        elif column.to_vectors is not None:
            self.numeric[position] = column.to_vectors()
            self.vector_lengths[position] = self.numeric[position].shape[1]
        else:
            self._add_values(position, column.read_values(column_label), column_label)

    def convert_empty_columns(self) -> None:
        """Make them numeric. Libraries infer different types for them, which must not decide if a table is mixed."""
        for position, (levels, codes) in list(self.encoded.items()):
            if levels == (None,) and position not in self.declared:
                del self.encoded[position]
                self.numeric[position] = make_placeholder(len(codes))

    def convert_booleans(self, keep_levels: bool) -> None:
        """Boolean columns are categorical if any other column is."""
        is_categorical = bool(self.encoded) or keep_levels
        for position, (column, column_label) in self.boolean.items():
            if is_categorical:
                self.encoded[position] = encode_values(column.factorize(), column_label)
            else:
                assert column.to_numeric is not None
                self.numeric[position] = column.to_numeric()[:, None]

    def _add_values(self, position: int, factorization: Factorization, column_label: str) -> None:
        """Add text or objects, which are levels unless they are all numbers, or all temporal values of one kind."""
        values, indices = factorization
        if parsed := parse_marked_numbers(values):
            numbers, self.nan_markers[position] = parsed
            self.numeric[position] = np.array(numbers)[indices, None]
            return
        if may_contain_dates(values):
            from .temporal_text import parse_values

            if array := parse_values(values, indices):
                self._add_temporal(position, array)
                return
        self.encoded[position] = encode_values(factorization, column_label)

    def _add_temporal(self, position: int, array: TemporalArray) -> None:
        self.temporal_summaries[position] = summary = array.summarize()
        self.numeric[position] = summary.infer_type().to_seconds(array.seconds, array.nanoseconds)[:, None]


def read_table(
    X: Any,
    categorical: Any = "auto",
    feature_weights: Any = None,
    *,
    is_partition: bool = False,
    keep_boolean_levels: bool = False,
    allow_missing: bool | None = False,
) -> Table:
    """Read the input of a fit, and infer its schema.

    Parameters
    ----------
    X : array, list of rows, data frame, series, dict of columns or list of dicts
    categorical : "auto", or names, positions or a mask
        Columns that are categorical in addition to those of text, categorical and enum type.
    feature_weights : mapping or sequence, optional
        A column of weight 0 is not read, so it may have any type.
    is_partition : bool
        X is one partition of a table: it may have no rows, and the caller runs `check_levels` on the merged schema.
    keep_boolean_levels : bool
        Boolean columns are categorical even if no other column is. By default they are numeric in that case.
    allow_missing : bool or None
        Sets `Schema.allows_missing`. None means `Source.is_nullable`.
    """
    has_default_params = type(categorical) is str and categorical == "auto" and feature_weights is None
    if has_default_params and not allow_missing and is_native_array(X) and X.shape[1] <= MAX_COLUMNS:
        return Table(get_numeric_schema(X.shape[1]), len(X), [X], [], is_memory_mapped(X))
    if is_sparse(X):
        from .sparse import read_sparse_table

        return read_sparse_table(X, categorical, feature_weights, ZERO_WEIGHT, is_partition)
    source = open_source(X, allow_no_rows=is_partition)
    n_rows, n_columns = source.shape
    weights = resolve_feature_weights(feature_weights, source.labels, n_columns)
    excluded = [position for position, weight in weights.items() if not weight]
    listed = resolve_categorical(categorical, source.labels, n_columns).difference(excluded)
    columns = ConvertedColumns(set(listed))
    columns.numeric = {position: make_placeholder(n_rows) for position in excluded}
    block = source.get_block()
    # The numeric columns of a block are sliced from it below, so only the listed ones need conversion.
    for position in range(n_columns) if block is None else sorted(listed):
        if weights.get(position) != 0:
            column_label = format_column_label(source.labels, position)
            columns.add_column(position, source.get_column(position, column_label), column_label)
    allows_missing = source.is_nullable if allow_missing is None else allow_missing
    if allows_missing and not is_partition:  # otherwise `merge_schemas` does it
        columns.convert_empty_columns()
    columns.convert_booleans(keep_boolean_levels)
    levels = {position: columns.encoded[position][0] for position in sorted(columns.encoded)}
    codes = [columns.encoded[position][1] for position in levels]
    if block is None:
        numeric_blocks = [columns.numeric[position] for position in sorted(columns.numeric)]
    else:
        numeric_blocks = exclude_columns(block, list(levels))
    names = get_column_names(source.labels)
    schema = Schema(
        n_columns=n_columns,
        names=names,
        numeric=tuple(position for position in range(n_columns) if position not in levels),
        categorical=tuple(levels),
        levels=tuple(levels.values()),
        declared=tuple(sorted(columns.declared)),
        labels=format_labels(source.labels) if source.labels and names is None else None,
        exclusions=tuple((position, ZERO_WEIGHT) for position in excluded),
        temporal=tuple((position, summary.infer_type()) for position, summary in columns.temporal_summaries.items()),
        allows_missing=allows_missing,
        listed=tuple(sorted(listed)),
        feature_weights=tuple((position, weight) for position, weight in weights.items() if weight),
        level_orders=tuple(columns.level_orders.items()),
        temporal_summaries=tuple(columns.temporal_summaries.items()),
        nan_markers=tuple(columns.nan_markers.items()),
    )
    if columns.vector_lengths:
        from .vectors import expand_vectors

        schema = expand_vectors(schema, columns.vector_lengths)
    if not is_partition:
        check_levels(schema)
    return Table(schema, n_rows, numeric_blocks, codes, source.is_memory_mapped, source.library)


def read_groups(groups: Any, n_rows: int) -> tuple[tuple[Level, ...], np.ndarray]:
    """The sorted distinct values of `groups` (a list, array or series), and each row's index into them."""
    if hasattr(groups, "to_pylist"):
        groups = groups.to_pylist()
    values = np.asanyarray(groups, object if isinstance(groups, list | tuple) else None)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has the shape {values.shape}, but X has {n_rows} rows. Pass one group per row.")
    return encode_values(make_array_column(values.reshape(n_rows), "groups").factorize(), "groups")
