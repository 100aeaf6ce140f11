"""Operations on the query plan of a Dask frame. This module imports pandas, so it is imported only for frames.

A shuffle (`set_index`, `merge`, `sort_values`) orders a partition's rows differently each time that it is computed.
Two collections therefore have matching rows only if they are part of one query plan, in which they share the shuffle.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar
from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Elemwise, Tail, _DelayedExpr, are_co_aligned
from dask.dataframe.dask_expr._merge import HashJoinP2P
from dask.dataframe.dask_expr._shuffle import DiskShuffle, P2PShuffle
from dask.task_spec import Task

UNORDERED_SHUFFLES = (DiskShuffle, P2PShuffle, HashJoinP2P)  # unlike the "tasks" method, they append rows on arrival


class SharedValue(_DelayedExpr):
    """A delayed operand of an `Elemwise` expression. It is sent to each worker once, not with each task."""

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        """The optimizer pushes `tail` down to every operand, including one that has no rows."""
        return self if isinstance(parent, Tail) else None


class MapRows(Elemwise):
    """``function(partition, index)``, which returns an array with one element for each row, as a series.

    `map_partitions` is not `Elemwise`. For ``frame.assign(name=series).head()``, the optimizer would select the rows of
    a sorted `frame` without a shuffle and those of `series` with one, and rows with equal keys would not match.
    """

    _parameters: ClassVar[list[str]] = ["frame", "function", "result_dtype"]

    @cached_property
    def _meta(self) -> pd.Series:
        return pd.Series(index=self.frame._meta.index, dtype=self.result_dtype)

    def _task(self, name: Any, index: int) -> Task:
        function = self._blockwise_arg(self.function, index)
        return Task(name, compute_series, function, self._blockwise_arg(self.frame, index), index)


def compute_series(function: Callable[..., np.ndarray], partition: pd.DataFrame, index: int) -> pd.Series:
    return pd.Series(function(partition, index), partition.index, copy=False)


def map_to_series(frame: dd.DataFrame, function: Callable[..., np.ndarray], dtype: type) -> dd.Series:
    """A lazy series with the index of `frame`, whose partitions have the values ``function(partition, index)``."""
    delayed_function = dask.delayed(function, name=f"ckmeans-function-{uuid4().hex}", traverse=False)
    return new_collection(MapRows(frame.expr, SharedValue(delayed_function), dtype))


def is_aligned_series(frame: dd.DataFrame, values: Any) -> bool:
    """Return whether `values` is a series that is derived from the same partitions as `frame`."""
    if not isinstance(values, dd.Series) or values.npartitions != frame.npartitions:
        return False
    return are_co_aligned(frame.expr, values.expr)


def has_unordered_shuffle(collection: Any) -> bool:
    plan = collection.expr.simplify().lower_completely()
    return any(isinstance(expression, UNORDERED_SHUFFLES) for expression in plan.walk())


def zip_partitions(frame: dd.DataFrame, series: dd.Series) -> Any:
    """Return a collection whose partitions are the tuples (partition of `frame`, partition of `series`)."""
    options = {"enforce_metadata": False, "transform_divisions": False, "align_dataframes": False}
    return frame.map_partitions(pair_partitions, series, meta=frame._meta, **options)


def pair_partitions(partition: Any, weights: Any) -> tuple[Any, Any]:
    if len(weights) != len(partition):
        raise ValueError(
            f"A partition of X has {len(partition)} rows, but that of sample_weight has {len(weights)}. "
            "Apply the same row filters to both."
        )
    return partition, weights
