"""`MiniBatchKMeans` on arrays."""

import io

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.base import clone
from sklearn.utils import estimator_checks

from ckmeans import KMeans, MiniBatchKMeans, load
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition, make_blobs
from helpers.saved_models import write_to_bytes
from helpers.streams import compute_loss, fit_stream, shrink_summary, split_rows


@pytest.fixture(autouse=True)
def small_summary():
    with shrink_summary():
        yield


def make_sorted_blobs(k, n):
    X, groups = make_blobs(k, n)
    order = np.argsort(groups, kind="stable")
    return X[order], groups[order]


def compute_group_means(X, groups):
    return np.array([X[groups == group].mean(axis=0) for group in range(groups.max() + 1)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("params", [{}, {"p": 1}, {"metric": "cosine"}, {"scale": True}], ids=str)
@pytest.mark.parametrize("batch_size", [7, 500])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_finds_separate_groups(is_sorted, batch_size, params):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(6), 150) if is_sorted else rng.integers(6, size=900)
    X = 30 * np.eye(6)[groups] + rng.normal(size=(900, 6))
    assert is_same_partition(fit_stream(X, 6, batch_size, **params).predict(X), groups)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_loss_is_near_that_of_a_fit_in_memory(is_sorted):
    X = np.random.default_rng(0).lognormal(sigma=0.5, size=(20_000, 4))
    reference = cluster.KMeans(12, n_init=1, random_state=0).fit(X)
    rows = X[np.argsort(reference.labels_, kind="stable")] if is_sorted else X
    assert compute_loss(X, fit_stream(rows, 12, 1000).cluster_centers_) < 1.03 * reference.inertia_


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 150), min_size=1, max_size=12), st.sampled_from(["minkowski", "cosine"]), st.integers(0, 9)
)
def test_one_center_is_the_mean_of_the_stream(sizes, metric, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(1, 2, (sum(sizes), 3)), rng.lognormal(size=sum(sizes))
    model = MiniBatchKMeans(1, metric=metric)
    for rows in np.split(np.arange(len(X)), np.cumsum(sizes)[:-1]):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    if metric == "cosine":
        total = weights @ (X / np.linalg.norm(X, axis=1, keepdims=True))
        expected = total / np.linalg.norm(total)
    else:
        expected = weights @ X / weights.sum()
    np.testing.assert_allclose(model.cluster_centers_[0], expected, atol=1e-9)
    assert model.describe()["size"] == pytest.approx([weights.sum()])


@settings(max_examples=25)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=10), st.integers(1, 20), st.booleans(), st.integers(0, 9))
def test_labels_and_inertia_are_those_of_the_last_batch(sizes, k, has_ties, seed):
    rng = np.random.default_rng(seed)
    model = MiniBatchKMeans(k)
    for step, size in enumerate(sizes, 1):
        X = rng.integers(3, size=(size, 2)) if has_ties else rng.normal(step, 1, (size, 2))
        weights = np.append(rng.integers(3, size=size - 1), 1)
        model.partial_fit(X, sample_weight=weights)
        distances = np.square(X[:, None] - model.cluster_centers_).sum(axis=2)
        assert_same_bits(model.labels_, distances.argmin(axis=1))
        assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1))
        assert model.n_steps_ == step


def test_first_distinct_rows_are_numbered_in_order():
    rows = [[5.0, 1], [3, 2], [3, 2], [9, 0], [-4, 7]]
    model = MiniBatchKMeans(5)
    assert [model.partial_fit([row]).labels_.item() for row in rows] == [0, 1, 1, 2, 3]
    assert model.predict(rows).tolist() == [0, 1, 1, 2, 3]


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"scale": True}], ids=str)
def test_clusters_keep_their_numbers(params):
    X, groups = make_blobs(7, 3000)
    model = MiniBatchKMeans(7, **params).partial_fit(X[:70])
    expected = model.predict(X)
    assert is_same_partition(expected, groups)
    for batch in split_rows(X[70:], 100):
        assert_same_bits(model.partial_fit(batch).predict(X), expected)


@pytest.mark.parametrize("n_new", [100, 3000])
def test_new_group_takes_the_number_of_a_merged_cluster(n_new):
    rng = np.random.default_rng(0)
    X = np.repeat([[0, 0], [100, 0], [100, 10], [0, 100]], [100, 300, 100, n_new], axis=0)
    X = X + rng.normal(size=X.shape)
    model = MiniBatchKMeans(3).partial_fit(X[:500])
    far, heavy, light = model.labels_[[0, 100, 400]]
    assert model.partial_fit(X[500:]).predict(X[[0, 100, 400, 500]]).tolist() == [far, heavy, heavy, light]


def test_new_group_with_a_low_loss_gets_a_center():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(3000, 30)), 0.7 + 0.1 * rng.normal(size=(800, 30))])
    model = MiniBatchKMeans(2).partial_fit(X[:3000]).partial_fit(X[3000:])
    assert model.cluster_centers_[model.labels_[0]].mean() == pytest.approx(0.7, abs=0.02)


def test_memory_does_not_grow():
    rng = np.random.default_rng(0)
    model, sizes = MiniBatchKMeans(4), []
    for step in range(200):
        model.partial_fit(rng.normal(step / 50, 1, (100, 5)))
        sizes.append(sum(chunk.n_rows for chunk in model._solver_state.chunks))
    assert max(sizes) <= 4 * 16


def find_saved_rows(model, X):
    """Return the indices of the rows of X that equal a row of a saved array, and are not a cluster's only row."""
    with np.load(io.BytesIO(write_to_bytes(model.save))) as archive:
        arrays = [array for array in archive.values() if array.dtype.kind == "f" and array.shape[1:] == X.shape[1:]]
    assert len(arrays) >= 2  # the centers and the sub-clusters
    is_saved = np.zeros(len(X), bool)
    for stored in np.unique(np.concatenate(arrays), axis=0):
        is_saved |= np.isclose(X, stored, rtol=1e-9, atol=0).all(axis=1)
    sizes = np.asarray(model.describe()["size"])
    return [row for row in np.flatnonzero(is_saved) if sizes[model.predict(X[[row]])[0]] > 1 + 1e-9]


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"feature_weights": [1, 2, 3]}], ids=str)
@pytest.mark.parametrize(("batch_size", "n_rows"), [(1, 90), (7, 280), (4096, 12_288)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_saved_stream_contains_no_input_row(is_sorted, batch_size, n_rows, params):
    X = np.random.default_rng(0).standard_t(1.5, (n_rows, 3))
    X = X[np.argsort(X[:, 0])] if is_sorted else X
    if "metric" in params:
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = MiniBatchKMeans(5, **params)
    for start in range(0, n_rows, batch_size):
        model.partial_fit(X[start : start + batch_size])
        if start < 10 * batch_size or start % 5 == 0:
            assert find_saved_rows(model, X) == []


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"feature_weights": [0, 2, 3]}], ids=str)
@pytest.mark.parametrize("batch_size", [1, 7, 400])
def test_saved_stream_resumes_to_the_same_bits(batch_size, params):
    X, _ = make_sorted_blobs(6, 30 * batch_size + 30)
    model = fit_stream(X[: len(X) // 2], 4, batch_size, **params)
    loaded = load(io.BytesIO(write_to_bytes(model.save)))
    for batch in split_rows(X[len(X) // 2 :], batch_size):
        assert_same_fit(loaded.partial_fit(batch), model.partial_fit(batch))


def test_many_new_groups_in_one_batch_get_their_own_centers():
    groups = np.repeat(np.arange(60), 20)
    X = np.column_stack([100.0 * groups, np.zeros(1200)]) + np.random.default_rng(0).normal(size=(1200, 2))
    assert is_same_partition(fit_stream(X, 60, 400).predict(X), groups)


@pytest.mark.parametrize("n_extreme", [1, 2])
def test_extreme_rows_keep_their_own_centers(n_extreme):
    X, groups = make_sorted_blobs(6, 1200)
    X[:n_extreme, 0] = [1e60, 2e60][:n_extreme]
    groups[:n_extreme] = [6, 7][:n_extreme]
    assert is_same_partition(fit_stream(X, 6 + n_extreme, 100).predict(X), groups)


def test_identifier_in_single_rows_is_excluded_with_one_warning():
    X, groups = make_blobs(2, 70)
    frame = pd.DataFrame(X / 100).add_prefix("x").assign(user_id=np.arange(70) // 3)
    with pytest.warns(UserWarning, match="user_id") as warnings:
        model = fit_stream(frame, 2, 1)
    assert len(warnings) == 1
    assert is_same_partition(model.predict(frame), groups)


@pytest.mark.parametrize("feature_weights", [None, [1, 4, 0]])
def test_cosine_stream_has_the_center_and_loss_of_a_fit(feature_weights):
    X = np.random.default_rng(0).normal(0.5, 1, (300, 3))
    X[1] = -X[0]  # the mean of the first batch is 0
    model = fit_stream(X, 1, 2, metric="cosine", feature_weights=feature_weights)
    expected = KMeans(1, metric="cosine", feature_weights=feature_weights).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    assert model._fit_result.cluster_losses.sum() == pytest.approx(expected.inertia_, rel=0.02)
    assert model.describe()["size"] == pytest.approx([300])


def test_groups_that_meet_within_a_batch_stay_apart():
    rng = np.random.default_rng(5)
    groups = np.sort(rng.integers(10, size=20_000))
    X = 3 * rng.normal(size=(10, 8))[groups] + rng.normal(size=(20_000, 8))
    expected = compute_loss(X, compute_group_means(X, groups))
    assert compute_loss(X, fit_stream(X, 10, 4096).cluster_centers_) < 1.01 * expected


def test_batch_is_not_referenced():
    X, _ = make_blobs(4, 900)
    model, buffer, weights = MiniBatchKMeans(4), np.empty((30, 3)), np.empty(30)
    for batch in split_rows(X, 30):
        buffer[:], weights[:] = batch, 1
        model.partial_fit(buffer, sample_weight=weights)
        buffer[:], weights[:], model.labels_[:] = np.nan, np.nan, 0
    assert_same_bits(model.cluster_centers_, fit_stream(X, 4, 30).cluster_centers_)


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"scale": True}], ids=str)
def test_threads_layout_and_dtype_change_no_bit(params):
    X = np.random.default_rng(0).random((9000, 20), np.float32)
    expected = fit_stream(X, 10, 3000, n_threads=1, **params)
    assert_same_fit(fit_stream(np.asfortranarray(X, np.float64), 10, 3000, n_threads=3, **params), expected)


@pytest.mark.parametrize("params", [{}, {"scale": True}], ids=str)
@pytest.mark.parametrize("n_rows", [5, 2000], ids=["absorbed", "refitted"])
def test_invalid_batch_leaves_the_model_unchanged(n_rows, params):
    X, _ = make_blobs(3, 2000)
    X[:, 2] = 7
    with pytest.warns(UserWarning, match="constant") if params else shrink_summary():
        model = fit_stream(X[:300], 3, 100, **params)
    expected = write_to_bytes(model.save)
    for column, value, message in (
        (0, np.nan, "at row 3"),
        (2, np.nan, "at row 3"),
        (2, np.inf, "at row 3"),
        (2, 1e300, "1e[+]300"),
    ):
        batch = X[:n_rows].copy()
        batch[3, column] = value
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    with pytest.raises(ValueError, match="2 features"):
        model.partial_fit(X[:n_rows, :2])
    with pytest.raises(ValueError, match="negative"):
        model.partial_fit(X[:n_rows], sample_weight=-1)
    assert write_to_bytes(model.save) == expected


def test_changed_parameters_are_an_error():
    model = MiniBatchKMeans(2).partial_fit(np.eye(3))
    with pytest.raises(ValueError, match="n_clusters=2, but n_clusters is now 3"):
        model.set_params(n_clusters=3).partial_fit(np.eye(3))
    with pytest.raises(TypeError, match="Dask"):
        model.partial_fit(da.eye(3))


@pytest.mark.parametrize("source", ["init", "assigned"])
def test_given_centers_survive_small_batches(source):
    X, groups = make_sorted_blobs(5, 500)
    centers = compute_group_means(X, groups)
    model = MiniBatchKMeans(5, init=centers if source == "init" else "auto")
    if source == "assigned":
        model.cluster_centers_ = centers
    for batch in split_rows(X[:12], 2):
        model.partial_fit(batch)
    expected = centers.copy()
    expected[model.labels_[0]] = X[:12].mean(axis=0)
    np.testing.assert_allclose(model.cluster_centers_, expected)


@pytest.mark.parametrize("params", [{}, {"scale": True}], ids=str)
def test_stream_continues_from_edited_centers(params):
    X, _ = make_blobs(4)
    model = fit_stream(X, 4, 200, **params)
    expected = 3 - model.predict(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_same_bits(model.partial_fit(X[:3]).predict(X), expected)


@pytest.mark.parametrize("params", [{}, {"scale": True}], ids=str)
def test_partial_fit_continues_a_fit(params):
    X, groups = make_sorted_blobs(6, 1200)
    model = MiniBatchKMeans(6, **params).fit(X[:800])
    for batch in split_rows(X[800:], 50):
        model.partial_fit(batch)
    assert is_same_partition(model.predict(X), groups)
    assert model.describe()["size"] == pytest.approx([200] * 6)
    assert model.n_steps_ == 9
    assert_same_fit(model.fit(X), MiniBatchKMeans(6, **params).fit(X))


@pytest.mark.parametrize("params", [{}, {"init": "random"}, {"init": "k-means++", "n_init": 2}, {"p": 1}], ids=str)
def test_fit_finds_separate_groups(params):
    X, groups = make_blobs(9, 9000)
    model = MiniBatchKMeans(9, **params).fit(X)
    assert is_same_partition(model.labels_, groups)
    assert_same_bits(model.labels_, model.predict(X))
    assert model.inertia_ == pytest.approx(KMeans(9, p=model.p).fit(X).inertia_)


def test_fit_treats_weights_as_copies():
    rng = np.random.default_rng(0)
    X, weights = rng.random((5000, 3)), rng.integers(3, size=5000)
    actual = MiniBatchKMeans(5).fit(X, sample_weight=weights)
    assert_same_bits(actual.cluster_centers_, MiniBatchKMeans(5).fit(np.repeat(X, weights, axis=0)).cluster_centers_)


@pytest.mark.parametrize("params", [{}, {"scale": True}], ids=str)
def test_fit_on_dask_starts_the_same_stream(params):
    X = np.random.default_rng(0).random((3000, 3))
    actual = MiniBatchKMeans(5, **params).fit(da.from_array(X, (700, 3))).partial_fit(X + 1)
    assert_same_fit(actual, MiniBatchKMeans(5, **params).fit(X).partial_fit(X + 1))


def test_call_for_scikit_learn_runs():
    X, groups = make_blobs(3)
    model = MiniBatchKMeans(**cluster.MiniBatchKMeans(3, batch_size=10, n_init=3, verbose=0).get_params())
    assert is_same_partition(clone(model).set_params(batch_size=5, tol=0.1).fit_predict(X), groups)
    assert (
        model.set_partial_fit_request(sample_weight=True).get_metadata_routing().partial_fit.requests["sample_weight"]
    )
    model.set_params(init=lambda X, k, random_state: cluster.kmeans_plusplus(X, k, random_state=0)[0])
    assert is_same_partition(model.partial_fit(X[:100]).partial_fit(X).labels_, groups)


def test_progress_bar(capsys):
    MiniBatchKMeans(3, verbose=1).fit(make_blobs(3)[0]).partial_fit(make_blobs(3)[0] + 100)
    assert "batch 2, done" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    reason = "It shuffles the rows, and seeding samples by row index."
    expected_failures = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    results = estimator_checks.check_estimator(MiniBatchKMeans(), expected_failed_checks=expected_failures)
    assert sum(result["status"] == "passed" for result in results) > 45
    for check in (
        "check_clustering",
        "check_clusterer_compute_labels_predict",
        "check_estimators_partial_fit_n_features",
    ):
        getattr(estimator_checks, check)("MiniBatchKMeans", MiniBatchKMeans(3))
