"""Scales resist a few extreme rows, and only types and parameters decide whether a table is scaled."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from ckmeans import KMeans
from ckmeans._core import ThreadPool, kernel
from helpers.assertions import assert_same_bits
from helpers.mixed_data import make_mixed_frame

NUMERIC_COLUMNS = ["age", "pay"]


def get_factors(model):
    return model._get_predictor().space.factor


def append_rows(table, rows):
    return pd.concat([table, pd.DataFrame(rows)], ignore_index=True)


@pytest.mark.parametrize("n", [30, 300, 3000])
@pytest.mark.parametrize("kind", ["totals", "99999", "-99999"])
def test_extreme_row_is_a_singleton_cluster_and_changes_no_other_label(n, kind):
    table = make_mixed_frame(n, separation=4).assign(count=1)
    row = table.iloc[0].to_dict()
    if kind == "totals":
        row |= table[[*NUMERIC_COLUMNS, "count"]].sum().to_dict() | {"job": "Total", "town": None}
    else:
        row["age"] = float(kind)
    labels = KMeans(4).fit_predict(append_rows(table, [row]))
    assert labels[-1] not in labels[:-1]
    assert adjusted_rand_score(labels[:-1], KMeans(3).fit_predict(table)) == 1


@given(st.lists(st.sampled_from([-1e30, -9999, 999, 99999, 1e9]), min_size=1, max_size=5), st.booleans())
@settings(max_examples=25)
def test_scales_equal_those_without_the_extreme_rows(ages, is_numeric):
    table = make_mixed_frame()[NUMERIC_COLUMNS] if is_numeric else make_mixed_frame()
    extended = append_rows(table, table[: len(ages)].assign(age=ages))
    actual, expected = (KMeans(2, scale=True, n_init=1).fit(X) for X in (extended, table))
    assert_same_bits(get_factors(actual), get_factors(expected))


def test_weight_of_an_extreme_row_acts_as_copies():
    table = make_mixed_frame()
    table.loc[0, "age"] = 99999
    for extreme_weight in 0, 3, 100:  # with 100, the value is too frequent to be extreme
        weights = np.r_[extreme_weight, np.resize([1, 2, 0], 299)]
        weighted = KMeans(4, n_init=1).fit(table, sample_weight=weights)
        repeated = KMeans(4, n_init=1).fit(table.loc[table.index.repeat(weights)])
        assert_same_bits(weighted.transform(table), repeated.transform(table))


@pytest.mark.parametrize("values", [[0] * 299 + [1], [0] * 296 + [1, 50, 60, 70], [0, 1] * 100 + [90] * 100])
def test_sparse_columns_and_distant_clusters_are_standardized_as_a_whole(values):
    model = KMeans(2, scale=True).fit(np.array(values)[:, None])
    assert get_factors(model) == pytest.approx(1 / np.std(values))


@pytest.mark.parametrize(("n", "density"), [(40, 0.15), (100, 0.06), (300, 0.03)])
@pytest.mark.parametrize("seed", range(6))
def test_one_small_value_does_not_make_the_others_of_a_sparse_column_extreme(n, density, seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((n, 60)) < density) * rng.normal(size=(n, 60))
    deviations = X.std(axis=0)
    assert get_factors(KMeans(1, scale=True).fit(X)) == pytest.approx(1 / deviations[deviations > 0])


@given(st.integers(1, 3000), st.sampled_from([3, 40, 10**6]), st.integers(1, 3))
@settings(max_examples=20)
def test_column_tails_match_a_sort(n, n_values, n_threads):
    rng = np.random.default_rng(n)
    X = rng.integers(n_values, size=(n, 3)).astype(float)
    weights = np.r_[1.0, rng.integers(3, size=n - 1)]
    with ThreadPool(n_threads) as thread_pool:
        tails = kernel.compute_column_tails(kernel.DenseRowReader([X], weights=weights), thread_pool)
    for (side, column), _ in np.ndenumerate(tails[:, :, 0]):
        sums = pd.Series(weights).groupby(X[:, column] * (1 - 2 * side)).sum()
        expected = sums[sums > 0].iloc[:16]
        assert_same_bits(tails[side, column].reshape(2, -1)[:, : len(expected)], [expected.index, expected])


NAMES = [f"n{row}" for row in range(300)]


@pytest.mark.parametrize("texts", [NAMES, ["n1", *NAMES[1:]], [None, *NAMES[1:]], "same"], ids=range(4))
@pytest.mark.parametrize("weight", [None, 0.7])
def test_excluded_text_column_enables_scaling_whatever_its_values(texts, weight):
    table = make_mixed_frame()[NUMERIC_COLUMNS]
    weights = weight and np.resize([weight, 3], 300)
    with pytest.warns(UserWarning, match="scaled only because of the excluded"):
        actual = KMeans(3, init="k-means++").fit(table.assign(name=texts), sample_weight=weights)
    expected = KMeans(3, init="k-means++", scale=True, n_init=10).fit(table, sample_weight=weights)
    assert_same_bits(actual.labels_, expected.labels_)


@pytest.mark.parametrize("scale", ["auto", False])
@pytest.mark.parametrize("weights", [[1, 2, 5], [0.5, 40.5, 1], [0, 3, 3]])
def test_unique_text_is_an_identifier_whatever_the_weights(weights, scale):
    table = make_mixed_frame()
    weights = np.resize(weights, 300)
    model = KMeans(3, scale=scale).fit(table.assign(name=NAMES), sample_weight=weights)
    assert model.ignored_features_ == {"name": "its level differs in every row"}
    assert_same_bits(model.transform(table), KMeans(3, scale=scale).fit_transform(table, sample_weight=weights))
