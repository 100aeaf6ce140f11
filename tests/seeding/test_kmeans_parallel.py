"""init="k-means||", compared with a reference implementation."""

import numpy as np
import pytest
from hypothesis import given, settings

from ckmeans import KMeans
from ckmeans.datasets.base import Dataset
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits
from helpers.strategies import problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")


def get_initial_centers(X, k, weights=None, **params):
    return next(KMeans(k, init="k-means||", **params).steps(X, sample_weight=weights)).centers


def compute_reference_centers(X, k, weights, seed, p):
    """Run the reference k-means||.

    Sample one row by weight, then at least five rounds by weight × distance^p. Reduce the weighted candidates to k
    centers with greedy k-means++.
    """
    X, weights = oracle.to_float_arrays(X, weights)
    stream = oracle.RandomStream(seed)
    unique_rows = {
        tuple(X[row]): row
        for row in oracle.sample_rows(oracle.to_fixed_point(weights) << oracle.FRACTION_BITS, stream.uniform(1))
    }
    n_rounds = 0
    while n_rounds < 5 or len(unique_rows) < k:
        potentials = oracle.to_fixed_point(
            oracle.compute_distances(X, list(unique_rows), p).min(axis=1)
        ) * oracle.to_fixed_point(weights)
        if not potentials.any():
            break
        for row in oracle.sample_rows(potentials, stream.uniform(max(k, 32))):
            unique_rows.setdefault(tuple(X[row]), row)
        n_rounds += 1
    candidates = X[list(unique_rows.values())]
    labels = oracle.find_nearest(X, candidates, p)
    candidate_weights = [
        float(oracle.compute_weighted_sum(weights * (labels == label))) for label in range(len(candidates))
    ]
    return candidates[oracle.select_greedy_seeds(candidates, k, stream, candidate_weights, p)]


@pytest.mark.parametrize("p", [1, 2])
@settings(max_examples=25)
@given(problems())
def test_seeds_match_oracle(p, problem):
    X, k, weights, seed = problem.X, problem.k, problem.weights, problem.seed
    assert_same_bits(
        get_initial_centers(X, k, weights, random_state=seed, p=p), compute_reference_centers(X, k, weights, seed, p)
    )


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_integer_weights_equal_repeated_rows(metric):
    X = adversarial_data.make_rows("blobs", 900, 4)
    weights = adversarial_data.make_weights("counts", 900).astype(int)
    assert_same_bits(
        get_initial_centers(X, 12, weights, metric=metric),
        get_initial_centers(X.repeat(weights, axis=0), 12, metric=metric),
    )


def test_cosine_seeds_are_independent_of_row_norms():
    X = adversarial_data.make_rows("blobs", 600, 5)
    rescaled = np.ldexp(X, np.arange(600)[:, None] % 40)
    assert_same_bits(get_initial_centers(rescaled, 9, metric="cosine"), get_initial_centers(X, 9, metric="cosine"))


def test_rounds_continue_until_there_are_k_candidates():
    X = 1e4 ** np.arange(20.0)[:, None]  # each round samples only the largest remaining row
    assert_same_bits(np.sort(get_initial_centers(X, 20), axis=0), X)


def test_pass_count_is_independent_of_n_clusters(monkeypatch):
    passes = []
    for name in ("add_centers", "add_best_candidate", "assign"):

        def record_pass(dataset, centers, method=getattr(Dataset, name)):  # noqa: B008
            passes.append(dataset.n_rows == 3000)
            return method(dataset, centers)

        monkeypatch.setattr(Dataset, name, record_pass)
    get_initial_centers(adversarial_data.make_rows("uniform", 3000, 3), 100)
    assert sum(passes) == 5 + 1 + 1  # the rounds, the candidates' weights, and the first step


def test_each_separated_group_gets_a_seed():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=4000)
    X = 100 * rng.standard_normal((40, 6))[groups] + rng.standard_normal((4000, 6))
    for seed in range(5):
        assert len(set(groups[oracle.find_nearest(get_initial_centers(X, 40, random_state=seed), X)])) == 40
