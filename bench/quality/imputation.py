"""Adjusted Rand index on labeled tables with values removed, against imputation before scikit-learn's KMeans."""

from argparse import Namespace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np

from bench import data
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, format_duration, is_selected

SIMPLE_IMPUTER = "SimpleImputer"
KNN_IMPUTER = "KNNImputer"
METHODS = (CKMEANS, SIMPLE_IMPUTER, KNN_IMPUTER)
SKLEARN_TABLES = ("iris", "wine", "breast_cancer", "digits")
MIN_NUMERIC_COLUMNS = 4  # of a table from --tables
FRACTIONS = (0.1, 0.3)
PATTERNS = ("random", "runs")
N_SEEDS = 5
N_INIT = 10  # of scikit-learn's KMeans; its default of 1 scores lower


def load_table(name: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the numeric columns that vary, and the classes."""
    import pandas as pd
    from sklearn import datasets

    if isinstance(name, str):
        X, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
    else:
        table = pd.read_csv(name, keep_default_na=False)
        classes = table.pop("class").to_numpy()
        X = table.select_dtypes("number").to_numpy(np.float64)
    return X[:, np.ptp(X, axis=0) > 0], classes


def remove_values(X: np.ndarray, fraction: float, pattern: str, seed: int) -> np.ndarray:
    """With "runs", twice `fraction` of the rows each lose half of their columns, which are adjacent cyclically."""
    rng = np.random.default_rng(seed)
    n, d = X.shape
    if pattern == "random":
        return np.where(rng.random((n, d)) < fraction, np.nan, X)
    length = d // 2
    is_in_run = (np.arange(d) - rng.integers(d, size=(n, 1))) % d < length
    return np.where(is_in_run & (rng.random((n, 1)) < fraction * d / length), np.nan, X)


def fit_labels(method: str, X: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Every method standardizes the columns by their observed values."""
    from sklearn import cluster, impute, pipeline, preprocessing

    from ckmeans import KMeans

    if method == CKMEANS:
        return KMeans(k, scale=True, allow_missing=True, random_state=seed).fit(X).labels_
    steps = (
        preprocessing.StandardScaler(),
        getattr(impute, method)(),
        cluster.KMeans(k, n_init=N_INIT, random_state=seed),
    )
    return pipeline.make_pipeline(*steps).fit_predict(X)


def measure_table(method: str, name: str | Path) -> np.ndarray:
    """Return the mean score and seconds over the seeds, for each fraction and pattern."""
    from sklearn.metrics import adjusted_rand_score

    X, classes = load_table(name)
    k = len(set(classes))
    fit_labels(method, X, k, 0)  # imports the modules
    results = []
    for fraction, pattern, seed in product(FRACTIONS, PATTERNS, range(N_SEEDS)):
        incomplete = remove_values(X, fraction, pattern, seed)
        start = perf_counter()
        labels = fit_labels(method, incomplete, k, seed)
        seconds = perf_counter() - start
        results.append((adjusted_rand_score(classes, labels), seconds))
    return np.reshape(results, (-1, N_SEEDS, 2)).mean(axis=1)


def get_results(method: str, name: str | Path) -> np.ndarray:
    if method == CKMEANS:
        return run_in_process(CKMEANS, measure_table, method, name)
    key = f"imputation-{method}-{version('scikit-learn')}-{Path(name).stem}"
    return data.load_cached(key, lambda _: run_in_process("sklearn", measure_table, method, name))


def format_results(results: np.ndarray) -> list[str]:
    return [f"{score:.3f} ({format_duration(seconds)})" for score, seconds in results]


def run_suite(options: Namespace) -> bool:
    names: list[str | Path] = list(SKLEARN_TABLES)
    if options.tables:
        paths = sorted(options.tables.glob("*.csv"))
        names += [path for path in paths if load_table(path)[0].shape[1] >= MIN_NUMERIC_COLUMNS]
    method = (
        f"{__doc__} Mean over {N_SEEDS} seeds, with the time of one fit. The baselines keep the best of {N_INIT} runs, "
        "and are cached. --tables adds the numeric columns of more tables."
    )
    report = Report(options, "imputation", method, list(METHODS))
    table_results = []  # [table, method, fraction and pattern, score or seconds]
    for name in names:
        if is_selected(options, Path(name).stem):
            table_results.append([get_results(method, name) for method in METHODS])
            means = np.mean(table_results[-1], axis=1)
            report.add_row(Path(name).stem, format_results(means), results=means.tolist())
    conditions = np.mean(table_results, axis=0).transpose(1, 0, 2)
    for (fraction, pattern), means in zip(product(FRACTIONS, PATTERNS), conditions, strict=True):
        report.add_row(f"mean, {fraction:.0%} {pattern}", format_results(means), results=means.tolist())
    means = conditions.mean(axis=0)
    report.add_row("mean", format_results(means), bool(means[0, 0] > means[1, 0]), results=means.tolist())
    return report.all_targets_met
