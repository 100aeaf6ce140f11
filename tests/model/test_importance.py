"""`feature_importances_` against the between-cluster variances of the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ckmeans import KMeans, NotFittedError
from helpers.mixed_data import make_mixed_frame


def compute_between_variances(points, labels, weights):
    means = np.array([np.average(points[labels == j], 0, weights[labels == j]) for j in range(labels.max() + 1)])
    return weights @ (means[labels] - np.average(points, 0, weights)) ** 2


@settings(max_examples=20)
@given(seed=st.integers(0, 1000), k=st.integers(2, 6), scale=st.booleans(), offset=st.sampled_from([0, 1e6]))
def test_importances_are_shares_of_the_between_cluster_variance(seed, k, scale, offset):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(80, 3)) * [1, 2, 3] + offset, rng.integers(1, 4, 80)
    model = KMeans(k, tol=0, scale=scale).fit(X, sample_weight=weights)
    points = X / np.repeat(X, weights, axis=0).std(axis=0) if scale else X
    expected = compute_between_variances(points, model.labels_, weights)
    assert_allclose(model.feature_importances_, expected / expected.sum(), atol=1e-8)


def test_a_categorical_column_counts_as_its_one_hot_columns():
    X = make_mixed_frame()
    X = X.assign(age=X.age / 10, note=pd.Timestamp(0))
    model = KMeans(3, scale=False, feature_weights={"pay": 0, "note": 0}).fit(X)
    columns = {name: pd.get_dummies(X[name], dtype=float) for name in ["job", "town", "owner"]} | {"age": X[["age"]]}
    variances = {
        name: compute_between_variances(points.to_numpy(), model.labels_, np.ones(len(X))).sum()
        for name, points in columns.items()
    }
    expected = np.array([variances.get(name, 0) for name in X.columns])
    assert_allclose(pickle.loads(pickle.dumps(model)).feature_importances_, expected / expected.sum(), atol=1e-12)


def test_one_cluster_gives_the_used_columns_equal_shares():
    model = KMeans(1, feature_weights=[1, 0, 1]).fit(np.eye(3))
    assert model.feature_importances_.tolist() == [0.5, 0, 0.5]


def test_importances_require_a_fit():
    assert not hasattr(KMeans(), "feature_importances_")
    with pytest.raises(NotFittedError, match="requires fit statistics"):
        _ = KMeans.from_centers(np.eye(2)).feature_importances_
