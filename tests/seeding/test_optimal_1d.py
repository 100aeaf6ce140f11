"""With one numeric column, the default fit has the lowest possible loss."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans
from ckmeans.datasets import distinct_values
from ckmeans.seeding import optimal_1d
from helpers import oracle_1d
from helpers.assertions import assert_same_fit

RTOL = Fraction(1, 10**13)

each_exponent = pytest.mark.parametrize("p", [1, 2])

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "near 1e12": lambda rng, n: 1e12 + rng.standard_normal(n),
    "groups 1e12 apart": lambda rng, n: 1e12 * rng.integers(-1, 2, n) + rng.standard_normal(n),
    "one outlier": lambda rng, n: np.append(rng.standard_normal(n - 1), -1e15),
    "outliers at both ends": lambda rng, n: np.append(rng.standard_normal(n - 2), [-1e100, 1e60]),
    "ties": lambda rng, n: rng.integers(14, size=20 * n).astype(float),
    "ties near 1e12": lambda rng, n: 1e12 + rng.poisson(12, 20 * n),
    "grid": lambda rng, n: rng.permutation(n).astype(float),
    "120 orders of magnitude": lambda rng, n: 10 ** rng.uniform(-60, 60, n),
}
WEIGHTINGS = {
    "none": lambda rng, n: None,
    "fractions": lambda rng, n: rng.random(n),
    "40 orders of magnitude": lambda rng, n: 10 ** rng.uniform(-20, 20, n),
}


def assert_optimal(values, weights, k, p, expected_loss):
    model = KMeans(k, p=p).fit(values[:, None], sample_weight=weights)
    actual_loss = oracle_1d.compute_exact_loss(values, weights, model.labels_.tolist(), p)
    assert expected_loss <= actual_loss <= expected_loss * (1 + RTOL)
    assert model.converged_
    assert (np.diff(model.cluster_centers_[:, 0]) >= 0).all()
    np.testing.assert_array_equal(np.searchsorted(model.breaks_, values), model.labels_)


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@given(
    rows=st.lists(st.tuples(st.integers(-12, 12), st.sampled_from([0, 0.1, 1, 1, 3])), min_size=3, max_size=6),
    k=st.integers(1, 3),
    p=st.sampled_from([1, 2]),
)
def test_loss_equals_that_of_the_best_labeling(rows, k, p):
    values, weights = np.array(rows, float).T
    weights[0] = 1
    assert_optimal(values, weights, k, p, oracle_1d.find_brute_force_loss(values, weights, k, p))


@each_exponent
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_loss_is_optimal_in_exact_arithmetic(distribution, weighting, p):
    rng = np.random.default_rng(0)
    values = DISTRIBUTIONS[distribution](rng, 20)
    weights = WEIGHTINGS[weighting](rng, len(values))
    for k in 4, 9:
        assert_optimal(values, weights, k, p, oracle_1d.find_exact_optimal_loss(values, weights, k, p))


@each_exponent
@pytest.mark.parametrize("distribution", ["standard_normal", "standard_cauchy"])
def test_loss_is_optimal_with_a_coarse_problem_and_parallel_steps(distribution, p):
    rng = np.random.default_rng(1)
    values, weights = getattr(rng, distribution)(4500), 0.1 + rng.random(4500)
    expected = oracle_1d.find_optimal_losses(values, weights, 12, p)
    actual = [KMeans(k, p=p).fit(values[:, None], sample_weight=weights).inertia_ for k in range(1, 13)]
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@each_exponent
def test_every_k_is_optimal_on_a_grid(p):
    """Many partitions tie, and most k are optimal only for a penalty that other k share."""
    n_values = 60
    for k in range(1, n_values + 1):
        sizes = np.array([len(part) for part in np.array_split(range(n_values), k)])
        expected = (sizes * (sizes**2 - 1) / 12 if p == 2 else sizes**2 // 4).sum()
        model = KMeans(k, p=p).fit(np.arange(n_values)[:, None])
        assert (model.inertia_, len(set(model.labels_))) == (expected, k)


@each_exponent
def test_offset_and_outliers_do_not_move_the_boundaries(p):
    values = np.round(np.random.default_rng(2).lognormal(size=(30_000, 1)) * 2**20)
    expected = KMeans(7, p=p).fit(values)
    shifted = KMeans(7, p=p).fit(values + 1e12)
    with_outliers = KMeans(9, p=p).fit(np.vstack([values, [[-1e90], [1e20]]]))
    assert shifted.inertia_ == pytest.approx(expected.inertia_, rel=1e-13)
    assert with_outliers.inertia_ == pytest.approx(expected.inertia_, rel=1e-13)


@each_exponent
def test_fewer_distinct_values_than_clusters(p):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = KMeans(5, p=p).fit([[7], [-0.0], [3], [0], [7], [9]], sample_weight=[1, 1, 1, 1, 1, 0])
    assert model.cluster_centers_.ravel().tolist() == [0, 3, 7, 7, 7]
    assert model.labels_.tolist() == [2, 0, 1, 0, 2, 2]
    assert model.breaks_.tolist() == [1.5, 5, np.inf, np.inf]


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0, 1e50)), max_size=30), st.integers(0, 30))
def test_weights_of_equal_values_are_summed_exactly(rows, split):
    parts = [
        distinct_values.add_rows(distinct_values.NO_VALUES, *np.array(part, float).reshape(-1, 2).T.copy())
        for part in (rows[:split], rows[split:])
    ]
    merged = distinct_values.merge_distinct_values(*parts)
    values, weights = merged.round_weights()
    assert values.tolist() == sorted({value for value, weight in rows if weight})
    assert (merged.weight_terms > 0).all()
    for value, weight in zip(values, weights, strict=True):
        expected = sum(Fraction(row[1]) for row in rows if row[0] == value)
        assert sum(map(Fraction, merged.weight_terms[merged.values == value])) == expected
        assert weight == float(expected)


@each_exponent
def test_lloyd_starts_from_the_optimum_of_a_sample_beyond_the_limit(monkeypatch, p):
    rng = np.random.default_rng(3)
    X = rng.lognormal(size=(20_000, 1))
    weights = rng.integers(1, 3, len(X))
    monkeypatch.setattr(optimal_1d, "MIN_SAMPLE_DRAWS", 3000)
    monkeypatch.setattr(distinct_values, "MAX_DISTINCT_VALUES", len(X))
    optimum = KMeans(10, p=p).fit(X, sample_weight=weights)
    monkeypatch.setattr(distinct_values, "MAX_DISTINCT_VALUES", len(X) - 1)
    model = KMeans(10, p=p).fit(X, sample_weight=weights)
    assert optimum.inertia_ < model.inertia_ < 1.01 * optimum.inertia_
    np.testing.assert_array_equal(np.searchsorted(model.breaks_, X[:, 0]), model.labels_)
    assert_same_fit(KMeans(10, p=p).fit(X.repeat(weights, axis=0)), model, np.cumsum(weights) - 1)


@pytest.mark.slow
def test_limit_of_distinct_values_is_solved_exactly():
    n_values, k = 1 << 22, 64
    size = n_values // k
    model = KMeans(k).fit(1e12 + np.random.default_rng(0).permutation(n_values)[:, None])
    assert model.inertia_ == k * size * (size**2 - 1) / 12
