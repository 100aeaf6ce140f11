"""With missing values, every step of a fit and every prediction matches the oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans
from helpers import adversarial_data, oracle
from helpers.assertions import assert_matches_oracle, assert_same_bits, assert_steps_match_oracle
from helpers.incomplete_data import remove_values
from helpers.overrides import run_with_all_filters
from helpers.strategies import problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

FRACTIONS = st.sampled_from([0.01, 0.1, 0.5, 0.9])


@settings(max_examples=settings().max_examples // 2)
@given(problems(), FRACTIONS, st.sampled_from([0, 0.05]), st.sampled_from([1, 2, 2]))
def test_runs_match_oracle(problem, fraction, tol, p):
    X, weights = remove_values(problem.X, fraction, problem.seed), problem.weights
    initial_centers = adversarial_data.make_initial_centers(X, problem.k, problem.seed)
    expected = oracle.run_lloyd(X, initial_centers, weights, tol=tol, max_iter=4, p=p)
    model = KMeans(problem.k, init=initial_centers, tol=tol, max_iter=4, p=p, allow_missing=True)

    def check_run():
        assert_steps_match_oracle(model.steps(X, sample_weight=weights), expected)
        assert_matches_oracle(model.fit(X, sample_weight=weights), expected)
        assert_same_bits(model.predict(X), model.labels_)
        assert model.score(X, sample_weight=weights) == -model.inertia_

    run_with_all_filters(check_run, p, problem.seed)


@settings(max_examples=settings().max_examples // 4)
@given(problems(), FRACTIONS, st.sampled_from(["k-means++", "random"]))
def test_seeding_matches_oracle(problem, fraction, init):
    X, weights, k = remove_values(problem.X, fraction, problem.seed), problem.weights, min(problem.k, 17)
    expected = oracle.fit_kmeans(X, k, weights, init=init, max_iter=1)
    model = KMeans(k, init=init, n_init=1, max_iter=1, allow_missing=True)
    run_with_all_filters(lambda: assert_matches_oracle(model.fit(X, sample_weight=weights), expected), 2, problem.seed)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d", "k", "options"), [(900, 3, 37, {"leaf_size": 12}), (200, 131, 35, {})])
def test_filters_keep_nearest_labels(distribution, n, d, k, options):
    X = remove_values(adversarial_data.make_rows(distribution, n, d), np.linspace(0, 0.8, n)[:, None])
    model = KMeans(k, init=X[:k], max_iter=2, tol=0, allow_missing=True)
    expected = [oracle.find_nearest(X, step.centers) for step in model.steps(X)]
    run_with_all_filters(lambda: assert_same_bits([step.labels for step in model.steps(X)], expected), **options)


@pytest.mark.parametrize("p", [1, 1.5, 2, 2.7, 3])
@pytest.mark.parametrize(("n", "d", "k"), [(5, 3, 2), (70, 3, 9), (70, 7, 9), (70, 70, 32)])
def test_transform_matches_oracle(kernel, n, d, k, p):
    complete = adversarial_data.make_rows("blobs", n, d)
    X = remove_values(complete, 0.3)
    X[3] = np.nan
    model = KMeans.from_centers(complete[:k], p=p, allow_missing=True)
    expected = oracle.compute_distances(X, complete[:k], p) ** (1 / p)
    expected[oracle.find_blank_rows(X)] = np.nan
    np.testing.assert_allclose(model.transform(X), expected, rtol=0 if p in (1, 2) else 1e-13)
    assert_same_bits(model.predict(X), oracle.find_nearest(X, complete[:k], p))


def test_transform_rescales_tiny_distances():
    model = KMeans.from_centers([[0, 5, 0], [1, 1, 1]], allow_missing=True)
    np.testing.assert_allclose(model.transform([[3e-200, np.nan, 4e-200]])[0, 0], 5e-200)


@pytest.mark.parametrize("p", [1.5, 3])
def test_centers_minimize_loss_of_observed_values(p):
    X = remove_values(adversarial_data.make_rows("blobs", 200, 5), 0.4)
    weights = adversarial_data.make_weights("counts", 200)
    model = KMeans(6, p=p, tol=0, allow_missing=True).fit(X, sample_weight=weights)
    expected = oracle.update_centers(X, weights, model.cluster_centers_, model.labels_, p)
    np.testing.assert_allclose(model.cluster_centers_, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random"])
@pytest.mark.parametrize("parameters", [{}, {"p": 1}, {"refine": True}, {"scale": True}, {"metric": "cosine"}], ids=str)
def test_loss_never_rises(init, parameters):
    X = remove_values(adversarial_data.make_rows("uniform", 300, 4), 0.3)
    model = KMeans(9, init=init, n_init=1, allow_missing=True, **parameters)
    steps = list(model.steps(X))
    assert (np.diff([step.inertia for step in steps]) <= 0).all()
    assert_same_bits(model.fit(X).labels_, steps[-1].labels)
    assert_same_bits(model.predict(X), model.labels_)
    assert_same_bits(model.labels_ == -1, oracle.find_blank_rows(X))


def test_unobserved_coordinate_is_overall_mean():
    X = [[0, None], [1, None], [10, 2], [11, 4], [20, 9]]
    model = KMeans(3, init=[[0, 0], [10, 0], [20, 0]], allow_missing=True).fit(X)
    assert model.cluster_centers_.tolist() == [[0.5, 5], [10.5, 3], [20, 9]]


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random"])
@pytest.mark.parametrize("value", [1, 0.1])
def test_rows_that_agree_where_observed_leave_clusters_empty(init, value):
    X = np.array([[value, 2], [value, np.nan], [np.nan, 2]] * 3)
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = KMeans(3, init=init, allow_missing=True).fit(X)
    assert model.inertia_ < 1e-30
    assert model.converged_


def test_search_places_no_center_on_column_means():
    """Rows completed by the column means would form arms of a cross, away from the diagonal on which all rows lie."""
    positions = adversarial_data.PortableRandom(0).uniform(3000, 1)
    X = remove_values(np.tile(positions, 3), 0.2)
    centers = KMeans(12, allow_missing=True).fit(X).cluster_centers_
    assert np.ptp(centers, axis=1).max() < 0.02


def test_search_forms_no_cluster_from_a_pattern_of_missing_values():
    """Without complete rows, a center with one wrong coordinate could keep the rows that lack that column."""
    rng = adversarial_data.PortableRandom(0)
    true_centers = 8 * rng.normal(3, 20)
    X = remove_values(true_centers[np.arange(500) % 3] + rng.normal(500, 20), 0.3)
    centers = KMeans(6, allow_missing=True).fit(X).cluster_centers_
    assert oracle.compute_distances(centers, true_centers, np.inf).min(axis=1).max() < 2
