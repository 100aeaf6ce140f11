"""plot.clusters, and argument handling common to the plots."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from ckmeans import KMeans, NotFittedError, plot
from helpers.blobs import make_blobs, make_mixed_blobs


def get_points_by_style(ax):
    """Return the plotted coordinates of the rows, keyed by (marker, color)."""
    points_by_style = {}
    for line in ax.lines:
        if line.get_gid() == "rows":
            points_by_style.setdefault((line.get_marker(), line.get_color()), []).extend(map(tuple, line.get_xydata()))
    return points_by_style


def get_center_coordinates(ax):
    return np.asarray(ax.collections[0].get_offsets())


@pytest.mark.parametrize(("k", "n"), [(3, 90), (20, 6000)])
@pytest.mark.parametrize("scale", [False, True])
def test_two_columns_are_plotted_without_projection(k, n, scale):
    X = make_blobs(k, n, 2)[0] * [1, 1000]
    model = KMeans(k, scale=scale).fit(X)
    ax = plot.clusters(model, X)
    for cluster, coordinates in enumerate(
        sorted(get_points_by_style(ax).values(), key=lambda coordinates: model.predict(coordinates[:1])[0])
    ):
        np.testing.assert_allclose(sorted(coordinates), sorted(X[model.labels_ == cluster].tolist()), atol=1e-8)
    assert len(get_points_by_style(ax)) == k
    np.testing.assert_allclose(get_center_coordinates(ax), model.cluster_centers_)
    assert [text.get_text() for text in ax.texts] == list(map(str, range(k)))


@pytest.mark.parametrize("d", [3, 100])
def test_more_columns_are_projected_on_principal_components(d):
    X = np.random.default_rng(0).standard_normal((300, d)) / np.arange(1, d + 1) + 1e6
    model = KMeans(4).fit(X)
    pca = PCA(2, svd_solver="full").fit(X)
    ax = plot.clusters(model, X)
    np.testing.assert_allclose(abs(get_center_coordinates(ax)), abs(pca.transform(model.cluster_centers_)), atol=1e-6)
    assert ax.get_ylabel() == f"component 2 ({pca.explained_variance_ratio_[1]:.0%} of the variance)"


def test_mixed_table_centers_are_at_the_mean_of_their_points():
    table, _ = make_mixed_blobs(4)
    ax = plot.clusters(KMeans(4, tol=0).fit(table), table[["kind", "y", "x"]])
    np.testing.assert_allclose(
        [np.mean(coordinates, axis=0) for coordinates in get_points_by_style(ax).values()],
        get_center_coordinates(ax),
        atol=1e-9,
    )


@pytest.mark.filterwarnings("error", "ignore::ckmeans.ConvergenceWarning", "ignore:The fit excluded")
@pytest.mark.parametrize(
    ("X", "params"),
    [
        (np.arange(20.0)[:, None], {}),
        (np.ones((5, 3)), {}),
        (np.eye(3), {"metric": "cosine"}),
        (np.eye(4) * 1e100, {}),
        (np.eye(4, dtype=np.uint8), {"p": 1}),
        (pd.DataFrame({"a": ["x", "y", None] * 3}), {}),
        (pd.DataFrame({"a": [1.0, 2, 5, 6], "same": 7.0}), {"scale": True}),
        (pd.DataFrame({"id": range(4), "a": [1.0, 2, 5, 6]}), {}),
        (pd.DataFrame({"a": pd.Categorical(list("abcd"), ordered=True), "id": range(4)}), {}),
    ],
    ids=["one column", "one point", "cosine", "huge", "uint8", "categorical only", "constant column", "id", "ordered"],
)
def test_degenerate_tables_are_plotted(X, params):
    model = KMeans(2, **params).fit(X)
    coordinates = np.concatenate(list(get_points_by_style(plot.clusters(model, X)).values()))
    assert coordinates.shape == (len(X), 2)
    assert np.isfinite(coordinates).all()
    assert np.isfinite(plot.profile(model, X).images[0].get_array()).all()
    assert len(plot.steps(model, X, max_panels=1).axes) == 2


def test_given_axes_are_used():
    X, _ = make_blobs(3)
    _, (left, right) = plt.subplots(1, 2)
    model = KMeans(3).fit(X)
    assert plot.clusters(model, X, ax=left) is left
    assert plot.profile(model, X, ax=right) is right
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("plot_function", [plot.clusters, plot.profile])
def test_invalid_arguments_raise_and_leave_no_figure(plot_function):
    X, _ = make_blobs(3)
    with pytest.raises(NotFittedError):
        plot_function(KMeans(3), X)
    with pytest.raises(TypeError, match=r"must be an estimator of ckmeans"):
        plot_function(X, KMeans(3))
    with pytest.raises(ValueError, match="row 1"):
        plot_function(KMeans(3).fit(X), [[0, 0, 0], [0, np.nan, 0]])
    assert plt.get_fignums() == []


def test_missing_matplotlib_error_names_the_package():
    code = "import sys, ckmeans; sys.modules['matplotlib'] = None; ckmeans.plot"
    assert (
        "pip install matplotlib" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
