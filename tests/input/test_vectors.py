"""A column of equal-length vectors is as many numeric columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ckmeans import KMeans
from ckmeans.input import read_table
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import concat_partitions, split_partitions

GROUPS = np.arange(30) % 3
MATRIX = (np.random.default_rng(0).normal(size=(30, 3)) + 5 * np.eye(3)[GROUPS]).astype(np.float32)
KINDS = np.array(list("abc"))[GROUPS].tolist()
EXPANDED = pd.DataFrame({"x": GROUPS, **{f"v[{index}]": MATRIX[:, index] for index in range(3)}, "kind": KINDS})

# Each builder converts a list of lists, or of None, to a series.
BUILDERS = [
    (pd.DataFrame, lambda rows: pd.Series(rows)),
    (pd.DataFrame, lambda rows: pd.Series([None if row is None else np.float32(row) for row in rows])),
    (pd.DataFrame, lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float32())))),
    (pl.DataFrame, lambda rows: pl.Series(rows, dtype=pl.List(pl.Float64))),
    (pa.table, lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.large_list(pa.float32()))),
    (pl.DataFrame, lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 3))),
    (pa.table, lambda rows: pa.array([[0, 0, 0], *rows], pa.list_(pa.float32(), 3))[1:]),
]


@pytest.mark.parametrize(("library", "build_series"), BUILDERS)
def test_vectors_give_the_fit_of_their_elements(library, build_series):
    series = build_series(MATRIX.tolist())
    frame = library({"x": GROUPS, "v": series, "kind": KINDS})
    model = pickle.loads(pickle.dumps(KMeans(3, feature_weights={"v": 2, 2: 3}).fit(frame)))
    expected = KMeans(3, feature_weights=[1, 2, 2, 2, 3]).fit(EXPANDED)
    assert_same_fit(model, expected)
    assert model.feature_names_in_.tolist() == list(EXPANDED)
    assert len(model.get_feature_names_out(["x", "v", "kind"])) == 3
    for X in frame, EXPANDED, EXPANDED.to_numpy(), pa.table(frame).to_pylist(), pa.table(frame).to_pydict():
        assert_same_bits(model.transform(X), expected.transform(EXPANDED))
    array_model = KMeans(3).fit(MATRIX)
    assert_same_fit(KMeans(3).fit(series), array_model)
    assert_same_bits(array_model.predict(series), array_model.labels_)


@pytest.mark.parametrize(("library", "build_series"), BUILDERS)
def test_missing_vector_is_a_row_of_nan(library, build_series):
    (block,) = read_table(library({"v": build_series([None, [1, None, 3], None, [4, 5, 6]])})).numeric_blocks
    assert_same_bits(block, [[np.nan] * 3, [1, np.nan, 3], [np.nan] * 3, [4, 5, 6]])


@pytest.mark.parametrize(("library", "build_series"), BUILDERS[:5])
@pytest.mark.parametrize(
    ("rows", "message"), [([[1, 2], None, [3]], "2 at row 0, and 1 at row 2"), ([[], []], "empty")]
)
def test_unequal_or_empty_lists_raise(library, build_series, rows, message):
    frame = library({"v": build_series(rows), "x": np.arange(len(rows))})
    with pytest.raises(ValueError, match=f"column 'v'.*{message}"):
        read_table(frame)
    assert KMeans(1, feature_weights={"v": 0}).fit(frame).n_features_in_ == 2


def test_fixed_size_vectors_are_not_copied():
    frame = pa.table({"v": pa.FixedSizeListArray.from_arrays(MATRIX.ravel(), 3)})
    for X in frame, pl.from_arrow(frame):
        assert np.shares_memory(read_table(X).numeric_blocks[0], MATRIX)


def test_one_row_with_a_vector():
    model = KMeans(3).fit(pd.DataFrame({"v": list(MATRIX)}))
    assert_same_bits(model.transform({"v": MATRIX[4].tolist()}), model.transform(MATRIX[4:5]))
    assert_same_bits(model.transform({"v": MATRIX[:3]}), model.transform(MATRIX[:3]))
    with pytest.raises(ValueError, match="'v' contained vectors of length 3, but now it has vectors of length 2"):
        model.predict({"v": [1, 2]})
    with pytest.raises(ValueError, match="single values"):
        model.predict({"v": 1})


def test_constant_first_element_does_not_hide_the_vector():
    frame = pd.DataFrame({"v": list(MATRIX * [0, 1, 1]), "kind": KINDS})
    with pytest.warns(UserWarning, match="constant"):
        model = KMeans(3).fit(frame)
    assert list(model.ignored_features_) == ["v[0]"]
    assert_same_bits(model.predict(frame), model.labels_)
    assert model.predict(frame.iloc[1]) == model.labels_[1]


def test_dask_partitions_give_the_same_fit():
    frame = pd.DataFrame({"v": [None] * 10 + list(MATRIX[10:]), "kind": KINDS})
    collection = concat_partitions(split_partitions(frame, (10, 0, 20)))
    model = KMeans(3).fit(collection)
    assert_same_fit(model, KMeans(3).fit(frame))
    assert_same_bits(model.predict(collection).compute(), model.labels_)
    assert_same_fit(KMeans(3).fit(collection["v"]), KMeans(3).fit(MATRIX[10:]), slice(10, None))
