"""A model of a sparse matrix: its memory with hashed columns, its summaries, its files and edits to its centers."""

import io
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import ckmeans
from ckmeans import KMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.sparse_data import make_documents

X = make_documents(500, 200)
HASHED_COLUMNS = np.sort(np.random.default_rng(0).choice(2**20, 200, replace=False))
HASHED = scipy.sparse.csr_array((X.data, HASHED_COLUMNS[X.indices], X.indptr), (500, 2**20))


def measure_peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def save_and_load(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return ckmeans.load(file)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "cosine", "init": "k-means++"},
        {"init": "k-means||"},
        {"scale": True},
        {"feature_weights": {0: 0, 1: 4}},
        {"scale": True, "feature_weights": {0: 0, 1: 4}, "init": "random", "tol": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_columns", [2**20, 2**24])
def test_hashed_columns_change_neither_the_labels_nor_the_memory_bound(params, n_columns):
    columns = np.append([0, 1], HASHED_COLUMNS[2:] * (n_columns >> 20))
    matrix = scipy.sparse.csr_array((X.data, columns[X.indices], X.indptr), (500, n_columns))
    model = KMeans(10, n_threads=64, **params)
    for call in partial(model.fit, matrix), model.describe, lambda: save_and_load(model).predict(matrix):
        labels, peak_bytes = measure_peak_bytes(call)
        assert peak_bytes < 32 << 20  # a dense center has up to 128 MiB
    assert_same_bits(labels, model.labels_)
    expected = KMeans(10, **params).fit(X)
    assert_same_bits(labels, expected.labels_)
    assert_same_bits(model.transform(matrix), expected.transform(X))
    leading_columns = [columns[indices].tolist() for indices in expected.describe()["leading_columns"]]
    assert model.describe()["leading_columns"].tolist() == leading_columns


def test_hashed_centers_are_one_dense_array():
    model, expected = KMeans(3).fit(HASHED), KMeans(3).fit(X)
    centers, peak_bytes = measure_peak_bytes(lambda: model.cluster_centers_)
    assert peak_bytes < 1.01 * centers.nbytes
    assert_same_bits(centers[:, HASHED_COLUMNS], expected.cluster_centers_)
    assert_same_bits(model.predict(HASHED[:4].toarray()), expected.labels_[:4])
    assert_same_bits(
        KMeans(3, init=centers).fit(HASHED).labels_, KMeans(3, init=expected.cluster_centers_).fit(X).labels_
    )
    assert_same_bits(KMeans.from_centers(centers).predict(HASHED), expected.labels_)
    assert_same_bits(model.feature_importances_[HASHED_COLUMNS] > 0, expected.feature_importances_ > 0)


@pytest.mark.parametrize(
    "params", [{}, {"metric": "cosine"}, {"scale": True, "feature_weights": {0: 0, 1: 4}}], ids=str
)
def test_edited_centers_are_used_and_saved(params):
    model = KMeans(5, **params).fit(X)
    distances = model.transform(X)
    for copy in pickle.loads(pickle.dumps(model)), save_and_load(model):
        assert_same_fit(copy, model)
    model.cluster_centers_[[0, 1]] = model.cluster_centers_[[1, 0]]
    assert_same_bits(model.transform(X), distances[:, [1, 0, 2, 3, 4]])
    model.cluster_centers_[2] = X[[7]].toarray()
    assert model.transform(X)[7, 2] == 0
    assert_same_bits(save_and_load(model).transform(X), model.transform(X))
    for centers in X[:3], X[:3].toarray().tolist():
        model.cluster_centers_ = centers
        assert_same_bits(model.predict(X[:3]), [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("points_columns", lambda columns: columns + 1000),
        ("points_columns", lambda columns: columns[::-1]),
        ("points_offsets", lambda offsets: offsets + 1),
        ("points_offsets", lambda offsets: offsets[[0, 2, 1, 3]]),
        ("points", lambda values: values[1:]),
        ("centers", lambda values: values * np.nan),
        ("sparse_columns", lambda _: 2**40),
        ("scaled_axes", lambda axes: axes + 1000),
        ("scaled_axes", lambda axes: axes[::-1]),
        ("factor", lambda factors: factors[1:]),
        ("factor", lambda factors: factors * 0),
    ],
)
def test_damaged_entries_are_rejected(name, change):
    state = KMeans(3, scale=True).fit(X).__getstate__()
    state["_entries"][name] = change(state["_entries"][name])
    with pytest.raises(ValueError, match=f"damaged: {name}"):
        KMeans().__setstate__(state)


def make_marked_topics():
    """Each of three topics has its own column, and column 0 is large in every row."""
    topics = np.arange(500) % 3
    markers = scipy.sparse.csr_array((np.full(500, 3.0), (range(500), 1000 + topics)), HASHED.shape)
    common = scipy.sparse.csr_array((np.full(500, 9.0), (range(500), [0] * 500)), HASHED.shape)
    matrix = HASHED + markers + common
    model = KMeans(3).fit(matrix)
    return matrix, model, 1000 + np.argsort(model.labels_[:3])


def test_describe_and_html_show_the_leading_columns():
    _, model, marker_columns = make_marked_topics()
    table = model.describe()
    assert table.dtype.names == ("cluster", "size", "loss_share", "leading_columns", "leading_values")
    assert [columns[0] for columns in table["leading_columns"]] == marker_columns.tolist()
    for center, row in zip(model.cluster_centers_, table, strict=True):
        assert len(row["leading_columns"]) == 10
        assert center[row["leading_columns"]].tolist() == row["leading_values"]
    assert "column 1001" in model._repr_html_()


def test_plots_show_the_leading_columns_within_the_memory_bound():
    import matplotlib.pyplot as plt

    from ckmeans import plot

    plt.switch_backend("Agg")
    matrix, model, _ = make_marked_topics()
    plot.profile(model, matrix)  # loads the fonts
    ax, peak_bytes = measure_peak_bytes(lambda: plot.profile(model, matrix, max_features=3))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["column 1000", "column 1001", "column 1002"]
    assert peak_bytes < 32 << 20
    ax = plot.clusters(model, matrix)
    dense = matrix[:, np.unique(matrix.indices)].toarray()
    assert ax.get_xlabel() == plot.clusters(KMeans(3).fit(dense), dense).get_xlabel()
    assert plot.steps(KMeans(3, init="random"), matrix, true_centers=matrix[:3]).axes
    plt.close("all")
