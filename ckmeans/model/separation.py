"""Measures whether the density of the rows has a valley between each two clusters.

The rows of two clusters are projected on the line through their means, which lie at 0 and 1. Rows are then counted
with a triangular kernel, near each mean and between them. The depth of the valley is the difference of the counts in
standard errors. A cut through a single cluster has no valley, whether that cluster is skewed, flat or elongated.
"""

from __future__ import annotations

from math import ceil, fsum, inf, nan
from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..datasets.local import LocalDataset
from .cluster_means import compute_cluster_means

# The constants come from the choosing_k benchmark.
KERNEL_POSITIONS = np.array([0, 0.35, 0.5, 0.65, 1])
KERNEL_RADIUS = 0.25
VARIANCE_PER_COUNT = 2 / 3  # of a Poisson count under a triangular kernel
MIN_DEPTH = 1.0  # two clusters with a deeper valley are separated
# A smaller cluster may be a few scattered outliers, so it need not be separated.
MIN_CLUSTER_ROWS = 3
MIN_CLUSTER_FRACTION = 0.005


class Separation(NamedTuple):
    depth: float  # of the shallowest valley between two clusters that are not small; NaN without two such clusters
    n_separated: int  # the clusters that are separated from all others that are not small
    silhouette: float  # the mean, with distances to cluster means in place of mean distances to rows
    loss: float  # the sum of squared distances to the cluster means
    n_clusters: int  # that have a row


def get_min_cluster_size(n_rows: int) -> int:
    """Return the size of the smallest cluster that is not small."""
    return max(MIN_CLUSTER_ROWS, ceil(MIN_CLUSTER_FRACTION * n_rows))


def measure_separation(sample: LocalDataset, labels: np.ndarray, observations_per_row: float) -> Separation:
    """The space of `sample` must have p = 2. `observations_per_row` is below 1 if rows were drawn repeatedly."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    distances = compute_distances_to_means(sample, labels.astype(np.int32), len(sizes))
    rows = np.arange(len(labels))
    own_distances = distances[rows, labels]
    loss = fsum(own_distances.tolist())
    if len(sizes) == 1:
        return Separation(nan, 0, 0, loss, 1)

    depths = compute_valley_depths(distances, labels, sizes, observations_per_row)
    is_large = sizes >= get_min_cluster_size(len(labels))
    min_depths = depths[:, is_large].min(axis=1, initial=inf)
    distances[rows, labels] = inf
    other_distances = distances.min(axis=1)
    ratios = own_distances / np.maximum(np.maximum(own_distances, other_distances), np.finfo(float).tiny)
    return Separation(
        depth=float(min_depths[is_large].min()) if np.count_nonzero(is_large) > 1 else nan,
        n_separated=int(np.count_nonzero((min_depths > MIN_DEPTH) & (sizes >= MIN_CLUSTER_ROWS))),
        silhouette=1 - fsum(np.sqrt(ratios).tolist()) / len(labels),
        loss=loss,
        n_clusters=len(sizes),
    )


def compute_distances_to_means(sample: LocalDataset, labels: np.ndarray, k: int) -> np.ndarray:
    """Return squared Euclidean distances."""
    reader, thread_pool = sample.shard.reader, sample.thread_pool
    means = compute_cluster_means(sample, k, lambda _: labels)
    centers = sample.space.to_euclidean().create_centers_for(sample.is_sparse, means, thread_pool)
    distances = kernel.compute_pairwise_distances(reader, centers, False, inf, thread_pool)
    assert distances is not None  # `set_space` has validated the rows
    return distances


def compute_valley_depths(
    distances: np.ndarray, labels: np.ndarray, sizes: np.ndarray, observations_per_row: float
) -> np.ndarray:
    """Return the depth for each pair of clusters, and infinity on the diagonal.

    The difference of a row's squared distances to two means is an affine function of its projection. Along axis 0 NumPy
    adds rows sequentially, so the order of addition does not depend on the CPU.
    """
    k = len(sizes)
    blocks = np.split(distances[np.argsort(labels, kind="stable")], np.cumsum(sizes)[:-1])
    mean_distances = np.array([block.sum(axis=0) for block in blocks]) / sizes[:, None]
    origins = mean_distances.diagonal()[:, None] - mean_distances  # [a, b]: that difference at the mean of cluster a
    lengths = -(origins + origins.T)
    lengths[lengths <= 0] = inf
    counts = np.empty((k, k, len(KERNEL_POSITIONS)))
    for cluster, block in enumerate(blocks):
        # Each row is measured against the mean of the other rows. In many dimensions, its own contribution to the
        # mean would create a valley in any data.
        size = sizes[cluster] * observations_per_row
        leave_one_out_factor = size / (size - 1) if size >= 2 else 1
        own_distances = block[:, cluster, None] * (leave_one_out_factor * leave_one_out_factor)
        positions = (own_distances - block - origins[cluster]) / lengths[cluster]
        kernel_weights = np.maximum(1 - np.abs(positions[:, :, None] - KERNEL_POSITIONS) / KERNEL_RADIUS, 0)
        counts[cluster] = kernel_weights.sum(axis=0)
    counts = (counts + counts.transpose(1, 0, 2)[:, :, ::-1]) * observations_per_row
    peaks = np.minimum(counts[:, :, 0], counts[:, :, -1])
    valleys = counts[:, :, 1:-1].min(axis=2)
    depths = (peaks - valleys) / np.sqrt((peaks + valleys) * VARIANCE_PER_COUNT + 1)
    depths[np.isinf(lengths)] = 0
    np.fill_diagonal(depths, inf)
    return depths
