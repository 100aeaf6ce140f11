"""Factorizes the columns of pandas, Polars and Arrow, each with its own library's hash table."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import numpy as np

from .._core.objects.factorize import factorize_strings
from .columns import Factorization
from .errors import CHUNK_ELEMENTS

POLARS_SAMPLE_ROWS = 16_384


def append_missing_value(values: list[Any], indices: np.ndarray) -> Factorization:
    """Append None to `values` if any index is -1, which marks a null. That index then selects the None."""
    if indices.min(initial=0) < 0:
        return [*values, None], indices
    return values, indices


def factorize_pandas(series: Any) -> Factorization:
    indices, distinct = series.factorize()
    return append_missing_value(distinct.tolist(), indices)


def factorize_python_strings(values: np.ndarray, missing_value: Any) -> Factorization | None:
    """Return None unless `values` has a string, and otherwise only missing values.

    pandas 2 hashes Python strings as C strings, so its `factorize` ignores any text after a NUL.
    """
    index_by_text: dict[str, int] = {}
    indices = np.empty(len(values), np.intp)
    for start in range(0, len(values), CHUNK_ELEMENTS):  # Ctrl-C is handled between the calls
        rows = slice(start, start + CHUNK_ELEMENTS)
        if not factorize_strings(values[rows], missing_value, index_by_text, indices[rows]):
            return None
    return append_missing_value(list(index_by_text), indices) if index_by_text else None


def index_polars_values(series: Any, sample: Any) -> Factorization:
    """The distinct values of `sample`, and each row's index into them. A null, or any other value, has the index −1."""
    import polars as pl

    distinct = sample.drop_nulls().unique(maintain_order=True)
    if not len(distinct):
        return [], np.full(len(series), -1)
    positions = pl.int_range(len(distinct), eager=True)
    indices = series.to_physical().replace_strict(distinct.to_physical(), positions, default=-1)
    return distinct.to_list(), indices.to_numpy(writable=True)


def factorize_polars(series: Any) -> Factorization:
    """A sample has the values of most rows, so those rows are hashed only once."""
    values, indices = index_polars_values(series, series.gather_every(1 + len(series) // POLARS_SAMPLE_ROWS))
    rows = np.flatnonzero(indices < 0)
    if len(rows) > series.null_count():
        remainder = series.gather(rows)
        other_values, other_indices = index_polars_values(remainder, remainder)
        indices[rows] = np.where(other_indices < 0, -1, len(values) + other_indices)
        values += other_values
    return append_missing_value(values, indices)


def factorize_arrow_dictionary(array: Any) -> Factorization:
    """Remap the indices of each chunk. Decoding would copy a level for every row that has it."""
    values: list[Any] = []
    remapped = [np.empty(0, np.intp)]
    # Each chunk has its own dictionary, which may contain nulls, duplicates and unused values.
    for dictionary, chunks in groupby(array.chunks, lambda chunk: chunk.dictionary):
        indices = np.concatenate([chunk.indices.cast("int64").fill_null(-1).to_numpy() for chunk in chunks])
        is_used = np.zeros(len(dictionary) + 1, bool)  # the last element is for nulls
        is_used[indices] = True
        used_indices = np.flatnonzero(is_used[:-1])
        index_map = np.full(len(is_used), -1)
        index_map[used_indices] = len(values) + np.arange(len(used_indices))
        remapped.append(index_map[indices])
        values += [dictionary[index].as_py() for index in used_indices.tolist()]  # `take` rejects string_view
    return append_missing_value(values, np.concatenate(remapped))


def factorize_arrow(array: Any) -> Factorization:
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        return factorize_arrow_dictionary(array)
    encoded = array.dictionary_encode().combine_chunks()
    return append_missing_value(encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy())


FACTORIZERS = {"pandas": factorize_pandas, "polars": factorize_polars, "pyarrow": factorize_arrow}
