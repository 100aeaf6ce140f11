"""Measure each library's fit with its own default parameters, from X to the labels, over several seeds."""

import math
import signal
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import cache, lru_cache
from statistics import mean, median
from typing import Any

import numpy as np

from bench import data
from bench.compare import time_call
from bench.libraries import CKMEANS, check_no_fallback, compute_loss, discard_stdout
from bench.processes import run_in_process
from bench.report import Measurement, format_error

PEERS = ("sklearn", "minibatch", "intelex", "faiss", "e-means", "superkmeans")
SKLEARN_BEST_OF_10 = "sklearn n_init=10"
FLOAT32_LIBRARIES = ("faiss", "e-means", "superkmeans")

Workload = tuple[Any, ...]  # (module-level function that returns (X, k), *its arguments)
FitFunction = Callable[[np.ndarray, int, int], tuple[np.ndarray, np.ndarray]]  # (X, k, seed) -> (centers, labels)


def measure_default_fit(
    library: str, workload: Workload, n_seeds: int, repeat_seconds: float = math.inf, timeout: float | None = None
) -> Measurement:
    """Return the median time and the mean loss over `n_seeds` seeds, or fewer once they total `repeat_seconds`.

    If the first fit exceeds `timeout` seconds, return {"timeout": timeout}. Later fits have no timeout, since dropping
    the slow seeds would bias the result.
    """
    times: list[float] = []
    losses: list[float] = []
    try:
        if not run_in_process(library, _prepare_process, library, workload):
            return {}
        for seed in range(n_seeds):
            run = _try_fit(library, workload, seed, timeout if seed == 0 else None)
            if run is None:
                return {"timeout": timeout}
            times.append(run[0])
            losses.append(run[1])
            if sum(times) >= repeat_seconds:
                break
    except Exception as error:  # an exception in one library must not abort the remaining measurements
        return {"error": format_error(error)}
    return {"seconds": median(times), "loss": mean(losses), "runs": len(times), "times": times, "losses": losses}


def _try_fit(library: str, workload: Workload, seed: int, timeout: float | None) -> tuple[float, float] | None:
    """Return (seconds, loss), or None after a timeout."""
    start_time = time.perf_counter()
    try:
        return run_in_process(library, _time_fit, library, workload, seed, timeout)
    except BrokenExecutor:
        if timeout and time.perf_counter() - start_time >= timeout:
            return None
        raise


def _prepare_process(library: str, workload: Workload) -> bool:
    """Load the library and the workload, and return whether the library can represent its values."""
    _load_fit_function(library)
    X, _ = _load_workload(workload)
    return library not in FLOAT32_LIBRARIES or max(float(X.max()), -float(X.min())) <= float(np.finfo(np.float32).max)


def _time_fit(library: str, workload: Workload, seed: int, timeout: float | None) -> tuple[float, float]:
    fit = _load_fit_function(library)
    X, k = _load_workload(workload)
    signal.setitimer(signal.ITIMER_REAL, timeout or 0)  # SIGALRM terminates this process, even inside native code
    try:
        seconds, (centers, labels) = time_call(lambda: fit(X, k, seed))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    loss = compute_loss(X, centers, labels)
    if not math.isfinite(loss):
        raise ValueError(f"the loss is {loss} for seed={seed}")
    return seconds, loss


@lru_cache(maxsize=1)
def _load_workload(workload: Workload) -> tuple[np.ndarray, int]:
    load, *args = workload
    return load(*args)


@cache
def _load_fit_function(library: str) -> FitFunction:
    """Return the library's fit function after a warm-up call, which imports it and starts its thread pools."""
    if library == "superkmeans":
        discard_stdout()
    fit = _FIT_FUNCTIONS[library]
    fit(data.make_blobs(5000, 32, 8), 8, 0)
    return fit


def _fit_estimator(library: str, model: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    check_no_fallback(library, model.fit(X))
    return model.cluster_centers_, model.labels_


def _fit_ckmeans(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from ckmeans import KMeans

    return _fit_estimator(CKMEANS, KMeans(k, random_state=seed), X)


def _fit_sklearn(X: np.ndarray, k: int, seed: int, **params: Any) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.cluster import KMeans

    return _fit_estimator("sklearn", KMeans(k, random_state=seed, **params), X)


def _fit_minibatch(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.cluster import MiniBatchKMeans

    return _fit_estimator("minibatch", MiniBatchKMeans(k, random_state=seed), X)


def _fit_intelex(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearnex.cluster import KMeans

    return _fit_estimator("intelex", KMeans(k, random_state=seed), X)


def _fit_faiss(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    rows = np.ascontiguousarray(X, np.float32)
    model = faiss.Kmeans(X.shape[1], k, seed=seed)
    model.train(rows)
    return model.centroids, model.assign(rows)[1]


def _fit_e_means(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from faiss.contrib.e_means import NumpyEmeans

    return NumpyEmeans(X.shape[1], k, seed=seed).train(np.ascontiguousarray(X, np.float32))


def _fit_superkmeans(X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from superkmeans import SuperKMeans

    rows = np.ascontiguousarray(X, np.float32)
    model = SuperKMeans(k, X.shape[1], seed=seed)
    centers = model.train(rows)
    return centers, model.assign_training_points(rows, centers)


_FIT_FUNCTIONS: dict[str, FitFunction] = {
    CKMEANS: _fit_ckmeans,
    "sklearn": _fit_sklearn,
    SKLEARN_BEST_OF_10: lambda X, k, seed: _fit_sklearn(X, k, seed, n_init=10),
    "minibatch": _fit_minibatch,
    "intelex": _fit_intelex,
    "faiss": _fit_faiss,
    "e-means": _fit_e_means,
    "superkmeans": _fit_superkmeans,
}
