"""Data sets that expose rounding errors in k-means.

They are generated from raw random bits with IEEE arithmetic only, so they are identical on every platform.
"""

import numpy as np


class PortableRandom:
    """A random generator whose output does not depend on the platform or the NumPy version."""

    def __init__(self, seed):
        self.bit_generator = np.random.PCG64(seed)

    def uniform(self, *shape):
        return (self.bit_generator.random_raw(shape) >> np.uint64(11)) * 2.0**-53

    def integers(self, upper_bound, *shape):
        return (self.uniform(*shape) * upper_bound).astype(np.int64)

    def choice(self, *options):
        return options[self.integers(len(options), 1)[0]]

    def normal(self, *shape):
        """Return approximately standard normal values: a scaled sum of three uniform values."""
        return 2 * (self.uniform(*shape) + self.uniform(*shape) + self.uniform(*shape)) - 3


def make_blobs(rng, n, d):
    return 3 * rng.normal(6, d)[rng.integers(6, n)] + rng.normal(n, d)


def make_near_ties(rng, n, d):
    """Return an integer grid, perturbed by amounts that range from one float64 ulp to one int8 quantization step."""
    return rng.integers(3, n, d) + 1 + np.ldexp(rng.normal(n, d), -6 - rng.integers(48, n, 1).astype(np.int32))


def make_badly_scaled_columns(rng, n, d):
    return make_blobs(rng, n, d) * np.resize([1e9, 1e-9, 1], d)


def make_single_outlier(rng, n, d):
    X = make_blobs(rng, n, d).astype(np.float32)
    X.flat[rng.integers(X.size, 1)] = 1e36
    return X


def make_subnormals(rng, n, d):
    """Return subnormal values, except in column 0, which keeps the distances between rows from underflowing."""
    X = make_blobs(rng, n, d) * 1e-320
    X[:, 0] = rng.normal(n)
    X[0, 0] = 1
    X[1::7, 0] = 5e-324
    if n < 2:
        return X
    return np.where(X[:, :1] == 5e-324, X[1], X)


def make_duplicates(rng, n, d):
    return make_blobs(rng, 1 + n // 8, d)[rng.integers(1 + n // 8, n)]


def make_mostly_zeros(rng, n, d):
    """Return about 85% zeros, both +0 and −0."""
    return rng.normal(n, d) * (rng.uniform(n, d) < 0.15)


# The keys of DISTRIBUTIONS and WEIGHTINGS appear in known_answers.json, so they must not change.
DISTRIBUTIONS = {
    "blobs": make_blobs,
    "uniform": lambda rng, n, d: rng.uniform(n, d).astype(np.float32),
    "float32 near 1e6": lambda rng, n, d: (1e6 + make_blobs(rng, n, d)).astype(np.float32),
    "float64 near 1.7e12": lambda rng, n, d: 1.7e12 + make_blobs(rng, n, d),
    "integer grid": lambda rng, n, d: rng.integers(4, n, d),
    "bytes": lambda rng, n, d: rng.integers(256, n, d).astype(np.uint8),
    "near ties": make_near_ties,
    "columns 1e18 apart": make_badly_scaled_columns,
    "one 1e36 value": make_single_outlier,
    "heavy tails": lambda rng, n, d: rng.normal(n, d) / np.square(1 - rng.uniform(n, 1)),
    "subnormal values": make_subnormals,
    "float32 subnormals": lambda rng, n, d: (make_blobs(rng, n, d) * 1e-42).astype(np.float32),
    "around 1e98": lambda rng, n, d: make_blobs(rng, n, d) * 1e98,
    "around 1e-90": lambda rng, n, d: make_blobs(rng, n, d) * 1e-90,
    "two far groups": lambda rng, n, d: make_blobs(rng, n, d) + 1e7 * rng.integers(2, n, 1),
    "duplicates": make_duplicates,
    "mostly zeros": make_mostly_zeros,
}

WEIGHTINGS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: rng.integers(4, n) + (np.arange(n) == 0),
    "fractions": lambda rng, n: 1 - rng.uniform(n),
    "far apart": lambda rng, n: np.ldexp(1 + rng.uniform(n), rng.integers(60, n).astype(np.int32) - 30),
}


def make_rows(distribution, n, d, seed=0):
    return DISTRIBUTIONS[distribution](PortableRandom(seed), n, d)


def make_weights(weighting, n, seed=0):
    return WEIGHTINGS[weighting](PortableRandom(seed + 1), n)


def make_initial_centers(X, k, seed=0):
    """Sample k rows with replacement. Duplicate centers produce empty clusters."""
    return X[PortableRandom(seed + 2).integers(len(X), k)].astype(np.float64)


def add_categorical_columns(X, seed=0):
    """Append two columns of categorical codes: one correlated with column 0, and one of noise."""
    correlated_codes = X[:, 0].argsort(kind="stable").argsort() * 5 // len(X)
    return np.column_stack([X.astype(np.float64), correlated_codes, PortableRandom(seed + 3).integers(3, len(X))])
