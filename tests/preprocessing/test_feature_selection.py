"""Selection of categorical columns, and pooling of rare levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._core import ThreadPool
from ckmeans.datasets.contingency import sum_level_pairs
from ckmeans.datasets.local import LocalDataset
from ckmeans.datasets.weight_stats import compute_weight_stats
from ckmeans.input import read_table
from ckmeans.preprocessing import feature_selection
from helpers.adversarial_data import PortableRandom
from helpers.assertions import assert_same_bits
from helpers.mixed_data import make_mixed_frame, make_noise_column


def find_ignored_columns(table):
    return list(KMeans(3, n_init=1).fit(table).ignored_features_)


def make_associated_pairs(n):
    """Return a table in which "sign" is associated with "x", "echo" with "level", and "noise" with nothing."""
    x = PortableRandom(0).normal(n)
    level = np.array(make_noise_column(4, n, 0))
    noisy_copy = np.where(PortableRandom(1).uniform(n) < 0.6, level, make_noise_column(4, n, 1))
    return pd.DataFrame(
        {
            "noise": make_noise_column(3, n, 2),
            "level": level,
            "x": x,
            "sign": x > PortableRandom(2).normal(n),
            "echo": noisy_copy,
        }
    )


@pytest.mark.parametrize("max_elements", [16, feature_selection.MAX_TABLE_ELEMENTS])
def test_association_with_one_other_column_keeps_a_column(monkeypatch, max_elements):
    monkeypatch.setattr(feature_selection, "MAX_TABLE_ELEMENTS", max_elements)
    assert find_ignored_columns(make_associated_pairs(300)) == ["noise"]


def test_small_table_keeps_all_columns():
    assert find_ignored_columns(make_associated_pairs(49)) == []


@pytest.mark.parametrize("n_levels", [2, 7, 60])
def test_independent_columns_are_ignored(n_levels):
    noise = {f"t{j}": make_noise_column(n_levels, 400, j) for j in range(40)}
    assert find_ignored_columns(make_mixed_frame(400).assign(**noise)) == list(noise)


def test_300_noise_columns_are_ignored():
    noise = {f"t{j}": make_noise_column(2, 300, j) for j in range(300)}
    assert len(find_ignored_columns(pd.concat([make_mixed_frame(), pd.DataFrame(noise)], axis=1))) >= 296


def test_wider_table_skips_feature_selection():
    assert find_ignored_columns(pd.DataFrame({f"t{j}": make_noise_column(2, 60, j) for j in range(1025)})) == []


def test_singleton_levels_are_pooled():
    table = make_mixed_frame()
    unique_levels = table.copy()
    pooled = table.copy()
    unique_levels.loc[:9, "job"], pooled.loc[:9, "job"] = [f"zz{letter}" for letter in "abcdefghij"], "zz"
    np.testing.assert_allclose(KMeans(3).fit_transform(unique_levels), KMeans(3).fit_transform(pooled), rtol=1e-12)


def test_pooled_case_variant_is_the_kept_level():
    table = make_mixed_frame()
    variant = table.copy()
    variant.loc[0, "job"] = table.loc[0, "job"].upper()
    with pytest.warns(UserWarning, match="differ only in case"):
        assert_same_bits(KMeans(3).fit_transform(variant), KMeans(3).fit_transform(table))


@pytest.mark.parametrize("pair", [(0, 1), (3, 90), (70, 71), (98, 99)])
def test_one_associated_pair_is_found_among_many_columns(pair):
    columns = {f"t{j}": make_noise_column(2 + j % 9, 1000, j) for j in range(100)}
    first, second = (f"t{j}" for j in pair)
    columns[second] = columns[first][:500] + columns[second][500:]
    assert set(columns) - set(find_ignored_columns(pd.DataFrame(columns))) == {first, second}


@given(st.lists(st.integers(2, 9), min_size=1, max_size=9), st.sampled_from([30, 2000, 70_000]), st.booleans())
@settings(max_examples=20)
def test_contingency_tables_match_one_hot_products(level_counts, n, is_weighted):
    rng = np.random.default_rng(n)
    table = read_table(rng.integers(level_counts, size=(n, len(level_counts))), range(len(level_counts)))
    weights = rng.integers(4, size=n) / 4 if is_weighted else None
    level_maps = {column: np.arange(len(levels)) for column, levels in enumerate(table.schema.levels)}
    one_hot = np.hstack([np.eye(len(level_maps[column]))[codes] for column, codes in enumerate(table.codes)])
    with LocalDataset(table, weights, ThreadPool(2)) as dataset:
        actual = sum_level_pairs(dataset, compute_weight_stats(dataset), level_maps, level_maps)
    assert_same_bits(actual, one_hot.T * (1 if weights is None else weights) @ one_hot)
