"""Compare seeded results with known_answers.json. Only NumPy is required, so this also runs under emulation.

    python tests/known_answers.py            # check; the exit status is 0 if all cases match
    python tests/known_answers.py --record   # add the answers of new cases

A changed answer breaks reproducibility for users, so --record never overwrites an existing entry.
"""

import hashlib
import json
import platform
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import ckmeans
from ckmeans._core.sparse.csr_matrix import CsrMatrix
from helpers import adversarial_data
from helpers.incomplete_data import remove_values

ANSWERS_PATH = Path(__file__).with_suffix(".json")


def compute_digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(array, "<f8").tobytes() for array in arrays)).hexdigest()[:16]


def compute_fit_answer(
    distribution,
    n,
    d,
    k,
    weighting="none",
    init="k-means++",
    n_factors=None,
    missing=0,
    estimator="KMeans",
    **parameters,
):
    X = adversarial_data.make_rows(distribution, n, d)
    if n_factors:
        X = X[:, np.arange(d) % n_factors] + X / 1024
    weights = adversarial_data.make_weights(weighting, n)
    if "categorical" in parameters:
        X = adversarial_data.add_categorical_columns(X)
    if missing:
        X[:, :d] = remove_values(X[:, :d], missing)
        parameters["allow_missing"] = True
    model = getattr(ckmeans, estimator)(k, init=init, max_iter=12, **parameters).fit(X, sample_weight=weights)
    return {
        "inertia": model.inertia_,
        "n_iter": model.n_iter_,
        "fit": compute_digest(model.cluster_centers_, model.labels_),
        "new rows": compute_digest(model.predict(X[::-1]), np.nan_to_num(model.transform(X[:50]))),
    }


compute_search_answer = partial(compute_fit_answer, init="auto")
compute_constrained_answer = partial(compute_fit_answer, estimator="KMeansConstrained")


def compute_stream_answer(distribution, n, d, k, batch_size, is_sorted=False, **parameters):
    X = adversarial_data.make_rows(distribution, n, d)
    if is_sorted:
        X = X[np.argsort(X[:, 0], kind="stable")]
    if "categorical" in parameters:
        X = adversarial_data.add_categorical_columns(X)
    model = ckmeans.MiniBatchKMeans(k, **parameters)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for start in range(0, n, batch_size):
            model.partial_fit(X[start : start + batch_size])
    return {"inertia": model.inertia_, "fit": compute_digest(model.cluster_centers_, model.labels_)}


def compute_date_answer(unit):
    """A structured array of dates in `unit`, and of vectors."""
    X = adversarial_data.make_rows("bytes", 500, 4)
    table = np.empty(len(X), [("when", f"M8[{unit}]"), ("vector", np.float64, 3)])
    table["when"] = np.datetime64("2024-03-01", unit) + 1001 * X[:, 0].astype(np.int64)
    table["vector"] = X[:, 1:]
    model = ckmeans.KMeans(5, init="k-means++").fit(table)
    return {"first date": str(model.cluster_centers_[0, 0]), "distances": compute_digest(model.transform(table))}


def compute_seed_indices(distribution, n, d, k, weighting, seed):
    X = adversarial_data.make_rows(distribution, n, d)
    weights = adversarial_data.make_weights(weighting, n)
    return ckmeans.kmeans_plusplus(X, k, sample_weight=weights, random_state=seed)[1].tolist()


def compute_sparse_answer(k, row_length, **parameters):
    """It passes the package's own matrix class, so that these cases need no SciPy."""
    rows = adversarial_data.make_rows("uniform", 900, 300)
    X = CsrMatrix.from_dense(rows * (rows >= np.sort(rows, axis=1)[:, -row_length, None]))
    model = ckmeans.KMeans(k, max_iter=12, **parameters).fit(X)
    return {
        "inertia": model.inertia_,
        "fit": compute_digest(model.cluster_centers_, model.labels_, model.transform(X[:50])),
    }


CASES = {
    **{
        f"{distribution}, narrow": partial(compute_fit_answer, distribution, 3001, 3, 20)
        for distribution in adversarial_data.DISTRIBUTIONS
    },
    **{
        f"{distribution}, wide": partial(compute_fit_answer, distribution, 701, 45, 35, random_state=1)
        for distribution in adversarial_data.DISTRIBUTIONS
    },
    **{
        f"weights: {name}": partial(compute_fit_answer, "blobs", 2000, 7, 9, name)
        for name in adversarial_data.WEIGHTINGS
    },
    **{f"p={p}": partial(compute_fit_answer, "blobs", 600, 9, 5, "fractions", p=p) for p in (1, 1.5, 2.7, 3)},
    **{
        f"seeds from {seed}": partial(compute_seed_indices, "blobs", 5000, 4, 8, "none", seed)
        for seed in (0, 1, 42, 2**63)
    },
    **{f"dates in {unit}": partial(compute_date_answer, unit) for unit in ("ms", "ns")},
    "weighted seeds": partial(compute_seed_indices, "heavy tails", 5000, 20, 8, "fractions", 0),
    "cosine": partial(compute_fit_answer, "blobs", 1000, 40, 20, metric="cosine"),
    "random rows": partial(compute_fit_answer, "uniform", 1000, 5, 9, init="random"),
    "k-means||": partial(compute_fit_answer, "uniform", 1000, 5, 9, init="k-means||"),
    "scaled": partial(compute_fit_answer, "columns 1e18 apart", 1000, 5, 9, "fractions", scale=True),
    **{
        f"mixed, p={p}": partial(compute_fit_answer, "blobs", 1000, 5, 6, "fractions", p=p, categorical=[5, 6])
        for p in (1, 2)
    },
    "mixed, unscaled": partial(compute_fit_answer, "blobs", 1000, 5, 6, categorical=[5, 6], scale=False),
    "sparse: short rows": partial(compute_sparse_answer, 60, 6),
    "sparse: long rows, cosine": partial(compute_sparse_answer, 9, 50, metric="cosine"),
    "sparse: scaled": partial(compute_sparse_answer, 9, 6, scale=True, init="k-means||"),
    "refined": partial(compute_fit_answer, "uniform", 1000, 3, 30, refine=True),
    "restarts": partial(compute_fit_answer, "uniform", 1000, 5, 9, n_init=4),
    "many rows": partial(compute_fit_answer, "uniform", 40_000, 17, 70),
    "many columns": partial(compute_fit_answer, "bytes", 1000, 400, 40),
    **{
        f"search: {distribution}, {d} columns": partial(compute_search_answer, distribution, 1501, d, 40)
        for distribution in ("blobs", "heavy tails", "duplicates")
        for d in (3, 45)
    },
    "stream": partial(compute_stream_answer, "uniform", 30_000, 11, 9, 1500),
    "stream: sorted": partial(compute_stream_answer, "heavy tails", 6000, 3, 7, 1000, is_sorted=True),
    "stream: cosine": partial(compute_stream_answer, "blobs", 3000, 40, 5, 500, metric="cosine"),
    "stream: mixed": partial(compute_stream_answer, "blobs", 42_000, 3, 4, 14_000, categorical=[3, 4]),
    "constrained: equal sizes": partial(compute_constrained_answer, "heavy tails", 3001, 9, 12),
    "constrained: duplicates": partial(compute_constrained_answer, "duplicates", 1000, 3, 20, size_max=60),
    "constrained: weights": partial(compute_constrained_answer, "blobs", 1000, 5, 6, "fractions", categorical=[5, 6]),
    "search: sampled": partial(compute_search_answer, "uniform", 20_000, 17, 12, "fractions"),
    "search: many columns": partial(compute_search_answer, "bytes", 1000, 400, 40),
    "search: shortlists": partial(compute_search_answer, "uniform", 3000, 70, 150),
    "search: subspace": partial(compute_search_answer, "blobs", 6000, 48, 90, n_factors=6),
    "missing: narrow": partial(compute_search_answer, "blobs", 20_000, 3, 40, missing=0.2),
    "missing: wide": partial(compute_search_answer, "blobs", 1501, 45, 35, "fractions", missing=0.2),
    "missing: p=3": partial(compute_fit_answer, "blobs", 600, 9, 5, p=3, missing=0.2),
    "missing: mixed": partial(compute_search_answer, "blobs", 1000, 5, 6, categorical=[5, 6], missing=0.2),
    "search: cosine": partial(compute_search_answer, "blobs", 1000, 40, 20, metric="cosine"),
    "search: mixed": partial(compute_search_answer, "blobs", 1000, 5, 6, "fractions", categorical=[5, 6]),
    **{
        f"one column: {distribution}, p={p}": partial(
            compute_search_answer, distribution, 9001, 1, 12, "fractions", p=p
        )
        for distribution in ("heavy tails", "bytes")
        for p in (1, 2)
    },
}


def compute_answer(name):
    with warnings.catch_warnings(action="ignore", category=ckmeans.ConvergenceWarning):
        return CASES[name]()


def main():
    expected_answers = json.loads(ANSWERS_PATH.read_text())
    if sys.argv[1:] == ["--record"]:
        lines = [
            f"  {json.dumps(name)}: {json.dumps(expected_answers.get(name) or compute_answer(name))}" for name in CASES
        ]
        ANSWERS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return 0
    answers = {name: compute_answer(name) for name in CASES}
    mismatches = {name: actual for name, actual in answers.items() if actual != expected_answers[name]}
    for name, actual in mismatches.items():
        print(f"{name}: got {actual}, expected {expected_answers[name]}")
    print(
        f"{len(CASES) - len(mismatches)} of {len(CASES)} known answers match: {platform.machine()}, {ckmeans.simd()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}"
    )
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
