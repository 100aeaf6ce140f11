"""Randomly generated problems, on which no heuristic was tuned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

DISTRIBUTIONS = [
    "separated",
    "no structure",
    "heavy-tailed",
    "unscaled columns",
    "far from the origin",
    "many duplicates",
]
DTYPE_PROBABILITIES = {"float32": 0.4, "float64": 0.4, "int32": 0.1, "uint8": 0.1}
LAYOUT_PROBABILITIES = {"C": 0.6, "Fortran": 0.2, "strided": 0.2}
WEIGHTED_PROBABILITY = 0.25
MAX_VALUES = 2e7
PAIR_OVERHEAD = 40  # a baseline's fixed cost per (row, center) pair, in units of the cost of one column


@dataclass(frozen=True)
class Problem:
    seed: int
    index: int
    n: int
    d: int
    k: int
    dtype: str
    layout: str
    is_weighted: bool
    distribution: str

    @property
    def name(self) -> str:
        return f"{self.seed}/{self.index}"

    def __str__(self) -> str:
        text = f"{self.n}×{self.d}, k={self.k}, {self.dtype}, {self.layout}, {self.distribution}"
        return f"{text}, weighted" if self.is_weighted else text

    def generate_data(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return (X, sample weights or None)."""
        rng = np.random.default_rng([self.seed, self.index, 1])
        X = self._sample_values(rng)
        if self.dtype == "uint8":
            X = (X - X.min()) * (255 / np.ptp(X))
        elif self.dtype == "int32":
            X = np.clip(X * 100, -2e9, 2e9)
        weights = rng.uniform(0.1, 2, self.n) if self.is_weighted else None
        return convert_layout(X.astype(self.dtype), self.layout), weights

    def _sample_values(self, rng: np.random.Generator) -> np.ndarray:
        if self.distribution == "no structure":
            return rng.random((self.n, self.d))
        n_distinct = max(4 * self.k, self.n // 50) if self.distribution == "many duplicates" else self.n
        X = rng.standard_normal((n_distinct, self.d))
        if self.distribution == "heavy-tailed":
            return X / np.sqrt(rng.chisquare(2, (n_distinct, 1)) / 2)  # Student's t
        center_scale = 10 * self.k ** (1 / self.d) if self.distribution == "separated" else 2
        X += (center_scale * rng.standard_normal((self.k, self.d)))[rng.integers(self.k, size=n_distinct)]
        if self.distribution == "unscaled columns":
            X *= 10 ** rng.uniform(-3, 3, self.d)
        elif self.distribution == "far from the origin":
            X += 1e9 if self.dtype == "float64" else 1e4
        elif self.distribution == "many duplicates":
            X = X[rng.integers(n_distinct, size=self.n)]
        return X


def convert_layout(X: np.ndarray, layout: str) -> np.ndarray:
    """Return the values of X in C or Fortran order, or as every second column of a wider array."""
    if layout == "strided":
        return np.repeat(X, 2, axis=1)[:, ::2]
    return np.asfortranarray(X) if layout == "Fortran" else X


def sample_problems(seed: int, n_problems: int, max_cost: float) -> Iterator[Problem]:
    """k, n and d are log-uniform; n and d are resampled until n × k × (d + PAIR_OVERHEAD) <= `max_cost`."""
    max_k = min(10_000, (max_cost / 2 / (10 + PAIR_OVERHEAD)) ** 0.5)  # n = 2 × k and d = 10 stay within max_cost
    for index in range(n_problems):
        rng = np.random.default_rng([seed, index])
        k = _sample_log_uniform(rng, 2, max_k)
        while True:
            n = _sample_log_uniform(rng, 1e3, 1e7)
            d = _sample_log_uniform(rng, 1, 2000)
            if 2 * k <= n and n * d <= MAX_VALUES and n * k * (d + PAIR_OVERHEAD) <= max_cost:
                break
        dtype = _sample_key(rng, DTYPE_PROBABILITIES)
        layout = _sample_key(rng, LAYOUT_PROBABILITIES)
        is_weighted = rng.random() < WEIGHTED_PROBABILITY
        yield Problem(seed, index, n, d, k, dtype, layout, is_weighted, DISTRIBUTIONS[index % len(DISTRIBUTIONS)])


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return int(low * ((high + 1) / low) ** rng.random())


def _sample_key(rng: np.random.Generator, probabilities: dict[str, float]) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def make_hashed_documents(n_rows: int, n_columns: int, row_length: int, n_terms: int) -> Any:
    """Return a CSR matrix of terms with Zipf-like frequencies, each in a random column."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    terms = (n_terms * rng.random(n_rows * row_length, np.float32) ** 3).astype(np.int32)
    columns = rng.integers(n_columns, size=n_terms, dtype=np.int32)[terms]
    offsets = np.arange(0, len(columns) + 1, row_length, dtype=np.int32)
    matrix = scipy.sparse.csr_array((rng.random(len(columns)), columns, offsets), (n_rows, n_columns))
    matrix.sum_duplicates()
    return matrix
