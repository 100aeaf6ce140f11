"""The steps of a stream whose summary is sub-clusters: it has dense, complete rows, whose centers are means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets import heuristics
from ..datasets.assigners import predict_labels
from ..datasets.predictor import Predictor
from ..input import Table
from ..model.result import FitResult
from ..seeding.search_schedule import SearchSchedule
from ..utils.config import FitConfig
from ..utils.exact import round_to_float
from ..utils.progress import create_reporter
from ..utils.rng import RandomStream
from .blocks import create_ones
from .refit import MAX_SEEDED_ROWS_PER_CENTER
from .regrouping import ROW_EFFORT, SUB_CLUSTER_EFFORT, Regrouping, ShortSchedule
from .state import Stream
from .sub_clusters import (
    Groups,
    append_rows,
    compute_squared_distances,
    load_groups,
    merge_groups,
    read_refitted_groups,
    store_groups,
)
from .triggers import Action, choose_action, compute_total, compute_totals

MAX_BOUNDED_CENTERS = 127  # with more, a single assignment has faster filters


def absorb_batch(
    table: Table,
    weights: np.ndarray | None,
    stream: Stream,
    result: FitResult,
    config: FitConfig,
    thread_pool: ThreadPool,
) -> tuple[FitResult, Stream] | None:
    """Merge the batch into the sub-clusters. Return None if it needs a refit, or has an invalid or missing value."""
    predictor, k = result.predictor, config.n_clusters
    space, reader = predictor.space, predictor.space.create_reader(table, weights)
    if stream.is_seeded and compute_total(stream.row_counts) + table.n_rows >= MAX_SEEDED_ROWS_PER_CENTER * k:
        return None
    assign = create_assignment(reader, predictor, thread_pool)
    if (labels := assign(predictor.get_centers(thread_pool))) is None:
        return None

    old_groups = load_groups(stream, space)
    sub_clusters = merge_groups(old_groups, k, stream.is_drifting, thread_pool)
    old_totals = compute_totals(sub_clusters, predictor.points)
    sub_clusters.add_batch(reader, labels)
    totals = compute_totals(sub_clusters, predictor.points)
    action = choose_action(stream, old_totals, totals, table.n_rows)
    if action is Action.REFIT:
        return None

    if action is not Action.NONE or sub_clusters.has_separate_lists:
        uses_rows = action in (Action.SEARCH_ROWS, Action.SEARCH_ROWS_FULLY)
        groups = append_rows(old_groups, reader, weights, labels) if uses_rows else Groups(*sub_clusters.get_arrays())
        if action is not Action.NONE:
            rng = RandomStream(result.seed + 2 * stream.n_steps - 2)  # as in a refit
            schedule_class = SearchSchedule if action is Action.SEARCH_ROWS_FULLY else ShortSchedule
            effort = ROW_EFFORT if uses_rows else SUB_CLUSTER_EFFORT
            with create_reporter(config.verbose, f"batch {stream.n_steps}, ") as progress:
                search = Regrouping(
                    predictor.points, old_totals.weights, schedule_class, effort, rng, progress, thread_pool
                )
                if (group_labels := search.find_labels(groups, totals.means)) is None:
                    return None
                progress.report_result(1, lambda: totals.loss * space.loss_scale)
            groups = groups._replace(labels=group_labels)
        stream = stream._replace(is_drifting=uses_rows or sub_clusters.has_separate_lists)
        sub_clusters = merge_groups(groups, k, stream.is_drifting, thread_pool)
    result, stream = publish_sub_clusters(sub_clusters, stream, result, action is not Action.NONE, thread_pool)

    centers = result.predictor.get_centers(thread_pool)
    labels = assign(centers)
    inertia = round_to_float(kernel.compute_loss(reader, centers, labels, thread_pool)) * space.loss_scale
    return result._replace(labels=labels, inertia=inertia), stream


def reduce_summary(stream: Stream, result: FitResult, thread_pool: ThreadPool) -> tuple[FitResult, Stream]:
    """Replace the rows of a refit by sub-clusters. Those that precede the old sub-clusters are single rows."""
    (rows,) = stream.chunks
    row_counts = create_ones(rows.n_rows)
    row_counts[rows.n_rows - len(stream.row_counts) :] = stream.row_counts
    groups = read_refitted_groups(rows, row_counts, result.predictor)
    sub_clusters = merge_groups(groups, len(result.centers), stream.is_drifting, thread_pool)
    return publish_sub_clusters(sub_clusters, stream, result, True, thread_pool)


def publish_sub_clusters(
    sub_clusters: kernel.SubClusters, stream: Stream, result: FitResult, is_optimized: bool, thread_pool: ThreadPool
) -> tuple[FitResult, Stream]:
    """Store `sub_clusters` without single rows, and move each center to their mean. Every call ends with this."""
    sub_clusters.enforce_min_rows()
    space, old_points = result.predictor.space, result.predictor.points
    means, weights, within, between = sub_clusters.compute_totals(old_points)
    points, losses = means, within + between
    if space.normalizes_rows:
        points = space.compute_centers(means, weights[:, None], thread_pool, old_points)
        losses += weights * compute_squared_distances(means, points)
    points.flags.writeable = False
    result = result._replace(
        predictor=replace(result.predictor, points=points),
        centers=space.inverse_transform(points),
        cluster_weights=weights,
        cluster_losses=losses * space.loss_scale,
    )
    stream = store_groups(Groups(*sub_clusters.get_arrays()), stream, space)
    return result, stream._replace(refit_weights=weights, refit_losses=between) if is_optimized else stream


def create_assignment(
    reader: kernel.RowReader, predictor: Predictor, thread_pool: ThreadPool
) -> Callable[[kernel.Centers], np.ndarray | None]:
    """Return a function like `predict_labels`. With few centers, Hamerly's bounds shorten its second call."""
    centers, limit = predictor.get_centers(thread_pool), predictor.space.max_magnitude
    if reader.n_rows <= heuristics.MAX_UNFILTERED_ROWS or centers.k > MAX_BOUNDED_CENTERS:
        return partial(predict_labels, reader, max_magnitude=limit, thread_pool=thread_pool)
    packed = kernel.PackedRows(reader, heuristics.choose_encoding(reader, 2, centers.k, centers), 2, use_cache=False)
    labeling = kernel.Labeling(reader, is_incremental=True)
    assigner = kernel.HamerlyAssigner(packed, centers.k, labeling, thread_pool)
    return lambda centers: labeling.labels if assigner.assign(centers, limit) else None
