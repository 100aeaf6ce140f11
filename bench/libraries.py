"""Adapters that call each library on numeric data and evaluate its result. Each is imported only in its own process."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bench import data

CKMEANS = "ckmeans"
BASELINES = ("sklearn", "sklearn elkan", "intelex", "faiss")
N_ITERATIONS = 20
MAX_ELKAN_BOUNDS = 10**8
LOSS_BATCH_VALUES = 2**17  # size of the largest temporary array in compute_loss


@dataclass
class Job:
    """`call` is timed. `evaluate` is not: it converts the call's result to the metrics shown beside the time."""

    call: Callable[[], Any]
    evaluate: Callable[[Any], dict[str, float]] = lambda _: {}


class FitOutput(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    n_iter: int


def compute_loss(X: np.ndarray, centers: np.ndarray, labels: np.ndarray | None = None, weights: Any = None) -> float:
    """Return the float64 sum of squared distances to the labeled centers, or to the nearest if `labels` is None."""
    centers = np.asarray(centers, np.float64)
    values_per_row = max(X.shape[1], len(centers)) if labels is None else X.shape[1]
    batch_size = max(64, LOSS_BATCH_VALUES // values_per_row)
    total = 0.0
    for start in range(0, len(X), batch_size):
        batch = slice(start, start + batch_size)
        rows: np.ndarray = X[batch].astype(np.float64)
        batch_labels = _find_nearest_centers(rows, centers) if labels is None else labels[batch]
        rows -= centers[batch_labels]
        squared_distances = np.einsum("ij,ij->i", rows, rows)
        if weights is not None:
            squared_distances *= weights[batch]
        total += squared_distances.sum()
    return float(total)


def get_estimator_factory(library: str) -> Callable[..., Any]:
    """Return the KMeans constructor of a library that follows scikit-learn's interface."""
    if library.startswith(CKMEANS):
        from ckmeans import KMeans

        return KMeans
    if library == "intelex":
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans
    algorithm = "elkan" if library == "sklearn elkan" else "lloyd"
    return lambda k, **params: KMeans(k, algorithm=algorithm, copy_x=False, **params)


def create_fit_job(library: str, X: np.ndarray, k: int, weights: Any = None, **params: Any) -> Job | None:
    """Return a fit from X to the labels, with scikit-learn's `params`, or None if the library does not support it."""
    if library == "sklearn elkan" and len(X) * k > MAX_ELKAN_BOUNDS:
        return None
    if library in ("intelex", "superkmeans") and weights is not None:
        return None  # intelex would fall back to scikit-learn

    def evaluate_fit(output: FitOutput) -> dict[str, float]:
        return {"loss": compute_loss(X, output.centers, output.labels, weights), "iterations": int(output.n_iter)}

    if library == "faiss":
        return Job(_prepare_faiss_fit(X, k, weights, params), evaluate_fit)
    if library == "superkmeans":
        return Job(_prepare_superkmeans_fit(X, k, params), evaluate_fit)
    return Job(_prepare_estimator_fit(library, X, k, weights, params), evaluate_fit)


def create_lloyd_job(library: str, X: np.ndarray, k: int, weights: Any = None, **params: Any) -> Job | None:
    """Return a fit of N_ITERATIONS iterations from the shared initial centers."""
    init = data.select_initial_centers(X, k)
    return create_fit_job(library, X, k, weights, init=init, n_init=1, max_iter=N_ITERATIONS, tol=0, **params)


def create_fitted_model(library: str, centers: np.ndarray) -> Any:
    """Return a fitted estimator with the given centers."""
    model = get_estimator_factory(library)(len(centers), init=centers, n_init=1, max_iter=1)
    model.fit(np.tile(centers, (2, 1)))  # intelex requires more rows than clusters
    check_no_fallback(library, model)
    return model


def _find_nearest_centers(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return ((centers**2).sum(1) - 2 * (rows @ centers.T)).argmin(1)


def check_no_fallback(library: str, model: Any) -> None:
    if library == "intelex" and not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("intelex fell back to scikit-learn")


def discard_stdout() -> None:
    """SuperKMeans' C++ code writes to this process's stdout, which would corrupt the Markdown table."""
    with open(os.devnull, "w") as null_device:
        os.dup2(null_device.fileno(), 1)


def _prepare_estimator_fit(library: str, X: np.ndarray, k: int, weights: Any, params: dict) -> Callable[[], FitOutput]:
    create_estimator = get_estimator_factory(library)
    if library.startswith("sklearn") and X.flags.c_contiguous:
        X = X.copy()  # copy_x=False avoids a timed copy, but centers X in place, which adds rounding error

    def run_fit() -> FitOutput:
        model = create_estimator(k, **params).fit(X, sample_weight=weights)
        check_no_fallback(library, model)
        return FitOutput(model.cluster_centers_, model.labels_, model.n_iter_)

    return run_fit


def _prepare_faiss_fit(X: np.ndarray, k: int, weights: Any, params: dict) -> Callable[[], FitOutput]:
    import faiss

    config = {"niter": params["max_iter"], "min_points_per_centroid": 1, "max_points_per_centroid": len(X), "seed": 0}
    initial_centers = params["init"].astype(np.float32)
    if weights is not None:
        weights = weights.astype(np.float32)

    def run_fit() -> FitOutput:
        rows = np.ascontiguousarray(X, np.float32)  # otherwise train and assign would each convert X
        model = faiss.Kmeans(X.shape[1], k, **config)
        model.train(rows, weights, initial_centers)
        return FitOutput(model.centroids, model.assign(rows)[1], np.size(model.obj))

    return run_fit


def _prepare_superkmeans_fit(X: np.ndarray, k: int, params: dict) -> Callable[[], FitOutput]:
    from superkmeans import SuperKMeans

    discard_stdout()
    config = {"hierarchical": False, "sampling_fraction": 1.0, "max_points_per_cluster": len(X)}

    def run_fit() -> FitOutput:
        rows = np.ascontiguousarray(X, np.float32)
        model = SuperKMeans(k, X.shape[1], iters=params["max_iter"], early_termination=False, **config)
        centers = model.train(rows)
        return FitOutput(centers, model.assign_training_points(rows, centers), len(model.iteration_stats))

    return run_fit
