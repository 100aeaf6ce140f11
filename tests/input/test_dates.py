"""Dates, durations and times of day: their values in every library, and their form in a fitted model."""

import datetime
import io
import pickle
import warnings
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans, kmeans_plusplus, load
from ckmeans.input import read_table, read_with_schema
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import concat_partitions, split_partitions

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
EPOCH = datetime.datetime(1970, 1, 1)
PARIS = ZoneInfo("Europe/Paris")
START = datetime.datetime(2024, 3, 1)
DATES = [START + datetime.timedelta(days) for days in (0, 1, 2, 300, 302, 304)]
COLUMNS = {"when": DATES, "x": [1.0, 2.0, 3.0, 11.0, 12.0, 13.0]}


def read_column(X):
    return read_table(X).numeric_blocks[0][:, 0]


def build_forms(values, arrow_type):
    array = pa.array(values, arrow_type)
    table = pa.table({"c": array})
    return [
        table,
        pl.from_arrow(table),
        table.to_pandas(),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pd.DataFrame({"c": pd.Series(values, dtype=object)}),
        pd.DataFrame({"c": [None if value is None else str(value) for value in values]}),
        [{"c": value} for value in values],
    ]


def count_seconds(value):
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value)
    elif type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        value = value - EPOCH.replace(tzinfo=value.tzinfo and datetime.UTC)
    return float(Fraction(value // datetime.timedelta(microseconds=1), 10**6))


DATETIMES = st.datetimes(datetime.datetime(1940, 1, 1), datetime.datetime(2200, 1, 1))
DURATIONS = st.timedeltas(datetime.timedelta(1), datetime.timedelta(9999))


@pytest.mark.parametrize(
    ("strategy", "arrow_type"),
    [
        (DATETIMES, pa.timestamp("us")),
        (DATETIMES, pa.timestamp("ns")),
        (DATETIMES.map(lambda value: value.replace(tzinfo=PARIS)), pa.timestamp("us", "Asia/Tokyo")),
        (st.dates(datetime.date(1000, 1, 1)), pa.date32()),
        (st.times(), pa.time64("us")),
        (DURATIONS | DURATIONS.map(lambda value: -value), pa.duration("us")),
    ],
    ids=str,
)
@settings(max_examples=10)
@given(data=st.data())
def test_every_form_gives_the_same_seconds(strategy, arrow_type, data):
    values = [data.draw(strategy), *data.draw(st.lists(st.none() | strategy, max_size=4))]
    forms = build_forms(values, arrow_type)
    table = read_table(forms[0])
    expected = [np.nan if value is None else count_seconds(value) for value in values]
    np.testing.assert_allclose(table.numeric_blocks[0][:, 0], expected, rtol=3e-16, atol=2e-16)
    for form in forms:
        assert_same_bits(read_column(form), table.numeric_blocks[0][:, 0])
        assert_same_bits(read_with_schema(form, table.schema).numeric_blocks[0], table.numeric_blocks[0])


def test_periods_and_numpy_units_are_their_start():
    expected = [count_seconds(datetime.date(2024, 2, 1)), np.nan]
    periods = pd.PeriodIndex(["2024-02", None], freq="M")
    months = np.array(["2024-02", "NaT"], "M8[M]")
    masked = np.ma.array(np.array([["2024-02-01"], ["2030-01-01"]], ">M8[D]"), mask=[[0], [1]])
    for X in periods.to_frame(), [[period] for period in periods], months[:, None], [[m] for m in months], masked:
        assert_same_bits(read_column(X), expected)


def test_repeated_hour_of_daylight_saving_time_is_distinct():
    first = datetime.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS)
    assert np.diff(read_column([[first], [first.replace(fold=1)]])) == 3600


@pytest.mark.parametrize("library", LIBRARIES)
def test_centers_and_describe_show_dates(library):
    model = KMeans(2).fit(library(COLUMNS))
    expected = [START + datetime.timedelta(1), START + datetime.timedelta(302)]
    assert sorted(model.cluster_centers_[:, 0]) == expected
    summary = pa.table(model.describe())
    assert pa.types.is_timestamp(summary["when"].type)
    assert sorted(summary["when"].to_pylist()) == expected


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("values", "mean"),
    [
        ([datetime.timedelta(1), datetime.timedelta(2)], datetime.timedelta(1.5)),
        ([datetime.time(8), datetime.time(9)], datetime.time(8, 30)),
        ([datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], datetime.datetime(2024, 1, 1, 12)),
        ([START.replace(tzinfo=PARIS), START.replace(hour=2, tzinfo=PARIS)], START.replace(hour=1, tzinfo=PARIS)),
    ],
    ids=str,
)
def test_mean_keeps_its_kind_and_zone_when_saved(library, values, mean):
    file = io.BytesIO()
    KMeans(1).fit(library({"c": values})).save(file)
    file.seek(0)
    model = load(file)
    assert repr(model.cluster_centers_[0, 0]) == repr(mean)
    assert pa.table(model.describe())["c"].to_pylist() == [mean]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("last_date", ["9999-12-31", "12000-01-01"])
def test_distant_placeholder_date_is_a_center(library, last_date):
    dates = np.array(["2020-01-01", "2020-01-03", last_date], "M8[ms]")
    summary = pa.table(KMeans(2).fit(library({"when": dates})).describe())
    assert sorted(summary["when"].to_numpy()) == [np.datetime64("2020-01-02"), dates[-1]]


def test_dates_enable_scaling():
    seconds = np.column_stack([list(map(count_seconds, DATES)), COLUMNS["x"]])
    frame = pd.DataFrame(COLUMNS)
    assert_same_bits(KMeans(2).fit_transform(frame), KMeans(2, scale=True).fit_transform(seconds))
    assert_same_bits(KMeans(2, scale=False).fit_transform(frame), KMeans(2).fit_transform(seconds))
    assert_same_bits(
        KMeans(2, feature_weights={"when": 0}).fit_transform(frame), KMeans(2).fit_transform(seconds[:, 1:])
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_nanoseconds_decide_a_short_range(library):
    times = np.datetime64("2024-03-01T12:00:00", "ns") + np.array([0, 2, 4, 100, 102, 104])
    frame = library({"when": times})
    model = pickle.loads(pickle.dumps(KMeans(2).fit(frame)))
    assert sorted(model.cluster_centers_[:, 0]) == [times[1], times[4]]
    assert sorted(pa.table(model.describe())["when"].to_numpy()) == [times[1], times[4]]
    assert_same_bits(model.predict(frame), model.labels_)


def test_unit_and_zone_may_differ_at_predict():
    frame = pd.DataFrame(COLUMNS)
    frame["when"] = frame["when"].dt.tz_localize("Europe/Paris")
    model = KMeans(2).fit(frame)
    with warnings.catch_warnings(action="error"):
        converted = frame.assign(when=frame["when"].dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
        assert_same_bits(model.transform(converted), model.transform(frame))
    with pytest.warns(UserWarning, match="'when' had the time zone Europe/Paris.*read as UTC"):
        distances = model.transform(frame.assign(when=frame["when"].dt.tz_convert(None)))
    assert_same_bits(distances, model.transform(frame))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"when": 1.7e9}, "'when' contained dates, but now it contains numbers"),
        ({"when": datetime.timedelta(1)}, "'when' contained dates, but now it contains durations"),
        ({"when": "soon"}, "'when' contained dates.*'soon'"),
        ({"when": "01/02/2024"}, "'when' are ambiguous"),
        ({"x": START}, "'x' was numeric, but now it contains dates"),
    ],
)
def test_other_type_at_predict_raises(row, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(COLUMNS).predict({"when": START, "x": 1} | row)


def test_numeric_array_is_not_accepted_as_dates():
    with pytest.raises(ValueError, match="'when' contained dates, but now it contains numbers"):
        KMeans(2).fit(COLUMNS).predict(np.ones((200, 2)))


def test_init_and_edited_centers_take_dates():
    frame = pd.DataFrame(COLUMNS)
    model = KMeans(2, init=[["2025-01-01", 12], [START.date(), 2]]).fit(frame)
    assert model.labels_.tolist() == [1, 1, 1, 0, 0, 0]
    assert_same_bits(KMeans(2, init=model.cluster_centers_).fit(frame).cluster_centers_, model.cluster_centers_)
    model.cluster_centers_[0, 0] = "2124-01-01"
    assert model.predict(frame).tolist() == [1] * 6
    assert pickle.loads(pickle.dumps(model)).cluster_centers_[0, 0] == datetime.datetime(2124, 1, 1)
    centers, indices = kmeans_plusplus(frame, 2)
    assert centers[:, 0].tolist() == [DATES[index] for index in indices]


def test_saved_init_keeps_its_dates_and_missing_values():
    file = io.BytesIO()
    KMeans(2, init=[[None, 12.0], [START, 2.0]]).fit(COLUMNS | {"when": [*DATES[:5], None]}).save(file)
    file.seek(0)
    assert load(file).init.tolist() == [[None, 12.0], [START, 2.0]]


def test_from_centers_needs_unscaled_dates():
    with pytest.raises(ValueError, match="scales"):
        KMeans.from_centers(pd.DataFrame(COLUMNS))
    model = KMeans.from_centers(pd.DataFrame(COLUMNS), scale=False)
    assert (model.cluster_centers_[:, 0].tolist(), model.predict(COLUMNS).tolist()) == (DATES, list(range(6)))


def test_cosine_rejects_dates():
    with pytest.raises(ValueError, match="column 'when' contains dates, which have none"):
        KMeans(2, metric="cosine").fit(COLUMNS)


@pytest.mark.parametrize("form", build_forms([datetime.date(2024, 1, 2), None, datetime.date(2023, 1, 1)], pa.date32()))
def test_listed_dates_are_levels(form):
    table = read_table(form, ["c"])
    assert (table.schema.levels, table.codes[0].tolist()) == ((("2023-01-01", "2024-01-02", None),), [1, 2, 0])


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%b-%Y", "%d%b%Y"),
        *("%B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S.%f000 +0000", "%Y-%m", "%b %Y", " %Y-%m-%d "),
    ],
)
def test_text_gives_the_parsed_dates(date_format):
    texts = [(date + datetime.timedelta(hours=13, minutes=5)).strftime(date_format) for date in DATES]
    expected = [
        count_seconds(datetime.datetime.strptime(text, date_format.replace("%f000", "000000000"))) for text in texts
    ]
    assert_same_bits(read_column(pl.DataFrame({"c": ["NA", *texts, ""]})), [np.nan, *expected, np.nan])


def test_day_order_of_the_fit_applies_at_predict():
    schema = read_table({"c": ["13/01/2024", "01/02/2024"]}).schema
    assert read_with_schema({"c": "02/03/2024"}, schema).numeric_blocks[0] == count_seconds(datetime.date(2024, 3, 2))
    with pytest.raises(ValueError, match=r"dates with the day first.*'01/13/2024'"):
        read_with_schema({"c": "01/13/2024"}, schema)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'c' are ambiguous: in '01/02/2024'"),
        (["13/01/2024", "01/13/2024"], "day first, such as '13/01/2024', and with the month first"),
        (["2024-01-01", "2024-02-30"], "'c'.*not valid.*'2024-02-30'"),
        ([*(f"2024-01-{day}" for day in range(10, 30)), "pending"], "'c'.*'pending'"),
    ],
)
def test_ambiguous_or_invalid_text_raises(texts, message):
    with pytest.raises(ValueError, match=message):
        read_table({"c": texts})
    assert read_table({"c": texts}, ["c"]).schema.categorical == (0,)


def test_two_digit_years_warn():
    with pytest.warns(UserWarning, match="two-digit year"):
        assert read_table({"c": ["1/5/24", "1/25/24"]}).schema.categorical == (0,)


@pytest.mark.parametrize(
    "texts", [["2011-12", "2012-13"], ["1.2.10", "1.3.0"], ["2024-01-01", "never"], ["3 days", "no"]]
)
def test_other_text_remains_categorical(texts):
    with warnings.catch_warnings(action="error"):
        assert read_table({"c": texts}).schema.categorical == (0,)


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(DATES).dt.tz_localize("Europe/Paris"),
        pd.Series(np.datetime64("2024-03-01T23:59:59.999999990") + np.array([0, 2, 10, 100, 102, 104])),
        pd.Series(["01/02/2024", "02/03/2024", "03/03/2024", "04/20/2024", "05/06/2024", "06/07/2024"]),
    ],
)
def test_dask_partitions_give_the_same_fit(values):
    frame = pd.DataFrame(COLUMNS).assign(when=values)
    collection = concat_partitions(split_partitions(frame, (2, 1, 0, 3)))
    model, expected = KMeans(2).fit(collection), KMeans(2).fit(frame)
    assert_same_fit(model, expected)
    assert_same_bits(model.transform(collection).compute(), expected.transform(frame))
