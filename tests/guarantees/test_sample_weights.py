"""A row of weight 0 has no effect, and an integer weight is equivalent to repeating the row."""

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans, kmeans_plusplus, sweep
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.public_calls import FIT_VARIANTS, INITS, make_variant_inputs, take_rows

N_ROWS = 240
N_CLUSTERS = 5
ROWS = adversarial_data.make_rows("blobs", N_ROWS, 6)


def insert_zero_weight_row(X, row_index, value=1e15):
    """Insert an outlier row with new levels.

    Return (the table, weights that are 0 for it, a mask of the other rows).
    """
    extended = take_rows(X, np.insert(np.arange(N_ROWS), row_index, 0)).copy()
    if isinstance(X, pd.DataFrame):
        extended.iloc[row_index] = [value] * 6 + ["0", "new"]
    else:
        extended[row_index] = value
    is_original_row = np.arange(N_ROWS + 1) != row_index
    return extended, is_original_row.astype(float), is_original_row


@pytest.mark.parametrize("row_index", [0, 101, N_ROWS])
@pytest.mark.parametrize("init", [*INITS, "given"])
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_zero_weight_outlier_has_no_effect(variant, init, row_index):
    X, parameters = make_variant_inputs(variant, ROWS)
    parameters = parameters | {
        "init": X[:N_CLUSTERS] if init == "given" else init,
        "n_init": 1 if init == "given" else 2,
    }
    extended, weights, is_original_row = insert_zero_weight_row(X, row_index)
    actual = KMeans(N_CLUSTERS, **parameters).fit(extended, sample_weight=weights)
    expected = KMeans(N_CLUSTERS, **parameters).fit(X)
    assert_same_fit(actual, expected, is_original_row)
    assert_same_bits(actual.transform(X), expected.transform(X))
    assert_same_bits(actual.predict(extended), actual.labels_)
    assert actual.score(extended, sample_weight=weights) == -expected.inertia_
    assert pd.DataFrame(actual.describe()).equals(pd.DataFrame(expected.describe()))


@pytest.mark.parametrize("variant", ["default", "mixed"])
def test_zero_weight_row_in_seeding_steps_and_sweep(variant):
    X, _ = make_variant_inputs(variant, ROWS)
    extended, weights, is_original_row = insert_zero_weight_row(X, 101)
    assert_same_bits(kmeans_plusplus(extended, N_CLUSTERS, sample_weight=weights)[0], kmeans_plusplus(X, N_CLUSTERS)[0])
    for actual, expected in zip(
        KMeans(N_CLUSTERS).steps(extended, sample_weight=weights), KMeans(N_CLUSTERS).steps(X), strict=True
    ):
        assert_same_bits(actual.labels[is_original_row], expected.labels)
        assert (actual.inertia, actual.moved) == (expected.inertia, expected.moved)
    actual = sweep(extended, [2, 5], sample_weight=weights)
    expected = sweep(X, [2, 5])
    assert str(actual) == str(expected)
    assert_same_fit(actual.best, expected.best, is_original_row)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_integer_weights_equal_repeated_rows(variant, init, seed):
    X, parameters = make_variant_inputs(variant, adversarial_data.make_rows("blobs", N_ROWS, 6, seed))
    parameters = parameters | {"init": init, "n_init": 2, "random_state": seed}
    weights = np.resize([3, 1, 2], N_ROWS)
    repeated_indices = np.arange(N_ROWS).repeat(weights)
    actual = KMeans(N_CLUSTERS, **parameters).fit(X, sample_weight=weights)
    expected = KMeans(N_CLUSTERS, **parameters).fit(take_rows(X, repeated_indices))
    assert_same_bits(actual.labels_[repeated_indices], expected.labels_)
    centers = [model.cluster_centers_[:, :6].astype(float) for model in (actual, expected)]
    np.testing.assert_allclose(*centers, rtol=0, atol=1e-12 if variant == "p=3" else 0)
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
