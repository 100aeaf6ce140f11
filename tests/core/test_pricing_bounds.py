"""The bounds by which the size-constrained assignment skips rows. `make mutants` verifies that this test needs them."""

import numpy as np
import pytest

from ckmeans._core import ThreadPool


@pytest.mark.parametrize("shift", [0.01, 0.3])
def test_rows_with_a_cheaper_cluster_are_reported_after_a_center_moves(kernel, shift):
    X = np.linspace(0, 1, 1000)[:, None]
    scan = kernel.PricingScan(kernel.DenseRowReader([X]), np.arange(len(X), dtype=np.int32), 2, ThreadPool(1))
    counts, clusters, costs = np.zeros(len(X), np.uint8), np.zeros((len(X), 1), np.int32), np.zeros((len(X), 1))
    offsets = np.array([0, 0.1])
    for centers in np.array([[[0], [1]], [[0], [1 - shift]]]):
        scan.start_pass(kernel.Centers(centers, 1, 2), offsets, 0, 0, np.inf)
        scan.find_arcs(0, counts, clusters, costs)
    is_mislabeled = ((X - centers.T) ** 2 + offsets).argmin(axis=1) != scan.labels
    assert is_mislabeled.any()
    np.testing.assert_array_equal(counts > 0, is_mislabeled)
