"""metric="cosine", compared with a reference spherical k-means."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ckmeans import ConvergenceWarning, KMeans, kmeans_plusplus
from helpers import oracle
from helpers.assertions import assert_same_bits, assert_same_fit


def make_rows(n=300, d=5, seed=0):
    """Return rows whose norms span six orders of magnitude, so that cosine and Euclidean clusters differ."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, d)) + 0.5) * 10 ** rng.uniform(-3, 3, (n, 1))


def normalize_rows(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def run_spherical_kmeans(X, centers, weights):
    """Yield (centers, labels, loss) for each assignment, using SciPy's cosine distance."""
    centers = normalize_rows(centers)
    previous_labels = None
    while True:
        distances = cdist(X, centers, "cosine")
        labels = distances.argmin(axis=1)
        yield centers, labels, weights @ distances.min(axis=1)
        if previous_labels is not None and (labels == previous_labels)[weights > 0].all():
            return
        previous_labels = labels
        centers = normalize_rows(
            np.array([(weights * (labels == cluster)) @ normalize_rows(X) for cluster in range(len(centers))])
        )


def make_cosine_kmeans(k, **params):
    return KMeans(k, metric="cosine", **params)


@given(st.integers(0, 999), st.sampled_from([3, 8, 17, 130]), st.integers(1, 20), st.booleans())
def test_all_methods_match_spherical_kmeans(seed, d, k, weighted):
    X = make_rows(400, d, seed)
    new_rows = make_rows(50, d, seed + 1)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 400) if weighted else np.ones(400)
    model = make_cosine_kmeans(k, init=X[:k], tol=0)
    sample_weight = weights if weighted else None
    expected = list(run_spherical_kmeans(X, X[:k], weights))
    for step, (centers, labels, loss) in zip(model.steps(X, None, sample_weight), expected, strict=True):
        np.testing.assert_allclose(step.centers, centers, atol=1e-13)
        assert np.array_equal(step.labels, labels)
        assert step.inertia == pytest.approx(loss, rel=1e-11)
    np.testing.assert_allclose(model.fit_transform(X, None, sample_weight), cdist(X, centers, "cosine"), atol=1e-13)
    assert np.array_equal(model.fit_predict(X, None, sample_weight), labels)
    assert np.array_equal(model.predict(X), labels)
    assert model.inertia_ == step.inertia == -model.score(X, None, sample_weight)
    assert np.array_equal(model.predict(new_rows), cdist(new_rows, centers, "cosine").argmin(axis=1))
    assert model.score(new_rows) == pytest.approx(-cdist(new_rows, centers, "cosine").min(axis=1).sum(), rel=1e-11)


@pytest.mark.parametrize(
    ("init", "select_seeds"), [("k-means++", oracle.select_greedy_seeds), ("random", oracle.select_random_seeds)]
)
def test_seeding_uses_normalized_rows(init, select_seeds):
    X = make_rows()
    initial_centers = next(make_cosine_kmeans(9, init=init, random_state=3).steps(X)).centers
    np.testing.assert_allclose(
        initial_centers, normalize_rows(X)[select_seeds(normalize_rows(X), 9, oracle.RandomStream(3))], atol=1e-15
    )
    if init == "k-means++":
        np.testing.assert_allclose(
            initial_centers, kmeans_plusplus(normalize_rows(X), 9, random_state=3)[0], atol=1e-15
        )


def test_results_are_independent_of_row_norms(kernel):
    X = make_rows()
    rescaled = X * 2.0 ** np.random.default_rng(0).integers(-990, 990, (len(X), 1))
    model = make_cosine_kmeans(7).fit(rescaled)
    assert_same_fit(model, make_cosine_kmeans(7).fit(X))
    assert_same_bits(model.transform(rescaled), model.transform(X))


@pytest.mark.parametrize(
    "convert", [np.float32, np.uint8, np.asfortranarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
)
def test_results_are_independent_of_input_format(convert):
    X = np.random.default_rng(0).integers(1, 256, (500, 11)).astype(float)
    assert_same_fit(make_cosine_kmeans(6, n_threads=3).fit(convert(X)), make_cosine_kmeans(6, n_threads=1).fit(X))


def test_integer_weights_equal_repeated_rows():
    X = make_rows()
    weights = np.random.default_rng(0).integers(0, 4, 300)
    assert_same_fit(
        make_cosine_kmeans(5).fit(X, None, weights),
        make_cosine_kmeans(5).fit(X.repeat(weights, 0)),
        np.arange(300).repeat(weights),
    )


def test_small_angles_are_accurate():
    distance = KMeans.from_centers([[5, 0]], metric="cosine").transform([[1, 1e-10]])
    assert distance[0, 0] == pytest.approx(0.5e-20, rel=1e-9, abs=0)


def test_center_is_unchanged_if_its_rows_sum_to_zero():
    model = make_cosine_kmeans(1, init=[[0, 3]]).fit([[1, 0], [-4, 0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 2)


def test_empty_cluster_is_relocated():
    X = np.abs(make_rows())
    model = make_cosine_kmeans(3, init=[X[0], X[1], -X[0]]).fit(X)
    assert np.bincount(model.labels_, minlength=3).all()
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_refine_lowers_the_loss_and_keeps_unit_norm():
    X = make_rows(1000, 3)
    model = make_cosine_kmeans(30, refine=True).fit(X)
    assert model.inertia_ < make_cosine_kmeans(30).fit(X).inertia_
    assert model.inertia_ == pytest.approx(cdist(X, model.cluster_centers_, "cosine").min(axis=1).sum())
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score", "steps"])
@pytest.mark.parametrize(
    ("value", "message"), [(0, "all zeros in row 217,"), (np.inf, "infinite .* row 217, column 0")]
)
def test_zero_or_infinite_row_is_reported(method, value, message):
    X = make_rows()
    model = make_cosine_kmeans(3).fit(X)
    X[217] = value
    with pytest.raises(ValueError, match=message):
        list(getattr(model, method)(X))


def test_input_is_not_copied_or_modified():
    X = make_rows(20_000, 100)
    original_bytes = X.tobytes()
    tracemalloc.start()
    make_cosine_kmeans(2, init=X[:2], tol=1).fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert X.tobytes() == original_bytes


@pytest.mark.parametrize("directions", [[[1], [-1]], [[1, 2, 3], [3, 1, 0], [0, 0, 1]]])
def test_positive_multiples_of_a_row_count_as_duplicates(directions):
    X = np.tile(directions, (99, 1)) * np.random.default_rng(0).integers(1, 50, (99 * len(directions), 1))
    with pytest.warns(ConvergenceWarning, match=f"only {len(directions)} distinct rows"):
        model = make_cosine_kmeans(4).fit(X)
    assert (model.n_iter_, model.inertia_) == (1, 0)
