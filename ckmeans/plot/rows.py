"""Reads, labels and samples the rows of a plot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..datasets.dispatch import is_dask
from ..datasets.predictor import Predictor
from ..estimators.clusterer import Clusterer
from ..input import Table, read_with_schema
from ..utils.config import check_n_threads
from ..utils.threads import create_thread_pool

CHUNK_ELEMENTS = 1 << 18


def check_arguments(model: Any, X: Any) -> None:
    if not isinstance(model, Clusterer):
        raise TypeError(
            f"model must be an estimator of ckmeans, got {type(model).__name__}. "
            "For a pipeline, pass pipeline[-1] and pipeline[:-1].transform(X)."
        )
    if is_dask(X):
        raise TypeError("X must be in memory for a plot. Pass a sample of the Dask collection, after .compute().")


def label_rows(model: Clusterer, X: Any) -> tuple[Predictor, Table, np.ndarray]:
    """The estimator's fitted model, X as a table, and the predicted labels."""
    check_arguments(model, X)
    predictor = model._get_predictor()
    table = read_with_schema(X, predictor.schema)
    with create_thread_pool(check_n_threads(model.n_threads)) as thread_pool:
        labels = predictor.predict(table, thread_pool)
    if labels.max() < 0:
        raise ValueError("Every value of X is missing, so it has no row to draw.")
    return predictor, table, labels


def sample_row_indices(n_rows: int, max_count: int) -> np.ndarray:
    """The ascending indices of all rows, or of a sample of `max_count` rows with a fixed seed."""
    if n_rows <= max_count:
        return np.arange(n_rows, dtype=np.int32)
    return np.sort(np.random.default_rng(0).choice(n_rows, max_count, replace=False)).astype(np.int32)


def sample_labeled_rows(labels: np.ndarray, max_count: int) -> np.ndarray:
    """Like `sample_row_indices`, without the blank rows."""
    row_indices = np.flatnonzero(labels >= 0).astype(np.int32)
    return row_indices[sample_row_indices(len(row_indices), max_count)]


def split_row_indices(row_indices: np.ndarray, n_dimensions: int) -> Iterator[np.ndarray]:
    """Split `row_indices` into chunks whose rows have about `CHUNK_ELEMENTS` elements in total."""
    chunk_rows = 1 + CHUNK_ELEMENTS // n_dimensions
    return (row_indices[start : start + chunk_rows] for start in range(0, len(row_indices), chunk_rows))
