"""KMeans.describe()."""

import narwhals as nw
import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans
from ckmeans.datasets import level_counts
from helpers.mixed_data import LIBRARIES, compute_scatter_terms, make_mixed_frame, make_noise_column

SHOP_COLUMNS = {
    "colour": ["red", "red", "blue", "red", None, None, "green"],
    "price": [1.0, 2.0, 3.0, 6.0, 100.0, 110.0, 120.0],
    "sale": [True, True, True, True, False, False, False],
}
INITIAL_CENTERS = [["red", 1, True], [None, 100, False]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_worked_example_in_the_input_library(library):
    table = LIBRARIES[library](SHOP_COLUMNS)
    model = KMeans(2, init=INITIAL_CENTERS).fit(table)
    assert type(model.describe()) is type(table)
    actual = nw.from_native(model.describe())
    assert actual.columns == ["cluster", "size", "loss_share", *SHOP_COLUMNS, "colour_levels", "sale_levels"]
    assert (actual["cluster"].to_list(), actual["size"].to_list()) == ([0, 1], [4, 3])
    assert actual["price"].to_list() == pytest.approx([3, 110])
    assert (actual["colour"][0], actual["colour"].is_null().to_list()) == ("red", [False, True])
    assert actual["sale"].to_list() == [True, False]
    assert actual["colour_levels"].to_list() == ["red 75%, blue 25%", "(missing) 67%, green 33%"]
    assert model.cluster_centers_.tolist() == [["red", pytest.approx(3), True], [None, pytest.approx(110), False]]


def test_array_input_gives_a_structured_array():
    actual = KMeans(2, init=[[0], [9]]).fit([[0], [2], [7], [13]]).describe()
    assert actual.dtype.names == ("cluster", "size", "loss_share", "x0")
    assert actual.tolist() == [(0, 2, 0.1, 1), (1, 2, 0.9, 10)]


@pytest.mark.parametrize("p", [1, 2])
def test_describe_matches_groupby_on_labels(p):
    table = make_mixed_frame()
    weights = np.resize([1, 3, 0, 2], 300)
    model = KMeans(4, p=p).fit(table, sample_weight=weights)
    actual = model.describe()
    rows = table.assign(loss=compute_scatter_terms(table, model.labels_, weights), label=model.labels_)
    clusters = rows.loc[rows.index.repeat(weights)].groupby("label")
    assert actual["size"].tolist() == clusters.size().tolist()
    np.testing.assert_allclose(actual["loss_share"], clusters["loss"].sum() / model.inertia_)
    np.testing.assert_allclose(actual[["age", "pay"]], clusters[["age", "pay"]].agg("mean" if p == 2 else "median"))
    for name in "job", "town", "owner":
        assert actual[name].tolist() == [values.mode()[0] for _, values in clusters[name]]


def test_ignored_column_is_marked():
    actual = KMeans(3).fit(make_mixed_frame().assign(noise=make_noise_column(4, 300, 0))).describe()
    assert (actual["noise_levels"] == "(ignored)").all()
    assert not actual["job_levels"].str.contains("ignored").any()


def test_input_column_names_take_precedence():
    actual = KMeans(1).fit(pd.DataFrame({"size": [2, 4], "a": ["x", "y"], "a_levels": [0, 1]})).describe()
    assert list(actual) == ["cluster", "size_", "loss_share", "size", "a", "a_levels", "a_levels_"]
    assert (actual["size_"][0], actual["size"][0]) == (2, 3)


def test_proportions_are_not_rounded_to_0_or_100_percent():
    model = KMeans(1).fit(pd.DataFrame({"a": ["x", "y"]}), sample_weight=[998, 2])
    assert model.describe()["a_levels"][0] == "x >99%, y <1%"


def test_result_is_independent_of_the_slice_size(monkeypatch):
    table = make_mixed_frame()
    weights = np.resize([0.3, 1.7, 0], 300)
    expected = KMeans(4).fit(table, sample_weight=weights).describe()
    monkeypatch.setattr(level_counts, "CHUNK_ROWS", 7)
    assert KMeans(4).fit(table, sample_weight=weights).describe().equals(expected)
