"""The formats, dtypes and errors of sparse input."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ckmeans
from ckmeans import KMeans
from ckmeans.input import read_table
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.sparse_data import append_dense_column, make_documents, shuffle_storage

X = make_documents(300, 40)
X.data = np.ceil(8 * X.data)
EXPECTED = KMeans(4).fit(X)


def with_indices(matrix, index_type):
    matrix = matrix.copy()
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    return matrix


FORMS = {
    **{name: X.asformat(name) for name in ("csc", "coo", "lil", "dok", "bsr")},
    **{name: X.astype(name) for name in ("float32", "int8", "uint16", "int64", "longdouble")},
    "matrix": scipy.sparse.csr_matrix(X),
    "int32 indices": with_indices(X, np.int32),
    "int64 indices": with_indices(X, np.int64),
    "unsorted": shuffle_storage(X),
    "zeros": shuffle_storage(X, add_zeros=True),
    "duplicates": shuffle_storage(X, split_values=True),
    "duplicates in coo": shuffle_storage(X, split_values=True).tocoo(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_canonical_result_and_is_unchanged(name):
    matrix = FORMS[name]
    original = copy.deepcopy(matrix)
    assert_same_fit(KMeans(4).fit(matrix), EXPECTED)
    assert_same_bits(EXPECTED.transform(matrix), EXPECTED.transform(X))
    assert_same_bits(EXPECTED.predict(matrix), EXPECTED.labels_)
    for attribute in {"data", "indices", "indptr"} & vars(matrix).keys():
        np.testing.assert_array_equal(getattr(matrix, attribute), getattr(original, attribute))


def test_booleans():
    assert_same_fit(KMeans(4).fit(X > 3), KMeans(4).fit((X > 3).astype(float)))


@pytest.mark.parametrize("name", ["int32 indices", "int64 indices", "unsorted", "float32"])
def test_csr_is_read_in_place(name):
    matrix = read_table(FORMS[name]).sparse
    assert np.shares_memory(matrix.values, FORMS[name].data)
    assert np.shares_memory(matrix.columns, FORMS[name].indices)


@pytest.mark.parametrize("row", [0, 254, 255, 299])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_one_duplicate_is_found_despite_cached_flags(row, is_sorted):
    matrix = X.copy() if is_sorted else shuffle_storage(X)
    assert matrix.has_canonical_format == is_sorted
    start = matrix.indptr[row]
    matrix.indices[start + 1] = matrix.indices[start]
    np.testing.assert_allclose(EXPECTED.transform(matrix), EXPECTED.transform(matrix.toarray()), rtol=1e-13)


@pytest.mark.parametrize("matrix_format", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("attribute", "position", "value", "message"),
    [
        ("indices", 5, -1, r"indices\[5\] is -1"),
        ("indices", 5, 300, r"indices\[5\] is 300"),
        ("indptr", 0, 1, "indptr spans 1 to"),
        ("indptr", -1, 10**6, "indptr spans 0 to 1000000"),
        ("indptr", 3, 10**6, "indptr decreases after index 3"),
        ("indptr", 3, -5, "indptr decreases after index 2"),
        ("indptr", None, None, "indptr has"),
        ("indices", None, None, "data has the shape"),
        ("data", None, None, "data has the shape"),
    ],
)
def test_malformed_index_arrays(matrix_format, attribute, position, value, message):
    matrix = X.asformat(matrix_format, copy=True)
    if position is None:
        setattr(matrix, attribute, getattr(matrix, attribute)[:-1])
    else:
        getattr(matrix, attribute)[position] = value
    for call in KMeans(4).fit, EXPECTED.predict:
        with pytest.raises(ValueError, match=f"malformed: {message}"):
            call(matrix)


def test_malformed_coordinates_and_wide_indices():
    matrix = X.tocoo(copy=True)
    matrix.row[7] = 300
    with pytest.raises(ValueError, match=r"row\[7\] is 300"):
        KMeans(4).fit(matrix)
    matrix = with_indices(X, np.int64)
    matrix.indices[2] = 2**32 + 1
    with pytest.raises(ValueError, match="4294967297"):
        KMeans(4).fit(matrix)


@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"scale": True}, {"allow_missing": True}], ids=str)
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN at"), (-np.inf, r"infinite value \(-inf\) at")])
def test_invalid_values_are_located(params, value, message):
    matrix = shuffle_storage(X)
    matrix.data[matrix.indptr[200]] = value
    model = KMeans(4, **params).fit(X)
    for call in KMeans(4, **params).fit, model.predict, model.transform, model.score:
        with pytest.raises(ValueError, match=f"{message} row 200, column {matrix.indices[matrix.indptr[200]]}\\."):
            call(matrix)


@pytest.mark.parametrize("params", [{}, {"scale": True}], ids=str)
def test_too_large_values_are_located(params):
    matrix = X.copy()
    matrix.data[matrix.indptr[200]] = 1e150
    with pytest.raises(ValueError, match=r"1e\+150 at row 200"):
        KMeans(4, **params).fit(X).predict(matrix)


def test_a_column_of_weight_zero_may_hold_anything():
    matrix = append_dense_column(X, np.nan, 0)
    for params in {}, {"scale": True}:
        model = KMeans(4, feature_weights={40: 0}, **params).fit(matrix)
        assert_same_bits(model.labels_, KMeans(4, **params).fit(X).labels_)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: KMeans(4, p=1).fit(X), ValueError, "p=1 is not supported for a sparse matrix"),
        (lambda: KMeans(4, p=1, scale=True).fit(X), ValueError, "p=1 is not supported for a sparse matrix"),
        (lambda: KMeans(4, p=3).fit(X.toarray()).predict(X), ValueError, "p=3 is not supported"),
        (lambda: KMeans(4, categorical=[2]).fit(X), ValueError, "categorical lists column 2"),
        (lambda: KMeans(1).fit(pd.DataFrame({"a": [*"xyxy"]})).predict(X[:, [0]]), ValueError, "was categorical"),
        (lambda: KMeans(4).fit(X * 1j), ValueError, "Complex data"),
        (lambda: KMeans(1).fit(X[:0]), ValueError, "no rows"),
        (lambda: KMeans(1).fit(scipy.sparse.csr_array((2, 2**24 + 1))), ValueError, "limit is 16,777,216"),
        (lambda: EXPECTED.predict(X[:, :39]), ValueError, "X has 39 features"),
        (lambda: KMeans(4, init=X[:3]).fit(X), ValueError, "does not match the number of clusters"),
        (lambda: KMeans(4, init=np.full((4, 40), np.nan)).fit(X), ValueError, "init has NaN at row 0, column 0"),
        (lambda: KMeans(4, metric="cosine", init=np.zeros((4, 40))).fit(X), ValueError, "all zeros"),
        (lambda: ckmeans.minkowski(X, X), TypeError, "minkowski does not support sparse"),
        (lambda: ckmeans.MinkovDM().fit(X, np.arange(300) % 2), TypeError, "MinkovDM does not support sparse"),
        (lambda: ckmeans.KMeansConstrained(4).fit(X), TypeError, "does not support sparse"),
        (lambda: ckmeans.KMeansConstrained(4).fit(X.toarray()).predict(X), TypeError, "does not support sparse"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("matrix_format", "damage", "message"),
    [
        ("lil", lambda matrix: matrix.data[3].extend([1.0] * 10**4), r"data\[3\] has 100"),
        ("lil", lambda matrix: matrix.rows[3].append(39), r"data\[3\] has"),
        ("lil", lambda matrix: matrix.rows[3].__setitem__(0, 2**70), "the column index 1180591620717411303424 is"),
        ("lil", lambda matrix: matrix.rows[3].__setitem__(0, -1), "the column index -1 is"),
        ("lil", lambda matrix: matrix.rows[3].__setitem__(0, 1.5), "a column index is not an integer"),
        ("lil", lambda matrix: matrix.rows.__setitem__(3, None), "rows is not an array of 30 lists"),
        ("lil", lambda matrix: setattr(matrix, "data", matrix.data[1:]), "data is not an array of 30 lists"),
        ("dok", lambda matrix: matrix._dict.update({(30, 0): 1}), "the row index 30 is"),
        ("dok", lambda matrix: matrix._dict.update({(0, 2**40): 1}), "the column index 1099511627776 is"),
        ("dok", lambda matrix: matrix._dict.update({(0.5, 1): 1}), "a row index is not an integer"),
        ("dok", lambda matrix: matrix._dict.update({(1, 2, 3): 1}), "a key is not a pair"),
        ("dia", lambda matrix: setattr(matrix, "data", matrix.data[1:]), "data has the shape"),
        ("dia", lambda matrix: setattr(matrix, "data", matrix.data[:, 0]), "data has the shape"),
        ("dia", lambda matrix: setattr(matrix, "offsets", matrix.offsets / 2), "offsets has the shape"),
        ("dia", lambda matrix: matrix.offsets.fill(0), "offsets has a duplicate"),
        ("bsr", lambda matrix: setattr(matrix, "data", np.ones((len(matrix.data), 0, 1))), "data .* do not tile"),
        ("bsr", lambda matrix: setattr(matrix, "data", np.ones((len(matrix.data), 1, 7))), "data .* do not tile"),
    ],
)
def test_malformed_lists_keys_and_diagonals(matrix_format, damage, message):
    matrix = X[:30].asformat(matrix_format, copy=True)
    damage(matrix)
    with pytest.raises(ValueError, match=f"{matrix_format.upper()} matrix .* is malformed: {message}"):
        EXPECTED.predict(matrix)


@pytest.mark.parametrize("offset", [40, -30, 2**31 - 1, -(2**31), 2**32 + 1])
def test_diagonals_outside_the_matrix_are_empty(offset):
    matrix = X[:30].todia()
    assert_same_bits(EXPECTED.transform(matrix), EXPECTED.transform(X[:30]))
    matrix.data, matrix.offsets = np.vstack([matrix.data, matrix.data[0] + 1]), np.append(matrix.offsets, offset)
    assert_same_bits(EXPECTED.transform(matrix), EXPECTED.transform(X[:30]))
