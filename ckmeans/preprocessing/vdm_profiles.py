"""Computes VDM profiles: the distribution of each level over the clusters.

A count table has a row for each level a and a column for each cluster i, and holds m(a, i).
"""

from __future__ import annotations

from itertools import pairwise
from math import fsum, sqrt

import numpy as np

from .._core import kernel
from .._core.linear_algebra.affine_span import project_on_span
from ..spaces.categorical import CategoricalSpace, find_unique_profiles
from ..utils.exact import compute_rounded_sum, sum_in_order

PSEUDO_COUNT = 5  # observations with the overall cluster proportions, added to each level for smoothing
MAX_PROFILE_SCALE = 3  # limits the amplification of associations that are due to chance
RANK_TOLERANCE = 2.0**-70  # a smaller fraction of the largest squared norm is rounding error
TIE_BREAK_STEP = 2.0**-6  # small relative to a profile, and its 100th power is still far from underflow


def compute_profiles(space: CategoricalSpace, cluster_counts: np.ndarray, balance: bool) -> list[np.ndarray]:
    """Return for each column the profiles of its merged levels. `cluster_counts` are weight sums in observations."""
    count_tables = [cluster_counts[:, 1 + start : 1 + end].T for start, end in pairwise(space.level_offsets.tolist())]
    if balance:
        return compute_balanced_profiles(count_tables)
    return [compute_raw_profiles(counts) for counts in count_tables]


def compute_raw_profiles(counts: np.ndarray) -> np.ndarray:
    """Return m(a, i) / m(a). A level that occurs in no row gets the overall cluster proportions."""
    counts = np.where(counts.any(axis=1, keepdims=True), counts, sum_in_order(counts, axis=0))
    return counts / sum_in_order(counts, axis=1)[:, None]


def compute_balanced_profiles(count_tables: list[np.ndarray]) -> list[np.ndarray]:
    """Return profiles that are smoothed, centered on the overall cluster proportions, and scaled."""
    cluster_sizes = sum_in_order(count_tables[0], axis=0)
    n = compute_rounded_sum(cluster_sizes)
    smoothed_profiles, profile_variances, one_hot_variances = [], [], []
    for counts in count_tables:
        level_counts = sum_in_order(counts, axis=1)[:, None]
        profiles = (counts - level_counts * (cluster_sizes / n)) / (level_counts + PSEUDO_COUNT)
        smoothed_profiles.append(profiles)
        profile_variances.append(compute_rounded_sum(level_counts * profiles * profiles) / n)
        one_hot_variances.append(compute_rounded_sum(level_counts / n * (1 - level_counts / n)))
    # Unless it is capped, the scale gives the columns together the same variance as their one-hot encoding.
    scale = min(MAX_PROFILE_SCALE, sqrt(max(fsum(one_hot_variances), 0) / (fsum(profile_variances) or 1)))
    return [profiles * scale for profiles in smoothed_profiles]


def reduce_profiles(profiles: np.ndarray, p: float) -> np.ndarray:
    """Return points with the same Minkowski distances and centers as `profiles`, but fewer coordinates if possible."""
    if p == 2:
        return project_on_span(profiles, RANK_TOLERANCE)
    # Clusters with the same level counts give equal axes, and m equal axes act as one that is m^(1/p) times as long.
    _, inverse = find_unique_profiles(profiles.T)
    first_axes = np.sort(np.unique(inverse, return_index=True)[1])
    multiplicities = np.bincount(inverse)[inverse[first_axes]]
    return profiles[:, first_axes] * kernel.compute_roots(multiplicities.astype(np.float64), p)


def separate_equal_profiles(profiles: np.ndarray) -> np.ndarray:
    """Append an axis on which equal profiles are `TIE_BREAK_STEP` apart."""
    _, inverse = find_unique_profiles(profiles)
    permutation = np.argsort(inverse, kind="stable")
    sorted_inverse = inverse[permutation]
    duplicate_ranks = np.zeros(len(profiles))
    duplicate_ranks[permutation] = np.arange(len(permutation)) - np.searchsorted(sorted_inverse, sorted_inverse)
    return np.column_stack([profiles, duplicate_ranks * TIE_BREAK_STEP])
