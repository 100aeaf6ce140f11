"""`minkowski` against SciPy's `cdist`."""

from argparse import Namespace
from functools import partial

import numpy as np

from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, Job

MIN_SPEEDUP = 4
EXPONENTS = (1, 2, 3, np.inf)
SHAPES = [(2000, 2000, 3), (50_000, 16, 16), (1000, 1000, 32), (2000, 700, 45), (250, 250, 784)]
SCIPY_METRICS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}  # SciPy's specialized kernels, by p


def create_job(library: str, n: int, m: int, d: int, p: float) -> Job:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    Y = rng.standard_normal((m, d))
    if library == CKMEANS:
        from ckmeans import minkowski

        call = partial(minkowski, X, Y, p=p)
    else:
        from scipy.spatial.distance import cdist

        call = partial(cdist, X, Y, SCIPY_METRICS[p]) if p in SCIPY_METRICS else partial(cdist, X, Y, "minkowski", p=p)
    return Job(call, lambda distances: {"loss": float(distances.sum())})


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} Shapes are rows × rows × columns, in float64. The sum of the distances is in parentheses."
    cases = [Case(f"p={p}/{n}x{m}x{d}", create_job, (n, m, d, p), MIN_SPEEDUP) for p in EXPONENTS for n, m, d in SHAPES]
    return run_comparison(options, "minkowski", method, cases, ["scipy"])
