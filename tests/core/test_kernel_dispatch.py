"""The dispatch point of the kernels."""

import pickle

import numpy as np
import pytest

import ckmeans
from ckmeans._core import kernel
from ckmeans.datasets import shard
from helpers.overrides import KERNELS, use_kernel


@pytest.mark.parametrize("kernel_name", KERNELS)
def test_selected_kernel_applies_to_imported_modules(kernel_name):
    with use_kernel(kernel_name):
        assert ckmeans.simd() == kernel_name
        assert shard.kernel.Centers.__module__ == f"ckmeans._core.targets.{kernel_name}"


@pytest.mark.parametrize("kernel_name", KERNELS)
def test_pickles_load_in_the_selected_kernel(kernel_name):
    points = np.arange(6.0).reshape(3, 2)
    original_layout = kernel.SumLayout(10, 2, 0, (4, -52), (1, 0))
    message = pickle.dumps((kernel.Centers(points, 2, 3.0), original_layout))
    with use_kernel(kernel_name):
        centers, layout = pickle.loads(message)
        assert type(layout) is kernel.SumLayout
        assert layout.size == original_layout.size
        assert centers.equals(kernel.Centers(points, 2, 3.0))
        assert centers.p == 3.0
