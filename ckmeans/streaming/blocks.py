"""Splits a NumPy call on a large batch into blocks of rows, since Ctrl-C cannot interrupt a single call."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

BLOCK_VALUES = 1 << 18


def map_blocks(function: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    """Return ``function(array)``. Each row of the result must depend only on the same row of `array`."""
    if array.size <= BLOCK_VALUES:
        return function(array)
    block_rows = max(1, BLOCK_VALUES // array[0].size)
    first_block = function(array[:block_rows])
    result = np.empty((len(array), *first_block.shape[1:]), first_block.dtype)
    result[:block_rows] = first_block
    for start in range(block_rows, len(array), block_rows):
        result[start : start + block_rows] = function(array[start : start + block_rows])
    return result


def create_ones(count: int) -> np.ndarray:
    """Return ``np.ones(count)``, whose page faults can take a second for each GB."""
    ones = np.empty(count)
    for start in range(0, count, BLOCK_VALUES):
        ones[start : start + BLOCK_VALUES] = 1
    return ones
