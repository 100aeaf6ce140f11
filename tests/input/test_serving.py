"""Dicts, series and small frames give the bits of the same rows in a large frame."""

import datetime
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans, minkowski
from ckmeans.input import read_with_schema
from ckmeans.input.table_reader import MAX_SCALAR_ROWS
from helpers.assertions import assert_same_bits, assert_same_fit

GROUPS = np.arange(60) % 3
START = datetime.datetime(2024, 1, 1)
FRAME = pd.DataFrame(
    {
        "x": GROUPS + np.random.default_rng(0).normal(size=60),
        "color": np.array(["red", "green", None], object)[GROUPS],
        "count": 3 * GROUPS + np.arange(60) % 2,
        "unused": "text",
        "when": START + pd.to_timedelta(30 * GROUPS + np.arange(60), "D"),
        "code": 2**60 + GROUPS,
        "paid": GROUPS == 1,
    }
)
MODEL = KMeans(3, categorical=["code"], feature_weights={"unused": 0}).fit(FRAME)
COLUMNS = {
    "paid": (pa.bool_(), st.booleans()),
    "extra": (pa.list_(pa.string()), st.lists(st.just("tag"), max_size=2)),
    "code": (pa.int64(), st.integers(2**60, 2**60 + 3)),
    "when": (pa.timestamp("ns"), st.datetimes(START, START.replace(year=2026))),
    "count": (pa.int64(), st.integers(-(2**62), 2**62)),
    "color": (pa.string(), st.sampled_from(["red", " red", "GREEN", "blue", ""])),
    "x": (pa.float32(), st.floats(-100, 100, width=32)),
}
ARROW_SCHEMA = pa.schema({name: arrow_type for name, (arrow_type, _) in COLUMNS.items()})
RECORDS = st.fixed_dictionaries({name: strategy | st.none() for name, (_, strategy) in COLUMNS.items()})


def read_values(X):
    table = read_with_schema(X, MODEL._get_predictor().schema)
    return np.column_stack([*table.numeric_blocks, *table.codes])


@pytest.mark.filterwarnings("ignore:Most rows")
@settings(max_examples=25)
@given(st.lists(RECORDS, min_size=1, max_size=3))
def test_every_form_gives_the_same_values(records):
    table = pa.Table.from_pylist(records, ARROW_SCHEMA)
    expected = read_values(pa.Table.from_pylist(records * (MAX_SCALAR_ROWS + 1), ARROW_SCHEMA))[: len(records)]
    arrow_frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    nullable_frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get)
    text_records = [
        record | {name: "" if record[name] is None else str(record[name]) for name in ("when", "count", "x")}
        for record in records
    ]
    rows = [[record.get(name) for name in FRAME] for record in records]
    proxies = tuple(map(MappingProxyType, records))
    frames = table, pl.from_arrow(table), arrow_frame, nullable_frame, nullable_frame.astype({"color": "category"})
    for X in records, text_records, proxies, table.to_pydict(), rows, *frames:
        assert_same_bits(read_values(X), expected)
    for X in records[0], text_records[0], proxies[0], nullable_frame.iloc[0], pd.Series(rows[0], dtype=object):
        assert_same_bits(read_values(X), expected[:1])


def test_one_row_has_the_results_of_the_frame():
    distances = MODEL.transform(FRAME)
    for index, record in enumerate(FRAME[:6].to_dict("records")):
        for X in record, FRAME.iloc[index], pl.DataFrame([record]):
            assert_same_bits(MODEL.predict(X), MODEL.labels_[index : index + 1])
            assert_same_bits(MODEL.transform(X), distances[index : index + 1])
    assert MODEL.score(FRAME.to_dict("records")) == MODEL.score(FRAME)


def test_one_row_with_missing_values_has_the_results_of_the_frame():
    frame = pd.DataFrame({"a": [0, 1, None, 9, 8, None], "b": [0, None, 1, 9, 9, None], "c": [0, 1, 1, 9, 8, None]})
    model = KMeans(2).fit(frame)
    for index, record in enumerate(frame.to_dict("records")):
        assert model.predict(record) == model.labels_[index]
        assert model.score(record) == model.score(frame.iloc[[index, index]]) / 2
    assert model.predict(record) == -1
    with pytest.raises(ValueError, match="infinite"):
        model.predict({"a": None, "b": np.inf, "c": 1})
    with pytest.warns(UserWarning, match="column 'b', which had none"):
        KMeans(2).fit(frame.iloc[[0, 2, 3]]).predict({"a": None, "b": None, "c": 1})
    with pytest.raises(ValueError, match="missing value"):
        model.set_params(allow_missing=False).predict({"a": None, "b": 1, "c": 1})


def test_fit_takes_dicts():
    for X in FRAME.to_dict("records"), FRAME.to_dict("list"), dict(FRAME):
        assert_same_bits(KMeans(**MODEL.get_params()).fit_transform(X), MODEL.transform(FRAME))


def test_absent_key_raises_unless_another_dict_has_it():
    record = FRAME.iloc[0].to_dict()
    partial_record = {name: value for name, value in record.items() if name != "color"}
    with pytest.raises(ValueError, match="now missing:\n- color"):
        MODEL.predict(partial_record)
    assert_same_bits(MODEL.transform([record, partial_record]), MODEL.transform([record, record | {"color": None}]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "1,5"}, "'x' was numeric"),
        ({"x": np.array([1.0])}, "column 'x'"),
        ({"x": float("inf")}, "infinite value.*row 0, column 'x'"),
        ({"color": 1}, "'color' contained text"),
        ({"color": ["red"]}, "column 'color'"),
    ],
)
def test_invalid_value_of_a_dict_names_its_column(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MODEL.predict(FRAME.iloc[0].to_dict() | change)


def test_dict_needs_the_names_of_a_fit():
    with pytest.raises(TypeError, match="no column names"):
        KMeans(2).fit(np.eye(2)).predict({"a": 1, "b": 2})


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_series_is_a_row_or_a_column(series):
    model = KMeans(2).fit(np.eye(2))
    assert_same_bits(model.transform(series([1, 2])), model.transform([[1, 2]]))
    with pytest.raises(ValueError, match="not one row with a value for each of the fit's 2 columns"):
        model.predict(series([1, 2, 3]))
    model = KMeans(2).fit(series([1, 2, 9]))
    assert_same_fit(model, KMeans(2).fit([[1], [2], [9]]))
    assert_same_bits(model.transform(series([1, 2])), model.transform([[1], [2]]))


def test_extra_columns_raise_unless_they_match_a_model_by_name():
    frame = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match="X has 3 features"):
        KMeans(2).fit(frame[[0, 1]]).predict(frame)
    frame.columns = list("abc")
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        minkowski(frame[["a", "b"]], frame)
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        KMeans(3, init=frame).fit(frame[["a", "b"]])
