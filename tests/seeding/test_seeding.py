"""Greedy k-means++ and random initialization select the same rows as the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans, kmeans_plusplus
from helpers import adversarial_data, oracle
from helpers.assertions import assert_matches_oracle, assert_same_bits, assert_same_fit
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import Problem, problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")


def check_greedy_seeds(problem):
    X, weights = problem.X, problem.weights
    expected = oracle.select_greedy_seeds(X, problem.k, oracle.RandomStream(problem.seed), weights)
    for kernel_name in KERNELS:
        with use_kernel(kernel_name):
            centers, indices = kmeans_plusplus(X, problem.k, sample_weight=weights, random_state=problem.seed)
        assert indices.tolist() == expected
        assert_same_bits(centers, X[expected].astype(np.float64))


@given(problems())
def test_greedy_seeds_match_oracle(problem):
    check_greedy_seeds(problem)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d", "k", "weighting"), [(4201, 3, 12, "none"), (1100, 37, 20, "counts")])
def test_greedy_seeds_of_adversarial_data_match_oracle(distribution, n, d, k, weighting):
    check_greedy_seeds(Problem(distribution, n, d, k, weighting))


@given(problems(), st.sampled_from(["k-means++", "random"]), st.sampled_from([1, 2]), st.sampled_from([1, 3]))
def test_seeded_fits_and_restarts_match_oracle(problem, init, p, n_init):
    X = problem.X
    k = min(problem.k, 9)
    parameters = {"init": init, "n_init": n_init, "p": p, "max_iter": 2}
    model = KMeans(k, random_state=problem.seed, **parameters).fit(X, sample_weight=problem.weights)
    assert_matches_oracle(model, oracle.fit_kmeans(X, k, problem.weights, seed=problem.seed, **parameters))


def test_random_seeds_are_distinct_when_most_rows_are_duplicates():
    X = np.concatenate([np.zeros(5000), [1, 2, 3]])[:, None]
    assert sorted(next(KMeans(4, init="random").steps(X)).centers[:, 0]) == [0, 1, 2, 3]


def test_first_seed_is_sampled_by_weight():
    X = np.arange(4.0)[:, None]
    weights = [1, 0, 2, 5]
    first_indices = [kmeans_plusplus(X, 1, sample_weight=weights, random_state=seed)[1][0] for seed in range(800)]
    np.testing.assert_allclose(np.bincount(first_indices), [100, 0, 200, 500], rtol=0.25)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        centers, _ = kmeans_plusplus([[0], [1], [0], [1]], 3)
    assert set(centers[:, 0]) == {0, 1}


@pytest.mark.parametrize("random_state", [None, 5, np.random.default_rng(1), np.random.RandomState(1)])
def test_recorded_seed_reproduces_the_fit(random_state):
    X = adversarial_data.make_rows("uniform", 300, 4)
    model = KMeans(7, random_state=random_state).fit(X)
    assert_same_fit(KMeans(7, random_state=model.seed_).fit(X), model)


def test_random_state_none_generates_a_new_seed():
    assert len({KMeans(1, random_state=None).fit([[0]]).seed_ for _ in range(3)}) == 3
