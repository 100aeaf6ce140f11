"""The HTML that notebooks show for a model."""

import datetime
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans
from ckmeans.model.formatting import format_number, format_temporal
from helpers.mixed_data import make_mixed_frame


def parse_table(model):
    root = ElementTree.fromstring(model._repr_html_())
    return [[field.text for field in row] for row in root.iter("tr")]


def test_the_table_has_the_clusters_by_their_most_important_columns():
    X = pd.DataFrame({"flat": [1.0, 1.1] * 4, "year": [1996] * 4 + [2016] * 4, "pay": [2e4, 2.1e4] * 2 + [2.5e4] * 4})
    model = KMeans(2, init=X.iloc[[0, 7]], scale=True).fit(X)
    assert parse_table(model) == [
        ["cluster", "size", "year (51%)", "pay (49%)"],
        ["0", "4", "1996.0", "20,500"],
        ["1", "4", "2016.0", "25,000"],
    ]


def test_user_text_stays_text():
    text = '<b id="x">&amp; $a$'
    X = make_mixed_frame().rename(columns={"town": text})
    X[text] = X[text].replace("Ayr", text)
    model = KMeans(3, categorical=[text]).fit(X)
    root = ElementTree.fromstring(model._repr_html_())
    assert {element.tag for element in root.iter()} <= set(
        ["div", "p", "code", "small", "table", "thead", "tbody", "tr", "th", "td"]
    )
    header, *rows = parse_table(model)
    assert any(field.startswith(text) for field in header)
    assert any(field.startswith(text) for row in rows for field in row)
    assert root.find("p/code").text == repr(model)


def test_a_large_model_is_truncated():
    model = KMeans(50).fit(np.random.default_rng(0).normal(size=(500, 30)))
    header, *rows = parse_table(model)
    assert (len(header), len(rows)) == (8, 20)
    assert min(int(row[1]) for row in rows) == np.sort(np.bincount(model.labels_))[-20]
    assert "The 20 largest of 50 clusters. 6 of 30 columns" in model._repr_html_()


def test_dates_are_shown_as_dates():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03", "2024-06-01", "2024-06-03"])})
    assert [row[2] for row in parse_table(KMeans(2).fit(X))[1:]] == ["2020-01-02", "2024-06-02"]


@pytest.mark.parametrize(
    ("model", "expected"), [(KMeans(p="<invalid>"), "Not fitted."), (KMeans.from_centers(np.eye(2)), "from centers")]
)
def test_a_model_without_a_fit_shows_its_parameters(model, expected):
    assert parse_table(model) == []
    assert expected in model._repr_html_()


@pytest.mark.parametrize(
    ("value", "std", "expected"), [(1996.4, 12, "1996"), (123456.7, 50, "123,457"), (-0.0001, 1, "0.0")]
)
def test_format_number(value, std, expected):
    assert format_number(value, std) == expected


@pytest.mark.parametrize(
    ("value", "std", "expected"),
    [
        (datetime.datetime(2024, 5, 6, 7, 8, 9), 3600, "2024-05-06 07:08"),
        (datetime.time(7, 8, 9, 500), 60, "07:08:09"),
        (datetime.timedelta(hours=36), 2e5, "1.5 days"),
        (datetime.timedelta(minutes=-90), 600, "-1:30:00"),
        (datetime.timedelta(milliseconds=250), 0.1, "0.25 s"),
    ],
)
def test_format_temporal(value, std, expected):
    assert format_temporal(value, std) == expected
