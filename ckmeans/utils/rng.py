"""Random seeds, and the reproducible stream of random numbers that a seed defines."""

from __future__ import annotations

import os
from numbers import Integral
from typing import Any

import numpy as np


def resolve_seed(random_state: Any) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(8)) >> 1
    if isinstance(random_state, int | Integral) and not isinstance(random_state, bool):
        if random_state < 0:
            raise ValueError(f"random_state must not be negative, got {random_state}.")
        return int(random_state)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8)) >> 1
    raise TypeError(f"random_state must be an int, a NumPy Generator or RandomState, or None, got {random_state!r}.")


class RandomStream:
    """Uniform numbers from PCG64's raw bits, which NumPy keeps stable. Its distribution methods may change."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.bit_generator = np.random.PCG64(seed)

    def draw_seed(self) -> int:
        """Return 64 random bits, which seed the core's counter-based generator."""
        return int(self.bit_generator.random_raw())

    def uniform(self, shape: int | tuple[int, ...]) -> np.ndarray:
        """Return multiples of 2^-53 in [0, 1)."""
        return (self.bit_generator.random_raw(shape) >> 11) * 2.0**-53
