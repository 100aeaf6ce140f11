"""Choosing k: `sweep` against a loop over scikit-learn's KMeans and silhouette_score, with the same sample size."""

from argparse import Namespace
from typing import Any

import numpy as np

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, Job

SAMPLE_SIZE = 2000
MIN_SPEEDUP = 5
# name: (n, d, true k, maximum k of the sweep)
BLOB_CASES = {"small": (2_000, 4, 5, 10), "medium": (100_000, 16, 8, 15), "large": (500_000, 32, 12, 20)}


def select_k(library: str, X: Any, ks: range) -> int:
    if library == CKMEANS:
        import ckmeans

        return ckmeans.sweep(X, ks, sample_size=SAMPLE_SIZE).best.n_clusters

    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_transformer
    from sklearn.metrics import silhouette_score
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    n_init = 1
    if not isinstance(X, np.ndarray):
        numeric_columns = list(X.select_dtypes("number"))
        text_columns = list(X.select_dtypes(exclude="number"))
        encoder = make_column_transformer((StandardScaler(), numeric_columns), (OneHotEncoder(), text_columns))
        X = encoder.fit_transform(X)
        n_init = 10
    labelings = (KMeans(k, n_init=n_init, random_state=0).fit_predict(X) for k in ks)
    silhouettes = [silhouette_score(X, labels, sample_size=SAMPLE_SIZE, random_state=0) for labels in labelings]
    return ks[np.argmax(silhouettes)]


def create_blobs_job(library: str, n: int, d: int, true_k: int, max_k: int) -> Job:
    rng = np.random.default_rng(0)
    X = rng.uniform(-20, 20, (true_k, d))[rng.integers(true_k, size=n)] + rng.standard_normal((n, d))

    def check_selected_k(selected_k: int) -> dict[str, float]:
        if library == CKMEANS and selected_k != true_k:
            raise RuntimeError(f"sweep selected k={selected_k}, expected k={true_k}")
        return {}

    return Job(lambda: select_k(library, X, range(2, max_k + 1)), check_selected_k)


def create_diamonds_job(library: str) -> Job:
    table = data.load_frame("diamonds")
    return Job(lambda: select_k(library, table, range(2, 9)))


def run_suite(options: Namespace) -> bool:
    method = (
        f"{__doc__} The sample has {SAMPLE_SIZE:,} rows. On the separated blobs, a k other than the true one fails the "
        "case. For diamonds, with its text columns, the loop one-hot encodes once and keeps the best of 10 runs."
    )
    cases = [
        Case(name, create_blobs_job, (n, d, k, max_k), MIN_SPEEDUP, detail=f"{n}×{d}, {k} blobs, k=2..{max_k}")
        for name, (n, d, k, max_k) in BLOB_CASES.items()
    ]
    cases.append(Case("diamonds", create_diamonds_job, detail="k=2..8"))
    return run_comparison(options, "sweep", method, cases, ["sklearn"])
