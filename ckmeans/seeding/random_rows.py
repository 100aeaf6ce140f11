"""Random initialization: distinct rows, sampled by weight."""

from __future__ import annotations

import numpy as np

from ..datasets.base import Dataset
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .kmeans_plusplus import add_greedy_centers

MAX_REJECTION_ROUNDS = 8

UniqueRows = dict[bytes, tuple[int, np.ndarray]]  # the bytes of a row → its index and values


def init_random(
    dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter
) -> tuple[np.ndarray, np.ndarray]:
    """Reject duplicate samples. If a few distinct rows hold nearly all the weight, sample the rest by distance."""
    dataset.start_seeding()
    unique_rows: UniqueRows = {}
    for _ in range(MAX_REJECTION_ROUNDS):
        row_indices, values = sample_unique_rows(dataset, rng.uniform(k), unique_rows)
        if len(unique_rows) >= k:
            break
    return add_greedy_centers(dataset, row_indices[:k], values[:k], k, 1, rng, progress)


def sample_unique_rows(
    dataset: Dataset, uniforms: np.ndarray, unique_rows: UniqueRows
) -> tuple[np.ndarray, np.ndarray]:
    """Add new samples to `unique_rows`, and return the indices and values of all its rows in insertion order."""
    row_indices, values = dataset.sample_rows(uniforms)
    for position, row_index in enumerate(row_indices):
        row = values[position : position + 1]
        key = (row + 0.0).tobytes()  # converts −0 to +0
        unique_rows.setdefault(key, (row_index, row))
    unique_indices, rows = zip(*unique_rows.values(), strict=True)
    return np.array(unique_indices), np.concatenate(rows)
