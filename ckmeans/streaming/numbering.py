"""Keeps the numbers of the clusters when a refit rearranges them."""

from __future__ import annotations

import numpy as np

from ..datasets.level_counts import sum_by_key


def match_clusters(old_labels: np.ndarray, new_labels: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Return for each number the new cluster that takes it.

    The pairs of an old and a new cluster that share the most weight are matched first. The other new clusters take the
    free numbers in order, and empty ones come last: their centers may be duplicates, and the lowest index wins a tie.
    """
    has_labels = (old_labels >= 0) & (new_labels >= 0)
    pairs = old_labels.astype(np.int64) * k + new_labels
    keys, shared_weights = sum_by_key(pairs[has_labels], weights[has_labels], k * k)
    matches, is_matched = [-1] * k, [False] * k
    for key in keys[np.argsort(-shared_weights, kind="stable")].tolist():
        number, cluster = divmod(key, k)
        if matches[number] < 0 and not is_matched[cluster]:
            matches[number] = cluster
            is_matched[cluster] = True
    sources = np.array(matches)
    if all(is_matched):
        return sources
    unmatched = np.flatnonzero(np.logical_not(is_matched))
    is_empty = np.bincount(new_labels[new_labels >= 0], minlength=k) == 0
    sources[sources < 0] = unmatched[np.argsort(is_empty[unmatched], kind="stable")]
    return sources
