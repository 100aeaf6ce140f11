"""A shard of sparse rows. The values of its rows, its centers and its means are each a `CsrMatrix`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import ThreadPool, kernel
from .._core.sparse.csr_matrix import CsrMatrix
from ..spaces.numeric import Space
from .row_order import RankedRows, merge_farthest_rows
from .shard import Shard

CANDIDATES_PER_REQUESTED_ROW = 8
CANDIDATE_BLOCK_ROWS = 1 << 14  # each has a Python object as its sort key


def sum_sparse_groups(
    reader: Any, labels: np.ndarray, k: int, sum_layout: kernel.SumLayout, thread_pool: ThreadPool
) -> Any:
    """Return the exact sums of valid rows for the given labels, which `compute_means` accepts."""
    packed_rows = kernel.UnpackedSparseRows(reader)
    packed_rows.validate(np.inf, thread_pool)
    labeling = kernel.SparseLabeling(packed_rows, sum_layout, k, thread_pool)
    labeling.labels[:] = labels
    labeling.finish_assignment()
    return labeling.sums.accumulators


class SparseShard(Shard):
    reader: kernel.SparseRowReader
    packed_rows: kernel.UnpackedSparseRows
    labeling: kernel.SparseLabeling  # type: ignore[assignment]

    @staticmethod
    def create_zero_row(n_values: int) -> Any:
        return CsrMatrix.from_row(np.empty(0, np.int32), np.empty(0), n_values)

    def find_farthest_rows(self, centers: kernel.Centers, n_requested: int) -> RankedRows:
        """A few of the farthest rows give a lower limit, so that only ties and duplicates are gathered after them."""
        assert self.table.sparse is not None
        distances = kernel.compute_row_distances(self.reader, centers, self.labeling.labels, self.thread_pool)
        if self.weights is not None:
            distances[self.weights == 0] = -1

        def gather_candidates(row_indices: np.ndarray, min_distance: float) -> RankedRows:
            row_indices = row_indices[distances[row_indices] >= min_distance].astype(np.int32)
            return distances[row_indices], self.reader.gather_rows(row_indices)

        n_candidates = min(CANDIDATES_PER_REQUESTED_ROW * n_requested, len(distances))
        candidates = gather_candidates(distances.argpartition(-n_candidates)[-n_candidates:], 0)
        farthest = merge_farthest_rows(n_requested, candidates)
        for first_row, block in self.table.sparse.iterate_blocks(CANDIDATE_BLOCK_ROWS):
            min_distance = farthest[0][-1] if len(farthest[0]) == n_requested else 0
            candidates = gather_candidates(first_row + np.arange(len(block)), min_distance)
            if len(candidates[0]):
                farthest = merge_farthest_rows(n_requested, farthest, candidates)
        return farthest

    def relocate_rows(
        self, centers: kernel.Centers, distances: np.ndarray, values: Any, target_clusters: np.ndarray
    ) -> Any:
        """Rows with equal 64-bit hashes count as equal."""
        hashes = kernel.compute_row_hashes(self.reader, self.thread_pool)
        selected_hashes = kernel.compute_row_hashes(kernel.SparseRowReader(values), self.thread_pool)
        permutation = np.argsort(selected_hashes)
        ranks = permutation[selected_hashes[permutation].searchsorted(hashes) % len(permutation)]
        is_selected = selected_hashes[ranks] == hashes
        if self.weights is not None:
            is_selected &= self.weights > 0
        self.labeling.labels[is_selected] = target_clusters[ranks[is_selected]]
        self.labeling.finish_assignment()
        return self.labeling.sums.accumulators

    def sum_groups(self, labels: np.ndarray, k: int, sum_layout: kernel.SumLayout) -> Any:
        return sum_sparse_groups(self.reader, labels, k, sum_layout, self.thread_pool)

    def _choose_cache_format(self) -> kernel.CacheFormat:
        return kernel.CacheFormat.NO_CACHE

    def _pack_rows(self, space: Space) -> tuple[float, int] | None:
        self.packed_rows = kernel.UnpackedSparseRows(self.reader)
        return self.packed_rows.validate(space.max_magnitude, self.thread_pool)

    def _create_assigner(self, centers: kernel.Centers, sum_layout: kernel.SumLayout) -> None:
        self.labeling = kernel.SparseLabeling(self.packed_rows, sum_layout, centers.k, self.thread_pool)
        self.assigner = kernel.SparseAssigner(self.packed_rows, centers.k, self.labeling, self.thread_pool)
