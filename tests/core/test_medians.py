"""The update of medians: the vectorized selection, its fallback to exact sums, and the buffering of columns."""

import numpy as np
import pytest

from ckmeans._core import ThreadPool
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits

WEIGHT_PATTERNS = {
    "none": None,
    "integers": [1, 2, 1, 0],
    "equal fractions": [0.1],  # an even count is an exact tie, which rounded sums miss
    "near ties": [1, 1 + 2.0**-52, 1 - 2.0**-53],
    "integers whose sum is rounded": [2.0**53, 1, 2.0**53, 1, 1],
    "subnormal": [5e-324, 1e-323, 1.5e-323],
}


def compute_medians(kernel, X, weights, labels, guesses, previous=None):
    points = guesses.copy()
    rows = kernel.DenseRowReader([X], weights=weights)
    kernel.update_lp_centers(rows, labels, np.ones(len(points), np.uint8), points, 1, ThreadPool(2), previous)
    return points


def make_clusters(distribution, sizes, n_columns, pattern):
    """Return the rows, labels and weights, and each cluster's row mask and expected median."""
    labels = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    X = adversarial_data.make_rows(distribution, len(labels), n_columns).astype(float)
    weights = np.concatenate([np.resize(pattern or 1, size) for size in sizes]).astype(float)
    masks = [(labels == cluster) & (weights > 0) for cluster in range(len(sizes))]
    expected = np.array([oracle.compute_median(X[mask], weights[mask]) for mask in masks])
    return X, labels, weights, masks, expected


@pytest.mark.parametrize("distribution", ["blobs", "heavy tails", "integer grid", "mostly zeros"])
@pytest.mark.parametrize("weighting", WEIGHT_PATTERNS)
def test_medians_of_all_cluster_sizes_match_oracle(distribution, weighting, kernel):
    sizes = [*range(1, 21), 127, 128, 129, 300]
    pattern = WEIGHT_PATTERNS[weighting]
    X, labels, weights, _, expected = make_clusters(distribution, sizes, 19, pattern)
    for guesses in expected, np.zeros_like(expected), expected + 1e9, expected - 0.01:
        assert_same_bits(compute_medians(kernel, X, weights if pattern else None, labels, guesses), expected)


@pytest.mark.parametrize("distribution", ["blobs", "heavy tails", "integer grid", "mostly zeros"])
@pytest.mark.parametrize("weighting", WEIGHT_PATTERNS)
def test_medians_are_independent_of_the_previous_ones(distribution, weighting, kernel):
    """The previous medians range over all nearby ranks, so that brackets hold the median, end at it or miss it."""
    sizes = [47, 48, 49, 100, 301]
    pattern = WEIGHT_PATTERNS[weighting]
    X, labels, weights, masks, expected = make_clusters(distribution, sizes, 7, pattern)
    for quantile in np.linspace(0.25, 0.75, 41):
        previous = np.array([np.quantile(X[mask], quantile, axis=0) for mask in masks])
        actual = compute_medians(kernel, X, weights if pattern else None, labels, np.zeros_like(expected), previous)
        assert_same_bits(actual, expected)


def test_cluster_whose_columns_do_not_all_fit_in_the_buffer(kernel):
    X = adversarial_data.make_rows("blobs", 100_000, 40).astype(float)
    X[:, 0].sort()
    actual = compute_medians(kernel, X, None, np.zeros(len(X), np.int32), np.zeros((1, 40)))
    assert_same_bits(actual[0], np.median(X, axis=0))
