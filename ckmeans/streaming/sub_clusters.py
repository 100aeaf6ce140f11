"""`Groups`: the sub-clusters of a stream as points of its space, and their conversion to and from `Rows`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.predictor import Predictor
from ..input import Schema
from ..spaces.numeric import Space
from .batches import retype_rows
from .rows import Rows, create_table
from .state import Stream

# Of one cluster, at most. Suite: mini_batch.
N_SUB_CLUSTERS = 8
N_FINE_SUB_CLUSTERS = 16  # while the stream drifts, since the boundaries of the clusters then move far


class Groups(NamedTuple):
    """Each entry stands for a group of rows. Under cosine, a mean is that of unit rows, and is not normalized."""

    means: np.ndarray
    weights: np.ndarray
    scatters: np.ndarray  # Σ weight × squared distance from the mean
    row_counts: np.ndarray
    labels: np.ndarray


def merge_groups(groups: Groups, k: int, is_drifting: bool, thread_pool: ThreadPool) -> kernel.SubClusters:
    capacity = N_FINE_SUB_CLUSTERS if is_drifting else N_SUB_CLUSTERS
    sub_clusters = kernel.SubClusters(k, capacity, groups.means.shape[1], thread_pool)
    reader = kernel.DenseRowReader([groups.means], weights=groups.weights)
    sub_clusters.add_groups(reader, groups.labels, groups.scatters, groups.row_counts)
    return sub_clusters


def append_rows(groups: Groups, reader: kernel.RowReader, weights: np.ndarray | None, labels: np.ndarray) -> Groups:
    """Append each row of positive weight as a group of its own."""
    weights = np.ones(reader.n_rows) if weights is None else weights
    indices = np.flatnonzero(weights).astype(np.int32)
    n_rows = len(indices)
    rows = Groups(reader.gather_rows(indices), weights[indices], np.zeros(n_rows), np.ones(n_rows), labels[indices])
    return Groups(*map(np.concatenate, zip(groups, rows, strict=True)))


def store_groups(groups: Groups, stream: Stream, space: Space) -> Stream:
    """The summary is in the units of the input, since a refit may change the space."""
    n_groups = len(groups.weights)
    numeric = groups.means if type(space) is Space else space.inverse_transform(groups.means)
    digests = np.empty((n_groups, 0), np.uint64)
    rows = Rows(numeric, digests, groups.weights, groups.scatters, groups.labels, groups.row_counts == 1)
    return stream._replace(chunks=(rows,), row_counts=groups.row_counts)


def load_groups(stream: Stream, space: Space) -> Groups:
    """The inverse of `store_groups`."""
    (rows,) = stream.chunks
    means = rows.numeric if type(space) is Space else read_means(rows, stream.schema, space)
    return Groups(means, rows.weights, rows.losses, stream.row_counts, rows.labels)


def read_means(rows: Rows, schema: Schema, space: Space) -> np.ndarray:
    """Select and scale the columns, with a reader that does not normalize."""
    blocks = space.get_numeric_blocks(create_table(schema, rows))
    reader = kernel.DenseRowReader(blocks, shift=space.shift, factor=space.factor)
    return reader.gather_rows(np.arange(rows.n_rows, dtype=np.int32))


def prepare_refit(stream: Stream, predictor: Predictor) -> Stream:
    """Under cosine a refit normalizes each mean, so its length becomes a factor of its weight."""
    space = predictor.space
    if space.metric != "cosine":
        return stream
    (rows,) = stream.chunks
    means = read_means(retype_rows(rows, stream.schema, predictor.schema), predictor.schema, space)
    lengths = np.minimum(np.sqrt(compute_squared_distances(means, np.zeros_like(means))), 1)
    rows = rows._replace(weights=rows.weights * lengths, losses=rows.weights * (1 - lengths))
    indices = np.flatnonzero(rows.weights)
    return stream._replace(chunks=(rows.select(indices),), row_counts=stream.row_counts[indices])


def read_refitted_groups(rows: Rows, row_counts: np.ndarray, predictor: Predictor) -> Groups:
    """Convert the rows of a refit to groups, reversing `prepare_refit`."""
    space = predictor.space
    means = space.create_reader(create_table(predictor.schema, rows)).gather_rows(
        np.arange(rows.n_rows, dtype=np.int32)
    )
    if space.metric != "cosine":
        return Groups(means, rows.weights, rows.losses, row_counts, rows.labels)
    weights = rows.weights + rows.losses
    lengths = rows.weights / weights
    return Groups(means * lengths[:, None], weights, rows.losses * (1 + lengths), row_counts, rows.labels)


def compute_squared_distances(points: np.ndarray, other_points: np.ndarray) -> np.ndarray:
    n_columns = points.shape[1]
    return np.array(
        kernel.Centers(points, n_columns, 2).compute_squared_shifts(kernel.Centers(other_points, n_columns, 2))
    )
