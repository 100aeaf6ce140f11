"""Dask frames with categorical columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans, kmeans_plusplus
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import (
    PARTITION_LENGTHS,
    TABLE,
    concat_partitions,
    split_partitions,
    to_dask_array,
    to_dask_frame,
)


def assert_same_model(actual, expected):
    assert_same_fit(actual, expected)
    pd.testing.assert_frame_equal(actual.describe(), expected.describe(), check_exact=True)


def test_fixture_partitions_have_different_levels():
    assert len({frozenset(partition.town.dropna()) for partition in split_partitions(TABLE)}) == 5


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", TABLE[::150]], ids=["++", "||", "random", "rows"])
def test_mixed_fit_matches_the_in_memory_fit(each_scheduler, init):
    frame = to_dask_frame(TABLE)
    params = {"init": init, "n_init": 1}
    actual = KMeans(4, **params).fit(frame)
    expected = KMeans(4, **params).fit(TABLE)
    assert_same_model(actual, expected)
    assert_same_bits(actual.transform(frame), expected.transform(TABLE))
    assert actual.score(frame) == expected.score(TABLE)


@settings(max_examples=15)
@given(
    st.lists(st.integers(0, len(TABLE)), max_size=5),
    st.sampled_from([list(TABLE), ["town", "size"], ["x", "y"], ["x", "id"]]),
    st.sampled_from(["auto", True, False]),
    st.sampled_from([None, np.arange(len(TABLE)) % 3, np.linspace(0, 1, len(TABLE))]),
)
def test_any_partitions_columns_and_weights(split_points, columns, scale, weights):
    table = TABLE[columns]
    params = {"scale": scale, "n_init": 2}
    frame = to_dask_frame(table, np.diff([0, *sorted(split_points), len(table)]))
    actual = KMeans(3, **params).fit(frame, sample_weight=weights)
    assert_same_model(actual, KMeans(3, **params).fit(table, sample_weight=weights))


def test_each_partition_may_declare_its_own_categories():
    partitions = [partition.astype({"town": "category", "size": "category"}) for partition in split_partitions(TABLE)]
    partitions[1]["size"] = partitions[1]["size"].cat.set_categories(["unused", "small", "medium", "large"])
    assert_same_model(KMeans(4).fit(concat_partitions(partitions)), KMeans(4).fit(TABLE))


def test_parquet_directory(each_scheduler, tmp_path):
    dd.from_pandas(TABLE.astype({"size": "category"}), npartitions=5).to_parquet(tmp_path)
    assert_same_model(KMeans(4, n_init=2).fit(dd.read_parquet(tmp_path)), KMeans(4, n_init=2).fit(TABLE))


def test_categorical_codes_in_an_array():
    rows = np.column_stack([TABLE.x, TABLE.town.factorize()[0]])
    assert_same_fit(KMeans(4, categorical=[1]).fit(to_dask_array(rows)), KMeans(4, categorical=[1]).fit(rows))


def test_kmeans_plusplus_returns_decoded_levels():
    for actual, expected in zip(kmeans_plusplus(to_dask_frame(TABLE), 6), kmeans_plusplus(TABLE, 6), strict=True):
        assert_same_bits(actual, expected)


def test_predict_with_unseen_levels():
    model = KMeans(4).fit(TABLE[: PARTITION_LENGTHS[1]])
    assert_same_bits(model.predict(to_dask_frame(TABLE)), model.predict(TABLE))


def test_levels_are_validated_across_partitions():
    with pytest.warns(UserWarning, match="'Red', 'red'"):
        KMeans(2).fit(to_dask_frame(TABLE.assign(colour=np.where(TABLE.index < 400, "Red", "red"))))
    with pytest.raises(ValueError, match="numbers stored as text in column 'price'"):
        KMeans(2).fit(to_dask_frame(TABLE.assign(price=[f"${row}.20" for row in TABLE.index])))


def test_invalid_value_is_reported_with_its_global_row(each_scheduler):
    table = TABLE.astype({"y": float})
    table.loc[437, "y"] = np.inf
    with pytest.raises(ValueError, match="row 437, column 'y'"):
        KMeans(3).fit(to_dask_frame(table))


def test_all_null_numeric_partition_raises_if_it_is_not_allowed():
    partitions = split_partitions(TABLE)
    partitions[2] = partitions[2].assign(x=None)
    with pytest.raises(ValueError, match="row 130, column 'x'"):
        KMeans(3, allow_missing=False).fit(concat_partitions(partitions))


def test_column_rules_equal_those_in_memory():
    n = len(TABLE)
    table = TABLE.assign(
        size=pd.Categorical(TABLE["size"], ["small", "medium", "large"], ordered=True),
        index=np.random.default_rng(0).permutation(n),
        rownames=np.arange(n) % 300,  # distinct within each partition
        order_id=np.arange(n) // 2,
        day=pd.Timestamp("2020"),
    )
    table.loc[[0, 130, 599], "x"] = [999, 99999, 99999]
    params = {"n_clusters": 5, "n_init": 1, "feature_weights": {"day": 0, "town": 2}}
    expected = KMeans(**params).fit(table)
    actual = KMeans(**params).fit(to_dask_frame(table))
    assert list(actual.ignored_features_) == ["id", "index", "order_id", "day"]
    assert actual.describe().equals(expected.describe())
    assert_same_bits(actual.labels_.compute(), expected.labels_)
    assert -actual.score(to_dask_frame(table.drop(columns=["id", "day"]))) == actual.inertia_ == expected.inertia_


def test_warnings_about_numeric_columns_use_all_partitions():
    table = TABLE[["x", "y"]].assign(year=np.random.default_rng(0).permutation(len(TABLE)), y=TABLE["y"] / 10)
    with (
        pytest.warns(UserWarning, match="'year' looks like"),
        pytest.warns(UserWarning, match="variance is in column 'year'"),
    ):
        KMeans(3).fit(to_dask_frame(table))
