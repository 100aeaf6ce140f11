"""plot.profile, the heatmap of cluster statistics."""

import numpy as np
import pandas as pd

from ckmeans import KMeans, plot
from helpers.blobs import make_blobs, make_mixed_blobs


def get_feature_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_heatmap_shows_means_and_proportions_colored_by_z_score():
    table, _ = make_mixed_blobs(3)
    model = KMeans(3).fit(table)
    ax = plot.profile(model, table)
    assert get_feature_labels(ax) == ["x", "kind = kind 0", "kind = kind 1", "kind = kind 2", "y"]
    columns = pd.concat([table.x, pd.get_dummies(table.kind, dtype=float), table.y], axis=1)
    means = columns.groupby(model.labels_).mean()
    np.testing.assert_allclose(ax.images[0].get_array(), ((means - columns.mean()) / columns.std(ddof=0)).T)
    texts = np.reshape([text.get_text() for text in ax.texts], (5, 3))
    assert list(texts[1]) == [f"{proportion:.0%}" for proportion in means["kind 0"]]
    np.testing.assert_allclose(texts[0].astype(float), means.x, atol=table.x.std() / 20)


def test_max_features_selects_the_most_discriminative_columns():
    X = np.random.default_rng(0).standard_normal((400, 50))
    X[:200, [7, 31]] += 10
    assert get_feature_labels(plot.profile(KMeans(2).fit(X), X, max_features=2)) == ["column 7", "column 31"]


def test_integer_weights_equal_repeated_rows():
    X, _ = make_blobs(4)
    model = KMeans(4).fit(X)
    weights = np.arange(len(X)) % 3
    weighted = plot.profile(model, X, sample_weight=weights)
    repeated = plot.profile(model, X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.images[0].get_array(), repeated.images[0].get_array())


def test_empty_clusters_are_omitted():
    X, _ = make_blobs(3)
    model = KMeans(3).fit(X)
    ax = plot.profile(model, X[model.labels_ != 1])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0\n50%", "2\n50%"]


def test_annotations_distinguish_large_close_values():
    X = 1.7e12 + np.array([[0.0], [2], [5000], [5002]])
    texts = [text.get_text() for text in plot.profile(KMeans(2, init=X[1:3]).fit(X), X).texts]
    assert texts == ["1,700,000,000,001", "1,700,000,005,001"]
