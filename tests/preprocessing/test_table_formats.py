"""A mixed table gives bit-identical results in every container format."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ckmeans import KMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.mixed_data import JOBS, make_mixed_columns, make_mixed_frame
from helpers.overrides import use_kernel

COLUMNS = make_mixed_columns()[0]
COLUMNS["town"][::9] = [None] * 34
COLUMNS["owner"][::11] = [None] * 28
DECLARED_CATEGORIES = ["unused", *JOBS[::-1].tolist()]
ARROW_TABLE = pa.table(COLUMNS)

TABLE_FORMATS = {
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": lambda: ARROW_TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda: pd.DataFrame(COLUMNS).astype(
        {"job": pd.CategoricalDtype(DECLARED_CATEGORIES), "town": "category"}
    ),
    "pandas with an index": lambda: pd.DataFrame(COLUMNS, index=np.arange(300)[::-1] // 2),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"job": pl.Enum(DECLARED_CATEGORIES), "town": pl.Categorical}),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS),
    "pyarrow": lambda: ARROW_TABLE,
    "pyarrow chunked dictionaries": lambda: pa.concat_tables(
        part.set_column(1, "job", part["job"].dictionary_encode()) for part in (ARROW_TABLE[:7], ARROW_TABLE[7:])
    ),
    "object array": lambda: np.array(list(COLUMNS.values()), object).T,
    "rows": lambda: list(zip(*COLUMNS.values(), strict=True)),
}


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_results_are_independent_of_table_format(table_format, p):
    pandas_table = pd.DataFrame(COLUMNS)
    table = TABLE_FORMATS[table_format]()
    expected, actual = (KMeans(4, p=p, n_init=2).fit(X) for X in (pandas_table, table))
    assert_same_fit(actual, expected)
    assert_same_bits(expected.transform(table), actual.transform(pandas_table))
    assert expected.score(table) == -expected.inertia_


def test_string_array_and_integer_codes_match_text_columns():
    text = make_mixed_frame()[["job", "town"]]
    codes = np.column_stack([10 * pd.factorize(text[name], sort=True)[0] for name in text])
    expected = KMeans(3).fit(text)
    assert_same_fit(KMeans(3).fit(text.to_numpy(str)), expected)
    for categorical in [0, 1], [True, True]:
        actual = KMeans(3, categorical=categorical).fit(codes)
        assert_same_bits(actual.transform(codes), expected.transform(text))
        assert set(actual.cluster_centers_.flat) <= set(codes.flat)


def test_integer_codes_declared_categorical_match_text():
    table = make_mixed_frame()
    coded = table.assign(job=pd.factorize(table["job"], sort=True)[0])
    assert_same_bits(KMeans(3, categorical=["job"]).fit_transform(coded), KMeans(3).fit_transform(table))
    assert KMeans(3).fit(coded).inertia_ != KMeans(3).fit(table).inertia_


@pytest.mark.parametrize("p", [1, 2, 3])
def test_results_are_independent_of_kernel_and_thread_count(kernel, p):
    table = make_mixed_frame(3000)
    weights = np.resize([0.3, 1.7, 0.9], 3000)
    actual = KMeans(9, p=p, n_init=1, n_threads=3).fit(table, sample_weight=weights)
    distances = actual.transform(table)
    with use_kernel("baseline"):
        expected = KMeans(9, p=p, n_init=1, n_threads=1).fit(table, sample_weight=weights)
        assert_same_bits(distances, expected.transform(table))
    assert_same_fit(actual, expected)
    assert_same_bits(actual.transform(table[:3]), distances[:3])


def test_results_from_given_centers_are_independent_of_row_order():
    table = make_mixed_frame()
    model = KMeans(4, init=table[:4])
    assert_same_fit(KMeans(4, init=table[:4]).fit(table[::-1]), model.fit(table), slice(None, None, -1))


@pytest.mark.parametrize("p", [1, 2])
def test_integer_weights_equal_repeated_rows(p):
    table = make_mixed_frame()
    weights = np.resize([3, 0, 1, 2], 300)
    table.loc[1, ["age", "job"]] = 1e15, "a level of weight 0"
    actual = KMeans(4, p=p).fit(table, sample_weight=weights)
    expected = KMeans(4, p=p).fit(table.loc[table.index.repeat(weights)])
    assert_same_fit(actual, expected, np.arange(300).repeat(weights))
    assert actual.score(table, sample_weight=weights) == -actual.inertia_


def test_results_are_independent_of_the_scale_of_fractional_weights():
    table = make_mixed_frame()
    weights = np.resize([0.3, 1.7, 0.9], 300)
    actual, expected = (KMeans(4).fit(table, sample_weight=weights * weight_scale) for weight_scale in (2.0**-20, 1))
    assert_same_bits(actual.transform(table), expected.transform(table))
