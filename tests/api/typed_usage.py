"""A user's program for test_types.py. mypy must report exactly the errors that are marked, and it is never run."""

from typing import assert_type

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl

import ckmeans
from ckmeans import KMeans, KMeansConstrained, MiniBatchKMeans

Labels = np.ndarray[tuple[int], np.dtype[np.int32]]
Floats = np.ndarray[tuple[int], np.dtype[np.float64]]
Distances = np.ndarray[tuple[int, int], np.dtype[np.float64]]
Indices = np.ndarray[tuple[int, int], np.dtype[np.int32]]


def use_results(X: Distances, frame: pl.DataFrame) -> None:
    model = KMeans(3, init=X, metric="manhattan", tol="auto", random_state=np.random.default_rng()).fit(X)
    assert_type(model, KMeans)
    assert_type(model.labels_, Labels)
    assert_type(model.inertia_, float)
    assert_type(model.feature_importances_, Floats)
    assert_type(model.predict(X), Labels)
    assert_type(model.predict(frame), Labels)
    assert_type(model.predict({"age": 40}), Labels)
    assert_type(model.fit_predict([[1, 2]]), Labels)
    assert_type(model.transform(X), Distances)
    assert_type(model.find_nearest_centers(X, 2), tuple[Distances, Indices])
    assert_type(next(model.steps(X)).labels, Labels)
    assert_type(MiniBatchKMeans(3).partial_fit(X).predict(X), Labels)
    assert_type(KMeansConstrained(3, size_min=2).fit(X).predict(X, size_max=5), Labels)
    assert_type(ckmeans.sweep(X, range(1, 5), metric="cosine").has_structure, bool)


def use_dask(model: KMeans, array: da.Array, frame: dd.DataFrame) -> None:
    assert_type(model.predict(array), da.Array)
    assert_type(model.predict(frame), dd.Series)
    assert_type(model.transform(frame), da.Array)
    assert_type(model.find_nearest_centers(array), tuple[da.Array, da.Array])


def make_mistakes(X: Distances) -> None:
    KMeans(metric="cosin")  # type: ignore[arg-type]
    KMeans(init="kmeans++")  # type: ignore[arg-type]
    KMeans(n_init="10")  # type: ignore[arg-type]
    KMeans(allow_missing="yes")  # type: ignore[arg-type]
    KMeans(n_cluster=3)  # type: ignore[call-arg]
    MiniBatchKMeans(metric="cosin")  # type: ignore[arg-type]
    KMeansConstrained(metric="cosin")  # type: ignore[arg-type]
    KMeans.from_centers(X, metric="cosin")  # type: ignore[arg-type]
    ckmeans.sweep(X, [2], metric="cosin")  # type: ignore[arg-type]
    KMeans().predict(X).compute()  # type: ignore[attr-defined]
    ckmeans.Kmeans()  # type: ignore[attr-defined]
