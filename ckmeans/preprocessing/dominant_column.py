"""Warns of an unscaled data frame in which the units of one column decide the clusters.

The variances are estimates from the centers and from a sample of the rows. They decide no result.
"""

from __future__ import annotations

from operator import add

import numpy as np

from ..datasets.base import Dataset
from ..datasets.shard import Shard
from ..exceptions import warn

MIN_COLUMNS = 3
MAX_VARIANCE_FRACTION = 0.99
# The clusters explain most of a dominant column's variance, so it has over 98% of the variance between them.
MIN_BETWEEN_FRACTION = 0.9
MAX_SAMPLE_ROWS = 4096
MAX_SAMPLE_ELEMENTS = 1 << 19


def compute_variances(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    fractions = weights / (weights.sum() or 1)
    deviations = points - np.einsum("i,ij->j", fractions, points)
    return np.einsum("i,ij,ij->j", fractions, deviations, deviations)


def _sample_shard_rows(shard: Shard, stride: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return [(values, weights)] of the rows whose index in the dataset is a multiple of `stride`."""
    indices = np.arange(-shard.first_row % stride, shard.table.n_rows, stride).astype(np.int32)
    weights = np.ones(len(indices)) if shard.weights is None else shard.weights[indices]
    return [(shard.reader.gather_rows(indices), weights)]


def find_dominant_column(dataset: Dataset, points: np.ndarray, cluster_weights: np.ndarray) -> int | None:
    """Return the position of the column that has nearly all the variance. `points` are the fitted centers."""
    space, schema = dataset.space, dataset.schema
    if space.n_numeric < MIN_COLUMNS or space.factor is not None:  # with feature weights, the user chose the scales
        return None
    between_variances = compute_variances(points, cluster_weights)
    if between_variances.max() <= MIN_BETWEEN_FRACTION * between_variances.sum():
        return None
    sample_size = min(MAX_SAMPLE_ROWS, 2 + MAX_SAMPLE_ELEMENTS // space.n_numeric)
    odd_stride = (dataset.n_rows // sample_size) | 1
    samples = dataset.map_reduce(add, _sample_shard_rows, odd_stride)
    values, weights = map(np.concatenate, zip(*samples, strict=True))
    variances = compute_variances(dataset.fill_missing(values), weights)
    if len(values) < dataset.n_rows:  # the centers reflect the outliers that the sample lacks
        variances = np.maximum(variances, between_variances)
    if variances.max() <= MAX_VARIANCE_FRACTION * variances.sum():
        return None
    positions = space.get_axis_positions(schema)
    return positions[int(variances.argmax())]


def warn_of_dominant_column(column_label: str) -> None:
    warn(
        f"Over {MAX_VARIANCE_FRACTION:.0%} of the variance is in {column_label}, so that column alone decides the "
        "clusters. Pass scale=True to standardize the columns, or scale=False to keep their units with no warning.",
        UserWarning,
    )
