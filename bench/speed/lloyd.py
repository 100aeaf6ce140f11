"""20 iterations from the same initial centers, on the eight workloads."""

from argparse import Namespace

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import BASELINES, Job, create_lloyd_job

# --simd: (minimum speedup in geometric mean, minimum speedup on each workload)
TARGETS = {None: (6, 3), "avx2": (3, None), "baseline": (None, None)}


def create_job(library: str, name: str) -> Job | None:
    return create_lloyd_job(library, *data.load_workload(name))


def run_suite(options: Namespace) -> bool:
    min_mean_speedup, min_speedup = TARGETS[options.simd]
    method = f"{__doc__} SuperKMeans is approximate and does its own seeding, so it is excluded from the speedup."
    cases = [Case(name, create_job, (name,), min_speedup) for name in data.WORKLOADS]
    return run_comparison(
        options, "lloyd", method, cases, BASELINES, unranked=["superkmeans"], min_mean_speedup=min_mean_speedup
    )
