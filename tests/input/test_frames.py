"""Reading pandas, Polars and PyArrow data frames."""

import io
import json
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans.input import raise_invalid_value, read_table, read_with_schema
from ckmeans.input.frames import make_frame

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
WORDS = ["pear", "fig", "apple", "é", "unused"]


def make_chunked_table(values, convert=lambda chunk: chunk):
    return pa.table(
        {"c": pa.chunked_array([convert(pa.array(part, pa.string())) for part in (values[:2], values[2:])])}
    )


def make_pandas_builder(dtype):
    return lambda values: pd.DataFrame({"c": pd.Series(values, dtype=dtype, index=range(len(values), 0, -1))})


def make_polars_builder(dtype):
    return lambda values: pl.DataFrame({"c": pl.Series(values, dtype=dtype)})


def make_arrow_builder(dtype):
    return lambda values: pa.table({"c": pa.array(values, dtype)})


# A builder converts a list of values to a data frame with the single column "c".
TEXT_BUILDERS = [
    *map(make_pandas_builder, [object, "string[python]", "string[pyarrow]", "category", pd.ArrowDtype(pa.string())]),
    make_pandas_builder(pd.CategoricalDtype([*WORDS, ""])),
    *map(make_polars_builder, [pl.String, pl.Categorical, pl.Enum([*WORDS, ""])]),
    *map(make_arrow_builder, [pa.string(), pa.large_string(), pa.string_view(), pa.binary()]),
    make_chunked_table,
    lambda values: make_chunked_table(values, lambda chunk: chunk.dictionary_encode(null_encoding="encode")),
    lambda values: make_polars_builder(pl.Categorical)(values).to_arrow(),
    lambda values: make_polars_builder(pl.Binary)([(value and value.encode()) or None for value in values]),
    lambda values: pa.table(make_polars_builder(pl.Categorical)(values)),
    lambda values: pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(pa.array(values, pa.string_view()))}),
    lambda values: pl.LazyFrame({"c": values}),
    lambda values: pa.record_batch({"c": values}),
    lambda values: nw.from_native(pd.DataFrame({"c": values})),
]


@pytest.mark.parametrize("build_frame", TEXT_BUILDERS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS[:-1], "", None]), min_size=1, max_size=8))
def test_all_text_dtypes_give_the_same_codes(build_frame, values):
    levels = sorted({value for value in values if value})
    if not all(values):
        levels.append(None)
    table = read_table(build_frame(values), ["c"])
    assert table.schema.levels == (tuple(levels),)
    assert table.codes[0].tolist() == [levels.index(value or None) for value in values]
    assert table.codes[0].dtype == np.uint8


@pytest.mark.parametrize("index_type", ["int8", "uint8", "uint32", "uint64"])
@pytest.mark.parametrize("value_type", ["string", "large_string", "string_view"])
@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.lists(st.none() | st.integers(0, 3), max_size=4)), max_size=4))
def test_dictionary_chunks_are_remapped(index_type, value_type, chunk_specs):
    dictionaries = ["b", None, "a", "b", "unused"], ["c", "a", "d", "b"]
    chunk_specs = [*chunk_specs, (False, [0])]
    chunks = [
        pa.DictionaryArray.from_arrays(pa.array([3, *indices], index_type), pa.array(dictionaries[key], value_type))[1:]
        for key, indices in chunk_specs
    ]
    expected = [
        None if index is None else dictionaries[key][index] for key, indices in chunk_specs for index in indices
    ]
    table = read_table(pa.table({"c": pa.chunked_array(chunks)}))
    (levels,) = table.schema.levels
    assert ([levels[code] for code in table.codes[0]], set(levels)) == (expected, set(expected))


def test_dictionary_is_not_decoded():
    levels = ["a" * 5000, "b" * 5000]  # 2.5 GB if decoded, which overflows the 32-bit offsets
    indices = np.arange(500_000, dtype=np.int32) % 2
    table = read_table(pa.table({"c": pa.DictionaryArray.from_arrays(indices, levels)}))
    assert table.schema.levels == (tuple(levels),)
    assert np.array_equal(table.codes[0], indices)


@pytest.mark.parametrize("names", ["st", "sx", "xs"])
def test_pandas_string_view_in_any_position(names):
    text = pd.arrays.ArrowExtensionArray(pa.array(["b", "a"], pa.string_view()))
    table = read_table(pd.DataFrame({name: [1.0, 2.0] if name == "x" else text for name in names}))
    assert table.codes[0].tolist() == [1, 0]


@pytest.mark.parametrize("build_frame", [*TEXT_BUILDERS[:3], make_polars_builder(pl.String), make_chunked_table])
def test_text_after_nul_is_significant(build_frame):
    table = read_table(build_frame(["a\0c", "a\0b", "a", "\0", None]))
    assert (table.schema.levels, table.codes[0].tolist()) == ((("\0", "a", "a\0b", "a\0c", None),), [3, 2, 1, 0, 4])


@pytest.mark.parametrize("build_frame", [*TEXT_BUILDERS[:2], *map(make_polars_builder, [pl.String, pl.Categorical])])
def test_levels_outside_the_sample_or_the_cache(build_frame, monkeypatch):
    monkeypatch.setattr("ckmeans.input.factorizers.POLARS_SAMPLE_ROWS", 100)
    monkeypatch.setattr("ckmeans.input.factorizers.CHUNK_ELEMENTS", 7000)
    values = [f"w{number}" if number % 7 else None for number in np.random.default_rng(0).integers(6000, size=20_000)]
    table = read_table(build_frame(values)[::-1], ["c"])
    assert [table.schema.levels[0][code] for code in table.codes[0]] == values[::-1]


def make_nullable_builders(pandas_dtype, polars_dtype, arrow_dtype):
    return [
        make_pandas_builder(pandas_dtype),
        make_pandas_builder(pd.ArrowDtype(arrow_dtype)),
        make_pandas_builder(object),
        make_polars_builder(polars_dtype),
        make_arrow_builder(arrow_dtype),
    ]


INTEGER_BUILDERS = make_nullable_builders("Int64", pl.Int64, pa.int64())
FLOAT_BUILDERS = [
    *make_nullable_builders("Float32", pl.Float32, pa.float32()),
    make_pandas_builder(np.float16),
    lambda values: pa.table({"c": pa.array(np.array(values, np.float16), mask=pd.isna(values))}),
    make_pandas_builder(float),
]


@pytest.mark.parametrize("build_frame", [*INTEGER_BUILDERS, *FLOAT_BUILDERS, make_polars_builder(pl.Int128)])
def test_numbers_with_and_without_nulls(build_frame):
    block = read_table(build_frame([3, 1, 2])).numeric_blocks[0]
    assert (block.tolist(), block.dtype.kind in "if") == ([[3], [1], [2]], True)
    with pytest.raises(ValueError, match=r"missing value \(NaN.*row 1, column 'c'"):
        raise_invalid_value(read_table(build_frame([3, None, 2])), 1e100)


@pytest.mark.parametrize("build_frame", [*INTEGER_BUILDERS, *FLOAT_BUILDERS, make_pandas_builder("category")])
def test_codes_remain_integers_with_nulls(build_frame):
    table = read_table(build_frame([10, None, 2, 10]), ["c"])
    assert (json.dumps(table.schema.levels), table.codes[0].tolist()) == ("[[2, 10, null]]", [1, 2, 0, 1])


@pytest.mark.parametrize("build_frame", INTEGER_BUILDERS)
def test_large_codes_remain_distinct_with_nulls(build_frame):
    assert read_table(build_frame([2**60 + 1, None, 2**60]), ["c"]).schema.levels == ((2**60, 2**60 + 1, None),)


@pytest.mark.parametrize("build_frame", make_nullable_builders("boolean", pl.Boolean, pa.bool_()))
def test_declared_booleans_are_categorical(build_frame):
    table = read_table(build_frame([True, None, False]), ["c"])
    assert (json.dumps(table.schema.levels), table.codes[0].tolist()) == ("[[false, true, null]]", [1, 2, 0])


@pytest.mark.parametrize("library", LIBRARIES)
def test_decimals_round_correctly(library):
    values = [Decimal("0.1"), Decimal("123456789.123456789")]
    assert read_table(library({"c": values})).numeric_blocks[0].ravel().tolist() == [0.1, 123456789.123456789]


@pytest.mark.parametrize("library", LIBRARIES)
def test_numeric_columns_are_views(library):
    frame = library({"x": np.arange(5.0), "kind": list("abcab"), "n": np.arange(5, dtype=np.int8), "b": [True] * 5})
    table = read_table(frame)
    assert table.schema.numeric == (0, 2)
    for name, block in zip("xn", table.numeric_blocks, strict=True):
        assert np.shares_memory(block, frame[name].to_numpy())


def test_pandas_frame_is_one_block_only_without_a_copy():
    X = np.arange(12.0).reshape(4, 3)
    (block,) = read_table(pd.DataFrame(X, copy=False)).numeric_blocks
    assert np.shares_memory(block, X)
    multi_block_frame = pd.DataFrame(X)
    multi_block_frame[3] = X[:, 0]
    assert all(
        np.shares_memory(block, multi_block_frame[index].to_numpy())
        for index, block in enumerate(read_table(multi_block_frame).numeric_blocks)
    )


def test_csv_readers_agree_on_blank_fields():
    text = b'x,kind,ok\n1.5,a,true\n2.5,,false\n3.5,"",true\n4.5, ,\n'
    for read_csv in pd.read_csv, pl.read_csv, pyarrow.csv.read_csv:
        table = read_table(read_csv(io.BytesIO(text)))
        assert table.schema.levels == (("a", None), (False, True, None))
        assert [codes.tolist() for codes in table.codes] == [[0, 1, 1, 1], [1, 0, 1, 2]]


@pytest.mark.parametrize("read_csv", [pl.read_csv, pyarrow.csv.read_csv])
def test_all_null_column_raises_in_a_numeric_table(read_csv):
    with pytest.raises(ValueError, match="Every value of column 'note' is missing"):
        read_table(read_csv(io.BytesIO(b"x,note\n1,\n2,\n")))
    assert read_table(read_csv(io.BytesIO(b"x,note\na,\nb,\n"))).schema.levels == (("a", "b"), (None,))


def test_interval_and_digit_categories_are_text_levels():
    frame = pd.DataFrame({"bin": pd.cut([1, 7], [0, 5, 10]), "code": pd.Categorical(["1", "2"])})
    assert read_table(frame).schema.levels == (("(0, 5]", "(5, 10]"), ("1", "2"))


def test_integer_column_labels():
    frame = pd.DataFrame({1: [5, 6], 0: [7, 8], "c": [1, 2]})
    schema = read_table(frame, ["c"]).schema
    assert (schema.names, schema.categorical) == (None, (2,))
    with pytest.raises(ValueError, match="ambiguous"):
        read_table(frame, [1])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("value", [["a"], [[1]], {"a": 1}])
def test_nested_values_raise_with_the_column_name(library, value):
    with pytest.raises(TypeError, match=r"column 'nested'.*drop"):
        read_table(library({"x": [1.0, 2.0], "nested": [value, value]}))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "named 'a'. Rename"),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, "named 'a'. Rename"),
        (pd.DataFrame({"s": pd.arrays.SparseArray([0, 1])}), TypeError, "column 's' is sparse"),
        (pd.DataFrame({"z": [1j]}), ValueError, "Complex data not supported: column 'z'"),
        *[(library({"a": []}), ValueError, "no rows") for library in LIBRARIES],
        *[(library({}), ValueError, "no columns") for library in LIBRARIES],
    ],
)
def test_invalid_frame_raises(X, error, message):
    with pytest.raises(error, match=message):
        read_table(X)


@pytest.mark.parametrize("library", LIBRARIES)
def test_all_null_column_uses_the_fitted_column_type(library):
    schema = read_table(library({"x": [1.0, 2.0], "kind": ["a", None]})).schema
    table = read_with_schema(library({"x": [None], "kind": [np.nan]}), schema)
    assert np.isnan(table.numeric_blocks[0]).all()
    assert table.codes[0].tolist() == [1]


@pytest.mark.parametrize("library", LIBRARIES)
def test_make_frame_uses_the_input_library(library):
    input_frame = library({"x": [1]})
    columns = {"size": np.array([1, 2]), "kind": np.array(["a", None], dtype=object), "mixed": [1, "one"]}
    frame = make_frame(columns, read_table(input_frame).library)
    assert type(frame) is type(input_frame)
    assert nw.from_native(frame).row(0) == (1, "a", 1 if library is pd.DataFrame else "1")
