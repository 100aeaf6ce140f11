"""Adapters that call each library on a sparse matrix. Each is imported only in its own process."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from bench.libraries import CKMEANS, check_no_fallback, get_estimator_factory

# In the order of measurement. The time of sparsekmeans varies least between workloads, and limits that of the others.
PEERS = ("sparsekmeans", "sklearn", "intelex", "sparsekmeans elkan")
N_ITERATIONS = 10

Call = Callable[[], np.ndarray]  # returns the labels


def compute_loss(X: Any, labels: np.ndarray) -> float:
    """Return the loss of the partition, with each cluster at its mean."""
    sums = sum_clusters(X, labels)
    sizes = np.maximum(np.bincount(labels), 1)
    return float(X.multiply(X).sum() - (np.asarray(sums.multiply(sums).sum(axis=1)).ravel() / sizes).sum())


def sum_clusters(X: Any, labels: np.ndarray) -> Any:
    return scipy.sparse.csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ X


def prepare_fit(library: str, X: Any, k: int, seed: int, init: np.ndarray | None = None) -> Call:
    """With `init`, the fit runs N_ITERATIONS iterations from it. Otherwise it has the library's defaults."""
    params: dict[str, Any] = {} if init is None else {"max_iter": N_ITERATIONS, "tol": 0}
    if library.startswith("sparsekmeans"):
        return _prepare_sparsekmeans_fit(library, X, k, seed, init, params)
    if init is not None:
        params |= {"init": init, "n_init": 1}

    def run_fit() -> np.ndarray:
        model = get_estimator_factory(library)(k, random_state=seed, **params).fit(X)
        check_no_fallback(library, model)
        return model.labels_

    return run_fit


def prepare_predict(library: str, X: Any, centers: Any) -> Call:
    """`centers` is a CSR matrix."""
    k = centers.shape[0]
    if library.startswith("sparsekmeans"):
        import graphblas
        from sparsekmeans.sparse_kmeans import LloydKmeans, check_centroids_density

        model = LloydKmeans(n_clusters=k)
        model.centroids, model.is_centroid_dense = check_centroids_density(graphblas.io.from_scipy_sparse(centers))
        model.is_fitted = True
    elif library == CKMEANS:
        model = get_estimator_factory(library).from_centers(centers)  # type: ignore[attr-defined]
    else:  # a cheap fit of the right shape, whose centers are then replaced
        rows = scipy.sparse.csr_matrix((np.arange(1.0, 2 * k + 1), ([*range(2 * k)], [0] * 2 * k)), (2 * k, X.shape[1]))
        model = get_estimator_factory(library)(k, init=rows[::2].toarray(), n_init=1, max_iter=1).fit(rows)
        check_no_fallback(library, model)
        for estimator in model, getattr(model, "_onedal_estimator", model):
            estimator.cluster_centers_ = centers.toarray()
    return lambda: model.predict(X)


def _prepare_sparsekmeans_fit(library: str, X: Any, k: int, seed: int, init: np.ndarray | None, params: dict) -> Call:
    import graphblas
    from sparsekmeans import ElkanKmeans, LloydKmeans

    estimator_class = ElkanKmeans if library.endswith("elkan") else LloydKmeans
    initial_centers = None if init is None else graphblas.io.from_scipy_sparse(scipy.sparse.csr_matrix(init))

    def run_fit() -> np.ndarray:
        model = estimator_class(n_clusters=k, random_state=seed, **params)
        if initial_centers is not None:  # it has no parameter for the initial centers
            model._initialize_centroids = lambda _: initial_centers.dup()
        with contextlib.redirect_stdout(io.StringIO()):
            return model.fit(X)

    return run_fit
