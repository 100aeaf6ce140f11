"""A table of numeric and categorical columns with known groups, and its constructor in each data frame library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from helpers.adversarial_data import PortableRandom

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
JOBS = np.array(["baker", "clerk", "nurse", "pilot", "smith"])
TOWNS = np.array(["Ayr", "Ely", "Rye"])


def make_mixed_columns(n=300, seed=0, separation=2.0):
    """Return (a dict of column lists, group labels) for three groups.

    Adjacent group means differ by `separation` standard deviations.
    """
    rng = PortableRandom(seed)
    groups = rng.integers(3, n)
    columns = {
        "age": 40 + 5 * (separation * groups + rng.normal(n)),
        "job": JOBS[groups + rng.integers(3, n)],
        "pay": 3e4 + 2e3 * (separation * (groups == 1) + rng.normal(n)),
        "town": TOWNS[np.where(rng.uniform(n) < 0.7, groups, rng.integers(3, n))],
        "owner": rng.uniform(n) < 0.1 + 0.4 * groups,
    }
    return {name: values.tolist() for name, values in columns.items()}, groups


def make_mixed_frame(n=300, seed=0, separation=2.0):
    return pd.DataFrame(make_mixed_columns(n, seed, separation)[0])


def compute_scatter_terms(table, labels, weights=None, new_rows=None, new_labels=None):
    """Return each row's squared distance to its cluster's mean, in the scoring space that docs/tables.md specifies.

    With `new_rows`, return the distances of those rows to the same means.
    """
    weights = np.ones(len(table)) if weights is None else weights
    rows = pd.concat([table, table if new_rows is None else new_rows])
    numeric_names = list(table.select_dtypes("number"))
    residuals = table[numeric_names].to_numpy() - np.average(table[numeric_names], 0, weights)
    factors = np.pi / 2 * np.average(np.abs(residuals), 0, weights) ** 2 / np.average(residuals**2, 0, weights) ** 1.5
    one_hot = pd.get_dummies(rows.drop(columns=numeric_names).astype(str), dtype=float)
    points, new_points = np.split(np.hstack([rows[numeric_names] * factors, one_hot]), [len(table)])
    means = np.array([np.average(points[labels == j], 0, weights[labels == j]) for j in range(labels.max() + 1)])
    return ((new_points - means[labels if new_rows is None else new_labels]) ** 2).sum(axis=1)


def make_noise_column(n_levels, n, seed):
    """Return a text column that is independent of all other columns."""
    return [f"w{code}" for code in PortableRandom(1000 + seed).integers(n_levels, n)]
