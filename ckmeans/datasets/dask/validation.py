"""The checks of a Dask collection and of the parameters that need no pass over its rows."""

from __future__ import annotations

from typing import Any, NoReturn

import dask.array as da
import numpy as np

from ...input import Schema, read_with_schema
from ...input.arrays import is_sparse
from ...input.errors import MAX_SPARSE_COLUMNS, check_shape
from ...utils.config import FitConfig, is_auto


def check_collection(X: Any, schema: Schema | None = None) -> Any:
    """Validate the shape of X, and its columns if `schema` is given. Return X with a known number of columns."""
    is_array = isinstance(X, da.Array)
    if is_array and np.isnan(X.shape[1:]).any():
        X = X.copy().compute_chunk_sizes()
    shape: Any = X.shape if is_array else (np.nan, X._meta.shape[1] if X.ndim == 2 else 1)
    check_shape(shape, max_columns=MAX_SPARSE_COLUMNS)  # each dense partition is checked against its own limit
    if schema is not None:
        if is_array and is_sparse(X._meta):
            empty_partition = type(X._meta)((0, X.shape[1]))
        else:
            empty_partition = np.empty((0, X.shape[1])) if is_array else X._meta
        read_with_schema(empty_partition, schema, is_partition=True)
    return X


def check_fit_config(X: Any, config: FitConfig) -> None:
    """p = 1 passes if X has one column, or if `feature_weights` may exclude the others."""
    if config.p != 2:
        may_be_one_column = X.ndim != 2 or not X.shape[1] > 1 or config.feature_weights is not None
        if not (config.p == 1 and is_auto(config.init) and may_be_one_column):
            raise_unsupported_exponent(config.p)
    if callable(config.init):
        raise ValueError(
            "A callable init needs all rows in memory. Call it on a sample of X, and pass the result as init."
        )


def raise_unsupported_exponent(p: float) -> NoReturn:
    raise ValueError(
        f"p={p:g} is not supported for a Dask collection: for p != 2 a center cannot be computed from per-partition "
        'sums. The exception is p=1 with init="auto" on one numeric column. Use p=2, or pass X in memory or as a '
        "memory-mapped file."
    )
