"""Replaces the input rows of a summary with synthetic rows, so that a saved stream holds none of the user's records.

Near rows of one cluster form a group, which is replaced by as many rows with its mean, its levels and about its
variance in each column. Columns are drawn independently. The seed depends on the values that are replaced, so a reader
of the summary cannot repeat the draw.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.linear_algebra.grouped_sums import sum_rows_by_group
from .._core.sparse.csr_matrix import CsrMatrix
from .._core.sparse.rank_bitmap import compact_columns
from .._core.synthesis.row_groups import bisect_rows
from .._core.synthesis.synthetic_values import synthesize_values
from ..spaces.numeric import Space
from ..utils.rng import RandomStream
from .rows import Rows, concatenate_rows

MIN_GROUP_ROWS = 4  # unless the cluster has fewer
# Small batches replace the same rows many times. Only the tightest groups then keep separate sets of rows apart.
MAX_NEIGHBOR_QUERIES = 64
MIN_NEIGHBOR_GROUP_ROWS = 3
MIN_CANDIDATE_ROWS = 128  # a cluster with fewer input rows groups them with some of its synthetic rows
MAX_DIRECTION_COLUMNS = 1 << 18  # the direction of a projection is dense, so wider rows omit their unused columns
LEVEL_BITS = 8  # of a digest, which select its one-hot coordinate


def replace_input_rows(rows: Rows, space: Space, rng: RandomStream) -> Rows:
    """A row that is alone in its cluster stays: it is the center."""
    if space.metric == "cosine" and rows.is_input.any():
        inputs = rows.select(np.flatnonzero(rows.is_input))
        inputs = inputs._replace(numeric=normalize_rows(inputs.numeric))
        rows = concatenate_rows([rows.select(np.flatnonzero(~rows.is_input)), inputs])
    candidates = select_candidates(rows, rng)
    if not len(candidates):
        return rows
    pool = rows.select(candidates)
    cluster_means, value_counts = compute_cluster_means(rows)
    means = cluster_means[pool.labels]
    points = embed_rows(pool, means, space)
    rng = RandomStream(rng.draw_seed() ^ compute_checksum(points))
    cluster_starts = np.flatnonzero(np.diff(pool.labels, prepend=-1, append=-1)).tolist()
    if np.count_nonzero(pool.is_input) <= MAX_NEIGHBOR_QUERIES:
        members, sizes = group_with_neighbors(points, cluster_starts, pool.is_input)
    else:
        members, sizes = group_by_bisection(points, cluster_starts, pool.is_input, rng)
    new_rows = make_rows_valid(synthesize_rows(pool, means, members, sizes, rng), space)
    if (value_counts == 1).any():  # such a value is the center's, and stays exact until its cluster has another
        has_only_value = (value_counts[new_rows.labels] == 1) & ~np.isnan(new_rows.numeric)
        new_rows = new_rows._replace(is_input=has_only_value.any(axis=1))
    return concatenate_rows([rows.select(np.delete(np.arange(rows.n_rows), candidates[members])), new_rows])


def select_candidates(rows: Rows, rng: RandomStream) -> np.ndarray:
    """Return the indices of the rows to group, in the order of their clusters."""
    counts = np.bincount(rows.labels)
    input_counts = np.bincount(rows.labels[rows.is_input], minlength=len(counts))
    probabilities = (MIN_CANDIDATE_ROWS - input_counts) / np.maximum(counts - input_counts, 1)
    is_candidate = rows.is_input | (rng.uniform(rows.n_rows) < probabilities[rows.labels])
    indices = np.flatnonzero(is_candidate & ((input_counts > 0) & (counts > 1))[rows.labels])
    return indices[np.argsort(rows.labels[indices], kind="stable")]


def group_with_neighbors(points: CsrMatrix, starts: list[int], is_input: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group each input row with the nearest free rows of its cluster. Return the groups' row indices and sizes."""
    groups, query = [], np.zeros(points.n_columns)
    for start, end in pairwise(starts):
        cluster, free = points[start:end], np.arange(end - start)
        row_indices = cluster.list_rows()
        while len(inputs := free[is_input[start + free]]):
            row = cluster[inputs[0]]
            query[row.columns] = row.values
            scores = np.bincount(
                row_indices, cluster.values * (cluster.values - 2 * query[cluster.columns]), end - start
            )
            query[row.columns] = 0
            free = free[np.lexsort([scores[free], free != inputs[0]])]
            size = MIN_NEIGHBOR_GROUP_ROWS if len(free) >= 2 * MIN_NEIGHBOR_GROUP_ROWS else len(free)
            groups.append(start + free[:size])
            free = free[size:]
    return np.concatenate(groups).astype(np.intp), np.array([len(group) for group in groups])


def group_by_bisection(
    points: CsrMatrix, starts: list[int], is_input: np.ndarray, rng: RandomStream
) -> tuple[np.ndarray, np.ndarray]:
    """Like `group_with_neighbors`, with the leaves of a random projection tree that have an input row."""
    arrays = points.offsets, points.columns, points.values
    members, group_starts = bisect_rows(*arrays, points.n_columns, starts, MIN_GROUP_ROWS, rng.draw_seed())
    sizes = np.diff(group_starts)
    has_input = np.logical_or.reduceat(is_input[members], group_starts[:-1])
    return members[np.repeat(has_input, sizes)], sizes[has_input]


def normalize_rows(numeric: np.ndarray | CsrMatrix) -> np.ndarray | CsrMatrix:
    """Scale each row to length 1. Every row must have a value other than 0."""
    matrix = numeric if isinstance(numeric, CsrMatrix) else CsrMatrix.from_dense(np.nan_to_num(numeric))
    row_indices = matrix.list_rows()
    magnitudes = np.maximum.reduceat(np.abs(matrix.values), matrix.offsets[:-1])
    lengths = np.sqrt(np.bincount(row_indices, np.square(matrix.values / magnitudes[row_indices])))
    if isinstance(numeric, CsrMatrix):
        return replace(matrix, values=matrix.values / magnitudes[row_indices] / lengths[row_indices])
    return numeric / magnitudes[:, None] / lengths[:, None]


def compute_cluster_means(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the unweighted mean and the number of the observed values of dense rows, by cluster and column."""
    k = rows.labels.max() + 1
    if rows.is_sparse or not rows.numeric.size:
        return np.empty((k, 0)), np.empty((k, 0))
    numeric, is_observed = rows.numeric, ~np.isnan(rows.numeric)
    counts = sum_rows_by_group(np.ascontiguousarray(is_observed, np.float64), rows.labels, k)
    sums = sum_rows_by_group(np.ascontiguousarray(np.where(is_observed, numeric, 0), np.float64), rows.labels, k)
    means = sums / np.maximum(counts, 1)
    return np.fmin(np.fmax(means, np.fmin.reduce(numeric)), np.fmax.reduce(numeric)), counts  # exact for a constant


def embed_rows(rows: Rows, means: np.ndarray, space: Space) -> CsrMatrix:
    """Return points whose distances approximate those of `space`. Excluded levels count, as they may be used later."""
    if rows.is_sparse:
        matrix, transform = rows.numeric, space.column_transform
        if transform is not None:
            matrix = replace(matrix, values=matrix.values * transform.find_factors(matrix.columns))
        if matrix.n_columns <= MAX_DIRECTION_COLUMNS:
            return matrix
        stored_columns, columns = compact_columns(matrix.columns)
        return replace(matrix, columns=columns.astype(np.int32), n_columns=len(stored_columns))
    is_used, _ = space.get_used_columns()
    factors = is_used.astype(np.float64)
    if space.factor is not None:
        factors[is_used] = space.factor[: np.count_nonzero(is_used)]
    deviations = np.nan_to_num(rows.numeric - means) * factors
    n_numeric, n_categorical = deviations.shape[1], rows.digests.shape[1]
    level_columns = (rows.digests >> np.uint64(64 - LEVEL_BITS)).astype(np.int32)
    level_columns += n_numeric + (np.arange(n_categorical, dtype=np.int32) << LEVEL_BITS)
    columns = np.hstack([np.broadcast_to(np.arange(n_numeric, dtype=np.int32), deviations.shape), level_columns])
    values = np.hstack([deviations, np.ones(level_columns.shape)])
    offsets = np.arange(rows.n_rows + 1, dtype=np.int64) * columns.shape[1]
    return CsrMatrix(offsets, columns.ravel(), values.ravel(), n_numeric + (n_categorical << LEVEL_BITS))


def compute_checksum(points: CsrMatrix) -> int:
    """−0 counts as +0."""
    return int((points.values + 0.0).view(np.uint64).sum()) ^ int(points.columns.sum(dtype=np.int64))


def synthesize_rows(rows: Rows, means: np.ndarray, members: np.ndarray, sizes: np.ndarray, rng: RandomStream) -> Rows:
    """Each group is the next `sizes` of the row indices in `members`. A dense row has its cluster's `means`."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    starts = np.append(0, np.cumsum(sizes)).astype(np.intp)
    group_weights = np.bincount(groups, rows.weights[members])
    fractions = rows.weights[members] / group_weights[groups]

    def synthesize_matrix(matrix: CsrMatrix) -> CsrMatrix:
        arrays = matrix.offsets, matrix.columns, matrix.values
        return CsrMatrix(*synthesize_values(*arrays, fractions, members, starts, rng.draw_seed()), matrix.n_columns)

    numeric: Any
    if rows.is_sparse:
        numeric = synthesize_matrix(rows.numeric)
    elif rows.numeric.size:
        # The values that a sparse matrix omits keep their frequency: NaN if a column has any, and otherwise 0.
        is_missing = np.isnan(rows.numeric)
        is_incomplete = is_missing.any(axis=0)
        origins = np.where(is_incomplete, means, 0)
        is_stored = np.where(is_incomplete, ~is_missing, rows.numeric != 0)
        stored = replace(CsrMatrix.from_dense(is_stored), values=(rows.numeric - origins)[is_stored])
        matrix = synthesize_matrix(stored)
        numeric = np.tile(np.where(is_incomplete, np.nan, 0), (len(members), 1))
        numeric[matrix.list_rows(), matrix.columns] = matrix.values
        numeric += origins[members]
    else:
        numeric = rows.numeric[members]

    digests = rows.digests[members]
    for column in digests.T:
        column[:] = column[draw_members(groups, starts, fractions, rng)]
    weights = (group_weights / sizes)[groups]
    losses = (np.bincount(groups, rows.losses[members]) / sizes)[groups]
    return Rows(numeric, digests, weights, losses, rows.labels[members], np.zeros(len(members), bool))


def make_rows_valid(rows: Rows, space: Space) -> Rows:
    """A refit would raise for a value out of range, and under cosine for a dense row of zeros."""
    if space.metric == "cosine":
        return rows if rows.is_sparse else rows.select(np.flatnonzero((np.abs(rows.numeric) > 0).any(axis=1)))
    limit = space.max_magnitude if space.factor is None else np.inf
    return rows._replace(numeric=np.clip(rows.numeric, -limit, limit))


def draw_members(groups: np.ndarray, starts: np.ndarray, fractions: np.ndarray, rng: RandomStream) -> np.ndarray:
    """Return a systematic sample of each group's indices in random order. With equal weights it is a permutation."""
    firsts, ends = starts[groups], starts[groups + 1]
    ranks = np.argsort(groups + rng.uniform(len(groups)), kind="stable") - firsts
    quantiles = (ranks + rng.uniform(len(starts))[groups]) / (ends - firsts)
    return np.searchsorted(np.cumsum(fractions), groups + quantiles).clip(firsts, ends - 1)
