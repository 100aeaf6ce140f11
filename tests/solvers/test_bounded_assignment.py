"""The assignment under size bounds is optimal, against SciPy's solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeansConstrained
from ckmeans.solvers.flow_rounding import round_split_rows
from helpers.transportation import compute_costs, find_fractional_optimum, find_optimal_cost, has_improving_cycle

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

DATA_KINDS = {
    "normal": lambda rng, n: rng.normal(size=(n, 3)),
    "wide": lambda rng, n: rng.normal(size=(n, 40)),
    "grid": lambda rng, n: rng.integers(3, size=(n, 2)).astype(float),
    "duplicates": lambda rng, n: rng.normal(size=(4, 2))[rng.integers(4, size=n)],
    "equal rows": lambda rng, n: np.full((n, 2), 0.1),
    "line": lambda rng, n: rng.exponential(size=(n, 1)),
    "unequal clusters": lambda rng, n: rng.normal(size=(n, 2)) + 1000 * rng.geometric(0.7, (n, 1)),
    "far from the origin": lambda rng, n: rng.normal(size=(n, 2)) + 1e12,
    "tiny": lambda rng, n: rng.normal(size=(n, 2)) * 1e-80,
    "huge": lambda rng, n: rng.normal(size=(n, 2)) * 1e90,
}
BOUND_KINDS = ["equal", "minimum", "maximum", "both", "per cluster", "exact"]


def draw_bounds(rng, kind, n_rows, k):
    """Return the parameters, and the bounds that they mean."""
    low, high = n_rows // k, -(-n_rows // k)
    sizes = rng.multinomial(n_rows, rng.dirichlet(np.ones(k)))
    params = {
        "equal": {},
        "minimum": {"size_min": int(rng.integers(low // 2, low + 1))},
        "maximum": {"size_max": high + int(rng.integers(3))},
        "both": {"size_min": max(low - 1, 0), "size_max": high + 2},
        "per cluster": {"size_min": rng.integers(sizes + 1), "size_max": sizes + rng.integers(3, size=k)},
        "exact": {"size_min": sizes, "size_max": sizes},
    }[kind]
    return params, (params.get("size_min", 0), params.get("size_max", n_rows)) if params else (low, high)


@st.composite
def problems(draw, max_rows=60):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.integers(1, max_rows))
    k = draw(st.sampled_from([1, n_rows]) | st.integers(1, min(n_rows, 8)) | st.integers(1, n_rows))
    X = DATA_KINDS[draw(st.sampled_from(list(DATA_KINDS)))](rng, n_rows)
    return rng, X, k, *draw_bounds(rng, draw(st.sampled_from(BOUND_KINDS)), n_rows, k)


def assert_within_bounds(labels, k, size_min, size_max):
    sizes = np.bincount(labels, minlength=k)
    assert (size_min <= sizes).all()
    assert (sizes <= size_max).all()


def assert_optimal(costs, labels, bounds):
    assert_within_bounds(labels, costs.shape[1], *bounds)
    assert costs[np.arange(len(costs)), labels].sum() == pytest.approx(find_optimal_cost(costs, *bounds), 1e-12, 0)


@settings(max_examples=100)
@given(problems(max_rows=40), st.sampled_from([1, 2, 300]), st.sampled_from([1, 2, 2]))
def test_fit_ends_with_optimal_assignment(problem, max_iter, p):
    _, X, k, params, bounds = problem
    model = KMeansConstrained(k, **params, max_iter=max_iter, p=p, init="k-means++").fit(X)
    costs = compute_costs(X, model.cluster_centers_, p)
    assert_optimal(costs, model.labels_, bounds)
    assert model.inertia_ == pytest.approx(costs[np.arange(len(X)), model.labels_].sum(), 1e-12, 0)


@settings(max_examples=100)
@given(problems(max_rows=40))
def test_predict_with_bounds_is_optimal(problem):
    rng, X, k, _, bounds = problem
    model = KMeansConstrained(k)
    model.cluster_centers_ = centers = X[rng.integers(len(X), size=k)]  # some are equal
    assert_optimal(compute_costs(X, centers), model.predict(X, size_min=bounds[0], size_max=bounds[1]), bounds)


@pytest.mark.parametrize("data_kind", DATA_KINDS)
@pytest.mark.parametrize(("n_rows", "k"), [(5000, 7), (3000, 40), (400, 120)])
def test_larger_problems_have_no_improving_cycle(data_kind, n_rows, k):
    """These reach the samples, the bounds that skip rows, and several rounds of column generation."""
    rng = np.random.default_rng(k)
    X = DATA_KINDS[data_kind](rng, n_rows)
    for bound_kind in rng.choice(BOUND_KINDS, 2, replace=False):
        params, bounds = draw_bounds(rng, bound_kind, n_rows, k)
        model = KMeansConstrained(k, **params, max_iter=int(rng.integers(1, 12))).fit(X)
        assert_within_bounds(model.labels_, k, *bounds)
        costs = compute_costs(X, model.cluster_centers_)
        assert not has_improving_cycle(costs, model.labels_, *bounds, 1e-12 * costs.max())


def test_far_center_does_not_reduce_the_precision_of_the_other_clusters():
    """Its offset is about 1e24 from the others, whose differences are about 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    model = KMeansConstrained(6)
    model.cluster_centers_ = centers = np.vstack([X[:5], [1e12, 0]])
    for bounds in {"size_max": 20}, {"size_min": 20}:
        labels = model.predict(X, **bounds)
        assert_optimal(compute_costs(X[labels < 5], centers[:5]), labels[labels < 5], (20, 20))


WEIGHT_KINDS = {
    "uniform": lambda rng, n: rng.random(n),
    "integer": lambda rng, n: rng.integers(2, 5, n).astype(float),
    "skewed": lambda rng, n: rng.lognormal(0, 2, n),
    "with zeros": lambda rng, n: rng.random(n) * (np.arange(n) % 3 != 1),
}


@settings(max_examples=80)
@given(problems(), st.sampled_from(list(WEIGHT_KINDS)), st.sampled_from([0, 0.2]))
def test_weighted_fit_rounds_the_fractional_optimum(problem, weight_kind, slack):
    rng, X, k, _, _ = problem
    X = (X - X[0]) / (np.ptp(X, axis=0).max() or 1)  # the linear program has absolute tolerances
    weights = WEIGHT_KINDS[weight_kind](rng, len(X))
    targets = rng.dirichlet(np.full(k, 5)) * weights.sum()
    size_min, size_max = targets * (1 - slack), targets * (1 + slack)
    model = KMeansConstrained(k, size_min=size_min, size_max=size_max, max_iter=5).fit(X, sample_weight=weights)
    sizes = np.bincount(model.labels_, weights, k)
    assert (sizes > size_min - weights.max() * (1 + 1e-9)).all()
    assert (sizes < size_max + weights.max() * (1 + 1e-9)).all()

    # The offsets attain the optimum of the dual, and each row is in a cluster that they make cheapest.
    costs, offsets = compute_costs(X, model.cluster_centers_), model.cluster_offsets_
    prices = costs + offsets
    np.testing.assert_allclose(prices[np.arange(len(X)), model.labels_], prices.min(axis=1), rtol=0, atol=1e-6)
    shifted = offsets - offsets[:, None]
    dual_values = weights @ prices.min(axis=1) - weights.sum() * offsets
    dual_values -= np.maximum(shifted * size_min, shifted * size_max).sum(axis=1)
    optimum, _ = find_fractional_optimum(costs, weights, size_min, size_max)
    assert dual_values.max() == pytest.approx(optimum, abs=1e-6 * weights.sum())


@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(1, 40))
def test_rounding_of_flows_with_cycles(seed, k, n_rows):
    rng = np.random.default_rng(seed)
    flows = rng.integers(1, 9, (n_rows, k)) * (rng.random((n_rows, k)) < 0.4)
    flows[np.arange(n_rows), rng.integers(k, size=n_rows)] += 1
    labels, supplies = flows.argmax(axis=1).astype(np.int32), flows.sum(axis=1)
    transfers = [(int(row), int(c), int(flows[row, c])) for row, c in np.argwhere(flows) if c != labels[row]]
    rounded = round_split_rows(labels, supplies, transfers)
    assert flows[np.arange(n_rows), rounded].all()
    assert np.abs(np.bincount(rounded, supplies, k) - flows.sum(axis=0)).max() < supplies.max()
