"""Fits of sparse matrices, against the oracle and the dense form."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import ckmeans
from ckmeans import ConvergenceWarning, KMeans
from ckmeans.datasets import sparse_shard
from ckmeans.preprocessing import sparse_stage
from helpers import oracle
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.overrides import KERNELS, use_kernel
from helpers.sparse_data import append_dense_column, draw_uniform, make_documents, shuffle_storage

pytestmark = pytest.mark.filterwarnings("ignore:The fit reached max_iter")

X = make_documents(400, 150)
INITS = ["auto", "k-means++", "k-means||", "random"]
TIE_TOLERANCE = 1e-12


def assert_nearest(labels, distances):
    """Each label must be the nearest center, or tie with it within rounding."""
    own_distances = distances[np.arange(len(labels)), labels]
    assert (own_distances <= distances.min(axis=1) * (1 + TIE_TOLERANCE)).all()


@st.composite
def problems(draw):
    seed = draw(st.integers(0, 1000))
    matrix = make_documents(draw(st.integers(130, 200)), draw(st.sampled_from([9, 40, 700])), seed=seed)
    if draw(st.booleans()):
        matrix.data -= 0.6
    if origin := draw(st.sampled_from([0, 0, 2000, 1.7e9, -1e30])):
        matrix = append_dense_column(matrix, origin, draw(st.sampled_from([0, 1, 1e6])), seed)
    if draw(st.booleans()):
        matrix.data[draw(st.integers(0, matrix.nnz - 1))] = draw(st.sampled_from([1e-30, 1e7, 1e40]))
    matrix = matrix * draw(st.sampled_from([1, 1, 1e-60, 1e50]))
    weights = draw(st.sampled_from([None, 3, 1e-9]))
    if weights is not None:
        weights = np.floor(3 * draw_uniform(seed, matrix.shape[0])) * weights
    return shuffle_storage(matrix), draw(st.sampled_from([1, 2, 7, 20, 60])), weights, seed


@settings(max_examples=40)
@given(problems(), st.sampled_from(KERNELS), st.sampled_from(INITS))
def test_every_step_has_nearest_labels_and_exact_means(problem, kernel_name, init):
    matrix, k, weights, seed = problem
    dense = matrix.toarray()
    with use_kernel(kernel_name):
        steps = list(KMeans(k, init=init, max_iter=2, tol=0, random_state=seed).steps(matrix, sample_weight=weights))
    for step in steps:
        assert_nearest(step.labels, oracle.compute_distances(dense, step.centers))
        assert step.inertia == pytest.approx(oracle.compute_loss(dense, step.centers, step.labels, weights), 1e-13, 0)
    if len(steps) > 1 and np.bincount(steps[0].labels, weights, k).all():
        members = steps[0].labels == k - 1
        expected = oracle.compute_mean(dense[members], None if weights is None else weights[members])
        assert_same_bits(steps[1].centers[-1] + 0.0, expected + 0.0)


@pytest.mark.parametrize("k", [5, 60])
@pytest.mark.parametrize("scale", [1e-9, 1e-6])
def test_scan_resolves_nearly_equal_centers(kernel, k, scale):
    """Float32 cannot tell these centers apart, so a label is right only if the error bound holds."""
    rows = make_documents(300, 60, mean_length=40)
    centers = rows[[0]].toarray() * (1 + scale * draw_uniform(1, (k, 60)))
    assert_nearest(KMeans.from_centers(centers).predict(rows), oracle.compute_distances(rows.toarray(), centers))


def test_distances_are_accurate_beside_a_timestamp():
    matrix = append_dense_column(X[:30], 1.7e9, 1)
    dense = matrix.toarray()
    centers = (dense[:10] + dense[10:20]) / 2
    exact = [
        [float(sum((Fraction(x) - Fraction(c)) ** 2 for x, c in zip(row, center, strict=True))) for center in centers]
        for row in dense[:5]
    ]
    np.testing.assert_allclose(KMeans.from_centers(centers).transform(matrix)[:5] ** 2, exact, rtol=1e-15)
    assert not KMeans.from_centers(dense).transform(matrix).diagonal().any()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "cosine"},
        {"scale": True},
        {"feature_weights": {0: 0, 1: 9, 150: 0.01}},
        {"feature_weights": {0: 0, 1: 9, 150: 0.01}, "scale": True},
        {"feature_weights": {0: 0, 1: 9, 150: 1e-7}, "metric": "cosine"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The fit excluded")
def test_fit_matches_the_dense_form(params):
    matrix = append_dense_column(X, 1.7e9 if params.get("scale") or not params else 5, 3)
    matrix.data[matrix.indptr[8] - 1] += 1e6  # an extreme row, which scale=True ignores
    dense = matrix.toarray()
    weights = draw_uniform(5, len(dense))
    init = np.array([dense[index::6].mean(axis=0) for index in range(5)] + [dense[7]])
    init[:5, -1] = dense[:5, -1]
    sparse_fit, dense_fit = (
        KMeans(6, init=init, **params).fit(rows, sample_weight=weights) for rows in (matrix, dense)
    )
    assert_same_bits(sparse_fit.labels_, dense_fit.labels_)
    np.testing.assert_allclose(sparse_fit.cluster_centers_, dense_fit.cluster_centers_, rtol=1e-12)
    np.testing.assert_allclose(sparse_fit.feature_importances_, dense_fit.feature_importances_, rtol=1e-6, atol=1e-20)
    assert sparse_fit.inertia_ == pytest.approx(dense_fit.inertia_, 1e-12)
    new_rows = scipy.sparse.vstack([matrix[:50], scipy.sparse.csr_array(dense[:3] * (np.arange(151) < 150))], "csr")
    for model in sparse_fit, dense_fit:
        assert_same_bits(model.predict(matrix), model.labels_)
        assert_same_bits(model.predict(dense), model.labels_)
        np.testing.assert_allclose(model.transform(new_rows), model.transform(new_rows.toarray()), rtol=1e-12)
        assert_same_bits(model.transform(new_rows[[1]]), model.transform(new_rows)[[1]])
        assert model.score(matrix, sample_weight=weights) == pytest.approx(-model.inertia_, 1e-12)


@pytest.mark.parametrize("params", [*({"init": init} for init in INITS), {"refine": True}, {"scale": True}], ids=str)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_bits_depend_only_on_the_matrix(params, metric):
    if metric == "cosine" and "scale" in params:
        pytest.skip("Cosine cannot be combined with scaling.")
    counts = np.floor(3 * draw_uniform(3, X.shape[0])).astype(np.intp)
    expected = KMeans(7, metric=metric, n_threads=1, **params).fit(X, sample_weight=counts)
    for kernel_name in KERNELS:
        with use_kernel(kernel_name):
            model = KMeans(7, metric=metric, n_threads=3, **params)
            assert_same_fit(model.fit(shuffle_storage(X, add_zeros=True), sample_weight=counts), expected)
    copies = KMeans(7, metric=metric, **params).fit(X[np.repeat(np.arange(len(counts)), counts)])
    assert_same_bits(copies.cluster_centers_, expected.cluster_centers_)
    assert copies.inertia_ == expected.inertia_


@pytest.mark.parametrize(("n_rows", "mean_length", "k"), [(20_000, 10, 50), (10_000, 50, 6)])
def test_threads_give_the_same_bits_on_a_sampled_search(n_rows, mean_length, k):
    matrix = make_documents(n_rows, 3000, n_topics=12, mean_length=mean_length)
    first, second = (KMeans(k, n_threads=n_threads).fit(matrix) for n_threads in (1, 5))
    assert_same_fit(first, second)


@pytest.mark.parametrize(("origin", "mean_length"), [(0, 20), (1.7e9, 50)])
def test_search_ends_below_kmeans_plusplus_and_refine_no_higher(origin, mean_length):
    matrix = append_dense_column(make_documents(1500, 800, n_topics=12, mean_length=mean_length), origin, 0.1)
    plusplus, default, refined = (
        KMeans(12, **params).fit(matrix).inertia_
        for params in ({"init": "k-means++", "n_init": 3}, {}, {"refine": True})
    )
    assert refined <= default < plusplus


def test_kmeans_plusplus_chooses_the_rows_of_the_dense_form():
    matrix = X.copy()
    matrix.data = np.ceil(4 * matrix.data)  # both distances are then exact
    centers, indices = ckmeans.kmeans_plusplus(matrix, 12, random_state=3)
    assert_same_bits(indices, ckmeans.kmeans_plusplus(matrix.toarray(), 12, random_state=3)[1])
    assert_same_bits(centers, matrix[indices].toarray())


def test_empty_clusters_take_the_farthest_rows_with_their_duplicates():
    matrix = scipy.sparse.vstack([X, X[:200]], "csr")
    init = np.vstack([X[:2].toarray(), np.full((3, 150), 50)])
    actual, expected = (KMeans(5, init=init, max_iter=1).fit(rows) for rows in (matrix, matrix.toarray()))
    assert_same_bits(actual.labels_, expected.labels_)
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([3, 30]), st.sampled_from([1, 4, 12]), st.sampled_from([7, 1000]))
def test_relocation_breaks_ties_as_the_dense_form_does(seed, n_columns, n_empty, block_rows):
    rng = np.random.default_rng(seed)
    dense = rng.choice([-2.0, -1, 1, 2], (200, n_columns)) * (rng.random((200, n_columns)) < 1.5 / n_columns)
    weights = rng.integers(3, size=200)
    model = KMeans(1 + n_empty, init=np.vstack([np.zeros(n_columns), np.full((n_empty, n_columns), 50)]), max_iter=1)
    expected = model.fit(dense, sample_weight=weights).cluster_centers_
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_shard, "CANDIDATE_BLOCK_ROWS", block_rows)
        model.fit(shuffle_storage(scipy.sparse.csr_array(dense), add_zeros=True), sample_weight=weights)
    assert_same_bits(model.cluster_centers_, expected)


@pytest.mark.parametrize("params", [{}, {"scale": True}, {"feature_weights": {0: 0, 1: 4}}], ids=str)
def test_one_column_has_the_optimum_of_the_dense_form(params):
    rng = np.random.default_rng(0)
    dense = rng.standard_t(2, (3000, 2 if "feature_weights" in params else 1)) * (rng.random((3000, 1)) < 0.4)
    weights = rng.random(3000)
    actual, expected = (
        KMeans(20, **params).fit(rows, sample_weight=weights) for rows in (scipy.sparse.csr_array(dense), dense)
    )
    assert_same_bits(actual.labels_, expected.labels_)
    np.testing.assert_allclose(actual.breaks_, expected.breaks_, rtol=1e-12)


def test_scales_do_not_depend_on_the_groups_of_columns(monkeypatch):
    matrix = append_dense_column(append_dense_column(X, 7, 0), 1.7e9, 3)
    matrix.data[matrix.indptr[8] - 1] += 1e6  # an extreme row
    expected = KMeans(5, scale=True).fit(matrix)
    monkeypatch.setattr(sparse_stage, "MIN_GROUP_COLUMNS", 1)
    assert_same_fit(KMeans(5, scale=True).fit(matrix), expected)


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("rows", [[[0, 0, 0]], [[0, 2, 0], [0, 0, 0], [-1, 0, 3], [0, -2, 0], [0, 2, -1]]], ids=len)
def test_fewer_distinct_rows_than_clusters(init, rows):
    dense = np.tile(rows, (7, 1))
    with pytest.warns(ConvergenceWarning, match=f"only {len(rows)} distinct"):
        actual, expected = (KMeans(6, init=init).fit(form) for form in (scipy.sparse.csr_array(dense), dense))
    assert actual.inertia_ == 0
    assert_same_bits(actual.cluster_centers_[actual.labels_], dense.astype(float))
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("init", INITS)
def test_empty_documents_have_no_cluster_under_cosine(init):
    is_empty = (np.arange(400) % 9 == 0) | (np.diff(X.indptr) == 0)
    matrix = X.copy()
    matrix.data[np.repeat(is_empty, np.diff(X.indptr))] = 0  # stored zeros
    model, expected = (KMeans(5, metric="cosine", init=init).fit(rows) for rows in (matrix, X[~is_empty]))
    assert_same_fit(model, expected, ~is_empty)
    assert (model.labels_[is_empty] == -1).all()
    assert_same_bits(model.predict(matrix), model.labels_)
    assert_same_bits(np.isnan(model.transform(matrix)).all(axis=1), is_empty)
    assert model.score(matrix) == -model.inertia_
    with pytest.raises(ValueError, match="all zeros in row 0"):
        model.predict(matrix.toarray())


@pytest.mark.parametrize("n_centers", [1, 3, 70])
def test_find_nearest_centers_sorts_the_distances_of_transform(n_centers):
    model = KMeans.from_centers(X[:70], metric="cosine")
    for rows in scipy.sparse.vstack([scipy.sparse.csr_array((1, 150)), X], "csr"), X[[0]] * 0, X[[99]]:
        distances, indices = model.find_nearest_centers(rows, n_centers)
        all_distances = model.transform(rows)
        expected = np.argsort(all_distances, axis=1, kind="stable")[:, :n_centers]
        assert_same_bits(indices, np.where(np.isnan(all_distances[:, :1]), -1, expected))
        np.testing.assert_array_equal(distances, np.take_along_axis(all_distances, expected, axis=1))


def test_only_empty_documents_are_an_error_under_cosine():
    with pytest.raises(ValueError, match="Every row of X is empty"):
        KMeans(2, metric="cosine").fit(scipy.sparse.csr_array((5, 3)))


def test_init_may_be_sparse_or_callable_and_warm_start_continues():
    expected = KMeans(4, init=X[:4].toarray()).fit(X)
    assert_same_fit(KMeans(4, init=shuffle_storage(X[:4])).fit(X), expected)
    assert_same_fit(KMeans(4, init=lambda rows, k, random_state: rows[:k]).fit(X.tocoo()), expected)
    for first, second in (X, X.toarray()), (X.toarray(), X), (X, X):
        model = KMeans(4, init=X[:4], max_iter=2, warm_start=True).fit(first)
        assert_same_bits(model.set_params(max_iter=300).fit(second).cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("n_columns", [60, 3000])
def test_sweep_finds_the_topics(n_columns):
    topics = np.arange(300) % 3
    matrix = make_documents(300, n_columns, mean_length=3) * 0.1
    matrix += scipy.sparse.csr_array(
        (np.ones(900), (np.repeat(range(300), 3), (3 * topics[:, None] + [0, 1, 2]).ravel())), matrix.shape
    )
    result, expected = (ckmeans.sweep(rows, range(1, 6)) for rows in (matrix, matrix.toarray()))
    assert result.has_structure
    assert result.best.n_clusters == 3
    np.testing.assert_allclose(result.silhouettes[2], expected.silhouettes[2], rtol=1e-12)


def test_sweep_finds_no_structure_in_independent_columns():
    assert not ckmeans.sweep(make_documents(600, 3000, n_topics=1, mean_length=30), range(1, 5)).has_structure
