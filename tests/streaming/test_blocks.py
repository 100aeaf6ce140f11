"""The results of blockwise calls equal those of single NumPy calls."""

import numpy as np
import pytest

from ckmeans.streaming.blocks import BLOCK_VALUES, create_ones, map_blocks


@pytest.mark.parametrize(
    "shape", [(0,), (5, 0), (BLOCK_VALUES,), (2 * BLOCK_VALUES + 1,), (BLOCK_VALUES, 3), (3, BLOCK_VALUES + 1)]
)
def test_map_blocks_equals_single_call(shape):
    array = np.random.default_rng(0).standard_normal(shape)
    np.testing.assert_array_equal(map_blocks(np.signbit, array), np.signbit(array), strict=True)


@pytest.mark.parametrize("count", [0, 1, 2 * BLOCK_VALUES + 1])
def test_create_ones_equals_numpy(count):
    np.testing.assert_array_equal(create_ones(count), np.ones(count), strict=True)
