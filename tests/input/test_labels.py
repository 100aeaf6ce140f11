"""Matching columns by labels that are not strings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ckmeans import KMeans
from ckmeans.input import read_table, read_with_schema

X = np.random.default_rng(0).normal(size=(40, 3)) * [1, 5, 25]
LABELS = [
    [2020, 2021, 2022],
    range(3),
    [0.5, 1.0, np.nan],
    [1, "1", None],
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    pd.date_range("2020", periods=3),
    pd.interval_range(0, 3),
]


def read_first_row(fitted_labels, labels):
    schema = read_table(pd.DataFrame(X, columns=fitted_labels)).schema
    return np.hstack(read_with_schema(pd.DataFrame([[0, 1, 2]], columns=labels), schema).numeric_blocks)[0].tolist()


@pytest.mark.parametrize("labels", LABELS)
def test_predict_matches_columns_by_label(labels):
    frame = pd.DataFrame(X, columns=labels)
    model = KMeans(3).fit(frame)
    assert np.array_equal(model.transform(frame.iloc[:, [2, 0, 1]]), model.transform(X))
    assert not hasattr(model, "feature_names_in_")


def test_dask_columns_are_matched_by_label():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame(X, columns=LABELS[0]), npartitions=2)
    model = KMeans(3).fit(frame)
    assert np.array_equal(model.predict(frame[[2022, 2020, 2021]]).compute(), model.predict(X))


@pytest.mark.parametrize(
    ("fitted_labels", "labels"),
    [
        ([5, 6, 7], [7.0, 6.0, 5.0]),
        ([5, 6, 7], ["7", "6", "5"]),
        (["5", "6", "7"], [7, 6, 5]),
        ([("a", number) for number in range(3)], [("a", np.int64(number)) for number in (2, 1, 0)]),
    ],
)
def test_labels_match_across_types(fitted_labels, labels):
    assert read_first_row(fitted_labels, labels) == [2, 1, 0]


def test_polars_names_match_integer_labels():
    schema = read_table(pd.DataFrame({2020: [1], 2021: [2]})).schema
    table = read_with_schema(pl.DataFrame({"2021": [2], "2020": [1]}), schema)
    assert np.hstack(table.numeric_blocks).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("fitted_labels", "labels"),
    [([1, 2, 3], range(3)), (range(3), list("abc")), (range(3), [5, 6, 7]), (list("abc"), [5, 6, 7])],
)
def test_uninformative_labels_are_matched_by_position(fitted_labels, labels):
    assert read_first_row(fitted_labels, labels) == [0, 1, 2]


@pytest.mark.parametrize(
    ("fitted_labels", "labels"), [([5, 6, 7], [6, 7, 8]), ([5, 6, 7], [8, 9, 10]), (range(3), [8, 2, 1])]
)
def test_different_labels_raise(fitted_labels, labels):
    with pytest.raises(ValueError, match="unseen at fit time:\n- 8\n"):
        read_first_row(fitted_labels, labels)
