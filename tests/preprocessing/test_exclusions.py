"""Columns that a fit excludes by itself, and the warnings about columns."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans, kmeans_plusplus, sweep
from ckmeans.preprocessing import identifiers
from helpers.assertions import assert_same_bits
from helpers.mixed_data import LIBRARIES, make_mixed_frame, make_noise_column
from helpers.saved_models import pickle_and_unpickle, save_and_load

pytestmark = pytest.mark.filterwarnings("error")
TABLE = make_mixed_frame()
NUMERIC = TABLE[["age", "pay"]].assign(pay=TABLE["pay"] / 500)
SHUFFLED_ROWS = np.random.default_rng(0).permutation(300)


def record_warnings(function, *args):
    with warnings.catch_warnings(record=True, action="always") as records:
        function(*args)
    return [str(record.message) for record in records]


def find_ignored_names(table, **params):
    with warnings.catch_warnings(action="ignore"):
        return list(KMeans(2, n_init=1, **params).fit(table).ignored_features_)


@pytest.mark.parametrize("table", [NUMERIC, TABLE], ids=["numeric", "mixed"])
def test_csv_row_numbers_are_excluded(table):
    reloaded = pd.read_csv(io.StringIO(table.to_csv()))
    table = reloaded.drop(columns="Unnamed: 0")
    with pytest.warns(UserWarning, match="column 'Unnamed: 0': it holds row numbers"):
        model = KMeans(3).fit(reloaded)
    expected = KMeans(3).fit_transform(table)
    for fitted in model, save_and_load(model), pickle_and_unpickle(model):
        assert fitted.ignored_features_ == {"Unnamed: 0": "it holds row numbers"}
        assert_same_bits(fitted.transform(table), expected)
        assert_same_bits(fitted.transform(reloaded.assign(**{"Unnamed: 0": "text"})), expected)
    with pytest.raises(ValueError, match="now missing:\n- age\nPass"):
        model.predict(table.drop(columns="age"))


@pytest.mark.parametrize("name", ["id", "ID", "customer_id", "customerId", "CustomerID", "IDNumber", "Order Id", "id2"])
def test_integers_named_id_are_excluded(name):
    for values in SHUFFLED_ROWS, SHUFFLED_ROWS // 7, np.where(SHUFFLED_ROWS, SHUFFLED_ROWS, np.nan):
        assert find_ignored_names(NUMERIC.assign(**{name: values})) == [name]
    for values in SHUFFLED_ROWS + 0.5, SHUFFLED_ROWS % 2, SHUFFLED_ROWS % 2 == 0:
        assert find_ignored_names(NUMERIC.assign(**{name: values})) == []


@pytest.mark.parametrize("name", ["paid", "grid", "GRID", "width", "idée", "Idle", "price_index"])
def test_other_names_are_not_identifiers(name):
    assert find_ignored_names(NUMERIC.assign(**{name: SHUFFLED_ROWS})) == []


@pytest.mark.parametrize("chunk_rows", [32, identifiers.CHUNK_ROWS])
@pytest.mark.parametrize("name", ["index", "rownames", "Unnamed: 0.1", ""])
def test_row_numbers_must_all_differ(monkeypatch, name, chunk_rows):
    monkeypatch.setattr(identifiers, "CHUNK_ROWS", chunk_rows)
    for values in np.arange(300), 5 * SHUFFLED_ROWS:
        assert find_ignored_names(NUMERIC.assign(**{name: values})) == [name]
        assert find_ignored_names(NUMERIC.assign(**{name: np.r_[values[:-1], values[3]]})) == []


def test_only_column_is_not_excluded():
    assert find_ignored_names(pd.DataFrame({"id": [1, 2, 8, 9]})) == []


def test_one_warning_names_every_excluded_column_and_its_override():
    table = TABLE.assign(
        user_id=SHUFFLED_ROWS,
        day=[f"day {index}" for index in range(300)],
        noise=make_noise_column(4, 300, 0),
        constant=1.5,
        note="unread",
    )
    params = {"feature_weights": {"note": 0}, "n_init": 1}
    for function in (
        KMeans(3, **params).fit,
        lambda X: sweep(X, [2, 3], **params),
        lambda X: [*KMeans(**params).steps(X)],
    ):
        (message,) = record_warnings(function, table)
        assert "'user_id': it is an integer identifier. To use it, pass feature_weights={'user_id': 1}" in message
        assert "'day': its level differs in every row. If it holds dates or quantities, convert it" in message
        assert (
            "'noise': it is not associated with any other column. To use it, pass feature_weights={'noise': 1}"
            in message
        )
        assert "'constant': it is constant" in message
        assert "note" not in message
        assert "scaled only" not in message
    weights = dict.fromkeys(["user_id", "day", "noise", "constant"], 1)
    assert find_ignored_names(table, feature_weights=weights) == ["day", "constant", "note"]
    KMeans(3, feature_weights=dict.fromkeys([*weights, "note"], 0)).fit(table)


def test_listed_column_is_not_removed_by_feature_selection():
    table = TABLE.assign(
        noise=pd.Categorical(make_noise_column(4, 300, 0)), shop_id=SHUFFLED_ROWS % 5, id=SHUFFLED_ROWS
    )
    assert find_ignored_names(table) == ["noise", "shop_id", "id"]
    assert find_ignored_names(table, categorical=["noise", "shop_id", "id"]) == ["id"]


@pytest.mark.parametrize("table", [NUMERIC, TABLE], ids=["numeric", "mixed"])
def test_centers_with_an_excluded_column_can_be_edited_and_reused(table):
    warnings.filterwarnings("ignore", "The fit excluded")  # pytest restores the filters
    table = table.assign(id=SHUFFLED_ROWS)
    model = KMeans(3).fit(table)
    assert np.isnan(model.describe()["id"]).all()
    assert_same_bits(KMeans(3, init=model.cluster_centers_).fit(table).labels_, model.labels_)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_same_bits(2 - save_and_load(model).predict(table), model.labels_)
    model.cluster_centers_ = table.drop(columns="id")[:2]
    assert save_and_load(model).predict(table)[:2].tolist() == [0, 1]
    centers, indices = kmeans_plusplus(table, 3)
    assert centers.tolist() == table.iloc[indices].to_numpy().tolist()


@pytest.mark.parametrize("make_table", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("table", [NUMERIC[["age"]], TABLE], ids=["numeric", "mixed"])
def test_dense_range_is_used_with_a_warning(make_table, table):
    table = make_table(table.assign(year=1700 + SHUFFLED_ROWS * 3 // 2).to_dict("list"))
    with pytest.warns(UserWarning, match="column 'year' looks like an identifier"):
        model = KMeans(3).fit(table)
    assert model.ignored_features_ == {}
    assert_same_bits(KMeans(3, feature_weights={"year": 1}).fit_predict(table), model.labels_)


def test_integer_measurements_are_not_reported():
    KMeans(3).fit(TABLE.assign(repeated=np.arange(300) // 2 * 2, sparse=np.arange(300) ** 2))


@pytest.mark.parametrize("p", [1, 2])
def test_column_with_over_99_percent_of_the_variance_warns(p):
    rows = np.random.default_rng(0).normal(size=(300, 3))
    rows /= rows.std(axis=0)
    below, above = (pd.DataFrame(rows * [1, variance**0.5, 1] + 1e6, columns=list("abc")) for variance in (195, 201))
    for function in KMeans(3, p=p).fit, lambda X: sweep(X, [1, 2, 3], p=p), lambda X: [*KMeans(3, p=p).steps(X)]:
        (message,) = record_warnings(function, above)
        assert "column 'b'" in message
        assert "scale=True" in message
    for table in below, above[["a", "b"]] * [0.1, 1], above.to_numpy():
        KMeans(3, p=p).fit(table)
    for scale in True, False:
        KMeans(3, p=p, scale=scale).fit(above)


def test_dominant_column_of_a_large_frame_warns():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=list("abc"))
    KMeans(2).fit(table.assign(c=table["c"] + 20 * (table.index % 2)))  # 98% of the variance
    with pytest.warns(UserWarning, match="variance is in column 'c'"):
        KMeans(2).fit(table * [1, 1, 20])
    table.loc[1, "a"] = 99999
    with pytest.warns(UserWarning, match="variance is in column 'a'"):
        KMeans(2).fit(table)
