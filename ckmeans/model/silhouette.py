"""Rousseeuw's silhouette, on a sample of the rows."""

from __future__ import annotations

from dataclasses import replace
from math import fsum, nan

import numpy as np

from .._core import ThreadPool, kernel
from .._core.linear_algebra.grouped_sums import sum_rows_by_group
from ..datasets.base import Dataset
from ..datasets.gather import gather_rows
from ..datasets.predictor import Predictor
from ..datasets.weight_stats import compute_weight_stats
from ..input import Table
from ..spaces.numeric import Space
from ..utils.exact import FIXED_POINT_ONE, sum_in_order
from ..utils.rng import RandomStream

MAX_BLOCK_DISTANCES = 1 << 18
COORDINATES_PER_DISTANCE = 8  # the points of a block may take this many times the memory of its distances
MAX_DENSIFIED_ELEMENTS = 1 << 18
MIN_BLOCK_ROWS = 16


def draw_stratified_sample(dataset: Dataset, sample_size: int, rng: RandomStream) -> tuple[Table, float]:
    """Sample one row from each of `sample_size` equal intervals of the cumulative weight.

    If integer weights sum to at most `sample_size`, the sample has each row as many times as its weight. Other weights
    are not copies, so the second result, the independent observations for each sampled row, may be below 1.
    """
    weight_stats = compute_weight_stats(dataset)
    if weight_stats.is_integer:
        sample_size = min(sample_size, dataset.stats.total_weight // FIXED_POINT_ONE)
    dataset.start_seeding()
    row_indices, _ = dataset.sample_rows((np.arange(sample_size) + rng.uniform(sample_size)) / sample_size)
    multiplicities = np.unique(row_indices, return_counts=True)[1].astype(np.int64)
    observations_per_row = 1.0 if weight_stats.is_integer else sample_size / int(multiplicities @ multiplicities)
    return gather_rows(dataset, row_indices), observations_per_row


def densify_small_table(table: Table) -> Table:
    """A narrow sparse matrix is then scored exactly as its dense form is."""
    if table.sparse is None or table.n_rows * table.schema.n_columns > MAX_DENSIFIED_ELEMENTS:
        return table
    return replace(table, numeric_blocks=[table.sparse.to_dense()], sparse=None)


class SilhouetteScorer:
    """Computes the silhouette of each sampled row for one labeling."""

    def __init__(self, labels: np.ndarray) -> None:
        _, labels, self.cluster_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.labels = labels.astype(np.int32)
        self.cluster_members = np.split(np.argsort(self.labels, kind="stable"), np.cumsum(self.cluster_sizes)[:-1])
        self.scores = np.zeros(len(labels))

    def score_block(self, distances: np.ndarray, block: slice) -> None:
        """Score the rows in `block`. Each has a column of `distances`, which has a row for each sampled row."""
        distance_sums = sum_rows_by_group(distances, self.labels, len(self.cluster_sizes))
        labels = self.labels[block]
        columns = np.arange(distances.shape[1])
        n_other_members = self.cluster_sizes[labels] - 1
        intra_distances = distance_sums[labels, columns] / np.maximum(n_other_members, 1)
        distance_sums[labels, columns] = np.inf
        inter_distances = (distance_sums / self.cluster_sizes[:, None]).min(axis=0)
        denominators = np.maximum(intra_distances, inter_distances)
        is_defined = (n_other_members > 0) & (denominators > 0)  # other rows score 0
        np.divide(inter_distances - intra_distances, denominators, out=self.scores[block], where=is_defined)

    def summarize_scores(self) -> tuple[float, float]:
        """Return the mean over all rows, and the lowest mean of any cluster."""
        if len(self.cluster_sizes) == 1:
            return nan, nan
        min_cluster_mean = min(fsum(self.scores[members].tolist()) / len(members) for members in self.cluster_members)
        return fsum(self.scores.tolist()) / len(self.scores), min_cluster_mean


def rescale_partial_distances(distances: np.ndarray, is_observed: np.ndarray, block: slice, p: float) -> None:
    """Scale each distance from the columns that both rows have to all columns, so that no pair is near by default.

    A pair that shares no column gets the mean distance of the row in `block`.
    """
    n_columns = is_observed.shape[1]
    n_shared = (is_observed @ is_observed[block].T).astype(np.intp)  # integers, so every order of addition is exact
    distances *= kernel.compute_roots(n_columns / np.maximum(np.arange(n_columns + 1), 1), p)[n_shared]
    mean_distances = sum_in_order(distances, axis=0) / np.count_nonzero(n_shared, axis=0)
    np.copyto(distances, mean_distances, where=n_shared == 0)


def compute_silhouettes(
    sample: Table, space: Space, labelings: list[np.ndarray], thread_pool: ThreadPool
) -> list[tuple[float, float]]:
    """Return `summarize_scores` for each labeling of `sample`. The distances are computed once for all of them."""
    scorers = [SilhouetteScorer(labels) for labels in labelings]
    values = space.create_reader(sample).gather_rows(np.arange(sample.n_rows, dtype=np.int32))
    is_dense = sample.sparse is None
    is_observed = (~np.isnan(values)).astype(np.float32) if is_dense and np.isnan(values).any() else None
    n_coordinates = space.embed_values(values[:1]).shape[1] if is_dense else 0
    row_cost = max(sample.n_rows, n_coordinates // COORDINATES_PER_DISTANCE)
    block_rows = max(MIN_BLOCK_ROWS, MAX_BLOCK_DISTANCES // row_cost)
    for start in range(0, sample.n_rows, block_rows):
        block = slice(start, start + block_rows)
        distances = Predictor(sample.schema, space, space.embed_values(values[block])).transform(sample, thread_pool)
        if is_observed is not None:
            rescale_partial_distances(distances, is_observed, block, space.p)
        for scorer in scorers:
            if len(scorer.cluster_sizes) > 1:
                scorer.score_block(distances, block)
    return [scorer.summarize_scores() for scorer in scorers]
