"""The steps of a stream whose summary is a synthetic sample: it has levels, gaps, scales, sparse rows or p ≠ 2."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.base import Dataset
from ..datasets.predictor import Predictor
from ..input import Schema, Table
from ..model.redaction import redact_result
from ..model.result import FitResult
from ..preprocessing.exclusions import CONSTANT
from ..spaces.scaled import ScaledSpace
from ..utils.exact import ExactSumArray, round_to_float
from ..utils.rng import RandomStream
from .levels import add_new_levels, encode_digests, prune_levels, recode_table
from .refit import adopt_findings, find_identifiers
from .rows import Rows, clear_ignored_columns, concatenate_rows, stack_numeric
from .sampling import choose_sample_size, sample_dataset, sample_rows
from .state import Stream
from .synthesis import MIN_GROUP_ROWS, replace_input_rows

# The growth of the weight that causes a refit, which alone moves the centers. Suite: mini_batch.
MAX_GROWTH = 2
MAX_EARLY_GROWTH = 1.25
EARLY_ROWS_PER_CENTER = 128  # with fewer, centers that ignore half of the rows have a notably higher loss


def create_input_rows(table: Table, weights: np.ndarray, labels: np.ndarray) -> Rows:
    n_rows = table.n_rows
    return Rows(stack_numeric(table), encode_digests(table), weights, np.zeros(n_rows), labels, np.ones(n_rows, bool))


def label_table(
    predictor: Predictor, table: Table, weights: np.ndarray | None, thread_pool: ThreadPool
) -> tuple[np.ndarray, ExactSumArray]:
    """Return the labels of the rows, and each cluster's loss as `score` measures it."""
    table = recode_table(table, predictor.schema)
    labels = predictor.predict(table, thread_pool)
    reader, centers, clusters = predictor.prepare_scoring(table, weights, labels.copy(), thread_pool)
    return labels, ExactSumArray(kernel.compute_cluster_losses(reader, centers, clusters, thread_pool))


def sum_losses(losses: ExactSumArray, predictor: Predictor) -> float:
    return round_to_float(losses.sum_exact()) * predictor.space.loss_scale


def has_changed_constant(rows: Rows, stream: Stream, predictor: Predictor) -> bool:
    """Return whether `rows` have another value in a column that was excluded for having only one, or none."""
    schema, space = predictor.schema, predictor.space
    if not isinstance(space, ScaledSpace):
        return False
    is_constant = ~space.numeric_mask & ~np.isin(schema.numeric, list(stream.schema.ignored))
    values = rows.numeric[:, is_constant]
    if ((values != space.constants[is_constant]) & ~(np.isnan(values) & stream.schema.allows_missing)).any():
        return True
    is_constant = np.array([schema.ignored.get(position) == CONSTANT for position in schema.categorical], bool)
    return bool((rows.digests[:, is_constant] != stream.chunks[0].digests[0, is_constant]).any())


def get_max_growth(stream: Stream) -> float:
    n_rows = stream.chunks[0].n_rows
    if n_rows < MIN_GROUP_ROWS:  # a refit must see the integers of an identifier that starts at 0, before synthesis
        return 1
    return MAX_EARLY_GROWTH if n_rows < EARLY_ROWS_PER_CENTER * len(stream.refit_weights) else MAX_GROWTH


def add_rows(new_rows: Rows, batch_schema: Schema, stream: Stream) -> Stream:
    rows = concatenate_rows([new_rows, *stream.chunks])
    schema, rows = add_new_levels(stream.schema, batch_schema, rows, new_rows.n_rows, stream.selected)
    return stream._replace(schema=schema, chunks=(rows,))


def reduce_summary(stream: Stream, result: FitResult) -> Stream:
    """Sample the rows, and replace those of the input. Every call on the stream ends with this."""
    if not stream.chunks:
        return stream
    predictor, schema = result.predictor, stream.schema
    rng = RandomStream(result.seed + 2 * stream.n_steps - 1)
    rows = concatenate_rows(stream.chunks)
    if rows.n_rows > (size := choose_sample_size(predictor)):
        rows = sample_rows(rows, len(predictor.points), size, rng)
    if stream.identifiers:
        is_identifier = np.isin(schema.categorical, stream.identifiers)
        rows = rows._replace(digests=np.where(is_identifier, np.uint64(0), rows.digests))
    rows = replace_input_rows(rows, predictor.space, rng)
    if any(len(levels) > rows.n_rows for levels in schema.levels):  # refits become too rare to bound their number
        schema = prune_levels(schema, rows.digests, stream.selected)
    return stream._replace(schema=schema, chunks=(rows,))


def summarize_by_sample(dataset: Dataset, result: FitResult) -> Stream:
    """Return the stream that continues a fit on `dataset`. It starts with the levels that the model stores."""
    schema = adopt_findings(dataset.schema, dataset.schema)
    table, weights, labels = sample_dataset(dataset, result, choose_sample_size(result.predictor))
    rows = clear_ignored_columns(create_input_rows(table, weights, labels), schema)
    ignored = result.predictor.schema.ignored
    selected = tuple(position for position in schema.categorical if position not in ignored)
    model_levels = redact_result(result).predictor.schema.levels
    columns = zip(schema.categorical, model_levels, schema.levels, strict=True)
    ordered = dict(schema.level_orders)
    levels = tuple(all_levels if position in ordered else stored for position, stored, all_levels in columns)
    schema, rows = add_new_levels(replace(schema, levels=levels), schema, rows, rows.n_rows, selected)
    stream = Stream(
        prune_levels(schema, rows.digests, selected), (rows,), 1, selected=selected, reported=tuple(ignored)
    )
    return reduce_summary(stream._replace(identifiers=find_identifiers(stream, result)), result)
