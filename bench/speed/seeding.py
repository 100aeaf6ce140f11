"""Greedy k-means++, without iterations."""

from argparse import Namespace

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, Job, compute_loss

MIN_SPEEDUP = 2
MIN_MEAN_SPEEDUP = 8


def create_job(library: str, name: str) -> Job:
    if library == CKMEANS:
        from ckmeans import kmeans_plusplus
    elif library == "sklearn":
        from sklearn.cluster import kmeans_plusplus
    else:
        from onedal.cluster.kmeans_init import kmeans_plusplus
    X, k = data.load_workload(name)
    return Job(lambda: kmeans_plusplus(X, k, random_state=0), lambda result: {"loss": compute_loss(X, result[0])})


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} intelex is timed on the oneDAL routine that its fit calls. faiss has no greedy k-means++."
    cases = [Case(name, create_job, (name,), MIN_SPEEDUP) for name in data.WORKLOADS]
    return run_comparison(options, "seeding", method, cases, ["sklearn", "intelex"], min_mean_speedup=MIN_MEAN_SPEEDUP)
