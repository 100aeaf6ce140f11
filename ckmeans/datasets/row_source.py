"""The rows over which column statistics are computed: a whole dataset, or its rows within limits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._core import ThreadPool
from ..input import Schema
from ..spaces.scaled import ScaledSpace
from .base import Result
from .shard import Shard


class RowSource(Protocol):
    """The part of `Dataset` that needs no state in the shards."""

    schema: Schema
    n_rows: int
    thread_pool: ThreadPool

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result: ...


class InlierRows:
    """A dataset in which a row has weight 0 if it is outside `limits`, a (minimum, maximum) per axis of `space`."""

    def __init__(self, dataset: RowSource, space: ScaledSpace, limits: np.ndarray) -> None:
        self.dataset = dataset
        self.space = space
        self.limits = limits
        self.schema = dataset.schema
        self.n_rows = dataset.n_rows
        self.thread_pool = dataset.thread_pool

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        return self.dataset.map_reduce(merge, _apply_to_inliers, self.space, self.limits, function, *args)


def _apply_to_inliers(
    shard: Shard, space: ScaledSpace, limits: np.ndarray, function: Callable[..., Result], *args: Any
) -> Result:
    table = shard.table
    weights = np.ones(table.n_rows) if shard.weights is None else shard.weights.copy()
    columns = (column for block in space.get_numeric_blocks(table) for column in block.T)
    for column, (minimum, maximum) in zip(columns, limits, strict=True):
        values = column.astype(np.float64, copy=False)
        weights[(values < minimum) | (values > maximum)] = 0
    return function(Shard(table, weights, shard.thread_pool, shard.first_row), *args)
