"""5,000 rows of each mixed table, with ckmeans's defaults, against kmodes' KPrototypes with n_init=10."""

from argparse import Namespace

from bench.compare import Case, run_comparison
from bench.speed.tables import CLUSTER_COUNTS, create_job

N_ROWS = 5000
MIN_SPEEDUP = 100


def run_suite(options: Namespace) -> bool:
    cases = [Case(name, create_job, (name, N_ROWS), MIN_SPEEDUP, detail=f"k={k}") for name, k in CLUSTER_COUNTS.items()]
    return run_comparison(options, "kprototypes", __doc__, cases, ["kmodes"])
