"""The exact cluster sums of sparse rows, in a form that can be pickled and merged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .rank_bitmap import RankBitmap, find_distinct_columns

PADDING = 8  # spare entries, so that the core can read whole vectors
GROWTH_FACTOR = 1.25


@dataclass(eq=False)
class SparseSums:
    """Cluster c has ``counts[c]`` entries from ``starts[c]``, by ascending column, and capacity up to the next start.

    As a dense array of cluster sums, it supports `+`, `copy` and the sum over all clusters.
    """

    starts: np.ndarray
    counts: np.ndarray
    columns: np.ndarray
    bins: np.ndarray  # [bin, entry]
    weight_bins: np.ndarray  # [bin, cluster]

    @classmethod
    def create_empty(cls, k: int, n_bins: int, n_weight_bins: int) -> SparseSums:
        starts, counts = np.zeros(k + 1, np.int64), np.zeros(k, np.int64)
        bins, weight_bins = np.zeros((n_bins, PADDING)), np.zeros((n_weight_bins, k + PADDING))
        return cls(starts, counts, np.zeros(PADDING, np.int32), bins, weight_bins)

    def get_arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.counts, self.columns, self.bins, self.weight_bins

    def reserve(self, required_counts: np.ndarray, max_count: int) -> None:
        """Provide the capacity for `required_counts` entries, or for `max_count` where that is less.

        The arrays grow in place, since a second copy would exceed the memory bound. That invalidates all views of them.
        """
        capacities = self.starts[1:] - self.starts[:-1]
        if (np.minimum(required_counts, max_count) <= capacities).all():
            return
        capacities = np.clip((GROWTH_FACTOR * required_counts).astype(np.int64), capacities, max_count)
        old_starts, old_stride = self.starts, self.bins.shape[1]
        self.starts = np.append(0, np.cumsum(capacities, dtype=np.int64))
        stride = int(self.starts[-1]) + PADDING
        self.columns.resize(stride, refcheck=False)
        self.bins.resize((len(self.bins), stride), refcheck=False)
        _move_ranges(self.columns, old_starts, self.starts, self.counts)
        for index in reversed(range(len(self.bins))):
            _move_ranges(self.bins.ravel(), old_starts + index * old_stride, self.starts + index * stride, self.counts)

    def copy(self) -> SparseSums:
        return _merge_entries(*self._list_entries(), self.weight_bins.copy())

    def __reduce__(self) -> tuple:
        return SparseSums, self.copy().get_arrays()  # without the spare capacity

    def __add__(self, other: SparseSums) -> SparseSums:
        keys, bins = (np.hstack(arrays) for arrays in zip(self._list_entries(), other._list_entries(), strict=True))
        return _merge_entries(keys, bins, self.weight_bins + other.weight_bins)

    def sum(self, axis: int, keepdims: bool) -> SparseSums:
        """Return the sums of all rows as one cluster. The arguments must be 0 and True."""
        ranges = list(map(slice, self.starts.tolist(), (self.starts[:-1] + self.counts).tolist()))
        columns = find_distinct_columns(np.concatenate([self.columns[entries] for entries in ranges]))
        bitmap = RankBitmap.from_members(columns, int(columns.max(initial=0)) + 1)
        totals = np.zeros((len(self.bins), len(columns) + PADDING))
        for entries in ranges:
            slots = bitmap.find_ranks(self.columns[entries])
            for total, values in zip(totals, self.bins, strict=True):
                np.add.at(total, slots, values[entries])
        weight_bins = np.pad(self.weight_bins.sum(axis=1, keepdims=True), ((0, 0), (0, PADDING)))
        starts = np.array([0, len(columns)], np.int64)
        return SparseSums(starts, np.diff(starts), np.pad(columns, (0, PADDING)), totals, weight_bins)

    def _list_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending keys, cluster × 2³² + column, and their bins."""
        offsets = np.cumsum(self.counts, dtype=np.int64) - self.counts
        positions = np.repeat(self.starts[:-1] - offsets, self.counts) + np.arange(self.counts.sum())
        keys = np.repeat(np.arange(len(self.counts), dtype=np.int64) << 32, self.counts) | self.columns[positions]
        return keys, self.bins.take(positions, axis=1)


def _move_ranges(array: np.ndarray, sources: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> None:
    """Move ascending ranges of `array` to `targets`, none of which is below its source."""
    for source, target, count in reversed(np.column_stack([sources[:-1], targets[:-1], counts]).tolist()):
        array[target : target + count] = array[source : source + count]


def _merge_entries(keys: np.ndarray, bins: np.ndarray, weight_bins: np.ndarray) -> SparseSums:
    """Add the bins of equal keys, which is exact, and drop those that are all zero."""
    order = np.argsort(keys, kind="stable")  # merges ascending runs in linear time
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    bins = np.add.reduceat(bins.take(order, axis=1), firsts, axis=1)
    is_nonzero = bins.any(axis=0)
    keys = keys[firsts[is_nonzero]]
    starts = np.searchsorted(keys >> 32, np.arange(weight_bins.shape[1] - PADDING + 1)).astype(np.int64)
    padded_bins = np.zeros((len(bins), len(keys) + PADDING))
    padded_bins[:, : len(keys)] = bins.compress(is_nonzero, axis=1)
    return SparseSums(starts, np.diff(starts), keys.astype(np.int32), padded_bins, weight_bins)
