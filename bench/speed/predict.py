"""`predict` on all rows of a workload, with the same centers."""

from argparse import Namespace
from collections.abc import Callable

import numpy as np

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import Job, compute_loss, create_fitted_model

MIN_SPEEDUP = 1.5
MIN_MEAN_SPEEDUP = 2.5


def create_predictor(library: str, centers: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if library != "faiss":
        return create_fitted_model(library, centers).predict
    import faiss

    index = faiss.IndexFlatL2(centers.shape[1])
    index.add(centers)
    return lambda X: index.search(X, 1)[1].ravel()


def create_job(library: str, name: str, centers: np.ndarray) -> Job:
    X, _ = data.load_workload(name)
    predict = create_predictor(library, centers)
    return Job(lambda: predict(X), lambda labels: {"loss": compute_loss(X, centers, labels)})


def run_suite(options: Namespace) -> bool:
    cases = [Case(name, create_job, (name, data.load_fitted_centers(name)), MIN_SPEEDUP) for name in data.WORKLOADS]
    baselines = ["sklearn", "intelex", "faiss"]
    return run_comparison(options, "predict", __doc__, cases, baselines, min_mean_speedup=MIN_MEAN_SPEEDUP)
