"""The state of a stream between two batches, and its entries in a saved model."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..datasets.predictor import Predictor
from ..input import Schema
from ..storage.entries import Entries, decode_levels, get_array, get_indices, get_non_negative, get_value
from ..storage.space_entries import decode_schema, encode_schema
from ..storage.sparse_entries import decode_matrix, encode_matrix
from .rows import Chunks, Rows, concatenate_rows


class Stream(NamedTuple):
    """What `partial_fit` needs beside the fitted model. It is replaced, and never modified."""

    schema: Schema  # with the levels whose text is stored. It ignores only columns of weight 0 and identifiers
    chunks: Chunks = ()  # the summary: one chunk of sub-clusters or of a synthetic sample; none at first
    n_steps: int = 0
    row_counts: np.ndarray = np.empty(0)  # of each sub-cluster, if `is_merging`

    # As of the last refit.
    is_merging: bool = False  # whether the summary is reduced to sub-clusters, and each batch moves the centers
    is_drifting: bool = False  # whether a change in the stream caused that refit
    is_seeded: bool = False  # whether the centers are the user's, and too few rows have arrived to search for others
    selected: tuple[int, ...] = ()  # the positions of the categorical columns whose repeated levels are stored
    reported: tuple[int, ...] = ()  # the positions of the excluded columns that a warning has named
    identifiers: tuple[int, ...] = ()  # those of them whose level differed in every row; they stay excluded
    refit_weights: np.ndarray = np.empty(0)  # of each cluster
    refit_losses: np.ndarray = np.empty(0)  # if `is_merging`, only the part between its sub-clusters
    n_new_rows: int = 0  # since then


FLAG_FIELDS = ("is_merging", "is_drifting", "is_seeded")
POSITION_FIELDS = ("selected", "reported", "identifiers")
COUNT_FIELDS = ("n_steps", "n_new_rows")


def encode_stream(stream: Stream) -> Entries:
    schema = stream.schema
    entries = encode_schema(schema) | {
        name: getattr(stream, name)
        for name in (*FLAG_FIELDS, *COUNT_FIELDS, "refit_weights", "refit_losses", "row_counts")
    }
    positions = {name: getattr(stream, name) for name in POSITION_FIELDS} | {"listed": schema.listed}
    positions["weighted"] = tuple(dict(schema.feature_weights))
    positions["ordered"] = tuple(dict(schema.level_orders))
    entries |= {name: np.array(values, np.int64) for name, values in positions.items()}
    entries["feature_weights"] = np.array([weight for _, weight in schema.feature_weights], np.float64)
    entries["level_orders"] = [list(order) for _, order in schema.level_orders]
    entries["chunk_sizes"] = np.array([chunk.n_rows for chunk in stream.chunks], np.int64)
    if stream.chunks:
        rows = concatenate_rows(stream.chunks)
        entries |= {f"row_{name}": array for name, array in rows._asdict().items()}
        if rows.is_sparse:
            entries |= encode_matrix("row_numeric", rows.numeric)
    return entries


def decode_stream(entries: Entries, predictor: Predictor) -> Stream:
    schema = decode_stream_schema(entries)
    if (schema.numeric, schema.categorical) != (predictor.schema.numeric, predictor.schema.categorical):
        raise ValueError("the stream and the model have different columns")
    k = len(predictor.points)
    stream = Stream(
        schema=schema,
        chunks=decode_chunks(entries, schema, predictor),
        refit_weights=get_array(entries, "refit_weights", np.float64, k, low=0),
        refit_losses=get_array(entries, "refit_losses", np.float64, k, low=0),
        selected=get_positions(entries, "selected", schema),
        reported=get_positions(entries, "reported", schema),
        identifiers=get_positions(entries, "identifiers", schema),
        **{name: get_value(entries, name, bool) for name in FLAG_FIELDS},
        **{name: get_non_negative(entries, name, int) for name in COUNT_FIELDS},
    )
    if stream.is_merging and (schema.categorical or not isinstance(predictor.points, np.ndarray)):
        raise ValueError("is_merging is true for a stream of categorical columns or sparse rows")
    if not stream.refit_weights.any():
        raise ValueError("refit_weights are all 0")
    if stream.is_merging and len(stream.chunks) != 1:
        raise ValueError("is_merging is true, but chunk_sizes does not have one entry")
    n_sub_clusters = stream.chunks[0].n_rows if stream.is_merging else 0
    return stream._replace(row_counts=get_array(entries, "row_counts", np.float64, n_sub_clusters, low=1))


def get_positions(entries: Entries, name: str, schema: Schema) -> tuple[int, ...]:
    return tuple(get_indices(entries, name, schema.n_columns, None).tolist())


def decode_stream_schema(entries: Entries) -> Schema:
    schema = decode_schema(entries)
    weighted, ordered = get_positions(entries, "weighted", schema), get_positions(entries, "ordered", schema)
    weights = get_array(entries, "feature_weights", np.float64, len(weighted), low=np.nextafter(0, 1))
    orders = [decode_levels("level_orders", order) for order in get_value(entries, "level_orders", list)]
    if not set(ordered) <= set(schema.categorical):
        raise ValueError("ordered lists a column that is not categorical")
    return replace(
        schema,
        listed=get_positions(entries, "listed", schema),
        feature_weights=tuple(zip(weighted, weights.tolist(), strict=True)),
        level_orders=tuple(zip(ordered, orders, strict=True)),
    )


def decode_chunks(entries: Entries, schema: Schema, predictor: Predictor) -> Chunks:
    sizes = get_array(entries, "chunk_sizes", np.int64, None, low=1).tolist()
    if not sizes:
        return ()
    n_rows = sum(sizes)
    if isinstance(predictor.points, np.ndarray):
        numeric = get_array(entries, "row_numeric", np.float64, n_rows, len(schema.numeric), allow_nan=True)
    else:
        numeric = decode_matrix(entries, "row_numeric", n_rows, schema.n_columns)
    rows = Rows(
        numeric=numeric,
        digests=get_array(entries, "row_digests", np.uint64, n_rows, len(schema.categorical)),
        weights=get_array(entries, "row_weights", np.float64, n_rows, low=np.nextafter(0, 1)),
        losses=get_array(entries, "row_losses", np.float64, n_rows, low=0),
        labels=get_indices(entries, "row_labels", len(predictor.points), n_rows).astype(np.int32),
        is_input=get_array(entries, "row_is_input", np.bool_, n_rows),
    )
    return tuple(Rows(*(array[start:end] for array in rows)) for start, end in pairwise([0, *accumulate(sizes)]))
