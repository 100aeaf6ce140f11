"""Fits the model again on the summary of a stream.

The summary is a weighted table, so columns are selected and scaled, and levels profiled, as in any other fit.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..datasets.local import LocalDataset
from ..datasets.predictor import Predictor
from ..input import Schema, Table
from ..model.redaction import redact_result
from ..model.result import FitResult
from ..preprocessing.exclusions import CONSTANT, EMPTY, RARE_LEVELS, UNIQUE_LEVELS, warn_of_exclusions
from ..preprocessing.identifiers import warn_of_dense_ranges
from ..preprocessing.levels import MIN_OBSERVATIONS
from ..preprocessing.stages import create_preprocessor
from ..seeding.search_schedule import DEFAULT_EFFORT
from ..utils.config import FitConfig
from ..utils.progress import create_reporter
from ..utils.rng import RandomStream
from .blocks import map_blocks
from .levels import add_new_levels, create_anonymous_table, decode_table, prune_levels
from .rows import Rows, clear_ignored_columns, compute_lost_weights, concatenate_rows, drop_unused_rows
from .runs import PreviousClusters, RefitRuns, fit_stages, supports_merging
from .state import Stream

# Suite: mini_batch.
GROWTH_EFFORT = DEFAULT_EFFORT._replace(max_trials=2)  # the next refit can still correct this one
DRIFT_EFFORT = DEFAULT_EFFORT._replace(max_trials=8, trials_per_cluster=4)
MAX_SEEDED_ROWS_PER_CENTER = 16  # a search on fewer rows would discard the user's centers for worse ones
NEW_ROW_VOTE = 2.0**-30  # relative to its weight: the earlier rows decide which cluster keeps a number


def refit_stream(
    batch: LocalDataset, new_rows: Rows, stream: Stream, predictor: Predictor | None, config: FitConfig, seed: int
) -> tuple[FitResult, Stream]:
    """Add `new_rows`, those of `batch`, and refit. The result's `labels` and `inertia` are those of the summary."""
    k = config.n_clusters
    rows = pad_rows(concatenate_rows([new_rows, *stream.chunks]), k)  # an error then has the row's index in the batch
    if stream.is_merging:  # any sub-cluster may be one row
        rows = rows._replace(is_input=np.ones(rows.n_rows, bool))
    has_weight = rows.weights != 0
    schema = stream.schema
    reasons: dict[int, str] = {}
    selected: set[int] = set()
    stored: set[int] = set()
    if schema.categorical:
        selected, reasons = select_columns(batch, decode_table(schema, rows), rows, config)
        selected.difference_update(stream.identifiers)
        reasons |= dict.fromkeys(stream.identifiers, UNIQUE_LEVELS)
        # In a stream that is sorted by a column, its first level occurs only while the column is constant.
        stored = selected | {position for position in schema.categorical if reasons.get(position) == CONSTANT}
        schema, rows = add_new_levels(schema, batch.schema, rows, new_rows.n_rows, stored)
        schema = prune_levels(schema, rows.digests[has_weight], stored)

    table = decode_table(schema, rows)
    if schema.categorical:  # `redacted` lets initial centers have levels that have not arrived yet
        table.schema = replace(table.schema, listed=tuple({*schema.listed, *selected}), redacted=schema.categorical)
    is_first_large_batch = not stream.chunks and batch.n_rows >= MIN_OBSERVATIONS
    table.library = batch.library if is_first_large_batch else None  # enables the warnings about data frames
    dataset = LocalDataset(table, rows.weights, batch.thread_pool)
    previous = None
    if predictor is not None:
        votes = np.concatenate([NEW_ROW_VOTE * new_rows.weights, rows.weights[new_rows.n_rows :]])
        previous = PreviousClusters(predictor, rows.labels, votes)
    n_summarized_rows = int(np.count_nonzero(has_weight)) + int((stream.row_counts - 1).sum())
    is_seeded = stream.is_seeded and max(n_summarized_rows, stream.n_new_rows) < MAX_SEEDED_ROWS_PER_CENTER * k
    if stream.chunks and not is_seeded:
        config = config._replace(init="auto")

    preprocessor = create_preprocessor(dataset, config)
    preprocessor.set_initial_space(k)
    preprocessor.reasons |= reasons
    rng = RandomStream(seed + 2 * stream.n_steps - 2)  # the odd offsets are those of sampling
    effort = DRIFT_EFFORT if stream.is_drifting else GROWTH_EFFORT
    with create_reporter(config.verbose, f"batch {stream.n_steps}, ") as progress:
        create_runs = partial(
            RefitRuns, dataset, config, config.n_init or 1, rng, progress, effort, previous, is_seeded
        )
        result = redact_result(fit_stages(preprocessor, create_runs))

    schema = adopt_findings(schema, dataset.schema)
    summary_rows = clear_ignored_columns(drop_unused_rows(rows._replace(labels=result.labels)), schema)
    labels = map_blocks(partial(np.asarray, dtype=np.intp), summary_rows.labels)  # bincount would cast all at once
    row_losses = np.bincount(labels, summary_rows.losses, k)
    result = result._replace(
        seed=seed,
        cluster_weights=result.cluster_weights + compute_lost_weights(result.predictor.space, row_losses),
        cluster_losses=result.cluster_losses + row_losses,
    )
    if is_first_large_batch:
        batch.schema = replace(batch.schema, exclusions=schema.exclusions)
        warn_of_dense_ranges(batch)
    stream = stream._replace(
        schema=schema,
        chunks=(summary_rows,),
        is_merging=supports_merging(dataset, preprocessor),
        is_seeded=is_seeded,
        selected=tuple(sorted(stored)),
        reported=warn_of_new_exclusions(result.predictor.schema, stream, n_summarized_rows, config),
    )
    return result, restart_counters(stream._replace(identifiers=find_identifiers(stream, result)), result)


def adopt_findings(schema: Schema, fitted: Schema) -> Schema:
    """Keep what a fit has found out for good: the identifiers and the incomplete columns. An empty one may fill."""
    exclusions = tuple((position, reason) for position, reason in fitted.exclusions if reason != EMPTY)
    return replace(schema, exclusions=exclusions, incomplete=fitted.incomplete)


def restart_counters(stream: Stream, result: FitResult) -> Stream:
    return stream._replace(
        refit_weights=result.cluster_weights,
        refit_losses=result.cluster_losses,
        n_new_rows=0,
    )


def pad_rows(rows: Rows, n_rows: int) -> Rows:
    """Append copies of the first row, with weight 0, until there are `n_rows`."""
    if rows.n_rows >= n_rows:
        return rows
    padding = rows.select(np.zeros(n_rows - rows.n_rows, np.intp))
    return concatenate_rows([rows, padding._replace(weights=np.zeros(padding.n_rows))])


def select_columns(batch: LocalDataset, table: Table, rows: Rows, config: FitConfig) -> tuple[set[int], dict[int, str]]:
    """Return the categorical columns that a fit would use if it had all levels, and the reasons to exclude any.

    The levels of an excluded column are not stored, so they could never show that the column is worth using.
    """
    dataset = LocalDataset(create_anonymous_table(table, rows), rows.weights, batch.thread_pool)
    preprocessor = create_preprocessor(dataset, config)
    preprocessor.set_initial_space(config.n_clusters)
    exclusions = preprocessor.get_exclusions()
    selected = set(table.schema.categorical) - exclusions.keys()
    return selected, dict.fromkeys(selected, RARE_LEVELS) | exclusions


def find_identifiers(stream: Stream, result: FitResult) -> tuple[int, ...]:
    """Return the text columns that were reported as identifiers. They stay excluded when the same rows come again."""
    protected = {*stream.schema.listed, *dict(stream.schema.feature_weights)}
    reasons = result.predictor.schema.ignored
    return tuple(
        position for position in stream.reported if reasons.get(position) == UNIQUE_LEVELS and position not in protected
    )


def warn_of_new_exclusions(schema: Schema, stream: Stream, n_rows: int, config: FitConfig) -> tuple[int, ...]:
    """Warn once of each excluded column, and return the positions of all so far. Too few rows exclude nearly any."""
    if n_rows < MIN_OBSERVATIONS:
        return stream.reported
    reasons = {position: reason for position, reason in schema.exclusions if position not in stream.reported}
    warn_of_exclusions(schema, reasons, is_scale_auto=config.scale is None)
    return (*stream.reported, *reasons)
