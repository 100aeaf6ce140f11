"""Converts size bounds and sample weights to a feasible transportation problem in integers."""

from __future__ import annotations

from math import frexp
from typing import NamedTuple

import numpy as np

from ..utils.exact import compute_rounded_sum
from ..utils.size_bounds import SizeBounds

SUPPLY_BITS = 56  # of the total weight in quanta, which leaves int64 a margin for the solver's sums
BOUND_RTOL = 1e-12  # a bound that misses an integer or the total weight by so little is taken to be rounded


class Transportation(NamedTuple):
    """Each row of `row_indices` has a positive supply, and each cluster must receive a total within its bounds.

    All values are integers, and the problem is feasible.
    """

    row_indices: np.ndarray
    supplies: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def select_sample(self, stride: int) -> Transportation:
        """Return the problem of every `stride`-th row, with proportional bounds."""
        supplies = self.supplies[::stride]
        fraction = int(supplies.sum()) / int(self.supplies.sum())
        return create_feasible_problem(
            self.row_indices[::stride].copy(), supplies, self.lower * fraction, self.upper * fraction
        )


def create_transportation(
    bounds: SizeBounds, k: int, row_indices: np.ndarray, weights: np.ndarray | None
) -> Transportation:
    """Return the problem of the int32 `row_indices`, without those of weight 0. It must be feasible."""
    if weights is not None:
        row_indices = row_indices[weights[row_indices] > 0]
        weights = weights[row_indices]
        if (weights == 1).all():  # as when only blank rows are left out
            weights = None
    total = len(row_indices) if weights is None else compute_rounded_sum(weights)
    lower, upper = bounds
    if lower is None and upper is None:
        lower = upper = np.full(k, total / k)
        if weights is None or (weights == np.floor(weights)).all():
            lower, upper = np.floor(lower), np.ceil(upper)
    lower = np.zeros(k) if lower is None else lower
    upper = np.full(k, np.inf) if upper is None else upper
    if weights is None:
        check_row_counts(bounds)
        lower, upper = round_bounds_inward(lower, upper)
        check_total(lower, upper, total, 0, f"X has {total:,} rows to assign")
        return create_feasible_problem(row_indices, np.broadcast_to(np.int64(1), len(row_indices)), lower, upper)
    check_total(lower, upper, total, BOUND_RTOL, f"the rows of X have a total weight of {total:,.15g}")
    exponent = SUPPLY_BITS - frexp(total)[1]
    supplies = np.maximum(np.rint(np.ldexp(weights, exponent)), 1).astype(np.int64)
    upper = np.ldexp(np.minimum(upper, 2 * total), exponent)
    return create_feasible_problem(row_indices, supplies, np.ldexp(lower, exponent), upper)


def check_row_counts(bounds: SizeBounds) -> None:
    """Raise for a bound between 0 and 1, which is meant as a fraction of the rows."""
    for name, values in zip(bounds._fields, bounds, strict=True):
        if values is not None and len(fractions := values[(values > 0) & (values < 1)]):
            raise ValueError(
                f"{name} is a row count, not a fraction, got {fractions[0]:.15g}. Multiply it by the number of rows."
            )


def round_bounds_inward(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rounded_lower, rounded_upper = np.ceil(lower * (1 - BOUND_RTOL)), np.floor(upper * (1 + BOUND_RTOL))
    is_empty = rounded_lower > rounded_upper
    if is_empty.any():
        cluster = int(is_empty.argmax())
        raise ValueError(
            f"The size of cluster {cluster} is a row count, but no integer lies between "
            f"size_min={lower[cluster]:.15g} and size_max={upper[cluster]:.15g}."
        )
    return rounded_lower, rounded_upper


def check_total(lower: np.ndarray, upper: np.ndarray, total: float, rtol: float, description: str) -> None:
    prefix = f"The size bounds are infeasible: {description}, but the {len(lower):,} clusters"
    if (required := sum(lower.tolist())) > total * (1 + rtol):
        raise ValueError(f"{prefix} need at least {required:,.15g} in all. Lower size_min or n_clusters.")
    if (allowed := sum(upper.tolist())) < total * (1 - rtol):
        raise ValueError(f"{prefix} hold at most {allowed:,.15g} in all. Raise size_max or n_clusters.")


def create_feasible_problem(
    row_indices: np.ndarray, supplies: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> Transportation:
    """Round float bounds outward, and widen them by what the rounding of the supplies requires."""
    total = int(supplies.sum())
    lower = np.minimum(np.floor(lower).astype(np.int64), total)
    upper = np.minimum(np.ceil(np.minimum(upper, 2 * total)).astype(np.int64), total)
    lower[lower.argmax()] -= max(sum(lower.tolist()) - total, 0)
    upper[upper.argmax()] += max(total - sum(upper.tolist()), 0)
    return Transportation(row_indices, supplies, lower, upper)
