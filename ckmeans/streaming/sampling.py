"""Reduces rows to a weighted sample, where their means would not do: for levels, gaps, scales, or p other than 2.

A row is kept with probability weight / threshold, and then has the weight of the threshold. So every sum over the
sample is unbiased, also when the sample is sampled again.
"""

from __future__ import annotations

from operator import add

import numpy as np

from ..datasets.base import Dataset
from ..datasets.gather import gather_rows
from ..datasets.predictor import Predictor
from ..datasets.shard import Shard
from ..input import Table
from ..model.result import FitResult
from ..seeding.local_search import SPARSE_ROW_COORDINATES
from ..utils.exact import compute_rounded_sum
from ..utils.rng import RandomStream
from .rows import Rows

# The size of the sample. Suite: mini_batch.
ROWS_PER_CENTER = 256
MIN_SAMPLE_ROWS = 1 << 13
MAX_SAMPLE_VALUES = 1 << 22  # yields to MIN_ROWS_PER_CENTER
MIN_ROWS_PER_CENTER = 64
CHUNK_ROWS = 1 << 16


def choose_sample_size(predictor: Predictor) -> int:
    k = len(predictor.points)
    n_columns = predictor.schema.n_columns if isinstance(predictor.points, np.ndarray) else SPARSE_ROW_COORDINATES
    n_rows = min(max(ROWS_PER_CENTER * k, MIN_SAMPLE_ROWS), MAX_SAMPLE_VALUES // n_columns)
    return max(n_rows, MIN_ROWS_PER_CENTER * k)


def compute_thresholds(cluster_weights: np.ndarray, size: int) -> np.ndarray:
    """Half of the sample is shared by weight, and half equally, so that small, far clusters stay in it."""
    shares = (cluster_weights / compute_rounded_sum(cluster_weights) + 1 / len(cluster_weights)) / 2
    return cluster_weights / (size * shares)


def draw_rows(weights: np.ndarray, thresholds: np.ndarray, rng: RandomStream) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the weights of the sample. Each row has its own entry in `thresholds`."""
    indices = np.flatnonzero(rng.uniform(len(weights)) * thresholds < weights)
    return indices, np.maximum(weights[indices], thresholds[indices])


def match_cluster_weights(weights: np.ndarray, labels: np.ndarray, cluster_weights: np.ndarray) -> np.ndarray:
    """Scale the `weights` of a sample so that each cluster has its true total."""
    return weights * (cluster_weights[labels] / np.bincount(labels, weights)[labels])


def sample_rows(rows: Rows, k: int, size: int, rng: RandomStream) -> Rows:
    cluster_weights = np.bincount(rows.labels, rows.weights, k)
    indices, weights = draw_rows(rows.weights, compute_thresholds(cluster_weights, size)[rows.labels], rng)
    sample = rows.select(indices)
    weights = match_cluster_weights(weights, sample.labels, cluster_weights)
    return sample._replace(weights=weights, losses=sample.losses * (weights / sample.weights))


def sample_dataset(dataset: Dataset, result: FitResult, size: int) -> tuple[Table, np.ndarray, np.ndarray]:
    """Return the rows, weights and labels of a sample of the dataset of a fit. It does not depend on the shards."""
    thresholds = compute_thresholds(result.cluster_weights, size)
    parts = dataset.map_reduce(add, _draw_shard_rows, result._replace(labels=None), thresholds)
    indices, weights, labels = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(indices)
    weights = match_cluster_weights(weights[order], labels[order], result.cluster_weights)
    return gather_rows(dataset, indices[order]), weights, labels[order]


def _draw_shard_rows(shard: Shard, result: FitResult, thresholds: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    all_labels = result.predictor.predict(shard.table, shard.thread_pool)
    rng = RandomStream(result.seed)
    rng.bit_generator.advance(shard.first_row)
    parts: list[tuple[np.ndarray, ...]] = []
    for start in range(0, len(all_labels), CHUNK_ROWS):
        labels = all_labels[start : start + CHUNK_ROWS]
        weights = np.ones(len(labels)) if shard.weights is None else shard.weights[start : start + CHUNK_ROWS]
        indices, weights = draw_rows(np.where(labels < 0, 0, weights), thresholds[labels], rng)
        parts.append((indices + np.int64(shard.first_row + start), weights, labels[indices]))
    return parts
