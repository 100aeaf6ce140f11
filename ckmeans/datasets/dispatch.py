"""Dispatches fitting and prediction to the local or the Dask implementation, by the type of X."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._core import ThreadPool
from ..input import Table, read_table, read_weights, read_with_schema
from ..utils.config import FitConfig
from ..utils.exact import round_to_float
from ..utils.threads import create_thread_pool
from .base import Dataset
from .local import LocalDataset
from .predictor import Predictor


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask array, frame or series. The type is inspected, as a column can have any name."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "ndim")


def read_fit_table(config: FitConfig, X: Any, is_partition: bool = False) -> Table:
    if config.fitted_predictor is None:
        return read_table(
            X, config.categorical, config.feature_weights, is_partition=is_partition, allow_missing=config.allow_missing
        )
    from ..input.new_levels import read_with_new_levels

    return read_with_new_levels(X, config.fitted_predictor.schema, config.allow_missing, is_partition=is_partition)


def open_dataset(X: Any, sample_weight: Any, config: FitConfig) -> Dataset:
    if is_dask(X):
        from . import dask

        return dask.DaskDataset(X, sample_weight, config, partial(read_fit_table, config, is_partition=True))
    table = read_fit_table(config, X)
    return LocalDataset(table, read_weights(sample_weight, table.n_rows), create_thread_pool(config.n_threads))


def create_table_thread_pool(table: Table, n_threads: int | None) -> ThreadPool:
    """One row needs one thread, and counting the CPUs would take a fifth of its time."""
    return create_thread_pool(1 if table.n_rows == 1 else n_threads)


def predict(predictor: Predictor, X: Any, n_threads: int | None) -> Any:
    if is_dask(X):
        from . import dask

        return dask.predict(predictor, X, n_threads)
    table = read_with_schema(X, predictor.schema)
    with create_table_thread_pool(table, n_threads) as thread_pool:
        return predictor.predict(table, thread_pool)


def transform(predictor: Predictor, X: Any, n_threads: int | None) -> Any:
    if is_dask(X):
        from . import dask

        empty_result = np.empty((0, len(predictor.points)))
        return dask.map_rows("transform", Predictor.transform, empty_result, predictor, X, n_threads)
    table = read_with_schema(X, predictor.schema)
    with create_table_thread_pool(table, n_threads) as thread_pool:
        return predictor.transform(table, thread_pool)


def find_nearest_centers(predictor: Predictor, X: Any, n_centers: int, n_threads: int | None) -> tuple[Any, Any]:
    from .nearest_centers import NEIGHBOR_DTYPE, find_neighbors

    if is_dask(X):
        from . import dask

        empty_result = np.empty((0, n_centers), NEIGHBOR_DTYPE)
        neighbors = dask.map_rows(
            "neighbors", partial(find_neighbors, n_centers), empty_result, predictor, X, n_threads
        )
        return neighbors["distance"], neighbors["index"]
    table = read_with_schema(X, predictor.schema)
    with create_table_thread_pool(table, n_threads) as thread_pool:
        result = find_neighbors(n_centers, predictor, table, thread_pool)
    return result["distance"].copy(), result["index"].copy()


def compute_loss(predictor: Predictor, X: Any, sample_weight: Any, n_threads: int | None) -> float:
    if is_dask(X):
        from . import dask

        exact_loss = dask.compute_loss(predictor, X, sample_weight, n_threads)
    else:
        table = read_with_schema(X, predictor.schema)
        with create_thread_pool(n_threads) as thread_pool:
            exact_loss = predictor.compute_loss(table, read_weights(sample_weight, table.n_rows), thread_pool)
    return round_to_float(exact_loss) * predictor.space.loss_scale
