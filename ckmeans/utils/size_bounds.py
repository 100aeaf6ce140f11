"""Validates `size_min` and `size_max`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class SizeBounds(NamedTuple):
    """One float for each cluster, or None if the parameter was not given."""

    size_min: np.ndarray | None
    size_max: np.ndarray | None


def check_size_bounds(size_min: Any, size_max: Any, n_clusters: int) -> SizeBounds:
    lower = check_size_bound("size_min", size_min, n_clusters)
    upper = check_size_bound("size_max", size_max, n_clusters)
    if lower is not None and upper is not None and (lower > upper).any():
        cluster = int((lower > upper).argmax())
        raise ValueError(
            f"size_min must not exceed size_max, but cluster {cluster} has size_min={lower[cluster]:.15g} and "
            f"size_max={upper[cluster]:.15g}."
        )
    return SizeBounds(lower, upper)


def check_size_bound(name: str, value: Any, n_clusters: int) -> np.ndarray | None:
    if value is None:
        return None
    try:
        bounds = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is a ragged list. Pass a number, or one number per cluster.") from None
    if bounds.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be None, a number or one number per cluster, got {value!r:.80}.")
    if bounds.shape not in ((), (n_clusters,)):
        raise ValueError(
            f"{name} has the shape {bounds.shape}, but there are {n_clusters} clusters. "
            "Pass a number, or one number per cluster."
        )
    if not (bounds >= 0).all():  # also rejects NaN
        raise ValueError(f"{name} must be at least 0, got {bounds.min()}.")
    return np.full(n_clusters, bounds, np.float64)
