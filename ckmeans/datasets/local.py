"""A dataset with one shard in this process: an array, a data frame or a memory-mapped file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from .base import Dataset, Result
from .shard import Shard


class LocalDataset(Dataset):
    def __init__(self, table: Table, weights: np.ndarray | None, thread_pool: ThreadPool) -> None:
        super().__init__(table.schema, table.library, table.n_rows, thread_pool, table.sparse is not None)
        self.shard = self.shard_class(table, weights, thread_pool)

    def map_shards(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [function(self.shard, *args)]

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        return function(self.shard, *args)

    def sample_rows(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.shard.sample_rows(self.potentials[0], 0, uniforms)

    def get_local_shard(self) -> Shard:
        return self.shard

    def get_labels(self, centers: kernel.Centers) -> np.ndarray:
        return self.shard.get_labels()
