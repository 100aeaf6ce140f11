"""Tables with missing values, constant columns, identifiers, and wrongly typed columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from ckmeans import KMeans
from helpers.assertions import assert_same_bits
from helpers.mixed_data import LIBRARIES, make_mixed_columns, make_mixed_frame, make_noise_column

pytestmark = pytest.mark.filterwarnings("error", "ignore:The fit excluded")
each_library = pytest.mark.parametrize("make_table", LIBRARIES.values(), ids=LIBRARIES)
COLUMNS = make_mixed_columns()[0]


def assert_same_distances(table, other, **params):
    assert_same_bits(KMeans(3, **params).fit_transform(table), KMeans(3, **params).fit_transform(other))


@each_library
def test_columns_are_matched_by_name(make_table):
    model = KMeans(3).fit(make_table(COLUMNS))
    assert_same_bits(model.predict(make_table(dict(reversed(COLUMNS.items())))), model.labels_)
    with pytest.raises(ValueError, match="job"):
        model.predict(make_table({name: values for name, values in COLUMNS.items() if name != "job"}))
    assert_same_bits(model.predict(make_table({"height": COLUMNS["age"]} | COLUMNS)), model.labels_)


def test_all_missing_markers_map_to_one_level():
    table = make_mixed_frame().astype({"job": object})
    is_last_level = table["job"] == "smith"  # the missing level also sorts last
    with_missing = table.copy()
    with_missing.loc[is_last_level, "job"] = np.resize(np.array([None, np.nan, pd.NA, ""], object), is_last_level.sum())
    assert_same_distances(with_missing, table)


@each_library
def test_missing_numeric_value_raises_if_it_is_not_allowed(make_table):
    with pytest.raises(ValueError, match="row 2, column 'pay'"):
        KMeans(3, allow_missing=False).fit(make_table(COLUMNS | {"pay": [1.0, 2.0, None] * 100}))


@pytest.mark.parametrize("value", ["same", 0, 0.1, 1e9, True, None], ids=repr)
@pytest.mark.parametrize("scale", ["auto", False])
def test_constant_column_has_no_effect(value, scale):
    table = make_mixed_frame().assign(constant=value)
    assert_same_distances(table[["constant", *COLUMNS]], make_mixed_frame(), scale=scale)
    expected = None if isinstance(value, str | bool) else value  # a model omits the level of an excluded column
    centers = KMeans(3, scale=scale).fit(table).cluster_centers_
    np.testing.assert_equal(centers[:, -1].tolist(), [np.nan if value is None else expected] * 3)


@pytest.mark.parametrize("n", [20, 300])
def test_identifier_column_has_no_effect(n):
    assert_same_distances(make_mixed_frame(n).assign(name=[f"n{row}" for row in range(n)]), make_mixed_frame(n))


@pytest.mark.resources
def test_100_000_levels_stay_within_the_memory_bound():
    table = make_mixed_frame(200_000, separation=6)
    expected = KMeans(3, n_init=1).fit(table)
    table["customer"] = pd.Categorical([f"c{row // 2}" for row in range(len(table))])
    tracemalloc.start()
    actual = KMeans(3, n_init=1).fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_bits(actual.labels_, expected.labels_)
    assert peak < table.memory_usage(deep=True).sum() + 64 * len(table) + 2**25


@pytest.mark.parametrize("n_levels", [2, 5, 40])
@pytest.mark.parametrize("n", [60, 600])
def test_noise_columns_do_not_affect_separated_clusters(n, n_levels):
    columns, groups = make_mixed_columns(n, separation=8)
    table = pd.DataFrame(columns)[["age", "pay"]].assign(
        **{f"t{j}": make_noise_column(n_levels, n, j) for j in range(10)}
    )
    assert adjusted_rand_score(groups, KMeans(3).fit_predict(table)) == 1


def test_number_and_string_are_distinct_levels():
    model = KMeans(2).fit(pd.DataFrame({"count": [1, "one", 1, "one"]}))
    assert set(model.cluster_centers_[:, 0]) == {1, "one"}
    assert model.labels_.tolist() in ([0, 1, 0, 1], [1, 0, 1, 0])


@each_library
@pytest.mark.parametrize("values", [["1,5", "2,25", "3,0"], ["$3.20", "$4.00", "$1.10"], ["none", "2.5", "3.75"]])
def test_numeric_text_raises_unless_declared_categorical(make_table, values):
    table = make_table(COLUMNS | {"price": values * 100})
    with pytest.raises(ValueError, match="column 'price'") as exc_info:
        KMeans(3).fit(table)
    assert any(value in str(exc_info.value) for value in values)
    assert set(KMeans(3, categorical=["price"], scale=False).fit(table).cluster_centers_[:, -1]) <= set(values)


@each_library
def test_near_duplicate_levels_warn(make_table):
    with pytest.warns(UserWarning, match="column 'colour'.*'Red'.*'red'"):
        KMeans(3).fit(make_table(COLUMNS | {"colour": ["Red", "red", "red "] * 100}))


def test_duplicate_column_names_raise():
    with pytest.raises(ValueError, match=r"(?is)'job'.*rename"):
        KMeans(3).fit(make_mixed_frame().rename(columns={"town": "job"}))


def test_as_many_clusters_as_distinct_rows():
    table = pd.DataFrame({"a": list("xxyy") * 25, "b": list("uvuv") * 25})  # the columns are unrelated
    assert sorted(KMeans(4).fit(table).describe()["size"]) == [25] * 4
    with pytest.warns(UserWarning, match="only 4 distinct rows"):
        assert KMeans(6).fit(table).inertia_ == 0


def test_all_rows_identical():
    with pytest.warns(UserWarning, match="only 1 distinct row"):
        model = KMeans(2).fit(pd.DataFrame({"a": ["x"] * 5, "b": [2.5] * 5}))
    assert model.cluster_centers_.tolist() == [["x", 2.5]] * 2


def test_too_many_levels_for_n_clusters_raises():
    table = pd.DataFrame({"name": [f"n{row}" for row in range(20_000)]})
    with pytest.raises(ValueError, match="20,000 levels, the most in column 'name'"):
        KMeans(2000, scale=False).fit(table)
