"""Every public call that takes data, and every variant of a fit, to parametrize tests of common guarantees."""

import numpy as np
import pandas as pd

from ckmeans import KMeans, MiniBatchKMeans, MinkovDM, kmeans_plusplus, minkowski, sweep
from helpers import adversarial_data

INITS = ["auto", "k-means++", "random", "k-means||"]

# Each value is (whether the table has categorical columns, KMeans parameters).
FIT_VARIANTS = {
    "default": (False, {}),
    "p=1": (False, {"p": 1}),
    "p=3": (False, {"p": 3}),
    "cosine": (False, {"metric": "cosine"}),
    "scaled": (False, {"scale": True}),
    "refined": (False, {"refine": True}),
    "mixed": (True, {"n_init": 2}),
    "mixed, unscaled": (True, {"n_init": 2, "scale": False}),
    "mixed, p=1": (True, {"n_init": 2, "p": 1}),
}


def make_variant_inputs(variant, X):
    """Return (X, KMeans parameters) for a key of FIT_VARIANTS.

    The mixed variants append two text columns: "correlated", which depends on column 0, and "noise".
    """
    has_categorical, parameters = FIT_VARIANTS[variant]
    if has_categorical:
        correlated, noise = np.array(list("abcde"))[adversarial_data.add_categorical_columns(X)[:, -2:].astype(int).T]
        X = pd.DataFrame(X).add_prefix("x").assign(correlated=correlated, noise=noise)
    return X, parameters


def take_rows(X, row_indices):
    return X.iloc[row_indices] if isinstance(X, pd.DataFrame) else X[row_indices]


def make_group_labels(X):
    return np.arange(len(X)) % 2


# Arguments: X is the input under test, and X_valid is valid data of the same shape for any preceding fit.
WEIGHTED_CALLS = {
    "fit": lambda X, X_valid, weights=None: KMeans(2).fit(X, sample_weight=weights),
    "fit_predict": lambda X, X_valid, weights=None: KMeans(2).fit_predict(X, sample_weight=weights),
    "fit_transform": lambda X, X_valid, weights=None: KMeans(2).fit_transform(X, sample_weight=weights),
    "partial_fit": lambda X, X_valid, weights=None: (
        MiniBatchKMeans(2).partial_fit(X_valid).partial_fit(X, None, weights)
    ),
    "steps": lambda X, X_valid, weights=None: list(KMeans(2).steps(X, sample_weight=weights)),
    "score": lambda X, X_valid, weights=None: KMeans(2).fit(X_valid).score(X, sample_weight=weights),
    "kmeans_plusplus": lambda X, X_valid, weights=None: kmeans_plusplus(X, 2, sample_weight=weights),
    "sweep": lambda X, X_valid, weights=None: sweep(X, [2, 3], sample_weight=weights),
}
CALLS = WEIGHTED_CALLS | {
    "predict": lambda X, X_valid: KMeans(2).fit(X_valid).predict(X),
    "transform": lambda X, X_valid: KMeans(2).fit(X_valid).transform(X),
    "find_nearest_centers": lambda X, X_valid: KMeans(2).fit(X_valid).find_nearest_centers(X, 2),
    "init": lambda X, X_valid: KMeans(len(X_valid), init=X).fit(X_valid),
    "from_centers": lambda X, X_valid: KMeans.from_centers(X),
    "cluster_centers_": lambda X, X_valid: setattr(KMeans(2).fit(X_valid), "cluster_centers_", X),
    "minkowski": lambda X, X_valid: minkowski(X),
    "minkowski's Y": lambda X, X_valid: minkowski(X_valid, X),
    "MinkovDM.fit": lambda X, X_valid: MinkovDM().fit(X, make_group_labels(X_valid)),
    "MinkovDM.pairwise": lambda X, X_valid: MinkovDM().fit(X_valid, make_group_labels(X_valid)).pairwise(X_valid, X),
    "MinkovDM.transform": lambda X, X_valid: MinkovDM().fit(X_valid, make_group_labels(X_valid)).transform(X),
}
