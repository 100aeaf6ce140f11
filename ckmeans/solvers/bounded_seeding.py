"""Adapts initial centers, which were chosen without size bounds, to those bounds.

Such centers are too sparse where rows are dense. Iterations would have to move rows across many clusters to make up for
that, which is slow and, for small clusters, ends in a poor local minimum.
"""

from __future__ import annotations

from math import fsum

import numpy as np

from ..datasets.base import Dataset
from ..datasets.gather import gather_values
from .lloyd import start_run
from .transportation import Transportation

N_BISECTIONS = 30


def adapt_centers_to_bounds(dataset: Dataset, points: np.ndarray, problem: Transportation) -> np.ndarray:
    """Return centers that follow the density as far as the bounds require, with larger bounds for larger clusters."""
    points = reallocate_centers(dataset, points, problem)
    bound_sums = problem.lower + problem.upper
    if (bound_sums == bound_sums[0]).all():
        return points
    _, sizes = assign_without_bounds(dataset, points, problem)
    matched = np.empty_like(points)
    matched[np.argsort(bound_sums, kind="stable")] = points[np.argsort(sizes, kind="stable")]
    return matched


def assign_without_bounds(
    dataset: Dataset, points: np.ndarray, problem: Transportation
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest center of each row of `problem`, and the total supply of each cluster."""
    labels = dataset.get_labels(start_run(dataset, points).centers)[problem.row_indices]
    # As separate calls, the conversions let Ctrl-C through.
    return labels, np.bincount(labels.astype(np.intp), problem.supplies.astype(np.float64), len(points))


def reallocate_centers(dataset: Dataset, points: np.ndarray, problem: Transportation) -> np.ndarray:
    """Split clusters that are too large for every bound, and remove as many that are too small."""
    labels, sizes = assign_without_bounds(dataset, points, problem)
    quotas = compute_quotas(sizes / problem.upper.max(), sizes / max(problem.lower.min(), 1))
    if (np.abs(quotas - 1) < 0.5).all():
        return points
    # Rounding the cumulative sum keeps each count within 1 of its quota, and biases no region.
    cumulative_quotas = np.cumsum(quotas)
    counts = np.diff(np.rint(cumulative_quotas / cumulative_quotas[-1] * len(points)), prepend=0).astype(np.int64)
    points = np.repeat(points, counts, axis=0)
    is_split = np.repeat(counts > 1, counts)
    if is_split.any():
        members = select_members(labels, np.where(counts > 1, counts, 0))
        row_indices, positions = np.unique(problem.row_indices[members], return_inverse=True)
        member_points = dataset.embed_rows(gather_values(dataset, row_indices))[positions]
        points[is_split] = dataset.space.project_centers((points[is_split] + member_points) / 2, points[0])
    return points


def compute_quotas(min_quotas: np.ndarray, max_quotas: np.ndarray) -> np.ndarray:
    """Return the fractional number of centers for each cluster: as equal as possible, with a mean of 1."""
    k = len(min_quotas)
    low, high = 0.0, float(k)
    for _ in range(N_BISECTIONS):
        middle = (low + high) / 2
        if fsum(np.clip(middle, min_quotas, max_quotas).tolist()) < k:
            low = middle
        else:
            high = middle
    return np.clip(high, min_quotas, max_quotas)


def select_members(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return ``counts[j]`` evenly spaced indices at which `labels` is j, for each j in order."""
    candidates = np.flatnonzero(counts[labels])
    candidates = candidates[np.argsort(labels[candidates], kind="stable")]
    n_members = np.bincount(labels[candidates], minlength=len(counts))
    clusters = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(clusters)) - (np.cumsum(counts) - counts)[clusters]
    starts = np.cumsum(n_members) - n_members
    return candidates[starts[clusters] + (2 * ranks + 1) * n_members[clusters] // (2 * counts[clusters])]
