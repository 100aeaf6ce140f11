"""Reading new rows and centers with a fitted schema, and merging the schemas of partitions."""

import enum
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans.input import check_levels, read_centers, read_table, read_with_schema
from ckmeans.input.merging import merge_schemas

FRAME = pd.DataFrame({"x": [1.0, 2.0, 3.0], "kind": ["b", "a", "b"], "y": [4, 5, 6], "code": [7, 9, 7]})
SCHEMA = read_table(FRAME, ["code"]).schema


def get_values_and_codes(table):
    return np.hstack(table.numeric_blocks).tolist(), [codes.tolist() for codes in table.codes]


@pytest.mark.parametrize(
    "X",
    [
        FRAME,
        FRAME.iloc[:, ::-1],
        pl.from_pandas(FRAME).select("y", "code", "x", "kind"),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
        FRAME.set_axis(range(4), axis=1),
        FRAME.astype({"code": float, "y": "category"}),
    ],
)
def test_new_tables_are_read_with_the_fitted_schema(X):
    assert get_values_and_codes(read_with_schema(X, SCHEMA)) == ([[1, 4], [2, 5], [3, 6]], [[1, 0, 1], [0, 1, 0]])


def test_single_block_frame_is_matched_by_column_name():
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3), columns=list("abc"))
    reordered = pd.DataFrame(frame.to_numpy()[:, [2, 0, 1]], columns=list("cab"))
    assert get_values_and_codes(read_with_schema(reordered, read_table(frame, ["b"]).schema)) == (
        [[0, 2], [3, 5]],
        [[0, 1]],
    )


@pytest.mark.parametrize("n_levels", [2, 255, 256, 65_536])
def test_unseen_level_gets_the_next_code(n_levels):
    schema = read_table(np.arange(n_levels)[:, None], [0]).schema
    assert read_with_schema(np.array([[1], [np.nan], [-1]]), schema).codes[0].tolist() == [1, n_levels, n_levels]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.drop(columns="y"), "now missing:\n- y\n"),
        (np.ones((2, 3)), "X has 3 features, but ckmeans is expecting 4 features as input"),
        (FRAME.assign(x=["1", "2", "low"]), "column 'x' was numeric, but now it contains text such as 'low'"),
        (FRAME.assign(kind=[1, 2, 3]), "column 'kind' contained text.*now it contains numbers"),
        (FRAME.assign(code=["7", "9", "7"]), "column 'code' contained numbers.*now it contains text"),
    ],
)
def test_schema_mismatch_raises(X, message):
    with pytest.raises(ValueError, match=message):
        read_with_schema(X, SCHEMA)


def test_read_centers_applies_the_schema():
    assert get_values_and_codes(read_centers([[0.5, "a", 1, 9]], SCHEMA, 1)) == ([[0.5, 1]], [[0], [1]])
    assert get_values_and_codes(read_centers(FRAME.iloc[:1, ::-1], SCHEMA, 1)) == ([[1, 4]], [[1], [0]])


@pytest.mark.parametrize(
    ("init", "message"),
    [
        (FRAME, r"init.*\(3, 4\) does not match the number of clusters 1"),
        ([[1, 2]], "init.*does not match the number of features of the data 4"),
        ([1, 2], "init.*Reshape"),
        ([[0, "a", np.inf, 9]], "init has inf at row 0, column 'y'"),
        ([[None, "a", 0, 9]], "init has NaN at row 0, column 'x'"),
        ([[0, "z", 0, 9]], "init has a level at row 0, column 'kind'.*'a', 'b'"),
    ],
)
def test_invalid_centers_raise(init, message):
    with pytest.raises(ValueError, match=message):
        read_centers(init, SCHEMA, 1)


class Color(enum.Enum):
    RED = 1


LEVEL_VALUES = [
    True,
    False,
    1,
    1.0,
    np.int8(2),
    2.5,
    -0.0,
    "1",
    np.str_("a"),
    b"a",
    Color.RED,
    None,
    np.nan,
    pd.NA,
    pd.NaT,
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LEVEL_VALUES), min_size=1, max_size=6), st.integers(0, 6))
def test_levels_are_independent_of_row_order_and_partitioning(values, split_index):
    X = np.array(values, dtype=object)[:, None]
    full_schema = read_table(X, [0]).schema
    merged = merge_schemas(
        read_table(part, [0], is_partition=True).schema for part in (X[split_index:], X[:split_index])
    )
    # Compare as JSON, in which true, 1 and 1.0 differ.
    assert (
        json.dumps(full_schema.levels)
        == json.dumps(merged.levels)
        == json.dumps(read_table(X[::-1], [0]).schema.levels)
    )


def read_partition_schemas(*columns):
    return [read_table(np.array(values, dtype=object)[:, None], is_partition=True).schema for values in columns]


def test_levels_are_checked_on_the_merged_schema():
    check_levels(merge_schemas(read_partition_schemas(["4", "6"], ["rotary"])))
    with pytest.raises(ValueError, match="stored as text"):
        check_levels(merge_schemas(read_partition_schemas(["4", "6"], ["n/a"])))
    with pytest.warns(UserWarning, match="'Red', 'red'"):
        check_levels(merge_schemas(read_partition_schemas(["red"], ["Red"])))


def test_nonempty_partitions_must_have_matching_schemas():
    assert merge_schemas(read_partition_schemas([], [None], [1.5])).numeric == (0,)
    with pytest.raises(ValueError, match="column 0 is numeric in some partitions"):
        merge_schemas(read_partition_schemas([1.5], ["a"]))
    with pytest.raises(ValueError, match="Partitions 0 and 1 have different columns"):
        merge_schemas([SCHEMA, *read_partition_schemas([1])])
