"""Adapters that call each library on a mixed table. Each is imported only in its own process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.libraries import CKMEANS

ONE_HOT_PIPELINE = "sklearn one-hot"
N_INIT = 10


def prepare_table_fit(library: str, table: Any, k: int, seed: int) -> Callable[[], np.ndarray]:
    """Return a function that labels the rows of a pandas DataFrame.

    ckmeans uses its defaults. Each baseline keeps the best of N_INIT runs.
    """
    numeric_columns = list(table.select_dtypes("number"))
    text_columns = [name for name in table if name not in numeric_columns]
    if library == CKMEANS:
        import ckmeans

        return lambda: ckmeans.KMeans(k, random_state=seed).fit(table).labels_

    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

    if library == ONE_HOT_PIPELINE:
        encoder = make_column_transformer((StandardScaler(), numeric_columns), (OneHotEncoder(), text_columns))
        return lambda: KMeans(k, n_init=N_INIT, random_state=seed).fit(encoder.fit_transform(table)).labels_

    from joblib import parallel_config
    from kmodes.kmodes import KModes
    from kmodes.kprototypes import KPrototypes

    parallel_config("multiprocessing")  # the default backend's idle workers would block this process's exit
    params = {"n_init": N_INIT, "random_state": seed, "n_jobs": -1}
    if not numeric_columns:
        return lambda: KModes(k, **params).fit(table).labels_

    def fit_kprototypes() -> np.ndarray:
        rows = np.hstack([scale(table[numeric_columns]), table[text_columns].to_numpy(object)])
        categorical_indices = list(range(len(numeric_columns), rows.shape[1]))
        return KPrototypes(k, **params).fit(rows, categorical=categorical_indices).labels_

    return fit_kprototypes
