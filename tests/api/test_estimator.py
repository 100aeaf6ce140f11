"""KMeans: parameter validation, repr and fitted state."""

import doctest
import inspect
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ckmeans
from ckmeans import KMeans, NotFittedError

X = np.random.default_rng(0).normal(size=(200, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def test_docstring_examples():
    failed, attempted = doctest.testmod(ckmeans.estimator)
    assert attempted > failed == 0


def test_every_parameter_is_documented():
    methods = [getattr(KMeans, name) for name in dir(KMeans) if not name.startswith("_")]
    for public_object in filter(callable, [KMeans, *methods]):
        words = inspect.getdoc(public_object).replace(",", " ").replace("*", "").split()
        assert set(inspect.signature(public_object).parameters) - {"self"} <= set(words), public_object


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (KMeans(), "KMeans()"),
        (KMeans(3, metric="cosine", tol="auto", copy_x=False), "KMeans(n_clusters=3, metric='cosine')"),
        (KMeans(init=FRAME), "KMeans(init=<DataFrame of shape (200, 3)>)"),
        (KMeans(categorical=list(range(99))), "KMeans(categorical=[0, 1, 2, 3, 4, 5, ...])"),
        (KMeans(categorical=np.array([1, 2])), "KMeans(categorical=array([1, 2]))"),
    ],
)
def test_repr_shows_non_default_parameters(model, text):
    assert repr(model) == text


@pytest.mark.parametrize("method", ["predict", "transform", "score", "get_feature_names_out"])
def test_unfitted_model_raises(method):
    with pytest.raises(NotFittedError, match="not fitted yet"):
        getattr(KMeans(), method)(X)
    assert not hasattr(KMeans(), "cluster_centers_")


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"n_clusters": 0}, ValueError, "n_clusters must be at least 1"),
        ({"n_clusters": 2.0}, TypeError, "n_clusters must be a positive integer"),
        ({"n_clusters": True}, TypeError, "n_clusters must be a positive integer"),
        ({"n_clusters": 201}, ValueError, "n_samples=200 should be >= n_clusters=201"),
        ({"init": "kmeans++"}, ValueError, "init must be 'auto', 'k-means"),
        ({"tol": "small"}, TypeError, 'tol must be a number or "auto"'),
        ({"init": X[:2]}, ValueError, "does not match the number of clusters 8"),
        ({"init": lambda X, k, random_state: X[:2]}, ValueError, "does not match the number of clusters 8"),
        ({"n_init": "warn"}, ValueError, 'n_init must be a positive integer or "auto"'),
        ({"max_iter": 0}, ValueError, "max_iter must be at least 1"),
        ({"tol": np.nan}, ValueError, "tol must be at least 0"),
        ({"p": 0.5}, ValueError, "p must be at least 1"),
        ({"p": np.inf}, ValueError, "p=inf cannot be fitted"),
        ({"metric": "l1"}, ValueError, "metric must be"),
        ({"metric": "manhattan", "p": 3}, ValueError, 'metric="manhattan" requires p=1, got p=3'),
        ({"metric": "euclidean", "p": 1}, ValueError, 'metric="euclidean" requires p=2, got p=1'),
        ({"scale": "yes"}, ValueError, "scale must be True or False"),
        ({"n_threads": -1}, ValueError, "n_threads must be at least 1"),
        ({"random_state": -1}, ValueError, "must not be negative"),
        ({"random_state": 0.5}, TypeError, "random_state must be an int"),
    ],
)
def test_invalid_parameters_raise(params, error, message):
    model = KMeans(**params)
    with pytest.raises(error, match=message):
        model.fit(X)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 1)])
def test_named_metric_sets_the_exponent(metric, p):
    model = KMeans(3, metric=metric).fit(X)
    distances = np.linalg.norm(X[:, None] - model.cluster_centers_, p, axis=2)
    np.testing.assert_allclose(model.transform(X), distances)
    assert np.array_equal(model.cluster_centers_, KMeans(3, metric=metric, p=p).fit(X).cluster_centers_)


@pytest.mark.parametrize("random_state", [None, np.random.default_rng(1), np.random.RandomState(1)], ids=type)
def test_generated_seed_differs_per_fit_and_reproduces_it(random_state):
    first, second = (KMeans(random_state=random_state).fit(X) for _ in range(2))
    assert first.seed_ != second.seed_
    assert np.array_equal(KMeans(random_state=first.seed_).fit(X).cluster_centers_, first.cluster_centers_)


def test_refit_discards_the_previous_state():
    model = KMeans(3).fit(FRAME)
    model.cluster_centers_[:] = 0
    model.fit(X[:, :2])
    assert not hasattr(model, "feature_names_in_")
    assert model.n_features_in_ == 2
    assert np.array_equal(model.predict(X[:, :2]), model.labels_)


def raise_interrupt(*args, **kwargs):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"n_clusters": 999}, ValueError),
        ({"init": raise_interrupt}, KeyboardInterrupt),
        ({"max_iter": 1, "init": "random"}, UserWarning),
    ],
)
def test_failed_refit_leaves_the_model_unchanged(params, error):
    model = KMeans().fit(FRAME).set_params(**params)
    state_before = dict(vars(model))
    with warnings.catch_warnings(action="error"), pytest.raises(error):
        model.fit(X[:, :2])
    assert vars(model).keys() == state_before.keys()
    assert all(getattr(model, name) is value for name, value in state_before.items())
    assert np.array_equal(model.predict(FRAME), model.labels_)


def test_set_params_has_no_effect_until_the_next_fit():
    model = KMeans(3).fit(X)
    expected = model.transform(X)
    assert np.array_equal(model.set_params(n_clusters=5, p=1).transform(X), expected)


def test_refit_is_atomic_for_concurrent_predictions():
    tables = X, X[::-1] * [1, -2, 3]
    valid_results = [KMeans(4).fit(table).transform(X).tobytes() for table in tables]
    model = KMeans(4).fit(X)
    with ThreadPoolExecutor(4) as pool:
        futures = [
            pool.submit(model.transform, X) if i % 5 else pool.submit(model.fit, tables[i % 2]) for i in range(300)
        ]
    assert all(future.result() is model or future.result().tobytes() in valid_results for future in futures)
