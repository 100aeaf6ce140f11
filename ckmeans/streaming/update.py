"""Adds a batch to a stream: it labels the rows, adds them to the summary, and decides whether to refit."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .._core import ThreadPool
from ..datasets.local import LocalDataset
from ..datasets.predictor import Predictor
from ..input import Schema, Table, read_weights
from ..model.result import FitResult
from ..preprocessing.feature_weights import select_numeric_columns
from ..preprocessing.identifiers import find_identifier_columns
from ..preprocessing.levels import MIN_OBSERVATIONS
from ..utils.config import FitConfig
from . import merging_update, sampled_update
from .blocks import create_ones
from .levels import decode_table, recode_table
from .refit import refit_stream
from .rows import (
    Rows,
    clear_ignored_columns,
    concatenate_rows,
    drop_unused_rows,
)
from .sampled_update import create_input_rows, has_changed_constant, label_table, sum_losses
from .state import Stream
from .sub_clusters import prepare_refit
from .triggers import compute_growth, compute_total, has_drifted

CLUSTERS_PER_DELAYED_ROW = 16  # a refit takes time in proportion to k, so it waits for k / this many rows


def add_batch(
    table: Table,
    sample_weight: Any,
    stream: Stream,
    result: FitResult | None,
    predictor: Predictor | None,
    config: FitConfig,
    seed: int,
    thread_pool: ThreadPool,
) -> tuple[FitResult, Stream]:
    """`predictor` has the current centers, which the user may have edited since `result`. Both are None at first."""
    n_rows, weights = table.n_rows, read_weights(sample_weight, table.n_rows)
    stream = stream._replace(n_steps=stream.n_steps + 1, n_new_rows=stream.n_new_rows + n_rows)
    if stream.is_merging and result is not None:
        stream = exclude_late_identifiers(table, weights, stream, thread_pool)
        is_current = predictor is result.predictor and has_same_columns(table, stream, result.predictor)
        if is_current and (update := merging_update.absorb_batch(table, weights, stream, result, config, thread_pool)):
            return update
        stream = prepare_refit(stream, result.predictor)

    batch = LocalDataset(table, weights, thread_pool)
    row_weights = create_ones(n_rows) if weights is None else weights
    rows = create_input_rows(table, row_weights, np.full(n_rows, -1, np.int32))
    has_new_gaps = accept_missing_values(table, rows, stream.schema, config)
    is_drifting = True
    if result is not None and predictor is not None and can_label(rows, stream.schema, predictor):
        is_current = predictor is result.predictor and bool(stream.chunks) and not stream.is_merging
        if is_current and not has_new_gaps and not has_changed_constant(rows, stream, predictor):
            new_result, new_stream = absorb_batch(batch, rows, stream, result)
            growth, losses = compute_growth(stream, new_result.cluster_weights), new_result.cluster_losses
            has_spare_center = not result.cluster_weights.all()
            is_delayed = stream.n_new_rows * CLUSTERS_PER_DELAYED_ROW < config.n_clusters and not has_spare_center
            is_drifting = not is_delayed and has_drifted(stream, growth, losses, compute_total(losses))
            if not is_drifting and growth < sampled_update.get_max_growth(stream):
                return new_result, sampled_update.reduce_summary(new_stream, new_result)
            rows = rows._replace(labels=new_result.labels)
        else:
            rows = rows._replace(labels=predictor.predict(recode_table(table, predictor.schema), thread_pool))
            stream = relabel_summary(stream, predictor, thread_pool)

    stream = stream._replace(is_drifting=is_drifting and bool(stream.chunks))
    result, stream = refit_stream(batch, rows, stream, predictor, config, seed)
    if stream.is_merging:
        result, stream = merging_update.reduce_summary(stream, result, thread_pool)
    labels, cluster_losses = label_table(result.predictor, table, weights, thread_pool)
    inertia = sum_losses(cluster_losses, result.predictor)
    result = result._replace(labels=labels, inertia=inertia, library=table.library)
    if stream.is_merging:
        return result, stream
    return result, sampled_update.reduce_summary(stream._replace(row_counts=np.empty(0)), result)


def exclude_late_identifiers(
    table: Table, weights: np.ndarray | None, stream: Stream, thread_pool: ThreadPool
) -> Stream:
    """An identifier that has been only 0 or 1 looked like an indicator, and a refit on its means would not find it."""
    schema = stream.schema
    if schema.names is None or compute_total(stream.row_counts) >= MIN_OBSERVATIONS:
        return stream
    means = stream.chunks[0].numeric
    undecided = set(compress(schema.numeric, ((means >= 0) & (means <= 1)).all(axis=0)))
    identifiers = find_identifier_columns(LocalDataset(table, weights, thread_pool))
    reasons = schema.ignored | {position: identifiers[position] for position in undecided & identifiers.keys()}
    if len(reasons) == schema.n_columns:
        return stream
    return stream._replace(schema=replace(schema, exclusions=tuple(sorted(reasons.items()))))


def has_same_columns(table: Table, stream: Stream, predictor: Predictor) -> bool:
    """Return False if a refit must exclude a column, warn of an excluded one, or use one that was empty."""
    excluded = predictor.schema.ignored.keys()
    if not excluded >= stream.schema.ignored.keys():
        return False
    if excluded - set(stream.reported) and compute_total(stream.row_counts) + table.n_rows >= MIN_OBSERVATIONS:
        return False
    if excluded == stream.schema.ignored.keys():
        return True
    rows = create_input_rows(table, np.ones(table.n_rows), np.zeros(table.n_rows, np.int32))
    return has_same_types(stream.schema, predictor.schema) and not has_changed_constant(rows, stream, predictor)


def accept_missing_values(table: Table, rows: Rows, schema: Schema, config: FitConfig) -> bool:
    """Set ``table.has_missing``, and return whether a column has its first missing value."""
    if rows.is_sparse or not schema.allows_missing:  # NaN then fails the validation in the core
        return False
    positions = set(compress(schema.numeric, np.isnan(rows.numeric).any(axis=0))).difference(schema.ignored)
    if positions and config.allow_missing is False:
        select_numeric_columns(schema, config.metric).raise_invalid_row(table)
    table.has_missing = bool(positions)
    return not positions.issubset(schema.incomplete)


def has_same_types(schema: Schema, other: Schema) -> bool:
    return (schema.n_columns, schema.categorical) == (other.n_columns, other.categorical)


def can_label(rows: Rows, schema: Schema, predictor: Predictor) -> bool:
    """Return False if a refit must first adopt a new type, or replace a scale that is too small for `rows`."""
    space = predictor.space
    if not has_same_types(schema, predictor.schema):
        return False
    if rows.is_sparse or space.factor is None or space.shift is None:
        return True
    values = rows.numeric[:, space.get_used_columns()[0]]
    shift, factor = space.shift[: values.shape[1]], space.factor[: values.shape[1]]
    with np.errstate(over="ignore"):
        return not (np.abs(values - shift) * factor > space.max_magnitude).any()


def relabel_summary(stream: Stream, predictor: Predictor, thread_pool: ThreadPool) -> Stream:
    if not stream.chunks:
        return stream
    rows = concatenate_rows(stream.chunks)
    table = recode_table(decode_table(stream.schema, rows), predictor.schema)
    return stream._replace(chunks=(rows._replace(labels=predictor.predict(table, thread_pool)),))


def absorb_batch(batch: LocalDataset, rows: Rows, stream: Stream, result: FitResult) -> tuple[FitResult, Stream]:
    """Add the batch to the clusters and to the summary, without a refit."""
    labels, losses = label_table(result.predictor, batch.shard.table, batch.shard.weights, batch.thread_pool)
    predictor = result.predictor
    rows = clear_ignored_columns(drop_unused_rows(rows._replace(labels=labels)), stream.schema)
    result = result._replace(
        labels=labels,
        inertia=sum_losses(losses, predictor),
        cluster_weights=result.cluster_weights + np.bincount(rows.labels, rows.weights, len(predictor.points)),
        cluster_losses=result.cluster_losses + losses.round_all() * predictor.space.loss_scale,
    )
    return result, sampled_update.add_rows(rows, batch.schema, stream)
