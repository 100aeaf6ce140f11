"""Detects numeric columns of identifiers and row numbers, which would otherwise decide the clusters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import compress, islice, pairwise
from operator import add, and_
from typing import NamedTuple

import numpy as np

from ..datasets.base import Dataset
from ..datasets.shard import Shard
from ..exceptions import warn
from .exclusions import INTEGER_IDENTIFIER, ROW_NUMBER

# The names that pandas, Polars, PyArrow and R give to a column of row numbers, and the empty name.
ROW_NUMBER_NAME = r"(?i)|unnamed: 0(\.\d+)?|index|level_0|__index_level_0__|\.\.\.1|row[ ._]?(names?|number|num|nr|id)"
WORD_BOUNDARY = r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
# The probability that 50 random integers from a range of 100 are all distinct is below one in a million.
MIN_DENSE_ROWS = 50
MAX_DENSE_RANGE = 2  # in multiples of the row count
CHUNK_ROWS = 1 << 20  # limits the memory and the duration of one NumPy call


class ValueSummary(NamedTuple):
    """Describes the values of one column in consecutive rows. It excludes missing values and rows of weight 0."""

    n_values: int
    minimum: float
    maximum: float
    is_integer: bool
    is_increasing: bool


def iterate_columns(shard: Shard) -> Iterator[np.ndarray]:
    return (column for block in shard.table.numeric_blocks for column in block.T)


def iterate_chunks(shard: Shard, index: int) -> Iterator[np.ndarray]:
    """Yield the values of the numeric column `index`, without missing values and rows of weight 0."""
    column = next(islice(iterate_columns(shard), index, None))
    for start in range(0, len(column), CHUNK_ROWS):
        values = column[start : start + CHUNK_ROWS].astype(np.float64)
        is_used = ~np.isnan(values)
        if shard.weights is not None:
            is_used &= shard.weights[start : start + CHUNK_ROWS] > 0
        if is_used.any():
            yield values[is_used]


def _summarize_shard_values(shard: Shard, index: int) -> list[ValueSummary]:
    return [
        ValueSummary(
            n_values=len(values),
            minimum=float(values.min()),
            maximum=float(values.max()),
            is_integer=bool(np.isfinite(values).all() and (values == np.floor(values)).all()),
            is_increasing=bool((values[:-1] < values[1:]).all()),
        )
        for values in iterate_chunks(shard, index)
    ]


def summarize_values(dataset: Dataset, index: int) -> ValueSummary:
    """`is_increasing` holds if the chunks can be arranged in increasing order."""
    chunks = sorted(dataset.map_reduce(add, _summarize_shard_values, index), key=lambda chunk: chunk.minimum)
    are_disjoint = all(first.maximum < second.minimum for first, second in pairwise(chunks))
    return ValueSummary(
        n_values=sum(chunk.n_values for chunk in chunks),
        minimum=min((chunk.minimum for chunk in chunks), default=0),
        maximum=max((chunk.maximum for chunk in chunks), default=0),
        is_integer=all(chunk.is_integer for chunk in chunks),
        is_increasing=are_disjoint and all(chunk.is_increasing for chunk in chunks),
    )


def _gather_shard_bucket(shard: Shard, index: int, n_buckets: int, bucket: int) -> list[np.ndarray]:
    chunks = iterate_chunks(shard, index)
    return list(chunks) if n_buckets == 1 else [values[values % n_buckets == bucket] for values in chunks]


def are_values_distinct(dataset: Dataset, index: int, summary: ValueSummary, max_passes: int | None = None) -> bool:
    """Each pass sorts the integers of one residue class. With `max_passes`, the other classes are not inspected."""
    if summary.is_increasing:
        return True
    if summary.maximum - summary.minimum + 1 < summary.n_values:
        return False
    n_buckets = summary.n_values // CHUNK_ROWS | 1
    for bucket in range(n_buckets)[:max_passes]:
        values = np.sort(np.concatenate(dataset.map_reduce(add, _gather_shard_bucket, index, n_buckets, bucket)))
        if (values[:-1] == values[1:]).any():
            return False
    return True


def find_identifier_columns(dataset: Dataset) -> dict[int, str]:
    """Return the reason for each position to exclude. Dates, vectors and weighted columns are not inspected."""
    schema = dataset.schema
    if schema.names is None:
        return {}
    measured_positions = {*dict(schema.feature_weights), *dict(schema.temporal), *schema.vector_positions}
    reasons = {}
    for index, position in enumerate(schema.numeric):
        name = schema.names[position]
        has_id_word = "id" in name.lower() and "id" in map(str.lower, re.split(WORD_BOUNDARY, name))
        if position in measured_positions or position in schema.ignored:
            continue
        if not has_id_word and not re.fullmatch(ROW_NUMBER_NAME, name):
            continue
        summary = summarize_values(dataset, index)
        is_indicator = summary.minimum >= 0 and summary.maximum <= 1  # such as the dummy column "store_id_7"
        if not summary.is_integer or is_indicator:
            continue
        if has_id_word:
            reasons[position] = INTEGER_IDENTIFIER
        elif are_values_distinct(dataset, index, summary):
            reasons[position] = ROW_NUMBER
    return reasons


def _find_shard_distinct_heads(shard: Shard) -> np.ndarray:
    """Return the mask of the numeric columns that have an integer dtype, and whose first values are distinct."""
    masks = []
    for block in shard.table.numeric_blocks:
        if block.dtype.kind in "iu":
            head = block[:MIN_DENSE_ROWS]
            if shard.weights is not None:
                head = head[shard.weights[:MIN_DENSE_ROWS] > 0]
            head = np.sort(head, axis=0)
            masks.append((head[:-1] != head[1:]).all(axis=0))
        else:
            masks.append(np.zeros(block.shape[1], bool))
    return np.concatenate(masks)


def warn_of_dense_ranges(dataset: Dataset) -> None:
    """Warn of each integer column of a data frame whose values are distinct and nearly consecutive.

    The column is not excluded, because it may be a year or a rank that the user intends as a feature.
    """
    schema = dataset.schema
    if dataset.library is None or dataset.n_rows < MIN_DENSE_ROWS or not schema.numeric:
        return
    explicit_weights = dict(schema.feature_weights)
    candidates = dataset.map_reduce(and_, _find_shard_distinct_heads)
    for index, position in compress(enumerate(schema.numeric), candidates):
        if position in schema.ignored or position in explicit_weights or position in schema.vector_positions:
            continue
        summary = summarize_values(dataset, index)
        is_dense = summary.maximum - summary.minimum < MAX_DENSE_RANGE * summary.n_values
        if is_dense and summary.n_values >= MIN_DENSE_ROWS and are_values_distinct(dataset, index, summary, 1):
            key = schema.get_column_key(position)
            warn(
                f"The integer {schema.format_column(position)} looks like an identifier or row number, but it is used "
                f"as a numeric feature. To exclude it, pass feature_weights={{{key!r}: 0}}; "
                f"if it is a feature, pass feature_weights={{{key!r}: 1}}.",
                UserWarning,
            )
