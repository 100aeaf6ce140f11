"""The assigner for one column gives the labels of the reference distance."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans.datasets import heuristics
from helpers.assertions import assert_same_bits, assert_same_fit

# Sums of these give duplicates, exact ties, ties by rounding far from the centers, and ties by underflow.
VALUES = st.builds(
    lambda offset, unit, count: offset + unit * count,
    st.sampled_from([0, 0, 1e12, -1e30]),
    st.sampled_from([0.5, 0.1, 1e-170]),
    st.integers(-6, 6),
)


def force_binary_search(is_used=True):
    return mock.patch.object(heuristics, "should_use_binary_search", return_value=is_used)


@pytest.mark.parametrize("p", [1, 2])
@given(centers=st.lists(VALUES, max_size=20), values=st.lists(VALUES, min_size=9, max_size=40))
def test_predict_gives_the_first_nearest_center(kernel, p, centers, values):
    centers, values = np.array([*centers, 1, 2]), np.array(values)
    with force_binary_search():
        labels = KMeans.from_centers(centers[:, None], p=p).predict(values[:, None])
    assert_same_bits(labels, (abs(values[:, None] - centers) ** p).argmin(axis=1))


@pytest.mark.parametrize("p", [1, 2])
def test_fit_with_weights_missing_values_and_empty_clusters(kernel, p):
    rng = np.random.default_rng(0)
    series = pd.Series(rng.integers(200, size=5000)).where(rng.random(5000) < 0.9)
    weights = rng.integers(3, size=5000)
    models = []
    for is_used in True, False:
        with force_binary_search(is_used):
            models.append(KMeans(30, init=np.arange(30)[::-1, None] // 2, p=p).fit(series, sample_weight=weights))
            assert_same_bits(models[-1].predict(series), models[-1].labels_)
    assert_same_fit(*models)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e101])
def test_invalid_value_is_reported(value):
    X = np.zeros((1000, 1))
    X[777] = value
    with force_binary_search(), pytest.raises(ValueError, match="row 777"):
        KMeans.from_centers([[0], [1]]).predict(X)
