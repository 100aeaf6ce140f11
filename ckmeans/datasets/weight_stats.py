"""Exact statistics of the sample weights."""

from __future__ import annotations

from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..utils.exact import round_to_float
from .dataset_stats import ExponentRange
from .row_source import RowSource
from .shard import Shard


class WeightStats(NamedTuple):
    n_rows: int  # of positive weight
    total: int  # exact
    sum_of_squares: int  # exact
    is_integer: bool  # whether every weight is an integer
    exponent_range: ExponentRange

    def merge(self, other: WeightStats) -> WeightStats:
        return WeightStats(
            self.n_rows + other.n_rows,
            self.total + other.total,
            self.sum_of_squares + other.sum_of_squares,
            self.is_integer and other.is_integer,
            self.exponent_range.merge(other.exponent_range),
        )

    @property
    def weight_per_observation(self) -> float:
        """Integer weights count copies of a row. Other weights count as Kish's effective sample size."""
        return 1.0 if self.is_integer else self.sum_of_squares / self.total

    @property
    def n_observations(self) -> float:
        return round_to_float(self.total) / self.weight_per_observation


def get_weight_quantum(total_weight: int) -> float:
    """Return a power of two, about 2^-52 × `total_weight`, whose multiples add exactly. It divides integer weights."""
    return ldexp(1, frexp(round_to_float(total_weight))[1] - 52)


def quantize_weights(weights: np.ndarray | None, quantum: float, rows: slice = slice(None)) -> np.ndarray | None:
    """Round the weights of `rows` up to multiples of `quantum`."""
    if weights is None:
        return None
    quantized = weights[rows] / quantum
    np.ceil(quantized, out=quantized)
    quantized *= quantum
    return quantized


def compute_weight_stats(dataset: RowSource) -> WeightStats:
    return dataset.map_reduce(WeightStats.merge, _compute_shard_weight_stats)


def _compute_shard_weight_stats(shard: Shard) -> WeightStats:
    weights = shard.weights
    total, exponent_range = shard.summarize_weights()
    if weights is None:
        return WeightStats(shard.table.n_rows, total, total, True, exponent_range)
    is_integer = np.array_equal(weights, np.floor(weights))
    n_rows = int(np.count_nonzero(weights))
    return WeightStats(n_rows, total, kernel.sum_exact(weights, weights), is_integer, exponent_range)
