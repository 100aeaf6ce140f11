"""The core's sub-clusters conserve the weight, the mean and the loss of each cluster's rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans._core import ThreadPool, kernel
from helpers.assertions import assert_same_bits
from helpers.blobs import make_blobs


def merge_rows(X, weights, labels, k, capacity, n_threads=1, enforces_min_rows=False):
    """Return the arrays of the sub-clusters, and the totals of the clusters."""
    with ThreadPool(n_threads) as pool:
        sub_clusters = kernel.SubClusters(k, capacity, X.shape[1], pool)
        reader = kernel.DenseRowReader([X], weights=weights)
        sub_clusters.add_groups(reader, labels.astype(np.int32), np.zeros(len(X)), np.ones(len(X)))
        if enforces_min_rows:
            sub_clusters.enforce_min_rows()
        return sub_clusters.get_arrays(), sub_clusters.compute_totals(np.zeros((k, X.shape[1])))


@settings(max_examples=40)
@given(st.integers(1, 400), st.integers(1, 40), st.integers(1, 30), st.sampled_from([8, 32]), st.booleans(), st.data())
def test_sums_are_conserved(n, d, k, capacity, enforces_min_rows, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    X, weights, labels = rng.standard_t(3, (n, d)), rng.lognormal(size=n), rng.integers(k, size=n)
    arrays, totals = merge_rows(X, weights, labels, k, capacity, 1, enforces_min_rows)
    means, sub_weights, _, row_counts, sub_labels = arrays
    sizes = np.bincount(sub_labels, minlength=k)
    if enforces_min_rows:
        assert ((row_counts >= 3) | (sizes[sub_labels] == 1)).all()
    else:
        assert_same_bits(sizes, np.minimum(np.bincount(labels, minlength=k), capacity))
    assert np.bincount(sub_labels, row_counts).tolist() == np.bincount(labels).tolist()
    np.testing.assert_allclose(totals[1], np.bincount(labels, weights, k))
    for cluster in np.unique(labels):
        is_member, is_sub_cluster = labels == cluster, sub_labels == cluster
        expected = np.average(X[is_member], 0, weights[is_member])
        np.testing.assert_allclose(np.average(means[is_sub_cluster], 0, sub_weights[is_sub_cluster]), expected, 0, 1e-9)
        np.testing.assert_allclose(totals[0][cluster], expected, 0, 1e-9)
        expected_between = sub_weights[is_sub_cluster] @ np.square(means[is_sub_cluster] - expected).sum(axis=1)
        assert totals[3][cluster] == pytest.approx(expected_between, abs=1e-9)


def test_transfer_to_a_single_row_conserves_the_loss():
    X = np.array([[1.0, 2.0], [40.0, -7.0]])
    weights = np.array([50.0, 1.0])
    with ThreadPool(1) as pool:
        sub_clusters = kernel.SubClusters(1, 8, 2, pool)
        reader = kernel.DenseRowReader([X], weights=weights)
        sub_clusters.add_groups(reader, np.zeros(2, np.int32), np.array([30.0, 0.0]), weights)
        sub_clusters.enforce_min_rows()
        means, _, scatters, row_counts, _ = sub_clusters.get_arrays()
    center = np.average(X, 0, weights)
    assert row_counts.tolist() == [48, 3]
    expected = 30 + weights @ np.square(X - center).sum(axis=1)
    assert scatters.sum() + row_counts @ np.square(means - center).sum(axis=1) == pytest.approx(expected)
    inverted = 3 * means[1] - 2 * means[0]
    assert (np.abs(inverted - X[1]) > 0.01).all()


@pytest.mark.parametrize("is_sorted", [False, True])
def test_separate_groups_become_sub_clusters(is_sorted):
    X, groups = make_blobs(8, 400)
    X = X / 100 + 5 * np.round(X / 20)
    order = np.argsort(groups) if is_sorted else np.arange(400)
    (means, weights, scatters, _, _), _ = merge_rows(X[order], np.ones(400), np.zeros(400), 1, 8)
    expected = np.array([X[groups == group].mean(axis=0) for group in range(8)])
    np.testing.assert_allclose(np.sort(means, axis=0), np.sort(expected, axis=0), atol=1e-12)
    assert weights.tolist() == [50] * 8
    assert scatters.sum() == pytest.approx(np.square(X - expected[groups]).sum(), rel=0.2)


def test_threads_and_layout_change_no_bit():
    rng = np.random.default_rng(0)
    X, weights, labels = rng.normal(size=(9000, 21)).astype(np.float32), rng.random(9000), rng.integers(7, size=9000)
    expected, _ = merge_rows(X, weights, labels, 7, 8)
    actual, _ = merge_rows(np.asfortranarray(X, float), weights, labels, 7, 8, 3)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_same_bits(actual_array, expected_array)
