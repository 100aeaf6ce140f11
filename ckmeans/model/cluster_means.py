"""The exact means of clusters whose labels are given."""

from __future__ import annotations

from collections.abc import Callable
from operator import add

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..datasets.shard import Shard

LabelSource = Callable[[Shard], np.ndarray]  # gives an int32 label from 0 to k − 1 for each row of a shard


def compute_cluster_means(dataset: Dataset, k: int, get_labels: LabelSource) -> np.ndarray:
    """Return the means as points of the dataset's space."""
    sum_layout, thread_pool = dataset.sum_layout, dataset.thread_pool
    cluster_sums = dataset.map_reduce(add, _compute_shard_cluster_sums, k, get_labels, sum_layout)
    means, weight_sums = kernel.compute_means(sum_layout, cluster_sums, thread_pool)
    return dataset.space.to_euclidean().compute_centers(means, weight_sums, thread_pool)


def _compute_shard_cluster_sums(
    shard: Shard, k: int, get_labels: LabelSource, sum_layout: kernel.SumLayout
) -> np.ndarray:
    return shard.sum_groups(get_labels(shard), k, sum_layout)
