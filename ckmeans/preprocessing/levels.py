"""Maps the levels of one categorical column to merged levels or to ranks. docs/tables.md gives the reasons."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..input import Level, match_case_variants
from ..input.level_matching import has_case_variants
from ..utils.exact import compute_rounded_sum

MIN_OBSERVATIONS = 50  # with fewer, most levels are rare, and even a strong association is not significant
MIN_LEVEL_COUNT = 1.5  # a level with fewer observations occurs once, and is pooled
MIN_UNIQUE_LEVELS = 10  # fewer levels that occur once are common in any column of a small table
N_PROTECTED_LEVELS = 64  # the most frequent levels of a column, which are never pooled to save time or memory
MIN_BUDGET_CLUSTERS = 16  # a level takes hundreds of bytes even with fewer clusters
MAX_TABLE_ELEMENTS = 1 << 22  # in a count table
OMITTED_LEVEL = ""  # in the summary of a stream, the first level stands for all whose text is not stored


def index_levels(is_kept: np.ndarray) -> np.ndarray:
    """Number the kept levels consecutively. All others get the next index."""
    n_kept = is_kept.cumsum()
    return np.where(is_kept, n_kept - 1, n_kept[-1])


class ColumnLevels:
    """The observations at each level code of a column, the last being the code for unseen levels.

    A fitted model stores the levels in `is_stored`. `predict` reads any other as the only stored level that differs
    from it in case, or else as unseen, so every level map does the same.
    """

    def __init__(self, levels: Sequence[Level], counts: np.ndarray, pool_singletons: bool) -> None:
        self.levels = (*levels, None)
        self.is_stored = counts >= MIN_LEVEL_COUNT if pool_singletons else counts > 0
        self.is_stored[0] &= self.levels[0] != OMITTED_LEVEL
        self.has_case_variants = has_case_variants(levels)
        self.aliases = np.arange(len(counts))
        if self.has_case_variants:
            self.aliases = match_case_variants(self.levels, self.is_stored)
        self.counts = np.bincount(self.aliases, counts, len(counts))
        self.stored_level_map = index_levels(self.is_stored)[self.aliases]

    def find_rare_levels(self, n_observations: float, k: int) -> np.ndarray:
        """Return the mask of the levels to pool, so that the level tables of `k` clusters stay small."""
        counts = self.counts
        if len(counts) <= N_PROTECTED_LEVELS:
            return ~self.is_stored
        k = max(k, MIN_BUDGET_CLUSTERS)
        max_unprotected_count = np.partition(counts, -N_PROTECTED_LEVELS - 1)[-N_PROTECTED_LEVELS - 1]
        min_count = min(k, n_observations * k * k / MAX_TABLE_ELEMENTS)
        return ~self.is_stored | ((counts <= max_unprotected_count) & (counts < min_count))

    def find_infrequent_levels(self, n_frequent: int) -> np.ndarray:
        """Return the mask of all but the `n_frequent` most frequent stored levels. Lower codes win ties."""
        is_infrequent = ~self.is_stored
        if len(is_infrequent) > n_frequent:
            is_infrequent[np.argsort(-self.counts, kind="stable")[n_frequent:]] = True
        return is_infrequent

    def create_level_map(self, is_pooled: np.ndarray) -> np.ndarray:
        """Give each level its own index, but pooled and unseen levels the last one. Unstored levels must be pooled."""
        if not np.count_nonzero(is_pooled & self.is_stored):
            return self.stored_level_map
        level_map = index_levels(~is_pooled)
        if self.has_case_variants:
            level_map[self.is_stored] = level_map[match_case_variants(self.levels, ~is_pooled)][self.is_stored]
        return level_map[self.aliases]

    def is_constant(self, level_map: np.ndarray) -> bool:
        """Return whether all observations have the same merged level."""
        return bool(np.count_nonzero(np.bincount(level_map, self.counts)) == 1)


def is_mostly_unique(counts: np.ndarray) -> bool:
    """Return whether most observations have a level of their own, as in a column of names with a few duplicates."""
    n_singletons = compute_rounded_sum(counts[counts < MIN_LEVEL_COUNT])
    return n_singletons >= MIN_UNIQUE_LEVELS and 2 * n_singletons > compute_rounded_sum(counts)


def create_rank_map(levels: Sequence[Level], order: Sequence[Level], counts: np.ndarray) -> np.ndarray | None:
    """Return each code's index in `order`, or None if fewer than two ranks occur.

    Missing and unseen levels get the median rank.
    """
    rank_by_level = {level: rank for rank, level in enumerate(order)}
    ranks = np.array([*(rank_by_level.get(level, -1) for level in levels), -1])
    rank_counts = np.bincount(ranks[ranks >= 0], counts[ranks >= 0])
    if np.count_nonzero(rank_counts) < 2:
        return None
    cumulative_counts = np.cumsum(rank_counts)
    ranks[ranks < 0] = np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2)
    return ranks.astype(np.min_scalar_type(len(order)))
