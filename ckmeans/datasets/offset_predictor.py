"""Prediction with an offset for each cluster, which is added to the reference distance."""

from __future__ import annotations

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from ..input.arrays import check_dense
from .predictor import Predictor
from .shard import check_row_count


class OffsetPredictor(Predictor):
    """A view of `base` that labels each row with its cheapest cluster."""

    def __init__(self, base: Predictor, offsets: np.ndarray) -> None:
        super().__init__(base.schema, base.space, base.points, base.scorer, base.allow_missing)
        self.base = base
        self.offsets = offsets

    def __reduce__(self) -> tuple:
        return OffsetPredictor, (self.base, self.offsets)

    def get_centers(self, thread_pool: ThreadPool, is_sparse: bool = False) -> kernel.Centers:
        return self.base.get_centers(thread_pool, is_sparse)

    def _find_labels(self, table: Table, thread_pool: ThreadPool) -> np.ndarray | None:
        check_dense(table.sparse, "KMeansConstrained")
        check_row_count(table.n_rows)
        row_indices = np.arange(table.n_rows, dtype=np.int32)
        scan = kernel.OffsetScan(self.space.create_reader(table), row_indices, len(self.points), thread_pool)
        is_valid = scan.find_cheapest_clusters(self.get_centers(thread_pool), self.offsets, self.space.max_magnitude)
        return scan.labels if is_valid else None
