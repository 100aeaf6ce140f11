"""A saved stream of tables or sparse rows holds no input row, and confirms no name that occurred once."""

import hashlib
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import MiniBatchKMeans
from ckmeans.spaces.numeric import Space
from ckmeans.streaming.rows import Rows
from ckmeans.streaming.synthesis import replace_input_rows
from ckmeans.utils.rng import RandomStream
from helpers.saved_models import get_entries, write_to_bytes
from helpers.streams import fit_stream

pytestmark = pytest.mark.filterwarnings("ignore:The fit excluded", "ignore:Most rows")

# The batch size, where None stands for `fit`, and the number of rows.
BATCHES = [(1, 60), (7, 140), (4096, 2 * 4096), (None, 500)]


def iterate_models(X, batch_size, **params):
    """Yield the model and the rows so far after each call."""
    model = MiniBatchKMeans(3, **params)
    if batch_size is None:
        yield model.fit(X), X
        return
    for end in range(batch_size, X.shape[0] + 1, batch_size):
        yield model.partial_fit(X[end - batch_size : end]), X[:end]


def list_stored_words(model):
    """Return the 8 bytes at every offset of the saved file and of the pickle."""
    content = write_to_bytes(model.save) + pickle.dumps(model)
    return np.ndarray(len(content) - 7, "<u8", content, strides=1)


def is_in(words, other_words):
    other_words = np.sort(other_words)
    return other_words[other_words.searchsorted(words) % len(other_words)] == words


def find_stored_values(values, model):
    return values[is_in(values.view(np.uint64), list_stored_words(model))]


def hash_names(names):
    digests = (hashlib.blake2b(ascii(name).encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def make_records(n_rows):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "income": 10 * groups + rng.normal(size=n_rows),
            "debt": np.where(rng.random(n_rows) < 0.1, rng.lognormal(size=n_rows), 0),
            "dose": np.where(rng.random(n_rows) < 0.3, rng.normal(size=n_rows), np.nan),
            "job": [f"secret job {row}" if row % 10 == 5 else f"job {group}" for row, group in enumerate(groups)],
            "name": [f"secret name {row}" for row in range(n_rows)],
        }
    )


@pytest.mark.parametrize("params", [{}, {"p": 1}], ids=str)
@pytest.mark.parametrize(("batch_size", "n_rows"), BATCHES)
def test_table_values_are_not_stored(batch_size, n_rows, params):
    frame = make_records(n_rows)
    for model, rows in iterate_models(frame.drop(columns=["job", "name"]) if params else frame, batch_size, **params):
        values = rows[["income", "debt", "dose"]].to_numpy()
        stored = find_stored_values(values[np.abs(values) > 0], model)
        # KMeans also stores medians, the origin of a scaled column, and a cluster's only value of a column.
        centers = model.cluster_centers_[:, :3].astype(float).ravel()
        labels = model.predict(rows)
        is_shown = (np.eye(3)[labels].T @ ~np.isnan(values) == 1)[labels]
        shown = np.concatenate([centers, values[is_shown], get_entries(model).get("shift", [])])
        assert not stored[~np.isclose(stored[:, None], shown, rtol=1e-12, atol=0).any(axis=1)].tolist()


@pytest.mark.parametrize(("batch_size", "n_rows"), BATCHES)
def test_names_that_occur_once_are_not_confirmed(batch_size, n_rows):
    frame = make_records(n_rows)
    *_, (model, _) = iterate_models(frame, batch_size)
    assert b"secret" not in write_to_bytes(model.save) + pickle.dumps(model)
    assert b"job 1" in pickle.dumps(model)
    names = hash_names([*frame["name"], *frame["job"][5::10]])
    assert not is_in(names >> 12, list_stored_words(model) >> 12).any()

    def count_matched_bits(digests):
        """Return the length of the longest prefix of each digest that the column of names stores."""
        prefixes = get_entries(model)["solver_row_digests"][:, 1]
        n_bits = 2 * (prefixes & np.uint64(15))
        is_matched = (digests[:, None] ^ prefixes) >> np.uint64(1) >> (np.uint64(63) - n_bits) == 0
        return np.where(is_matched, n_bits, 0).max(axis=1)

    other_names = hash_names([f"other name {row}" for row in range(500)])
    assert count_matched_bits(hash_names(frame["name"][:500])).mean() <= count_matched_bits(other_names).mean() + 2


def test_one_name_has_the_state_of_one_in_four_others():
    def get_digests(name):
        model = MiniBatchKMeans(1).partial_fit([{"x": 1.0, "name": name}])
        return get_entries(model)["solver_row_digests"].item()

    assert len({get_digests(f"name {index}") for index in range(20)}) == 4


@pytest.mark.parametrize("batch_size", [1, 7, 70])
def test_integer_weight_does_not_store_the_level_of_one_row(batch_size):
    frame = make_records(70)[["income", "job", "name"]]
    assert b"secret" not in pickle.dumps(fit_stream(frame, 3, batch_size, np.full(70, 20)))


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize(("batch_size", "n_rows"), BATCHES)
def test_documents_are_not_stored(batch_size, n_rows, metric):
    rng = np.random.default_rng(0)
    columns = np.sort(200 * rng.integers(3, size=(n_rows, 1)) + rng.random((n_rows, 200)).argsort()[:, :20])
    X = scipy.sparse.csr_array((rng.uniform(1, 2, columns.size), columns.ravel(), 20 * np.arange(n_rows + 1)))
    for model, rows in iterate_models(X, batch_size, metric=metric):
        entries = get_entries(model)
        stored_rows = np.split(entries["solver_row_numeric_columns"], entries["solver_row_numeric_offsets"][1:-1])
        labels = entries["solver_row_labels"]
        documents = {row.tobytes() for row in columns[: rows.shape[0]].astype(np.int32)}
        leaks = [label for label, row in zip(labels, stored_rows, strict=True) if row.tobytes() in documents]
        assert (np.bincount(labels)[leaks] == 1).all()
        # A center has the exact value of a term that one of its documents has, divided by their number.
        assert np.isin(find_stored_values(rows.data, model), entries["points"]).all()


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(2, 300), st.booleans())
def test_synthetic_rows_keep_the_weight_mean_and_levels_of_each_cluster(seed, n_rows, is_weighted):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(size=n_rows) if is_weighted else np.ones(n_rows)
    digests = rng.integers(1, 5, (n_rows, 2)).astype(np.uint64) << np.uint64(60)
    labels = rng.integers(3, size=n_rows).astype(np.int32)
    rows = Rows(rng.normal(size=(n_rows, 3)), digests, weights, np.zeros(n_rows), labels, rng.random(n_rows) < 0.5)
    new_rows = replace_input_rows(rows, Space(3), RandomStream(0))

    def sum_clusters(rows):
        levels = np.empty((n_rows, 0)) if is_weighted else rows.digests >> np.uint64(60)
        values = np.column_stack([np.ones(n_rows), rows.numeric, levels, levels**2])
        return (np.eye(3)[rows.labels].T * rows.weights) @ values

    np.testing.assert_allclose(sum_clusters(new_rows), sum_clusters(rows), atol=1e-9)
    assert (np.bincount(new_rows.labels)[new_rows.labels[new_rows.is_input]] == 1).all()


@pytest.mark.parametrize("absent", [0, np.nan])
def test_synthetic_rows_keep_variances_and_absent_values(absent):
    rng = np.random.default_rng(0)
    n_rows = 20_000
    X = np.where(rng.random((n_rows, 4)) < [0, 0, 0.5, 0.9], absent, rng.normal(5, 2, (n_rows, 4)))
    weights, zeros = rng.uniform(1, 3, n_rows), np.zeros(n_rows)
    rows = Rows(X, np.empty((n_rows, 0), np.uint64), weights, zeros, zeros.astype(np.int32), zeros == 0)
    numeric = replace_input_rows(rows, Space(4), RandomStream(0)).numeric
    np.testing.assert_allclose(np.nanstd(numeric, axis=0), np.nanstd(X, axis=0), rtol=0.06)
    np.testing.assert_allclose((np.abs(numeric) > 0).mean(axis=0), [1, 1, 0.5, 0.1], atol=0.015)
