"""Generated workloads that are hard for sampling and quantization: heavy tails, rare far clusters, sorted rows."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

N_RARE_CLUSTERS = 12


def _sample_rare_clusters(rng: Generator, n: int, d: int) -> np.ndarray:
    """Standard normal rows, with groups of 3 to 39 equal rows at 30 to 3,000 times that scale."""
    X = rng.standard_normal((n, d))
    for _ in range(N_RARE_CLUSTERS):
        center = rng.standard_normal(d) * 10 ** rng.uniform(1.5, 3.5) + rng.standard_normal(d)
        X[rng.choice(n, rng.integers(3, 40))] = center
    return X


def _sample_sorted_mixture(rng: Generator, n: int, d: int, n_components: int, center_scale: float) -> np.ndarray:
    """Gaussian components with Pareto-distributed sizes and unequal variances. Rows are sorted by component."""
    sizes = rng.pareto(1.0, n_components) + 0.02
    labels = np.sort(rng.choice(n_components, n, p=sizes / sizes.sum()))
    centers = center_scale * rng.standard_normal((n_components, d))
    deviations = rng.uniform(0.3, 2, (n_components, 1))
    return centers[labels] + deviations[labels] * rng.standard_normal((n, d))


def _sample_low_rank(rng: Generator, n: int, d: int, rank: int) -> np.ndarray:
    return rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d)) + 0.3 * rng.standard_normal((n, d))


# name: (function that returns X, k)
WORKLOADS: dict[str, tuple[Callable[[Generator], np.ndarray], int]] = {
    "lognormal": (lambda rng: rng.lognormal(sigma=1.5, size=(200_000, 12)), 200),
    "cauchy": (lambda rng: rng.standard_cauchy((100_000, 5)), 50),
    "student-t": (lambda rng: rng.standard_t(3, (50_000, 96)), 300),
    "rare-clusters": (lambda rng: _sample_rare_clusters(rng, 300_000, 16), 30),
    "sorted/150": (lambda rng: _sample_sorted_mixture(rng, 200_000, 24, 150, 2), 150),
    "sorted/60": (lambda rng: _sample_sorted_mixture(rng, 40_000, 256, 60, 0.5), 60),
    "sorted/2": (lambda rng: _sample_sorted_mixture(rng, 500_000, 20, 5, 1), 2),
    "low-rank": (lambda rng: _sample_low_rank(rng, 100_000, 128, 10), 500),
    "two-scales": (lambda rng: rng.standard_normal((50_000, 10)) + 1e6 * (rng.random((50_000, 1)) < 0.4), 40),
    "outlier": (lambda rng: np.vstack([rng.standard_normal((20_000, 4)), [1e60, 0, 0, 0]]), 20),
    "uint8": (lambda rng: rng.integers(256, size=(60_000, 200), dtype=np.uint8), 64),
}


def generate_workload(name: str, seed: int) -> tuple[np.ndarray, int]:
    """Return (X, k)."""
    sample_rows, k = WORKLOADS[name]
    return sample_rows(np.random.default_rng([seed, *name.encode()])), k
