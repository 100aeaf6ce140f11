"""Labels, distances to the centers and loss for the rows of a Dask collection, computed per partition."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ...input import read_with_schema
from ...input.errors import MAX_SPARSE_COLUMNS, check_shape
from ...utils.threads import create_thread_pool
from ..predictor import Predictor
from .partitions import Partitions, count_rows
from .validation import check_collection
from .weights import partition_with_weights

EMPTY_LABELS = np.empty(0, np.int32)


def predict(predictor: Predictor, X: Any, n_threads: int | None) -> Any:
    """Return an array for an array. For a frame, return a series, whose rows stay aligned with it after a shuffle."""
    X = check_collection(X, predictor.schema)
    function = partial(apply_to_partition, Predictor.predict, predictor, n_threads, EMPTY_LABELS)
    if isinstance(X, da.Array):
        partitions = Partitions(X)
        return partitions.map_to_array("predict", partial(function, partitions.get_row_offsets()), np.int32)
    from .expressions import map_to_series

    return map_to_series(X, partial(function, None), np.int32)


def map_rows(
    task_name: str,
    method: Callable[..., np.ndarray],
    empty_result: np.ndarray,
    predictor: Predictor,
    X: Any,
    n_threads: int | None,
) -> da.Array:
    """Apply a `method` of `predictor` lazily. `empty_result` is its result for 0 rows."""
    partitions = Partitions(check_collection(X, predictor.schema))
    function = partial(apply_to_partition, method, predictor, n_threads, empty_result, partitions.get_row_offsets())
    return partitions.map_to_array(task_name, function, empty_result.dtype, empty_result.shape[1:])


def recompute_labels(
    predictor: Predictor, partitions: Partitions, checksums: Mapping[int, int], n_threads: int | None
) -> da.Array:
    """Return a fit's labels as a lazy array. `checksums` has that of each non-empty partition's labels in the fit."""
    row_offsets = partitions.compute_row_offsets()
    function = partial(apply_to_partition, Predictor.predict, predictor, n_threads, EMPTY_LABELS, row_offsets)
    return partitions.map_to_array("labels", partial(predict_and_verify, function, checksums), np.int32)


def compute_checksum(labels: np.ndarray) -> int:
    return zlib.crc32(labels.astype("<i4", copy=False).data)


def predict_and_verify(
    predict_partition: Callable[..., np.ndarray], checksums: Mapping[int, int], partition: Any, index: int
) -> np.ndarray:
    labels = predict_partition(partition, index)
    if compute_checksum(labels) != checksums.get(index, compute_checksum(EMPTY_LABELS)):
        raise RuntimeError(
            f"labels_ is not available: partition {index} of X now has its rows in another order than in the fit, or "
            "has other rows. A shuffle (set_index, merge or sort_values) has that effect. Use "
            "frame.assign(cluster=model.predict(frame)), or call persist() on X before the fit."
        )
    return labels


def apply_to_partition(
    method: Callable[..., np.ndarray],
    predictor: Predictor,
    n_threads: int | None,
    empty_result: np.ndarray,
    row_offsets: Sequence[int] | None,
    partition: Any,
    index: int,
) -> np.ndarray:
    """Apply a `method` of `predictor`. `empty_result` is its result for 0 rows."""
    if not count_rows(partition):
        return empty_result
    first_row = row_offsets[index] if row_offsets else 0
    try:
        with create_thread_pool(n_threads) as thread_pool:
            return method(predictor, read_with_schema(partition, predictor.schema), thread_pool, first_row)
    except ValueError as error:
        if row_offsets:
            raise
        # A global row index would make each partition's task depend on all earlier partitions.
        raise ValueError(f"In partition {index}, with row indices relative to the partition: {error}") from None


def compute_loss(predictor: Predictor, X: Any, sample_weight: Any, n_threads: int | None) -> int:
    """The exact loss, as a fixed-point integer."""
    partitions, weights = partition_with_weights(check_collection(X, predictor.schema), sample_weight)
    function = partial(compute_partition_loss, predictor, n_threads)
    results = partitions.compute(function, {index: (weights[index],) for index in range(len(partitions))})
    lengths, losses = zip(*results, strict=True)
    partitions.lengths = lengths
    check_shape((sum(lengths), predictor.schema.n_columns), max_columns=MAX_SPARSE_COLUMNS)
    if None in losses:
        # The row offsets are known now. Repeat the first invalid partition, which raises with the global row index.
        index = losses.index(None)
        partitions.compute(function, {index: (weights[index], partitions.compute_row_offsets()[index])})
    return sum(losses)


def compute_partition_loss(
    predictor: Predictor, n_threads: int | None, partition: Any, weights: Any, first_row: int | None = None
) -> tuple[int, int | None]:
    """A partition's length and loss. If `first_row` is None, invalid data gives a loss of None instead of an error."""
    if not count_rows(partition):
        return 0, 0
    try:
        with create_thread_pool(n_threads) as thread_pool:
            table = read_with_schema(partition, predictor.schema)
            weights = None if weights is None else np.ascontiguousarray(weights)
            return table.n_rows, predictor.compute_loss(table, weights, thread_pool, first_row or 0)
    except ValueError:
        if first_row is None:
            return count_rows(partition), None
        raise
