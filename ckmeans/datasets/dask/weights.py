"""Validates `sample_weight` for a Dask collection, and splits it into the same partitions as the rows."""

from __future__ import annotations

import math
from typing import Any

import dask
import dask.array as da
import numpy as np

from ...input.weights import (
    check_weights,
    convert_weights,
    find_invalid_weight,
    raise_weight_shape_mismatch,
    read_weights,
)
from .partitions import Partitions


def partition_with_weights(X: Any, sample_weight: Any) -> tuple[Partitions, list[Any]]:
    """Return the partitions of X, and for each its delayed weights or None. Dask weights stay off the client."""
    if sample_weight is None:
        partitions = Partitions(X)
        return partitions, [None] * len(partitions)
    if not isinstance(X, da.Array):
        from .expressions import is_aligned_series, zip_partitions

        if is_aligned_series(X, sample_weight):
            return split_pairs(Partitions(zip_partitions(X, sample_weight)))
    if not is_scalar(sample_weight):
        check_row_order("X", X)
        check_row_order("sample_weight", sample_weight)
    partitions = Partitions(X)
    return partitions, split_by_position(sample_weight, partitions)


def is_scalar(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "ndim", None) == 0


def check_row_order(name: str, values: Any) -> None:
    """Raise if `values` is a Dask frame or series whose rows have no fixed positions."""
    if not dask.is_dask_collection(values) or isinstance(values, da.Array):
        return
    from .expressions import has_unordered_shuffle

    if has_unordered_shuffle(values):
        raise ValueError(
            f"sample_weight cannot be matched to the rows of X by position: {name} is the result of a shuffle "
            "(set_index, merge or sort_values), which orders rows differently each time that it is computed. "
            'Take both from one frame, as in X=frame[columns] and sample_weight=frame["weight"], or call persist() on '
            "the frame before you derive them."
        )


def split_pairs(pairs: Partitions) -> tuple[Partitions, list[Any]]:
    """`pairs` holds (rows, weights). A graph that needs both computes each pair once, so they have the same order."""
    partitions = pairs.select_item(0)
    weights = read_dask_weights(pairs.select_item(1))
    partitions.lengths = weights.chunks[0]
    return partitions, list(weights.to_delayed(optimize_graph=False))


def split_by_position(sample_weight: Any, partitions: Partitions) -> list[Any]:
    lengths = tuple(partitions.compute_lengths())
    n_rows = sum(lengths)
    if is_scalar(sample_weight):
        weights = da.ones(n_rows, chunks=(lengths,)) * read_weights(sample_weight, 1)
    elif dask.is_dask_collection(sample_weight):
        if sample_weight.ndim != 1:
            shape = tuple(size if isinstance(size, int) else math.nan for size in sample_weight.shape)
            raise_weight_shape_mismatch(shape, n_rows)
        weights = read_dask_weights(Partitions(sample_weight), n_rows).rechunk((lengths,))
    else:
        weights = da.from_array(read_weights(sample_weight, n_rows), chunks=(lengths,), name=False)
    return list(weights.to_delayed(optimize_graph=False))


def read_dask_weights(partitions: Partitions, n_rows: int | None = None) -> da.Array:
    """Validate the weights in one pass, and return them as a lazy float64 array."""
    lengths, local_indices, values = zip(*partitions.compute(summarize_weights), strict=True)
    partitions.lengths = lengths
    if n_rows is not None and sum(lengths) != n_rows:
        raise_weight_shape_mismatch((sum(lengths),), n_rows)
    row_offsets = partitions.compute_row_offsets()
    row_indices = np.concatenate([offset + indices for offset, indices in zip(row_offsets, local_indices, strict=True)])
    if len(row_indices):  # the caller reports a table without rows
        check_weights(np.concatenate(values), row_indices.tolist())
    return partitions.map_to_array("weights", lambda partition, _: convert_partition_weights(partition), np.float64)


def convert_partition_weights(partition: Any) -> np.ndarray:
    """Convert to float64. Masked weights become NaN."""
    weights = convert_weights(np.asarray(partition))
    return np.where(np.ma.getmaskarray(partition), np.nan, weights) if np.ma.isMaskedArray(partition) else weights


def summarize_weights(partition: Any) -> tuple[int, np.ndarray, np.ndarray]:
    """A partition's length, and the indices and values of its first invalid weight, if any, and of its largest."""
    weights = convert_partition_weights(partition)
    indices = np.array([find_invalid_weight(weights), weights.argmax()] if len(weights) else [], np.intp)
    return len(weights), indices, weights[indices]
