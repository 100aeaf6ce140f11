"""refine=True, the local search that follows Lloyd's algorithm."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans
from helpers import oracle
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition, make_blobs, make_mixed_blobs

GAUSSIAN_ROWS = np.random.default_rng(0).standard_normal((1500, 3))
CASES = {
    "numeric": (GAUSSIAN_ROWS, {}),
    "wide": (np.random.default_rng(0).standard_normal((1000, 40)) / np.arange(1, 41), {}),
    "median": (GAUSSIAN_ROWS, {"p": 1}),
    "cubic": (GAUSSIAN_ROWS[:300], {"p": 3}),
    "cosine": (GAUSSIAN_ROWS, {"metric": "cosine"}),
    "mixed": (make_mixed_blobs(4)[0], {}),
}
each_case = pytest.mark.parametrize(("X", "params"), CASES.values(), ids=CASES)


@each_case
def test_refine_lowers_the_loss_and_keeps_labels_consistent(X, params):
    unrefined, refined = (
        KMeans(30, init="k-means++", n_init=1, refine=refine, **params).fit(X) for refine in (False, True)
    )
    assert refined.inertia_ < 0.995 * unrefined.inertia_
    assert_same_bits(refined.predict(X), refined.labels_)
    assert refined.score(X) == -refined.inertia_
    assert len(set(refined.labels_)) == 30


@each_case
def test_last_step_equals_the_fit(X, params):
    model = KMeans(12, n_init=1, refine=True, **params)
    steps = list(model.steps(X))
    model.fit(X)
    assert_same_bits(steps[-1].labels, model.labels_)
    if model.cluster_centers_.dtype != object:  # with categorical columns, `inertia_` is measured in another space
        assert steps[-1].inertia == model.inertia_
    for previous_step, next_step in pairwise(steps):
        assert next_step.iteration > previous_step.iteration
        assert next_step.inertia <= previous_step.inertia
        assert next_step.moved == np.count_nonzero(next_step.labels != previous_step.labels)


def test_result_is_a_fixed_point_of_lloyd():
    model = KMeans(20, refine=True, tol=0).fit(GAUSSIAN_ROWS)
    assert_same_bits(
        oracle.run_lloyd(GAUSSIAN_ROWS, model.cluster_centers_, tol=0).steps[-1].centers, model.cluster_centers_
    )


@pytest.mark.parametrize("seed", range(4))
def test_refine_recovers_blobs_that_random_init_misses(seed):
    X, true_labels = make_blobs(25, 1000, seed=seed)
    params = {"init": "random", "n_init": 1, "random_state": seed}
    assert not is_same_partition(KMeans(25, **params).fit_predict(X), true_labels)
    assert is_same_partition(KMeans(25, refine=True, **params).fit_predict(X), true_labels)


def test_outlier_gets_its_own_center():
    X = np.vstack([GAUSSIAN_ROWS, [[0, 0, 14]]])
    outlier_cluster_sizes = []
    for refine in (False, True):
        labels = KMeans(12, init=X[:12], refine=refine).fit_predict(X)
        outlier_cluster_sizes.append(np.count_nonzero(labels == labels[-1]))
    assert outlier_cluster_sizes[0] > 1 == outlier_cluster_sizes[1]


@pytest.mark.parametrize("p", [1, 2, 3])
def test_refine_has_lower_loss_than_ten_restarts(p):
    refined, restarted = KMeans(60, p=p, refine=True), KMeans(60, p=p, n_init=10)
    assert refined.fit(GAUSSIAN_ROWS).inertia_ < restarted.fit(GAUSSIAN_ROWS).inertia_


def test_optimal_fit_is_unchanged():
    X, _ = make_blobs(6)
    assert_same_fit(KMeans(6, refine=True, n_init=3).fit(X), KMeans(6, n_init=3).fit(X))


def test_weighted_rows_equal_repeated_rows():
    weights = np.arange(len(GAUSSIAN_ROWS)) % 3
    params = {"init": GAUSSIAN_ROWS[:20], "refine": True}
    weighted = KMeans(20, **params).fit(GAUSSIAN_ROWS, sample_weight=weights)
    repeated = KMeans(20, **params).fit(GAUSSIAN_ROWS.repeat(weights, axis=0))
    assert_same_bits(weighted.cluster_centers_, repeated.cluster_centers_)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 4 distinct"):
        assert KMeans(6, refine=True).fit(GAUSSIAN_ROWS[:4].repeat(5, axis=0)).inertia_ == 0


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning", "error::RuntimeWarning")
@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 20),
    n_extra_rows=st.integers(0, 30),
    distribution=st.sampled_from(["grid", "heavy tails", "simplex", "huge"]),
    params=st.sampled_from([{}, {"p": 1}, {"metric": "cosine"}, {"max_iter": 1}, {"init": "random", "n_init": 2}]),
)
def test_refine_never_increases_the_loss(seed, k, n_extra_rows, distribution, params):
    rng = np.random.default_rng(seed)
    n = k + n_extra_rows
    X = {
        "grid": rng.choice([-2, -1, 1, 2], (n, 2)),
        "heavy tails": rng.standard_cauchy((n, 3)),
        "simplex": np.eye(n),
        "huge": rng.uniform(-1e100, 1e100, (n, 2)),
    }[distribution]
    unrefined, refined = (KMeans(k, refine=refine, **params).fit(X) for refine in (False, True))
    assert refined.inertia_ <= unrefined.inertia_
    assert_same_bits(refined.predict(X), refined.labels_)
    assert refined.score(X) == -refined.inertia_
