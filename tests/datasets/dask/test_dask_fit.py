"""A fit on a Dask collection is bit-identical to the in-memory fit."""

import gc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans, kmeans_plusplus
from helpers import adversarial_data, oracle
from helpers.assertions import assert_matches_oracle, assert_same_bits, assert_same_fit
from helpers.dask_data import (
    DASK_CONVERTERS,
    PARTITION_LENGTHS,
    X,
    to_dask_array,
    to_dask_array_of_unknown_length,
    to_dask_frame,
)
from helpers.strategies import problems

INITS = ["auto", "k-means++", "k-means||", "random"]


def capture_error(call, *arguments, **options):
    with pytest.raises((ValueError, TypeError)) as exc_info:
        call(*arguments, **options)
    return exc_info.type, str(exc_info.value)


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@given(problems(), st.lists(st.floats(0, 1), max_size=6), st.sampled_from([*INITS, "given"]))
def test_any_chunking_matches_the_in_memory_fit(problem, split_fractions, init):
    rows, weights = problem.X, problem.weights
    lengths = tuple(
        np.diff([0, *sorted(int(fraction * problem.n) for fraction in split_fractions), problem.n]).tolist()
    )
    params = {"init": problem.initial_centers if init == "given" else init, "n_init": 1, "random_state": problem.seed}
    actual = KMeans(problem.k, **params).fit(to_dask_array(rows, lengths), sample_weight=weights)
    assert_same_fit(actual, KMeans(problem.k, **params).fit(rows, sample_weight=weights))


@pytest.mark.parametrize("to_dask", DASK_CONVERTERS)
def test_fit_matches_oracle(each_scheduler, to_dask):
    assert_matches_oracle(KMeans(7, init="k-means++").fit(to_dask(X)), oracle.fit_kmeans(X, 7))


@pytest.mark.parametrize(
    "params",
    [
        {"init": "k-means||"},
        {"init": "random", "n_init": 3},
        {"init": np.vstack([X[:3], np.full((4, 5), 1e3)])},  # leaves clusters empty
        {"metric": "cosine", "init": "k-means||"},
        {"refine": True},
    ],
)
def test_options_match_the_in_memory_fit(each_scheduler, params):
    assert_same_fit(KMeans(7, **params).fit(to_dask_array_of_unknown_length(X)), KMeans(7, **params).fit(X))


@pytest.mark.parametrize("weighting", ["none", "counts", "fractions"])
def test_sampled_search_matches_the_in_memory_fit(each_scheduler, weighting):
    rows, weights = (
        adversarial_data.make_rows("heavy tails", 12_000, 11),
        adversarial_data.make_weights(weighting, 12_000),
    )
    actual = KMeans(6).fit(to_dask_array(rows, (5000, 0, 1, 6999)), sample_weight=weights)
    assert_same_fit(actual, KMeans(6).fit(rows, sample_weight=weights))


@pytest.mark.parametrize("scheduler", ["sync", "processes"])
def test_other_local_schedulers(scheduler):
    with dask.config.set(scheduler=scheduler):
        actual = KMeans(4).fit(to_dask_array(X))
    assert_same_fit(actual, KMeans(4).fit(X))


def test_chunks_that_split_columns():
    array = da.from_array(X, chunks=(170, 2))
    assert_same_fit(KMeans(4).fit(array), KMeans(4).fit(X))
    column_mask = np.array([True, False, True, True, False])
    assert_same_fit(KMeans(4).fit(array[:, da.from_array(column_mask, 2)]), KMeans(4).fit(X[:, column_mask]))


def test_persisted_collections(client):
    for collection in to_dask_array(X).persist(), to_dask_frame(X).persist():
        assert_same_fit(KMeans(4).fit(collection), KMeans(4).fit(X))
        assert_same_bits(collection.compute(), X)


@pytest.mark.parametrize("to_dask", [to_dask_array, to_dask_frame])
def test_labels_keep_persisted_rows_alive(client, to_dask):
    model = KMeans(4).fit((to_dask(X) + 1).persist())
    gc.collect()
    # A round trip ensures that the scheduler has processed all pending releases.
    client.submit(int, pure=False).result()
    assert_same_bits(model.labels_, KMeans(4).fit(X + 1).labels_)


def test_each_partition_is_computed_once():
    computed_lengths = []

    def record_length(block):
        computed_lengths.append(len(block))
        return block

    KMeans(4, n_init=2).fit(to_dask_array(X).map_blocks(record_length, meta=X[:0]))
    assert sorted(computed_lengths) == sorted(PARTITION_LENGTHS)


def test_steps_and_kmeans_plusplus(each_scheduler):
    for actual, expected in zip(list(KMeans(5).steps(to_dask_frame(X))), KMeans(5).steps(X), strict=True):
        for field, expected_field in zip(actual, expected, strict=True):
            assert_same_bits(field, expected_field)
    for actual, expected in zip(kmeans_plusplus(to_dask_frame(X), 9), kmeans_plusplus(X, 9), strict=True):
        assert_same_bits(actual, expected)


def test_few_distinct_rows_warn(each_scheduler):
    rows = np.tile(X[:4], (150, 1))
    with pytest.warns(ConvergenceWarning, match="only 4 distinct"):
        assert_same_fit(KMeans(10).fit(to_dask_array(rows)), KMeans(10).fit(rows))


def test_parquet_directory(each_scheduler, tmp_path):
    table = pd.DataFrame(X, columns=list("abcde"))
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame = frame[frame.e > -3]
    table = table[table.e > -3]
    actual = KMeans(4).fit(frame[["b", "a"]] * 2)
    expected = KMeans(4).fit(table[["b", "a"]] * 2)
    assert_same_fit(actual, expected)
    assert actual.feature_names_in_.tolist() == ["b", "a"]
    for labels in actual.labels_, actual.predict(frame[["a", "b"]] * 2):
        assert_same_bits(frame.assign(cluster=labels).compute(), table.assign(cluster=expected.labels_))


# The first two nonempty partitions have zero total weight.
WEIGHTS = adversarial_data.make_weights("fractions", len(X)) * (np.arange(len(X)) > 140)
WEIGHT_CONVERTERS = {
    "list": list,
    "other chunks": lambda weights: da.from_array(weights, 77),
    "unknown lengths": lambda weights: to_dask_array_of_unknown_length(weights, (300, 0, len(weights) - 300)),
    "series": lambda weights: dd.from_pandas(pd.Series(weights), npartitions=7),
}


@pytest.mark.parametrize("weight_format", WEIGHT_CONVERTERS)
def test_weights_match_the_in_memory_fit(each_scheduler, weight_format):
    weights = WEIGHT_CONVERTERS[weight_format](WEIGHTS)
    expected = KMeans(5).fit(X, sample_weight=WEIGHTS)
    assert_same_fit(KMeans(5).fit(to_dask_frame(X), sample_weight=weights), expected)
    assert expected.score(to_dask_frame(X), sample_weight=weights) == -expected.inertia_


def test_scalar_weight():
    assert_same_fit(KMeans(5).fit(to_dask_frame(X), sample_weight=0.3), KMeans(5).fit(X, sample_weight=0.3))


@pytest.mark.parametrize("weight_format", WEIGHT_CONVERTERS)
def test_invalid_weights_raise_the_in_memory_errors(weight_format):
    cases = [WEIGHTS[1:], 0 * WEIGHTS, 1e60 * WEIGHTS]
    cases += [
        np.where(np.isin(np.arange(len(X)), [310, 590]), invalid_weight, WEIGHTS)
        for invalid_weight in (-1, np.nan, np.inf)
    ]
    for weights in cases:
        actual = capture_error(KMeans(3).fit, to_dask_array(X), sample_weight=WEIGHT_CONVERTERS[weight_format](weights))
        assert actual == capture_error(KMeans(3).fit, X, sample_weight=weights)


@pytest.mark.parametrize("to_dask", DASK_CONVERTERS)
def test_first_invalid_value_is_reported_with_its_global_row(each_scheduler, to_dask):
    rows = X.copy()
    rows[399, 3], rows[400, 0] = np.nan, np.inf
    model = KMeans(3, allow_missing=False).fit(X)
    expected = capture_error(model.fit, rows)
    assert "row 399, column 3" in expected[1]
    assert capture_error(model.fit, to_dask(rows)) == expected
    assert capture_error(model.score, to_dask(rows)) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (da.ones(9), "1D array"),
        (da.ones((4, 4, 4)), "dim 3"),
        (da.ones((0, 4)), "no rows"),
        (to_dask_frame(X[:0], (0, 0)), "no rows"),
        (da.ones((2, 4), chunks=1), "fewer rows than clusters"),
        (da.ones((9, 4), dtype=complex), "Complex"),
    ],
)
def test_invalid_collections_raise(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KMeans(3).fit(data)


@pytest.mark.parametrize(
    ("params", "message"), [({"p": 1}, "p=1 is not supported for a Dask collection"), ({"init": print}, "callable")]
)
def test_unsupported_parameters_raise_before_any_partition_is_computed(params, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, **params).fit(to_dask_array(X).map_blocks(lambda _: 1 / 0, meta=X[:0]))
