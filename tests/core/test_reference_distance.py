"""Reference distances, powers and Lp centers, compared with the oracle and with decimal arithmetic."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans._core import ThreadPool
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import SEEDS, problems


def compute_distance_matrix(kernel, X, centers, p, take_root=False):
    return kernel.compute_pairwise_distances(
        kernel.DenseRowReader([X]), kernel.Centers(centers, X.shape[1], p), take_root, math.inf, ThreadPool(1)
    )


def compute_lp_center(kernel, X, weights, p):
    points = oracle.compute_mean(X, weights)[None]
    weights = None if weights is None else weights.astype(float)
    rows = kernel.DenseRowReader([X], weights=weights)
    kernel.update_lp_centers(rows, np.zeros(len(X), np.int32), np.ones(1, np.uint8), points, p, ThreadPool(1))
    return points[0]


@given(problems(), st.sampled_from([1, 2, math.inf]), st.sampled_from(KERNELS))
def test_distances_match_oracle(problem, p, kernel_name):
    with use_kernel(kernel_name) as kernel:
        assert_same_bits(
            compute_distance_matrix(kernel, problem.X, problem.initial_centers, p),
            oracle.compute_distances(problem.X, problem.initial_centers, p),
        )


@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize("d", [7, 8, 9, 23, 24, 45, 64, 67])
@pytest.mark.parametrize("k", [32, 61, 157])
def test_whole_and_partial_large_tiles_match_oracle(p, d, k, kernel):
    X, centers = np.split(adversarial_data.make_rows("heavy tails", 39 + k, d), [39])
    expected = oracle.compute_distances(X, centers, p)
    assert_same_bits(compute_distance_matrix(kernel, X, centers, p), expected)
    assert_same_bits(compute_distance_matrix(kernel, X, centers, p, True), np.sqrt(expected) if p == 2 else expected)


@pytest.mark.parametrize("p", [1.0001, 1.5, 2.5, 2.7, 3, 4, math.pi, 7.5, 33.3, 99.9, 100])
def test_powers_are_within_the_error_bound(p, kernel):
    rng = adversarial_data.PortableRandom(0)
    x = np.ldexp(1 + rng.uniform(300), ((rng.uniform(300) * 2 - 1) * 900 / p).astype(int) - 1)
    x[:4] = 1, np.nextafter(1, 0), math.sqrt(2), math.sqrt(0.5)
    with localcontext(prec=40):
        expected = np.array([float(Decimal(value) ** Decimal(p)) for value in x])
    relative_error = np.abs(compute_distance_matrix(kernel, x[:, None], np.zeros((1, 1)), p)[:, 0] / expected - 1)
    assert (relative_error <= 2 * (2 + p + np.abs(np.log2(expected))) * 2.0**-53).all()


@pytest.mark.parametrize("p", [1.01, 1.5, 2.7, 100])
def test_powers_of_zero_and_subnormals(p, kernel):
    x = np.array([0, 5e-324, 1e-310, 1e-300, 1e-200])
    np.testing.assert_allclose(
        compute_distance_matrix(kernel, x[:, None], np.zeros((1, 1)), p)[:, 0], x**p, rtol=1e-12, atol=5e-324
    )


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 100])
@pytest.mark.parametrize("magnitude", [1e-300, 1e-170, 1, 1e170, 1e300])
def test_roots_are_accurate_when_powers_overflow_or_underflow(p, magnitude, kernel):
    actual = compute_distance_matrix(
        kernel, np.array([[3 * magnitude, -4 * magnitude]]), np.zeros((1, 2)), p, take_root=True
    )
    assert actual[0, 0] / magnitude == pytest.approx((3.0**p + 4.0**p) ** (1 / p), rel=1e-12)


@given(problems(), st.sampled_from(KERNELS))
def test_medians_match_oracle(problem, kernel_name):
    X, weights = oracle.to_float_arrays(problem.X, problem.weights)
    with use_kernel(kernel_name) as kernel:
        actual = compute_lp_center(kernel, problem.X, problem.weights, 1)
    assert_same_bits(actual, oracle.compute_median(X[weights > 0], weights[weights > 0]))


@given(
    st.sampled_from(["blobs", "heavy tails", "integer grid", "float64 near 1.7e12", "mostly zeros", "two far groups"]),
    st.integers(1, 600),
    st.sampled_from(list(adversarial_data.WEIGHTINGS)),
    st.sampled_from([1.01, 1.2, 1.5, 2.5, 3, 10, 20]),
    SEEDS,
)
def test_lp_centers_match_oracle_in_any_row_order(distribution, n, weighting, p, seed):
    X = adversarial_data.make_rows(distribution, n, 3, seed)
    weights = adversarial_data.make_weights(weighting, n, seed)
    with use_kernel(KERNELS[seed % len(KERNELS)]) as kernel:
        actual = compute_lp_center(kernel, X, weights, p)
        assert_same_bits(compute_lp_center(kernel, X[::-1], None if weights is None else weights[::-1], p), actual)
    tolerance = 1e-11 * np.ptp(X, axis=0) + 4 * np.spacing(np.abs(actual))
    assert (np.abs(actual - oracle.find_lp_center(X, weights, p)) <= tolerance).all()
