"""Measures the clusters of a fit in a space that does not depend on them, so that fits can be compared."""

from __future__ import annotations

from functools import partial
from operator import add

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..datasets.predictor import Predictor
from ..datasets.shard import Shard
from ..spaces.numeric import Space
from ..utils.exact import ExactSumArray
from .cluster_means import LabelSource, compute_cluster_means


def fit_scorer(
    dataset: Dataset, predictor: Predictor, space: Space, labels: np.ndarray | None = None
) -> tuple[Predictor, ExactSumArray]:
    """Return the means of the predictor's clusters in `space`, which becomes the dataset's, and each one's loss.

    For a dataset of one shard, `labels` can replace the nearest centers.
    """
    space = space.to_euclidean()
    dataset.set_space(space, 1)
    get_labels = partial(_get_shard_labels, predictor, labels)
    scorer = Predictor(dataset.schema, space, compute_cluster_means(dataset, len(predictor.points), get_labels))
    return scorer, dataset.map_reduce(add, _compute_shard_cluster_losses, get_labels, scorer)


def _get_shard_labels(predictor: Predictor, labels: np.ndarray | None, shard: Shard) -> np.ndarray:
    """A blank row has weight 0, but the core needs a valid index for it."""
    labels = predictor.predict(shard.table, shard.thread_pool) if labels is None else labels.copy()
    return np.maximum(labels, 0, out=labels)


def _compute_shard_cluster_losses(shard: Shard, get_labels: LabelSource, scorer: Predictor) -> ExactSumArray:
    thread_pool = shard.thread_pool
    centers = scorer.get_centers(thread_pool)
    return ExactSumArray(kernel.compute_cluster_losses(shard.reader, centers, get_labels(shard), thread_pool))
