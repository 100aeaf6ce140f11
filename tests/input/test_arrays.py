"""Reading NumPy arrays, nested lists and other array-like input."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

from ckmeans.input import read_table, read_with_schema

GRID = np.arange(12).reshape(4, 3)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: X[::-2, ::2]])
def test_supported_array_is_not_copied(dtype, layout):
    X = layout(GRID.astype(dtype))
    table = read_table(X)
    assert table.numeric_blocks[0] is X
    assert table.schema.numeric == tuple(range(X.shape[1]))
    assert read_with_schema(X, table.schema).numeric_blocks[0] is X


def test_arrays_and_lists_import_no_data_frame_library():
    code = (
        "import sys, numpy; from ckmeans.input import *;"
        "read_with_schema([[1, 2]], read_table(numpy.eye(2)).schema); read_table([[1, 'a']]);"
        "print({'narwhals', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return GRID


@pytest.mark.parametrize(
    "X",
    [
        GRID.tolist(),
        list(GRID),
        tuple(map(tuple, GRID * 1.0)),
        GRID.astype(object),
        GRID.astype(np.longdouble),
        GRID.view(np.matrix),
        np.ma.array(GRID, mask=False),
        [[Decimal(int(value)) for value in row] for row in GRID],
        np.rec.fromarrays(GRID.T),
        ArrayLike(),
    ],
    ids=lambda X: type(X).__name__,
)
def test_array_like_inputs_give_the_same_values(X):
    table = read_table(X)
    assert all(type(block) is np.ndarray and block.dtype.char not in "gO" for block in table.numeric_blocks)
    np.testing.assert_array_equal(np.hstack(table.numeric_blocks), GRID)


def test_only_views_of_a_file_are_memory_mapped(tmp_path):
    np.save(tmp_path / "X.npy", GRID)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    for view in X, X[1:], np.asarray(X)[:, :2]:
        table = read_table(view)
        assert table.is_memory_mapped
        assert read_with_schema(view, table.schema).is_memory_mapped
        assert np.shares_memory(table.numeric_blocks[0], X)
    assert not read_table(X.copy()).is_memory_mapped
    assert not read_table(GRID).is_memory_mapped


@pytest.mark.parametrize("convert", [list, lambda rows: np.array(rows, dtype=object)])
def test_types_of_mixed_rows_are_inferred_per_column(convert):
    table = read_table(convert([[1.5, "b", True, 1], [2, "a", False, "one"], [3, None, np.nan, "1"]]))
    assert table.schema.numeric == (0,)
    assert table.schema.levels == (("a", "b", None), (False, True, None), (1, "1", "one"))
    assert [codes.tolist() for codes in table.codes] == [[1, 0, 2], [1, 0, 2], [0, 2, 1]]


def test_booleans_are_categorical_only_in_a_mixed_table():
    assert read_table([["a", True], ["b", False]]).schema.categorical == (0, 1)
    assert read_table([[False, True], [True, False]]).schema.categorical == ()


@pytest.mark.parametrize("dtype", ["U", "S", "O"])
def test_string_arrays(dtype):
    table = read_table(np.array([["b"], [""], ["a"]], dtype=dtype))
    assert (table.schema.levels, table.codes[0].tolist(), table.numeric_blocks) == ((("a", "b", None),), [1, 2, 0], [])


def test_structured_array_provides_column_names():
    schema = read_table(np.array([(1.5, "a")], dtype=[("x", "f8"), ("kind", "U1")])).schema
    assert (schema.names, schema.categorical) == (("x", "kind"), (1,))


@pytest.mark.parametrize("categorical", [[1], 1, [-2], [False, True, False], np.array([1]), range(1, 2)])
def test_numeric_columns_remain_views_when_categorical_is_given(categorical):
    table = read_table(GRID, categorical)
    assert table.schema.levels == ((1, 4, 7, 10),)
    assert all(np.shares_memory(block, GRID) for block in table.numeric_blocks)
    np.testing.assert_array_equal(np.hstack(table.numeric_blocks), GRID[:, [0, 2]])


def test_masked_code_is_the_missing_level():
    table = read_table(np.ma.masked_equal(GRID, 4), [1])
    assert (table.schema.levels, table.codes[0].tolist()) == (((1, 7, 10, None),), [0, 3, 1, 2])


def test_large_integer_codes_remain_distinct():
    assert read_table([[2**60, 0.5], [2**60 + 1, 0.5]], [0]).schema.levels == ((2**60, 2**60 + 1),)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        ([1, 2], ValueError, "Reshape your data"),
        ([np.array(1), np.array(2)], ValueError, "Reshape your data"),
        ([{1, 2}, {3, 4}], ValueError, "Expected a 2D array"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        ([[[1, 2]], [[3, 4]]], ValueError, "dim 3"),
        (np.ones((0, 3)), ValueError, "no rows"),
        ([], ValueError, "no rows"),
        ([[], []], ValueError, "no columns"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.broadcast_to(1.0, (2, 1_000_001)), ValueError, "limit is 1,000,000"),
        ([[1, 2], [3, 4], [5]], ValueError, "ragged.*row 2 has 1"),
        ([[1, 2], 3], ValueError, "ragged.*row 1 is a single value"),
        (GRID * 1j, ValueError, "Complex data not supported"),
        ([[1, 2j]], ValueError, "Complex data not supported: column 1"),
        ([[1, {"a": 1}]], TypeError, "column 1.*argument must be .* string.* number"),
        ([{"a": 1}, [1]], TypeError, r"Row 0 is a dict, but row 1 is \[1\]"),
        ([[1], {"a": 1}], TypeError, "Some rows of the list are dicts"),
        ({"a": 1}, TypeError, "dict of columns, but the value of 'a' is 1"),
        ({"a": [1], "b": [1, 2]}, ValueError, "'a' has 1 values, and 'b' has 2"),
        ({}, ValueError, "no columns"),
        ("data.csv", TypeError, "Load files"),
        (None, TypeError, "None"),
        (np.array([[1.5, "a"], [2.5, "b"]]), ValueError, "stored as text in column 0.*dtype=object"),
    ],
)
def test_invalid_array_raises(X, error, message):
    with pytest.raises(error, match=message):
        read_table(X)


@pytest.mark.parametrize(
    ("categorical", "error", "message"),
    [
        ([3], ValueError, "position 3.*3 columns"),
        ([True], ValueError, "mask of 1"),
        (["a"], ValueError, "no names"),
        ([1.0], TypeError, "neither a name nor a position"),
        (True, TypeError, "must be"),
        (None, TypeError, "must be"),
        (iter([0]), TypeError, "is an iterator"),
    ],
)
def test_invalid_categorical_raises(categorical, error, message):
    with pytest.raises(error, match=message):
        read_table(GRID, categorical)
