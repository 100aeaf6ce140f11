"""Spherical k-means: 20 iterations from the same initial centers."""

from argparse import Namespace

import numpy as np

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, N_ITERATIONS, FitOutput, Job, compute_loss

MIN_SPEEDUPS = {"tokens": 3, "blobs": None, "fashion/10": None}


def create_job(library: str, name: str) -> Job:
    X, k = data.load_workload(name)
    initial_centers = data.select_initial_centers(X, k)
    norms = np.linalg.norm(X, axis=1, keepdims=True)
    is_normalized = np.allclose(norms, 1)

    def evaluate_fit(output: FitOutput) -> dict[str, float]:
        return {"loss": compute_loss(X / norms, output.centers, output.labels) / 2, "iterations": int(output.n_iter)}

    def fit_ckmeans() -> FitOutput:
        from ckmeans import KMeans

        model = KMeans(k, metric="cosine", init=initial_centers, max_iter=N_ITERATIONS, tol=0).fit(X)
        return FitOutput(model.cluster_centers_, model.labels_, model.n_iter_)

    def fit_faiss() -> FitOutput:
        import faiss

        rows = X if is_normalized else X / np.linalg.norm(X, axis=1, keepdims=True)  # faiss normalizes only the centers
        sampling = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        model = faiss.Kmeans(X.shape[1], k, niter=N_ITERATIONS, spherical=True, **sampling)
        model.train(rows, init_centroids=initial_centers)
        return FitOutput(model.centroids, model.assign(rows)[1], len(model.obj))

    return Job(fit_ckmeans if library == CKMEANS else fit_faiss, evaluate_fit)


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} The loss is Σ (1 − cos). faiss's time includes normalizing the rows, unless they have norm 1."
    cases = [Case(name, create_job, (name,), min_speedup) for name, min_speedup in MIN_SPEEDUPS.items()]
    return run_comparison(options, "cosine", method, cases, ["faiss"])
