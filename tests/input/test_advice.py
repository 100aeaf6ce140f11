"""Following the advice of an error message gives a valid table."""

import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans
from ckmeans.input import read_table, read_with_schema

IMAGE = np.arange(24).reshape(2, 4, 3)
VECTORS = [[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]]


def get_message(function, *args, **kwargs):
    with pytest.raises((TypeError, ValueError)) as exc_info:
        function(*args, **kwargs)
    return str(exc_info.value)


@pytest.mark.parametrize(
    ("X", "code", "shape"),
    [
        (IMAGE, "X.reshape(-1, 3)", (8, 3)),
        (IMAGE, "X.reshape(len(X), -1)", (2, 12)),
        (IMAGE.tolist(), "np.asarray(X).reshape(-1, 3)", (8, 3)),
        (list(IMAGE), "np.asarray(X).reshape(len(X), -1)", (2, 12)),
        ([IMAGE.tolist()], "np.asarray(X).reshape(-1, 3)", (8, 3)),
        (pd.Series(VECTORS).to_numpy(), "np.stack(np.asarray(X))", (3, 2)),
        (np.arange(3), "X.reshape(-1, 1)", (3, 1)),
        (np.arange(3), "X.reshape(1, -1)", (1, 3)),
        (range(3), "np.asarray(X).reshape(-1, 1)", (3, 1)),
        ([1, 2], "[[value] for value in X]", (2, 1)),
        ([1.5, "red"], "[X]", (1, 2)),
    ],
)
def test_reshaping_code_gives_a_table(X, code, shape):
    assert f" {code}" in get_message(read_table, X)
    table = read_table(eval(code, {"X": X, "np": np}))
    assert (table.n_rows, table.schema.n_columns) == shape


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1.5", None, "2.5"], "missing"),
        ([1.5, "none", 2.5], "'none'"),
        (["1.5", "unknown", "2.5"], "'unknown'"),
    ],
)
def test_numeric_text_error_names_the_cause(values, cause):
    frame = pd.DataFrame({"price": values})
    message = get_message(read_table, frame)
    assert cause in message
    assert not re.search(r"[12]\.5", message)
    code = re.search(r"pandas\.to_numeric\(.*?\)", message)[0]
    converted = eval(code, {"pandas": pd, "column": frame.price}).dropna().to_frame()
    assert KMeans(1).fit(converted).cluster_centers_.item() == 2
    assert read_table(frame, ["price"]).schema.categorical == (0,)


def test_text_at_predict_is_reported_by_its_invalid_value():
    schema = read_table([[1.0]]).schema
    assert "such as 'low'." in get_message(read_with_schema, [["1.5"], ["low"]], schema)


def test_formatted_numbers_are_not_coerced_to_nan():
    column = pd.Series(["$1,200.50", "3.5"], name="price")
    message = get_message(read_table, column.to_frame())
    assert "'$1,200.50'. Remove units and digit grouping" in message
    assert "coerce" not in message
    assert KMeans(1).fit(column.str.replace("[$,]", "", regex=True).astype(float).to_frame()).cluster_centers_ == 602


def test_dense_conversions_work():
    column = pd.Series(pd.arrays.SparseArray([0, 1]))
    assert "column.sparse.to_dense()" in get_message(read_table, column.to_frame())
    assert read_table(column.sparse.to_dense().to_frame()).n_rows == 2


@pytest.mark.parametrize("values", [[1, None, 2], [True, None, False]])
def test_listing_a_column_in_categorical_makes_missing_a_level(values):
    rows = [[value] for value in values]
    assert "list it in `categorical`" in get_message(KMeans(3).fit, rows)
    assert len(set(KMeans(3, categorical=[0]).fit(rows * 2).labels_)) == 3


def test_suggested_separator_splits_the_lines():
    text = "x;y\n1;2\n3;4\n"
    separator = re.search("Read it with '(.)'", get_message(read_table, pd.read_csv(io.StringIO(text))))[1]
    assert read_table(pd.read_csv(io.StringIO(text), sep=separator)).schema.numeric == (0, 1)


def test_mask_resolves_an_ambiguous_label():
    frame = pd.DataFrame({2020: [1, 2], 2021: [3, 4]})
    assert "Pass a mask" in get_message(read_table, frame, [2021])
    assert read_table(frame, frame.columns == 2021).schema.categorical == (1,)


def test_decimals_are_distinct_levels_as_text():
    frame = pd.DataFrame({"c": [Decimal("1e400"), Decimal("1e401")]})
    assert "Convert the column to text, and list it" in get_message(read_table, frame, ["c"])
    assert read_table(frame.astype(str), ["c"]).codes[0].tolist() == [0, 1]


def test_weights_divided_by_the_largest_are_accepted():
    weights = np.array([1e60, 2e60, 1e60])
    assert "Divide all weights by the largest" in get_message(KMeans(1).fit, VECTORS, sample_weight=weights)
    assert KMeans(1).fit(VECTORS, sample_weight=weights / weights.max()).cluster_centers_[0, 0] == 3
