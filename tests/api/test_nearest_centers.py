"""`find_nearest_centers` against a full sort of all distances."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ckmeans import KMeans
from helpers.incomplete_data import remove_values
from helpers.mixed_data import make_mixed_frame


def assert_matches_transform(model, X, n_centers):
    distances, indices = model.find_nearest_centers(X, n_centers)
    all_distances = model.transform(X)
    assert (distances.dtype, indices.dtype) == (np.float64, np.int32)
    assert_array_equal(distances, np.sort(all_distances, axis=1)[:, :n_centers])
    assert_array_equal(distances, np.take_along_axis(all_distances, indices, axis=1))
    assert_array_equal(indices[:, 0], model.predict(X))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    n_rows=st.sampled_from([1, 7, 150]),
    d=st.sampled_from([1, 3, 20, 130]),
    k=st.sampled_from([1, 9, 70, 300]),
    n_centers=st.sampled_from([1, 2, 5, 60, 300]),
    p=st.sampled_from([1, 2, 3]),
    offset=st.sampled_from([0, 2**30]),
)
def test_integer_points_match_a_stable_sort(kernel, seed, n_rows, d, k, n_centers, p, offset):
    rng = np.random.default_rng(seed)
    X, centers = rng.integers(4, size=(n_rows, d)), rng.integers(4, size=(k, d))  # exact distances, with many ties
    centers[0] *= 1000
    powers = (np.abs(X[:, None] - centers) ** p).sum(axis=2)
    expected_indices = np.argsort(powers, axis=1, kind="stable")[:, :n_centers]
    model = KMeans.from_centers(centers + offset, p=p)
    distances, indices = model.find_nearest_centers(X + offset, min(n_centers, k))
    assert_array_equal(indices, expected_indices)
    assert_allclose(distances, np.take_along_axis(powers, expected_indices, axis=1) ** (1 / p), rtol=1e-13)


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"p": 1}])
@pytest.mark.parametrize("d", [3, 40])
def test_thousands_of_centers_give_the_bits_of_transform(kernel, params, d):
    rng = np.random.default_rng(0)
    model = KMeans.from_centers(rng.standard_t(2, (5000, d)), **params)
    assert_matches_transform(model, rng.standard_t(2, (100, d)), 7)


def test_nearly_equal_distances_are_ordered_exactly(kernel):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(20, 1, 30)) + 1e-7 * rng.normal(size=(20, 10, 30))
    assert_matches_transform(KMeans.from_centers(centers.reshape(-1, 30)), rng.normal(size=(500, 30)), 3)


@pytest.mark.parametrize("n_rows", [2, 300])
def test_mixed_tables_and_missing_values(n_rows):
    X = make_mixed_frame().astype({"owner": object})
    X[["age", "pay"]] = remove_values(X[["age", "pay"]].to_numpy(), 0.2)
    X.iloc[1] = None
    model = KMeans(12).fit(X)
    assert_matches_transform(model, X[:n_rows], 4)
    assert model.find_nearest_centers(X[:n_rows], 2)[1][1].tolist() == [-1, -1]


def test_dask_input_gives_lazy_arrays():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = KMeans(10).fit(X)
    actual = model.find_nearest_centers(da.from_array(X, ((100, 0, 200), 4)), 3)
    for lazy, expected in zip(actual, model.find_nearest_centers(X, 3), strict=True):
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy.compute(), expected, strict=True)


@pytest.mark.resources
def test_the_matrix_of_all_distances_is_not_built():
    rng = np.random.default_rng(0)
    model, X = KMeans.from_centers(rng.normal(size=(2000, 4))), rng.normal(size=(20_000, 4))
    tracemalloc.start()
    model.find_nearest_centers(X, 2)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 20_000 * 2000 * 8 / 20


@pytest.mark.parametrize(("n_centers", "error"), [(0, ValueError), (4, ValueError), (1.0, TypeError)])
def test_an_invalid_count_is_an_error(n_centers, error):
    with pytest.raises(error, match="n_centers must be"):
        KMeans.from_centers(np.eye(3)).find_nearest_centers(np.eye(3), n_centers)
