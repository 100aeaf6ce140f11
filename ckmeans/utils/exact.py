"""Exact arithmetic. The core returns a sum of floats as an int in units of 2^-1074, so sums merge without rounding."""

from __future__ import annotations

import numpy as np

from .._core import kernel

FIXED_POINT_ONE = 1 << 1074


def round_to_float(exact_sum: int) -> float:
    """Return the nearest float. Python rounds the quotient of two ints correctly."""
    return exact_sum / FIXED_POINT_ONE


def compute_rounded_sum(values: np.ndarray) -> float:
    """Return the correctly rounded sum of all elements."""
    return round_to_float(kernel.sum_exact(values.ravel()))


def sum_in_order(values: np.ndarray, axis: int) -> np.ndarray:
    """Add along `axis` from first to last, an order that `np.sum` does not guarantee."""
    return np.cumsum(values, axis).take(-1, axis)


def ceil_div(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator


class ExactSumArray:
    """An array of exact sums, for which Python ints would be slow.

    `limbs` maps a limb position to a float64 array, and sum i is the sum of element i of all those arrays. A limb has
    30 significant bits, so the limbs of millions of shards add without rounding.
    """

    def __init__(self, limbs: dict[int, np.ndarray]) -> None:
        self.limbs = limbs
        self._exact_sum: int | None = None

    def __add__(self, other: ExactSumArray) -> ExactSumArray:
        common_positions = self.limbs.keys() & other.limbs.keys()
        sums = {position: self.limbs[position] + other.limbs[position] for position in common_positions}
        return ExactSumArray(self.limbs | other.limbs | sums)

    def sum_exact(self) -> int:
        if self._exact_sum is None:
            self._exact_sum = kernel.sum_exact(np.concatenate(list(self.limbs.values())))
        return self._exact_sum

    def round_all(self) -> np.ndarray:
        """Return the nearest float to each sum."""
        return kernel.round_limb_arrays(self.limbs)
