"""The statistics from the validation pass, which determine the layout of the exact cluster sums."""

from __future__ import annotations

from math import frexp
from typing import NamedTuple

from .._core import kernel


class ExponentRange(NamedTuple):
    """Describes values that are at most `max_magnitude` in magnitude and are multiples of 2^`min_exponent`."""

    max_magnitude: float
    min_exponent: int

    @property
    def max_exponent(self) -> int:
        return frexp(self.max_magnitude)[1]

    def merge(self, other: ExponentRange) -> ExponentRange:
        return ExponentRange(max(self.max_magnitude, other.max_magnitude), min(self.min_exponent, other.min_exponent))


class DatasetStats(NamedTuple):
    n_rows: int
    total_weight: int  # exact
    value_range: ExponentRange
    weight_range: ExponentRange
    n_numeric: int
    n_categorical: int
    n_levels: int
    has_missing: bool = False  # whether a shard's values can be NaN

    def merge(self, other: DatasetStats) -> DatasetStats:
        return self._replace(
            n_rows=self.n_rows + other.n_rows,
            total_weight=self.total_weight + other.total_weight,
            value_range=self.value_range.merge(other.value_range),
            weight_range=self.weight_range.merge(other.weight_range),
            has_missing=self.has_missing or other.has_missing,
        )

    def create_sum_layout(self) -> kernel.SumLayout:
        values, weights = self.value_range, self.weight_range
        product_exponents = (values.max_exponent + weights.max_exponent, values.min_exponent + weights.min_exponent)
        weight_exponents = (weights.max_exponent, weights.min_exponent)
        return kernel.SumLayout(
            self.n_rows, self.n_numeric, self.n_levels, product_exponents, weight_exponents, self.has_missing
        )
