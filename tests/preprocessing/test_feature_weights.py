"""The `feature_weights` parameter."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans, sweep
from helpers.assertions import assert_same_bits
from helpers.mixed_data import LIBRARIES, make_mixed_columns, make_mixed_frame
from helpers.saved_models import save_and_load

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).normal(size=(200, 3))
COLUMNS = make_mixed_columns()[0]
TABLE = make_mixed_frame()


@given(st.lists(st.sampled_from([0.01, 1, 2, 81]), min_size=3, max_size=3), st.sampled_from([1, 2, 3]), st.booleans())
@settings(max_examples=25)
def test_weight_multiplies_the_term_of_a_numeric_column(weights, p, scale):
    model = KMeans(4, p=p, scale=scale, feature_weights=weights).fit(X)
    differences = (X[:, None] - model.cluster_centers_) / (X.std(axis=0) if scale else 1)
    expected = np.abs(differences) ** p @ weights
    np.testing.assert_allclose(model.transform(X) ** p, expected, rtol=1e-9, atol=1e-12)
    assert model.inertia_ == pytest.approx(expected.min(axis=1).sum())


def test_cosine_weights_apply_before_normalization():
    actual = KMeans(4, metric="cosine", feature_weights=[4, 0, 1]).fit(X)
    assert_same_bits(actual.transform(X), KMeans(4, metric="cosine").fit_transform(X[:, [0, 2]] * [2, 1]))


@pytest.mark.parametrize("p", [1, 2])
def test_weight_acts_as_copies_of_a_column(p):
    table = TABLE.assign(pay=TABLE["pay"] / 5000)
    copied = table.assign(job2=table["job"], job3=table["job"], age2=table["age"])
    actual = KMeans(4, init=table[:4], p=p, tol=0, scale=False, feature_weights={"job": 3, "age": 2}).fit(table)
    expected = KMeans(4, init=copied[:4], p=p, tol=0, scale=False).fit(copied)
    np.testing.assert_allclose(actual.transform(table), expected.transform(copied))
    assert actual.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("make_table", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("value", [datetime.date(2020, 1, 2), [1, 2], "1,5", float("nan"), None], ids=repr)
@pytest.mark.parametrize("names", [["age", "pay", "owner"], list(COLUMNS)], ids=["numeric", "mixed"])
def test_weight_0_excludes_a_column_of_any_type(make_table, value, names):
    columns = {name: COLUMNS[name] for name in names} | {"pay": np.divide(COLUMNS["pay"], 1000)}
    table = make_table({"other": [value] * 300} | columns)
    model = KMeans(3, n_init=1, feature_weights={"other": 0}).fit(table)
    expected = KMeans(3, n_init=1).fit_transform(make_table(columns))
    assert model.ignored_features_ == {"other": "its feature weight is 0"}
    assert np.isnan(model.cluster_centers_[:, 0].astype(float)).all()
    for fitted in model, save_and_load(model):
        assert_same_bits(fitted.transform(table), expected)
        assert_same_bits(fitted.transform(make_table(columns)), expected)


def test_excluded_array_column_may_be_invalid():
    rows = np.column_stack([np.full(200, np.nan), X])
    model = KMeans(3, feature_weights={0: 0}).fit(rows)
    assert_same_bits(model.predict(rows), KMeans(3).fit_predict(X))
    assert_same_bits(KMeans.from_centers(model.cluster_centers_, feature_weights={0: 0}).predict(rows), model.labels_)
    rows[5, 2] = np.inf
    with pytest.raises(ValueError, match="row 5, column 2"):
        model.predict(rows)


@pytest.mark.parametrize(
    "weights", [{"age": 2, "job": 0}, {0: 2, -4: 0}, pd.Series({"age": 2, "job": 0}), (2, 0, 1, 1, 1)]
)
def test_all_forms_are_equal_and_are_saved(weights):
    expected = KMeans(3, n_init=1, feature_weights=np.array([2, 0, 1, 1, 1])).fit_transform(TABLE)
    model = KMeans(3, n_init=1, feature_weights=weights).fit(TABLE)
    assert_same_bits(model.transform(TABLE), expected)
    assert_same_bits(save_and_load(model).fit_transform(TABLE), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"height": 1}, "key 'height', but no column has that name"),
        ({"age": -1}, "-1.0 for column 'age'"),
        ({"age": np.nan}, "nan for column 'age'"),
        ({"age": "2"}, "'2' for column 'age', which is not a number"),
        ({"age": 1, 0: 2}, "more than one key for column 'age'"),
        ([1, 2], "2 values, but the data has 5 columns"),
        ([0] * 5, "0 for every column"),
        ("age", "must be a mapping"),
    ],
)
def test_invalid_weights_raise(weights, message):
    with pytest.raises((TypeError, ValueError), match=f"feature_weights.*{message}"):
        KMeans(3, feature_weights=weights).fit(TABLE)


def test_sweep_and_steps_use_the_weights():
    params = {"feature_weights": {"job": 5, "pay": 0}, "n_init": 1}
    model = KMeans(3, **params).fit(TABLE)
    assert sweep(TABLE, [3], **params).losses.tolist() == [model.inertia_]
    *_, last_step = model.steps(TABLE)
    assert_same_bits(last_step.labels, model.labels_)
