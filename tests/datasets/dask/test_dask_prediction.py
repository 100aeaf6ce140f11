"""predict, transform and score on Dask collections."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans
from helpers.assertions import assert_same_bits
from helpers.dask_data import DASK_CONVERTERS, X, to_dask_array, to_dask_frame


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"metric": "cosine"}])
@pytest.mark.parametrize("to_dask", DASK_CONVERTERS)
def test_results_match_in_memory_results(each_scheduler, to_dask, params):
    model = KMeans(4, **params).fit(X)
    data = to_dask(X)
    for method in model.predict, model.transform:
        lazy_result = method(data)
        expected = method(X)
        is_series = to_dask is to_dask_frame and method == model.predict
        assert isinstance(lazy_result, dd.Series if is_series else da.Array)
        assert (lazy_result.dtype, lazy_result.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert_same_bits(lazy_result, expected)
    assert model.score(data) == model.score(X)


def test_predict_and_transform_are_lazy():
    computed_lengths = []

    def record_length(block):
        computed_lengths.append(len(block))
        return block

    data = to_dask_array(X).map_blocks(record_length, meta=X[:0])
    model = KMeans(4).fit(data)
    computed_lengths.clear()
    labels = model.predict(data)
    _ = model.transform(data)
    assert not computed_lengths
    assert_same_bits(labels[:100], model.labels_[:100])
    assert computed_lengths == [130, 130]


def test_labels_have_known_length_and_ignore_later_center_edits():
    model = KMeans(4).fit(to_dask_frame(X))
    assert model.labels_.shape == (len(X),)
    model.cluster_centers_[:] = 0
    assert_same_bits(model.labels_, KMeans(4).fit(X).labels_)


def test_column_mismatch_raises_eagerly():
    table = pd.DataFrame(X, columns=list("abcde"))
    model = KMeans(4).fit(table)
    with pytest.raises(ValueError, match="has 4 features"):
        model.predict(to_dask_array(X[:, :4]))
    with pytest.raises(ValueError, match="now missing:\n- c"):
        model.transform(to_dask_frame(table.drop(columns="c")))


def test_invalid_value_is_located():
    model = KMeans(4, allow_missing=False).fit(X)
    rows = X.copy()
    rows[405, 2] = np.nan
    with pytest.raises(ValueError, match=r"^The data .* row 405, column 2"):
        model.predict(to_dask_array(rows)).compute()
    for method in model.predict, model.transform:
        with pytest.raises(ValueError, match=r"^In partition 5, .* row 5, column 2"):
            method(to_dask_frame(rows)).compute()
