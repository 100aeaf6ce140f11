"""Given centers may be dense or sparse, whichever the rows are."""

import numpy as np
import pytest
from scipy import sparse

from ckmeans import KMeans, KMeansConstrained, MiniBatchKMeans
from helpers.assertions import assert_same_bits
from helpers.saved_models import get_entries, save_and_load

X = np.random.default_rng(0).poisson(0.8, (60, 6)).astype(float)
FORMS = [np.array, sparse.csr_array, sparse.dok_array]


@pytest.mark.parametrize("estimator_class", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("convert_rows", FORMS[:2])
@pytest.mark.parametrize("convert_init", FORMS)
def test_saved_init_reproduces_the_fit(estimator_class, convert_rows, convert_init):
    init = X[:3].copy()
    init[:, 1] = np.inf  # a column of weight 0 is neither read nor saved
    model = estimator_class(3, init=convert_init(init), feature_weights={1: 0}).fit(convert_rows(X))
    loaded = save_and_load(save_and_load(model))
    assert np.array_equal(np.delete(np.asarray(loaded.init), 1, axis=1), np.delete(init, 1, axis=1))
    assert_same_bits(loaded.fit(convert_rows(X)).cluster_centers_, model.cluster_centers_)


@pytest.mark.parametrize("estimator_class", [KMeans, KMeansConstrained, MiniBatchKMeans])
@pytest.mark.parametrize("p", [1, 2])
def test_sparse_init_acts_as_dense_init_on_incomplete_rows(estimator_class, p):
    rows = X.copy()
    rows[5:9, 0] = np.nan
    actual, expected = (
        estimator_class(3, init=convert(X[:3]), p=p, allow_missing=True).fit(rows)
        for convert in (sparse.csr_array, np.array)
    )
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize(("convert_rows", "convert_init"), [(np.array, sparse.csr_array), (sparse.csr_array, list)])
def test_stream_is_independent_of_the_form_of_init(convert_rows, convert_init):
    actual, expected = (
        MiniBatchKMeans(3, init=init).partial_fit(convert_rows(X[:10])).partial_fit(convert_rows(X))
        for init in (convert_init(X[:3]), X[:3])
    )
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)


def test_sparse_column_has_breaks():
    column = sparse.csr_array([[0.0], [0.0], [10.0], [14.0]])
    assert KMeans(2, init=[[0], [9]]).fit(column).breaks_.tolist() == [6]


def test_init_beyond_the_limit_of_dense_columns_is_saved_as_arrays():
    matrix = sparse.csr_array(X)
    matrix.resize(60, 1 << 20)
    model = KMeans(2, init=matrix[:2]).fit(matrix)
    assert get_entries(model)["init"].shape == (matrix[:2].nnz,)
    model.init = matrix[:2].toarray()
    assert np.array_equal(get_entries(model)["init"], model.init)
