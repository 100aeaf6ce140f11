"""`transform` on all rows of a workload, with the same centers."""

from argparse import Namespace

import numpy as np

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import Job, create_fitted_model

MIN_SPEEDUP = 1.5


def evaluate_distances(distances: np.ndarray) -> dict[str, float]:
    return {"loss": float((distances.min(1).astype(float) ** 2).sum())}


def create_job(library: str, name: str, centers: np.ndarray) -> Job:
    X, _ = data.load_workload(name)
    model = create_fitted_model(library, centers)
    return Job(lambda: model.transform(X), evaluate_distances)


def run_suite(options: Namespace) -> bool:
    cases = [Case(name, create_job, (name, data.load_fitted_centers(name)), MIN_SPEEDUP) for name in data.WORKLOADS]
    return run_comparison(options, "transform", __doc__, cases, ["sklearn"])
