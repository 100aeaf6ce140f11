"""Boolean columns are numeric unless the table has a categorical column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans.input import Schema, read_table, read_with_schema
from ckmeans.input.merging import merge_schemas

RNG = np.random.default_rng(0)
DUMMIES = pd.get_dummies(
    pd.DataFrame({"x": RNG.normal(size=90), "kind": RNG.choice(list("abc"), 90), "n": RNG.integers(4, size=90)})
).iloc[:, [2, 0, 3, 1, 4]]
CONVERTERS = [
    lambda frame: frame,
    lambda frame: frame.convert_dtypes(),
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    lambda frame: frame.astype(object),
    pl.from_pandas,
    pa.Table.from_pandas,
    lambda frame: frame.to_numpy(object),
    lambda frame: frame.to_numpy(object).tolist(),
    lambda frame: frame.to_records(index=False),
]


def assert_same_fit(X, floats, **params):
    model, expected = KMeans(3, **params).fit(X), KMeans(3, **params).fit(floats)
    assert model.cluster_centers_.dtype == np.float64
    assert model.cluster_centers_.tobytes() == expected.cluster_centers_.tobytes()
    assert model.inertia_ == expected.inertia_
    assert np.array_equal(model.predict(X), expected.labels_)


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize("params", [{}, {"scale": True}, {"p": 1}])
def test_dummies_give_the_bits_of_floats(convert, params):
    assert_same_fit(convert(DUMMIES), DUMMIES.astype(float), **params)
    booleans = DUMMIES.select_dtypes(bool)
    assert_same_fit(convert(booleans), booleans.astype(float), **params)


def test_dask_dummies_give_the_bits_of_floats():
    dd = pytest.importorskip("dask.dataframe")
    assert_same_fit(dd.from_pandas(DUMMIES, npartitions=3), DUMMIES.astype(float))


@pytest.mark.parametrize("convert", CONVERTERS[:-1])
def test_missing_boolean_is_a_missing_number(convert):
    table = read_table(convert(pd.DataFrame({"flag": pd.array([True, None, False]), "x": [1.5, 2, 3]})))
    np.testing.assert_array_equal(np.hstack(table.numeric_blocks), [[1, 1.5], [np.nan, 2], [0, 3]])


@pytest.mark.parametrize("convert", CONVERTERS)
def test_booleans_are_levels_in_a_mixed_table(convert):
    assert read_table(convert(DUMMIES.assign(text="a"))).schema.categorical == (0, 2, 4, 5)
    assert read_table(convert(DUMMIES), [3]).schema.categorical == (0, 2, 3, 4)
    assert read_table(convert(DUMMIES), keep_boolean_levels=True).schema.categorical == (0, 2, 4)


def test_format_1_schema_keeps_its_boolean_levels():
    schema = Schema(2, ("x", "flag"), (0,), (1,), ((False, True, None),))
    frame = pl.DataFrame({"x": [1, 2, 3], "flag": [True, None, False]})
    assert read_with_schema(frame, schema).codes[0].tolist() == [1, 2, 0]


@given(st.lists(st.tuples(st.sampled_from([True, False, None, 2.5]), st.sampled_from([True, 1.5, None])), max_size=5))
def test_column_types_are_independent_of_partitioning(rows):
    rows = [(True, True), *rows]
    merged = merge_schemas(read_table([row], is_partition=True).schema for row in rows)
    assert merged == read_table(rows).schema
