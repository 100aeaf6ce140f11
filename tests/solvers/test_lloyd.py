"""Every step of Lloyd's algorithm is bit-identical to the oracle's."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans, kmeans_plusplus
from helpers import adversarial_data, oracle
from helpers.assertions import assert_matches_oracle, assert_same_bits, assert_steps_match_oracle
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import Problem, problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

DATA_DIRECTORY = Path(__file__).parents[2] / "examples" / "data"


def check_run(problem, **parameters):
    X, weights, initial_centers = problem.X, problem.weights, problem.initial_centers
    expected = oracle.run_lloyd(X, initial_centers, weights, **parameters)
    for kernel_name in KERNELS:
        with use_kernel(kernel_name):
            model = KMeans(problem.k, init=initial_centers, **parameters)
            assert_steps_match_oracle(model.steps(X, sample_weight=weights), expected)
            assert_matches_oracle(model.fit(X, sample_weight=weights), expected)
            assert_same_bits(model.predict(X), model.labels_)
            assert model.score(X, sample_weight=weights) == -model.inertia_


@given(problems(), st.sampled_from([0, 1e-4, 0.05]), st.sampled_from([1, 3, 30]))
def test_runs_match_oracle(problem, tol, max_iter):
    check_run(problem, tol=tol, max_iter=max_iter)


def test_moved_count_with_fewer_distinct_rows_than_clusters():
    """Three distinct rows of positive weight for four clusters, two of which are empty after the first assignment."""
    check_run(Problem("blobs", 7, 1, 4, "counts", 21650), tol=0, max_iter=1)


@given(problems(), st.sampled_from([0, 0.05]))
def test_k_medians_runs_match_oracle(problem, tol):
    check_run(problem, tol=tol, max_iter=4, p=1)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d", "k"), [(1501, 1, 7), (2503, 3, 19), (1001, 21, 37), (301, 131, 18)])
def test_adversarial_data_matches_oracle(distribution, n, d, k):
    check_run(Problem(distribution, n, d, k), tol=0, max_iter=8)


@pytest.mark.parametrize("distribution", ["blobs", "integer grid", "float32 near 1e6", "one 1e36 value"])
def test_5000_columns(distribution):
    check_run(Problem(distribution, 35, 5000, 5), tol=0, max_iter=3)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("d", "k"), [(2, 40), (12, 9)])
def test_converged_fit_has_nearest_labels_and_mean_centers(distribution, d, k):
    X = adversarial_data.make_rows(distribution, 10_007, d)
    model = KMeans(k, tol=0, max_iter=5000).fit(X)
    assert model.converged_
    assert_same_bits(model.labels_, oracle.find_nearest(X, model.cluster_centers_))
    for cluster in np.unique(model.labels_):
        assert_same_bits(model.cluster_centers_[cluster], oracle.compute_mean(X[model.labels_ == cluster]))


@pytest.mark.parametrize("p", [1.5, 2.3, 3, 7])
@pytest.mark.parametrize("weighting", ["none", "fractions"])
def test_general_p_matches_oracle_within_rounding_error(p, weighting):
    problem = Problem("blobs", 300, 5, 4, weighting)
    expected = oracle.run_lloyd(problem.X, problem.initial_centers, problem.weights, tol=0, max_iter=4, p=p).steps[-1]
    model = KMeans(4, init=problem.initial_centers, tol=0, max_iter=4, p=p).fit(
        problem.X, sample_weight=problem.weights
    )
    assert_same_bits(model.labels_, expected.labels)
    np.testing.assert_allclose(model.cluster_centers_, expected.centers, rtol=0, atol=1e-12)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-12)


@given(problems())
def test_transform_is_the_root_of_the_reference_distance(problem):
    model = KMeans(problem.k, max_iter=1).fit(problem.X)
    squared_distances = oracle.compute_distances(problem.X, model.cluster_centers_)
    is_normal = squared_distances > 1e-280
    assert_same_bits(model.transform(problem.X)[is_normal], np.sqrt(squared_distances[is_normal]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighting", ["none", "fractions"])
@pytest.mark.parametrize(("n", "d", "k"), [(500, 2, 3), (3000, 10, 20), (800, 70, 9)])
def test_labels_and_iteration_count_match_scikit_learn(n, d, k, weighting, seed):
    cluster = pytest.importorskip("sklearn.cluster")
    X = adversarial_data.make_rows("blobs", n, d, seed)
    weights = adversarial_data.make_weights(weighting, n, seed)
    # These centers produce no empty cluster. The two libraries count iterations differently after one.
    initial_centers, _ = kmeans_plusplus(X, k)
    sklearn_model = cluster.KMeans(k, init=initial_centers, n_init=1, tol=0).fit(X, sample_weight=weights)
    model = KMeans(k, init=initial_centers, tol=0).fit(X, sample_weight=weights)
    assert_same_bits(model.labels_, sklearn_model.labels_)
    assert model.n_iter_ == sklearn_model.n_iter_
    np.testing.assert_allclose(model.cluster_centers_, sklearn_model.cluster_centers_, rtol=0, atol=1e-12)
    assert model.inertia_ == pytest.approx(sklearn_model.inertia_, rel=1e-12)


def test_watermelon_run_matches_the_published_trace():
    melons = np.loadtxt(DATA_DIRECTORY / "watermelon.csv", delimiter=",", skiprows=1)[1:]
    trace = np.loadtxt(DATA_DIRECTORY / "watermelon_trace.csv", delimiter=",", skiprows=1)[:, 2:].reshape(9, 3, 2)
    model = KMeans(3, init=trace[0])
    np.testing.assert_allclose([step.centers for step in model.steps(melons)], trace, rtol=0, atol=1e-8)
    assert np.bincount(model.fit_predict(melons)).tolist() == [11, 8, 10]
    assert model.n_iter_ == 9


def test_ties_go_to_the_lowest_index():
    first_step = next(KMeans(3, init=[[2], [0], [4]]).steps([[1], [3], [0], [4]]))
    assert first_step.labels.tolist() == [0, 0, 1, 2]


def test_empty_cluster_gets_the_farthest_row_and_its_duplicates():
    _, second_step, *_ = KMeans(2, init=[[1], [1000]]).steps([[0], [9], [1], [2], [9]])
    assert second_step.centers.tolist() == [[1], [9]]


def test_steps_are_snapshots_and_last_step_equals_the_fit():
    X = adversarial_data.make_rows("uniform", 400, 3)
    steps = list(KMeans(5, init="k-means++").steps(X))
    model = KMeans(5, init="k-means++").fit(X)
    assert_steps_match_oracle(steps, oracle.fit_kmeans(X, 5))
    assert_same_bits(steps[-1].centers, model.cluster_centers_)


def test_reaching_max_iter_warns_and_labels_match_centers():
    X = adversarial_data.make_rows("uniform", 400, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = KMeans(9, init="k-means++", max_iter=2).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert_same_bits(model.labels_, oracle.find_nearest(X, model.cluster_centers_))


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_labels_are_nearest_when_relocation_changes_no_center(metric):
    """For rows one ulp apart, the rounded means can be unchanged although relocation has just changed labels."""
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = 0.1 + rng.integers(0, 4, (30, 2)) * 2.0**-56
        model = KMeans(4, tol=0, random_state=seed, metric=metric).fit(X)
        assert model.converged_
        assert_same_bits(model.labels_, model.predict(X))
        assert model.inertia_ == -model.score(X)
