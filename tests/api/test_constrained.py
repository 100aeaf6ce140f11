"""KMeansConstrained as users call it. tests/solvers/test_bounded_assignment.py checks optimality."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import estimator_checks

from ckmeans import ConvergenceWarning, KMeans, KMeansConstrained, NotFittedError
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.incomplete_data import remove_values
from helpers.mixed_data import compute_scatter_terms, make_mixed_frame
from helpers.overrides import KERNELS, use_kernel
from helpers.saved_models import get_entries, load_entries, pickle_and_unpickle, save_and_load
from helpers.transportation import compute_costs, find_optimal_cost

X = np.random.default_rng(0).exponential(size=(203, 3))
WEIGHTS = np.random.default_rng(1).random(203)


def get_sizes(labels, k):
    return np.bincount(labels, minlength=k).tolist()


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    expected_failures = {"check_sample_weight_equivalence_on_dense_data": "Copies may be split, a weighted row not."}
    results = estimator_checks.check_estimator(KMeansConstrained(), expected_failed_checks=expected_failures)
    assert sum(result["status"] == "passed" for result in results) > 45
    estimator_checks.check_clustering("KMeansConstrained", KMeansConstrained(3, size_min=2))


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "random", X[:5]], ids=lambda init: str(init)[:9])
def test_default_sizes_differ_by_at_most_one(init):
    model = KMeansConstrained(5, init=init, n_init=2, tol=0).fit(X)
    assert sorted(get_sizes(model.labels_, 5)) == [40, 40, 41, 41, 41]
    np.testing.assert_allclose(model.cluster_centers_, [X[model.labels_ == j].mean(axis=0) for j in range(5)])
    assert model.describe()["size"].tolist() == get_sizes(model.labels_, 5)
    assert model.converged_


def test_loose_bounds_give_the_result_of_kmeans():
    model = KMeansConstrained(5, size_min=1, size_max=np.inf, init=X[:5]).fit(X)
    assert_same_fit(model, KMeans(5, init=X[:5]).fit(X))
    assert not model.cluster_offsets_.any()


def test_fractional_bounds_are_rounded_inward():
    assert get_sizes(KMeansConstrained(7, size_min=28.1, size_max=29.9).fit_predict(X), 7) == [29] * 7
    assert get_sizes(KMeansConstrained(2, size_min=0.07 * 100).fit_predict(X[:14]), 2) == [7, 7]  # 7.000000000000001


@pytest.mark.parametrize("sizes", [[10, 100, 30], [100, 30, 10], [30, 10, 100]])
def test_bounds_for_each_cluster_find_the_groups_of_those_sizes(sizes):
    groups = np.repeat([0, 1, 2], [10, 30, 100])
    labels = KMeansConstrained(3, size_min=sizes).fit_predict(X[:140] + 100 * groups[:, None])
    assert labels.tolist() == np.argsort(sizes)[groups].tolist()


def test_cluster_with_size_max_0_stays_empty():
    assert get_sizes(KMeansConstrained(3, size_max=[0, 103, 100]).fit_predict(X), 3) == [0, 103, 100]


def test_empty_cluster_is_relocated():
    model = KMeansConstrained(3, size_max=150, init=[X[0], X[1], [1e6] * 3]).fit(X)
    assert min(get_sizes(model.labels_, 3)) > 0


@pytest.mark.parametrize("column", [[1.0, 2.0], ["a", "b"]])
def test_empty_clusters_warn(column):
    table = pd.DataFrame({"x": [0.0, 1.0] * 5, "y": column * 5})
    with pytest.warns(ConvergenceWarning, match="2 of the 4 clusters are empty"):
        model = KMeansConstrained(4, size_max=9).fit(table)
    assert save_and_load(model).inertia_ == 0


@pytest.mark.parametrize(("k", "params"), [(6, {}), (50, {}), (6, {"size_max": 40}), (6, {"p": 3, "size_min": 30})])
def test_offsets_reproduce_the_labels(k, params):
    model = KMeansConstrained(k, **params).fit(X)
    assert_same_bits(model.predict(X), model.labels_)
    assert model.score(X) == -model.inertia_
    new_rows = np.random.default_rng(2).exponential(size=(500, 3))
    prices = compute_costs(new_rows, model.cluster_centers_, model.p) + model.cluster_offsets_
    assert model.predict(new_rows).tolist() == prices.argmin(axis=1).tolist()
    assert (model.predict(new_rows) != model.transform(new_rows).argmin(axis=1)).any()


def test_cosine():
    model = KMeansConstrained(7, metric="cosine").fit(X)
    costs = 1 - X / np.linalg.norm(X, axis=1, keepdims=True) @ model.cluster_centers_.T
    assert model.inertia_ == pytest.approx(find_optimal_cost(costs, 29, 29))
    assert (costs + model.cluster_offsets_).argmin(axis=1).tolist() == model.labels_.tolist()


def test_mixed_table():
    table = make_mixed_frame()
    model = KMeansConstrained(4).fit(table)
    assert get_sizes(model.labels_, 4) == [75] * 4
    costs = model.transform(table) ** 2
    assert costs[np.arange(300), model.labels_].sum() == pytest.approx(find_optimal_cost(costs, 75, 75))
    assert model.inertia_ == pytest.approx(compute_scatter_terms(table, model.labels_).sum())
    assert_same_bits(model.predict(table), model.labels_)
    assert get_sizes(model.predict(table[:40], size_max=10), 4) == [10] * 4


@pytest.mark.parametrize("p", [1, 2])
def test_missing_numbers_and_blank_rows(p):
    rows = remove_values(X, 0.4)
    is_blank = np.isnan(rows).all(axis=1)
    low = (~is_blank).sum() // 6
    assert is_blank.any()
    model = KMeansConstrained(6, p=p, allow_missing=True, tol=0).fit(rows)
    costs = compute_costs(rows[~is_blank], model.cluster_centers_, p)
    optimum = find_optimal_cost(costs, low, low + 1)
    assert model.inertia_ == pytest.approx(optimum)
    for labels in model.labels_, model.predict(rows, size_min=low, size_max=low + 1):
        assert (labels[is_blank] == -1).all()
        assert set(get_sizes(labels[~is_blank], 6)) <= {low, low + 1}
        assert costs[np.arange(len(costs)), labels[~is_blank]].sum() == pytest.approx(optimum)
    assert model.predict(rows)[~is_blank].tolist() == (costs + model.cluster_offsets_).argmin(axis=1).tolist()
    assert (model.predict(rows)[is_blank] == -1).all()
    for weights in None, 2:
        assert (model.predict(rows[is_blank], size_max=1, sample_weight=weights) == -1).all()
    with pytest.raises(ValueError, match=f"X has {len(costs)} rows to assign"):
        model.set_params(size_min=low + 1).fit(rows)
    with pytest.raises(ValueError, match="allow_missing"):
        KMeansConstrained(6).fit(rows)


def test_mixed_table_with_missing_values():
    table = make_mixed_frame(201).drop(columns="owner")
    table.loc[::5, "age"] = np.nan
    table.loc[7] = None
    model = KMeansConstrained(4).fit(table)
    assert model.labels_[7] == -1
    assert get_sizes(np.delete(model.labels_, 7), 4) == [50] * 4
    assert_same_bits(save_and_load(model).predict(table), model.labels_)
    assert model.score(table) == -model.inertia_


def test_unit_weights_change_nothing():
    assert_same_fit(KMeansConstrained(5).fit(X, sample_weight=np.ones(len(X))), KMeansConstrained(5).fit(X))


def test_rows_of_weight_0_count_for_no_cluster():
    is_counted = np.arange(len(X)) % 4 > 0
    model = KMeansConstrained(4, init=X[:4]).fit(X, sample_weight=is_counted)
    assert_same_fit(model, KMeansConstrained(4, init=X[:4]).fit(X[is_counted]), is_counted)
    assert_same_bits(model.labels_, model.predict(X))


@pytest.mark.filterwarnings("ignore:.*clusters are empty")
def test_run_ends_although_rounding_keeps_moving_the_centers():
    weights = np.random.default_rng(3).lognormal(0, 1, len(X))
    assert KMeansConstrained(40, init=X[:40], tol=0, max_iter=30).fit(X, sample_weight=weights).converged_


def test_default_balances_weights():
    model = KMeansConstrained(6).fit(X, sample_weight=WEIGHTS)
    for labels in model.labels_, model.predict(X, size_max=WEIGHTS.sum() / 6, sample_weight=WEIGHTS):
        assert np.abs(np.bincount(labels, WEIGHTS) - WEIGHTS.sum() / 6).max() < WEIGHTS.max()


@pytest.mark.parametrize(
    ("params", "error_class", "message"),
    [
        ({"size_min": 51}, ValueError, "X has 203 rows to assign, but the 4 clusters need at least 204 in all"),
        ({"size_max": 50.9}, ValueError, "X has 203 rows to assign, but the 4 clusters hold at most 200 in all"),
        ({"size_max": [1, 2, 3, 4]}, ValueError, "at most 10 in all"),
        ({"size_min": np.inf}, ValueError, "at least inf in all"),
        ({"size_min": [1, 9, 1, 1], "size_max": 8}, ValueError, "cluster 1 has size_min=9 and size_max=8"),
        ({"size_min": 50.7, "size_max": 50.8}, ValueError, "no integer lies between"),
        ({"size_min": 0.2}, ValueError, r"size_min is a row count, not a fraction, got 0\.2\."),
        ({"size_max": [0, 0.5, 200, 200]}, ValueError, r"size_max is a row count, not a fraction, got 0\.5\."),
        ({"size_min": -1}, ValueError, "size_min must be at least 0, got -1"),
        ({"size_max": np.nan}, ValueError, "size_max must be at least 0, got nan"),
        ({"size_max": [100, 200]}, ValueError, r"shape \(2,\), but there are 4 clusters"),
        ({"size_max": [[1], 2]}, ValueError, "ragged"),
        ({"size_min": "5"}, TypeError, "size_min must be None, a number"),
        ({"size_min": True}, TypeError, "size_min must be None, a number"),
    ],
)
def test_invalid_bounds(params, error_class, message):
    def fail_seeding(*args, **kwargs):
        pytest.fail("The bounds must be checked before seeding.")

    with pytest.raises(error_class, match=message):
        KMeansConstrained(4, init=fail_seeding, **params).fit(X)
    with pytest.raises(error_class, match=message):
        KMeansConstrained(4).fit(X[:8]).predict(X, **params)


def test_bounds_on_weights_allow_for_rounding():
    with pytest.raises(ValueError, match=r"total weight of 101\.5, but the 4 clusters hold at most 100 in all"):
        KMeansConstrained(4, size_max=25).fit(X, sample_weight=0.5)
    for bounds in {"size_max": 0.3}, {"size_min": 0.1 + 0.2}:
        assert get_sizes(KMeansConstrained(3, **bounds).fit_predict(X[:9], sample_weight=0.1), 3) == [3] * 3


@pytest.mark.parametrize("bounds", [{}, {"size_max": 1}])
def test_predict_validates_its_input(bounds):
    with pytest.raises(NotFittedError):
        KMeansConstrained(2).predict(X[:2], **bounds)
    with pytest.raises(ValueError, match="row 1"):
        KMeansConstrained(2).fit(X).predict([[0, 0, 0], [0, np.inf, 0]], **bounds)


def test_sparse_input_is_rejected():
    for call in KMeansConstrained(2).fit, KMeansConstrained(2).fit(X).predict:
        with pytest.raises(TypeError, match="sparse"):
            call(sparse.csr_array(X))


def test_dask_only_predicts_without_bounds():
    lazy_rows = pytest.importorskip("dask.array").from_array(X, chunks=(50, 3))
    model = KMeansConstrained(5).fit(X)
    assert_same_bits(model.predict(lazy_rows).compute(scheduler="synchronous"), model.labels_)
    with pytest.raises(TypeError, match=r"Pass X.compute\(\)"):
        model.fit(lazy_rows)
    with pytest.raises(TypeError, match=r"Pass X.compute\(\)"):
        model.predict(lazy_rows, size_min=1)


@pytest.mark.parametrize("copy_model", [save_and_load, pickle_and_unpickle])
@pytest.mark.parametrize("table", [X, make_mixed_frame(203)], ids=["array", "mixed"])
def test_round_trip(copy_model, table):
    model = KMeansConstrained(3, size_min=np.array([10, 20, 150]), size_max=np.inf).fit(table)
    copy = copy_model(model)
    assert type(copy) is KMeansConstrained
    assert_same_bits(copy.cluster_offsets_, model.cluster_offsets_)
    assert_same_bits(copy.predict(table), model.labels_)
    assert_same_fit(copy.fit(table), model)


@pytest.mark.parametrize("offsets", [np.zeros(2), np.full(3, np.nan)])
def test_damaged_offsets_are_rejected(offsets):
    with pytest.raises(ValueError, match="damaged: offsets"):
        load_entries(get_entries(KMeansConstrained(3).fit(X)) | {"solver_offsets": offsets})


def test_edited_centers_keep_their_offsets():
    model = KMeansConstrained(3).fit(X)
    model.cluster_centers_ += 10
    assert_same_bits(model.predict(X + 10), model.labels_)
    model.cluster_centers_ = X[:2]
    with pytest.raises(ValueError, match="cluster_offsets_ for 3 clusters"):
        model.predict(X)


@pytest.mark.parametrize(("distribution", "weighting"), [("duplicates", "none"), ("heavy tails", "fractions")])
def test_same_bits_on_any_kernel_threads_and_layout(distribution, weighting):
    rows = adversarial_data.make_rows(distribution, 20_000, 9)
    weights = adversarial_data.make_weights(weighting, len(rows))
    expected = KMeansConstrained(11, tol=0.1, n_threads=1).fit(rows, sample_weight=weights)
    for name in KERNELS:
        with use_kernel(name):
            model = KMeansConstrained(11, tol=0.1, n_threads=5).fit(np.asfortranarray(rows), sample_weight=weights)
            assert_same_fit(model, expected)
            assert_same_bits(model.cluster_offsets_, expected.cluster_offsets_)


@pytest.mark.resources
def test_memory_is_far_below_a_distance_matrix():
    rows = np.random.default_rng(0).random((30_000, 2))
    model = KMeansConstrained(500, init=rows[:500], tol=np.inf, n_threads=2)
    tracemalloc.start()
    model.fit(rows)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2 * 500 * len(rows)  # a quarter of the float64 distances


def test_progress_bar(capsys):
    assert_same_fit(KMeansConstrained(4, verbose=True).fit(X), KMeansConstrained(4).fit(X))
    assert "done in" in capsys.readouterr().err
