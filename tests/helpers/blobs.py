"""Well-separated clusters with known labels, as an array or as a data frame with a categorical column."""

import numpy as np
import pandas as pd


def make_blobs(k, n=600, d=3, seed=0):
    """Return (X, true_labels). The centers lie on a grid, at least 20 standard deviations apart."""
    rng = np.random.default_rng(seed)
    grid_size = int(np.ceil(k ** (1 / d))) + 1
    centers = 20.0 * np.transpose(np.unravel_index(rng.choice(grid_size**d, k, replace=False), (grid_size,) * d))
    labels = rng.permutation(n) % k
    return centers[labels] + rng.standard_normal((n, d)), labels


def make_mixed_blobs(k, n=600, seed=0):
    """Return (frame, true_labels). The categorical column "kind" matches the label in about 90% of the rows."""
    X, labels = make_blobs(k, n, 2, seed)
    rng = np.random.default_rng(seed + 1)
    codes = np.where(rng.random(n) < 0.9, labels, rng.integers(k, size=n))
    return pd.DataFrame({"x": X[:, 0], "kind": [f"kind {code}" for code in codes], "y": X[:, 1]}), labels


def is_same_partition(labels_a, labels_b):
    """Return whether two labelings are equal up to a permutation of the labels."""
    return len(set(zip(labels_a, labels_b, strict=True))) == len(set(labels_a)) == len(set(labels_b))
