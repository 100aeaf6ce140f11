"""Exact sums, cluster sums and weighted sampling, compared with rational arithmetic."""

import pickle
from fractions import Fraction
from functools import reduce
from itertools import accumulate, pairwise
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._core import ThreadPool
from ckmeans.datasets.dataset_stats import DatasetStats
from ckmeans.datasets.local import LocalDataset
from ckmeans.datasets.shard import Shard
from ckmeans.input import read_table
from ckmeans.spaces.numeric import Space
from ckmeans.utils.exact import ExactSumArray
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import SEEDS, problems

FIXED_POINT_UNIT = Fraction(1, 2**1074)
ANY_KERNEL = st.sampled_from(KERNELS)


def sample_floats(seed, count, min_exponent, max_exponent):
    """Return values of both signs with full 53-bit mantissas, and exponents in [min_exponent, max_exponent]."""
    rng = adversarial_data.PortableRandom(seed)
    return np.ldexp(2 * rng.uniform(count) - 1, min_exponent + rng.integers(max_exponent - min_exponent + 1, count))


@given(st.lists(st.floats(-1e300, 1e300)), ANY_KERNEL)
def test_exact_sum_of_arbitrary_floats(values, kernel_name):
    with use_kernel(kernel_name) as kernel:
        assert kernel.sum_exact(np.array(values)) * FIXED_POINT_UNIT == sum(map(Fraction, values))


@pytest.mark.parametrize("count", [1, 7, 255, 256, 257, 3001])
@pytest.mark.parametrize(("min_exponent", "max_exponent"), [(0, 0), (-40, 40), (-1074, -1000), (-1074, 990)])
def test_exact_sum_of_long_arrays(count, min_exponent, max_exponent, kernel):
    for values in (
        sample_floats(count, count, min_exponent, max_exponent),
        np.abs(sample_floats(count, count, min_exponent, max_exponent)),
    ):
        assert kernel.sum_exact(values) * FIXED_POINT_UNIT == oracle.compute_weighted_sum(values)


@given(SEEDS, st.integers(1, 600), st.sampled_from([0, 3, 400]), st.sampled_from([0, 160]), ANY_KERNEL)
def test_weighted_sums_use_exact_products(seed, count, exponent_span, weight_exponent_span, kernel_name):
    values = sample_floats(seed, count, -exponent_span, exponent_span)
    weights = np.abs(sample_floats(seed + 1, count, -weight_exponent_span, weight_exponent_span))
    with use_kernel(kernel_name) as kernel:
        assert kernel.sum_exact(values, weights) * FIXED_POINT_UNIT == oracle.compute_weighted_sum(values, weights)


def test_batch_of_maximal_terms_is_summed_exactly(kernel):
    values = np.full(1024, np.nextafter(2, 0)) - adversarial_data.PortableRandom(0).integers(1 << 14, 1024) * 2.0**-52
    assert kernel.sum_exact(values, values) * FIXED_POINT_UNIT == oracle.compute_weighted_sum(values, values)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), ANY_KERNEL)
def test_exponent_range_covers_every_value(values, kernel_name):
    with use_kernel(kernel_name) as kernel:
        max_magnitude, ulp_exponent = kernel.compute_value_range(np.array(values))
    assert max_magnitude == max(map(abs, values))
    assert all((Fraction(value) / Fraction(2) ** ulp_exponent).denominator == 1 for value in values)


@given(SEEDS, st.sampled_from([(0, 0), (-30, 30), (-530, -500), (-530, 330)]), st.booleans(), ANY_KERNEL)
def test_cluster_losses_merge_exactly_and_are_rounded_once(seed, exponents, weighted, kernel_name):
    """All centers are 0. The two halves of the rows have different exponent ranges."""
    X = np.concatenate([sample_floats(seed, 40, *exponents), sample_floats(seed + 1, 40, exponents[1], exponents[1])])[
        :, None
    ]
    labels = adversarial_data.PortableRandom(seed).integers(10, 80).astype(np.int32)
    weights = np.abs(sample_floats(seed, 80, 0, 9)) + 1 if weighted and exponents[0] > -400 else None
    with use_kernel(kernel_name) as kernel:
        centers = kernel.Centers(np.zeros((11, 1)), 1, 2)

        def compute_losses(row_slice):
            rows = kernel.DenseRowReader([X[row_slice]], weights=None if weights is None else weights[row_slice])
            return ExactSumArray(kernel.compute_cluster_losses(rows, centers, labels[row_slice], ThreadPool(2)))

        totals = compute_losses(slice(40)) + compute_losses(slice(40, 80))
        expected = [
            oracle.compute_weighted_sum(X[labels == c, 0] ** 2, None if weights is None else weights[labels == c])
            for c in range(11)
        ]
        assert totals.sum_exact() * FIXED_POINT_UNIT == sum(expected)
        assert totals.round_all().tolist() == list(map(float, expected))


def fit_single_center(X, weights=None):
    return KMeans(1, init=X[:1]).fit(X, sample_weight=weights).cluster_centers_[0]


@given(SEEDS, st.integers(1, 300), st.integers(-1074, 300), st.sampled_from(["none", "counts"]), ANY_KERNEL)
def test_means_are_exact_for_any_exponent_range(seed, n, min_exponent, weighting, kernel_name):
    X = sample_floats(seed, 9 * n, min_exponent, 320).reshape(n, 9)
    weights = adversarial_data.make_weights(weighting, n, seed)
    X[1::2, ::2] = -X[: n - 1 : 2, ::2]  # large terms that cancel
    with use_kernel(kernel_name):
        assert_same_bits(fit_single_center(X, weights), oracle.compute_mean(X, weights))


@pytest.mark.parametrize("leading_term", [1.0, 1 + 2**-52, 2 - 2**-52, 2.0])
def test_rounding_tie_is_broken_by_the_lowest_bit(leading_term, kernel):
    half_ulps = [2**-53, -(2**-53), -(2**-54)]
    tails = [0, *(sign * 2.0**-e for e in range(54, 300, 7) for sign in (1, -1))]
    X = np.array(
        [
            [sign * leading_term, sign * half_ulp, sign * tail, 0]
            for sign in (1, -1)
            for half_ulp in half_ulps
            for tail in tails
        ]
    ).T
    for shift in range(0, 48, 5):  # shifts the bin boundaries
        padded = np.column_stack([X, np.full(4, 2.0**shift)])
        assert_same_bits(fit_single_center(padded), oracle.compute_mean(padded))


def test_rounding_tie_with_a_subnormal_half_ulp(kernel):
    for exponent in range(-1019, -960):
        X = np.array([[2.0**exponent, 1], [2.0 ** (exponent - 53), 1], [5e-324, 1], [0, 1]])
        assert_same_bits(fit_single_center(X), oracle.compute_mean(X))


def test_bins_do_not_overflow(kernel):
    X = np.nextafter(2, 0) - adversarial_data.PortableRandom(0).uniform(2**17 - 1, 2) * [1e-9, 1e-3]
    weights = np.full(len(X), np.nextafter(2, 0))
    assert_same_bits(fit_single_center(X), oracle.compute_mean(X))
    assert_same_bits(
        fit_single_center(X[: 2**13 - 1], weights[: 2**13 - 1]),
        oracle.compute_mean(X[: 2**13 - 1], weights[: 2**13 - 1]),
    )


def test_adding_and_removing_a_huge_row_leaves_the_sum_exact(kernel):
    X = np.array([[0.1], [0.2], [0.4], [1e36]])
    with LocalDataset(read_table(X, "auto"), None, ThreadPool(1)) as dataset:
        dataset.set_space(Space(1), 2)
        dataset.start_run(dataset.create_centers(np.array([[0.0], [-1e37]])))
        for points in ([[0.0], [-1e37]], [[0.0], [1e36]]):
            sums = dataset.assign(dataset.create_centers(np.array(points))).cluster_sums
        assert kernel.compute_means(dataset.sum_layout, sums, dataset.thread_pool)[0].tolist() == [
            [oracle.compute_mean(X[:3])[0]],
            [1e36],
        ]


def make_shards(problem, split_points):
    X = problem.X
    weights = problem.weights
    boundaries = sorted({0, problem.n, *(split_point % problem.n for split_point in split_points)})
    weights = np.ones(problem.n) if weights is None else weights.astype(float)
    shards = [Shard(read_table(X[a:b], "auto"), weights[a:b], ThreadPool(1), a) for a, b in pairwise(boundaries)]
    return shards, reduce(DatasetStats.merge, [shard.set_space(Space(problem.d), problem.k) for shard in shards])


@given(problems(), st.lists(st.integers(0, 2000), max_size=4), ANY_KERNEL)
def test_shard_sums_merge_exactly(problem, split_points, kernel_name):
    with use_kernel(kernel_name) as kernel:
        shards, summary = make_shards(problem, split_points)
        layout = pickle.loads(pickle.dumps(summary.create_sum_layout()))
        centers = kernel.Centers(problem.initial_centers[:1], problem.d, 2)
        for shard in shards:
            shard.start_run(centers, layout)
        means, _ = kernel.compute_means(
            layout, reduce(add, [shard.assign(centers)[0] for shard in shards]), ThreadPool(1)
        )
    assert_same_bits(means[0], oracle.compute_mean(problem.X, problem.weights))


@given(problems(), st.lists(st.integers(0, 2000), max_size=4), ANY_KERNEL)
def test_sampling_uses_the_prefix_sum_across_shards(problem, split_points, kernel_name):
    uniforms = np.array([0.5, 0, 1 - 2**-53, 0.5, 0.25, *adversarial_data.PortableRandom(problem.seed).uniform(5)])
    with use_kernel(kernel_name):
        shards, _ = make_shards(problem, split_points)
        *prefix_sums, total_potential = accumulate((shard.start_seeding() for shard in shards), initial=0)
        actual = np.max(
            [
                shard.sample_rows(total_potential, prefix_sum, uniforms)[0]
                for shard, prefix_sum in zip(shards, prefix_sums, strict=True)
            ],
            axis=0,
        )
    weights = oracle.to_float_arrays(problem.X, problem.weights)[1]
    assert actual.tolist() == oracle.sample_rows(oracle.to_fixed_point(weights) << oracle.FRACTION_BITS, uniforms)
