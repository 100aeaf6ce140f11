"""Removes values from test data."""

import numpy as np

from helpers.adversarial_data import PortableRandom


def remove_values(X, fraction, seed=0):
    """Return a float copy of X in which about `fraction` of the values are NaN, of either sign. Row 0 is complete."""
    rng = PortableRandom(seed + 4)
    X = X.astype(np.promote_types(X.dtype, np.float32))
    is_missing = rng.uniform(*X.shape) < fraction
    is_missing[0] = False
    X[is_missing] = np.copysign(np.nan, rng.normal(int(is_missing.sum())))
    return X
