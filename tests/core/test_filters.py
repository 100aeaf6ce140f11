"""Every combination of filters and SIMD kernel gives the same result as the reference distance alone."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, kmeans_plusplus
from ckmeans._core import kernel
from ckmeans.datasets import heuristics
from ckmeans.datasets.shard import Shard
from ckmeans.utils.exact import round_to_float
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_same_fit, assert_steps_match_oracle
from helpers.overrides import run_with_all_filters
from helpers.strategies import Problem, problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")


def check_run(problem, p, max_iter, **fixed_options):
    X, weights, initial_centers = problem.X, problem.weights, problem.initial_centers
    oracle_run = oracle.run_lloyd(X, initial_centers, weights, max_iter=max_iter, tol=0, p=p)

    def check_result():
        model = KMeans(problem.k, init=initial_centers, max_iter=max_iter, tol=0, p=p)
        assert_steps_match_oracle(model.steps(X, sample_weight=weights), oracle_run)
        assert_same_bits(KMeans.from_centers(oracle_run.steps[-1].centers, p=p).predict(X), oracle_run.steps[-1].labels)

    run_with_all_filters(check_result, p, problem.seed, **fixed_options)


def check_seeds(problem):
    X, weights = problem.X, problem.weights
    expected = oracle.select_greedy_seeds(X, problem.k, oracle.RandomStream(problem.seed), weights)

    def check_result():
        assert kmeans_plusplus(X, problem.k, sample_weight=weights, random_state=problem.seed)[1].tolist() == expected

    run_with_all_filters(check_result, 2, problem.seed)


@given(problems(), st.sampled_from([2, 2, 2, 1]))
def test_steps_and_predictions_match_oracle(problem, p):
    check_run(problem, p, 5)


@given(problems())
def test_seeds_match_oracle(problem):
    check_seeds(problem)


@given(problems())
def test_gain_bounds_contain_the_exact_gain(problem):
    """An invalid bound rarely changes the selected seed, so the bounds are checked directly."""
    original_method = Shard.bound_candidate_gains

    def propose_and_check_bounds(shard, candidates):
        lower, upper = bounds = original_method(shard, candidates)
        gains = [round_to_float(shard.compute_gain(index)) for index in range(candidates.k)]
        assert ((lower <= gains) & (gains <= upper)).all()
        return bounds

    with mock.patch.object(Shard, "bound_candidate_gains", propose_and_check_bounds):
        call = partial(kmeans_plusplus, problem.X, problem.k, sample_weight=problem.weights)
        run_with_all_filters(call, seed=problem.seed)


def test_seeding_high_dimensional_rows_with_many_outliers():
    """Few rows survive pruning, so row tiles are partly filled and their padding lanes repeat an outlier."""
    X = adversarial_data.make_rows("blobs", 300, 80)
    X[::20] *= 1e7
    expected = oracle.select_greedy_seeds(X, 30, oracle.RandomStream(0), None)

    def check_result():
        assert kmeans_plusplus(X, 30, random_state=0)[1].tolist() == expected

    run_with_all_filters(check_result, encoding="INT16", seeding_cache="NO_CACHE")


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d", "k"), [(1500, 2, 40), (500, 11, 70)])
def test_bounds_remain_valid_over_many_iterations(distribution, n, d, k):
    check_run(Problem(distribution, n, d, k), 2, 10)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("d", "k", "p"), [(1, 20, 2), (2, 300, 2), (3, 40, 1), (4, 17, 2)])
def test_kdtree_runs_match_oracle(distribution, d, k, p):
    check_run(Problem(distribution, 2500, d, k), p, 3, encoding="FLOAT32_DIFF", leaf_size=12)


@pytest.mark.parametrize("d", [2, 9])
@pytest.mark.parametrize("seed", range(4))
def test_duplicate_initial_centers(d, seed):
    X = adversarial_data.make_rows("blobs", 400, d, seed)
    rng = adversarial_data.PortableRandom(seed)
    initial_centers = X[rng.integers(5, 70)]
    oracle_run = oracle.run_lloyd(X, initial_centers, None, max_iter=3, tol=0)
    run_with_all_filters(
        lambda: assert_steps_match_oracle(KMeans(70, init=initial_centers, max_iter=3, tol=0).steps(X), oracle_run),
        seed=seed,
    )


@pytest.mark.parametrize("value_distribution", ["uniform", "exponential", "two values"])
def test_kdtrees_over_multiple_row_blocks_and_threads(value_distribution):
    """Exponentially distributed values drive a k-d tree to its maximum depth."""
    X = adversarial_data.PortableRandom(0).uniform(70_001, 2)
    X = {"uniform": X, "exponential": np.exp2(200 * X), "two values": X.round()}[value_distribution]
    centers = X[:500] * (1 + adversarial_data.PortableRandom(1).uniform(500, 1))
    model = KMeans.from_centers(centers, n_threads=3)
    assert heuristics.choose_leaf_size(
        kernel.PackedRows(kernel.DenseRowReader([X]), kernel.Encoding.FLOAT32_DIFF, 2, False), 500, None
    )
    assert_same_bits(model.predict(X), oracle.find_nearest(X, centers, 2).astype(np.int32))


@pytest.mark.parametrize("int8_prefilter", [False, True])
@pytest.mark.parametrize("d", [9, 33, 70])
def test_runs_with_mostly_stationary_centers(d, int8_prefilter):
    """With few rows per cluster, most centers soon stop moving, and the scan of a center group skips them."""
    check_run(
        Problem("heavy tails", 900, d, 200), 2, 12, encoding="INT16", panels_per_group=4, int8_prefilter=int8_prefilter
    )


@pytest.mark.parametrize("distribution", ["near ties", "heavy tails"])
def test_more_centers_than_one_center_block(distribution):
    check_run(Problem(distribution, 700, 6, 530), 2, 2)
    check_seeds(Problem(distribution, 300, 6, 270))


@given(problems(), st.sampled_from([1, 1.5, 2, 2, 2.7, 3, 4, 20]), st.booleans())
def test_general_p_and_mixed_tables_are_independent_of_filters(problem, p, has_categorical):
    """The oracle is not bit-exact for these cases, so the reference is `transform`, which uses no filter."""
    X = problem.X
    parameters = {"p": p, "n_init": 1, "max_iter": 4, "random_state": problem.seed}
    if problem.distribution == "subnormal values" or (
        p > 2 and not 10 ** (-100 / p) < np.abs(X).max() < 10 ** (100 / p)
    ):
        X = adversarial_data.make_rows("near ties", problem.n, problem.d, problem.seed)
    if has_categorical:
        X = adversarial_data.add_categorical_columns(X, problem.seed)
        parameters |= {"categorical": [problem.d, problem.d + 1], "scale": problem.seed % 2 == 0}

    def fit():
        return KMeans(min(problem.k, 17), **parameters).fit(X, sample_weight=problem.weights)

    expected = fit()
    distances = expected.transform(X)
    assert (distances[np.arange(len(X)), expected.labels_] <= distances.min(axis=1) * (1 + 1e-15)).all()

    def check_result():
        model = fit()
        assert_same_fit(model, expected)
        assert_same_bits(model.predict(X), expected.labels_)

    run_with_all_filters(check_result, p, problem.seed)


@pytest.mark.parametrize(("offset", "has_cancellation_risk"), [(0, False), (1e5, True)])
def test_cancellation_risk_is_detected_and_labels_match_oracle(offset, has_cancellation_risk):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 12))
    X[rng.random(len(X)) < 0.4, 0] += offset
    initial_centers = X[:30]
    assert heuristics.has_cancellation_risk(kernel.Centers(initial_centers, 12, 2)) == has_cancellation_risk
    model = KMeans(30, init=initial_centers, max_iter=3).fit(X)
    assert_same_bits(model.labels_, oracle.find_nearest(X, model.cluster_centers_, 2).astype(np.int32))
