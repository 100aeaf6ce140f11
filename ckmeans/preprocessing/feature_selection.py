"""Selects the categorical columns that are associated with another column. docs/tables.md gives the reasons."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._core import kernel
from ..datasets.contingency import sum_level_pairs
from ..datasets.group_means import compute_group_sums
from ..spaces.scaled import LevelMaps
from ..utils.exact import compute_rounded_sum, sum_in_order
from .levels import MAX_TABLE_ELEMENTS
from .scaling import ColumnStats

SIGNIFICANCE_THRESHOLD = 3.3  # of √χ² − √(degrees of freedom); under 1 in 50,000 independent pairs exceed it
MAX_TESTED_COLUMNS = 1024  # with more, testing all pairs takes longer than the fit
BASE_TABLE_ELEMENTS = 1 << 18  # allowed regardless of the number of observations
ELEMENTS_PER_MEAN = 4  # the memory of one exact sum, in count table elements
BLOCK_GROWTH = 4  # few columns are tested first, because one of them often selects most others
MAX_BLOCK_COLUMNS = 64
FIRST_BLOCK_COST = 500_000  # in additions, about the fixed cost of a block; so a small table takes only one
ELEMENT_COST = 10  # of testing one element of a count table
MIN_GINI = 2.0**-40


def iterate_batches(widths: np.ndarray, height: int, max_elements: int) -> Iterator[np.ndarray]:
    """Yield masks of consecutive columns whose count tables fit in memory together. A width of 0 skips a column."""
    batch_indices = np.where(widths > 0, np.cumsum(widths, dtype=np.int64) * height // max_elements, -1)
    return (batch_indices == batch_index for batch_index in np.unique(batch_indices[widths > 0]))


def is_significant(
    explained_fraction: np.ndarray,
    effective_rank: np.ndarray | float,
    n_levels: np.ndarray | int,
    n_observations: np.ndarray | float,
) -> np.ndarray:
    """`effective_rank` is that of the explained column, and `n_levels` that of the explaining column."""
    chi_squared = effective_rank * (n_observations - 1) * np.maximum(explained_fraction, 0)
    return np.sqrt(chi_squared) - np.sqrt(effective_rank * (n_levels - 1)) > SIGNIFICANCE_THRESHOLD


class AssociationTest:
    """Tests whether the levels of one column explain a significant fraction of the variance of another column.

    A column `index` is an index into `columns`, which are sorted by descending number of levels.
    """

    def __init__(self, column_stats: ColumnStats, level_maps: LevelMaps, level_counts: list[np.ndarray]) -> None:
        """`level_counts` are those of ``column_stats.rows``."""
        self.column_stats = column_stats
        self.n_observations = n = column_stats.weight_stats.n_observations
        self.max_elements = int(min(MAX_TABLE_ELEMENTS, BASE_TABLE_ELEMENTS + n / 2))  # within the fit's memory bound
        self.columns: list[tuple[int, np.ndarray]] = []
        for column, level_map in level_maps.items():
            # A merged level that does not occur has only rows of weight 0, so it may share any index.
            indices = np.maximum(np.cumsum(np.bincount(level_map, level_counts[column]) > 0) - 1, 0)
            if indices[-1] > 0:
                self.columns.append((column, indices[level_map]))
        self.columns.sort(key=lambda item: -item[1].max())
        self.proportions = [np.bincount(level_map, level_counts[column]) / n for column, level_map in self.columns]
        self.n_levels = np.array([len(proportions) for proportions in self.proportions], np.intp)
        self.square_sums = np.array([compute_rounded_sum(q * q) for q in self.proportions])
        cube_sums = np.array([compute_rounded_sum(q * q * q) for q in self.proportions])
        # The one-hot covariance matrix C has trace(C) = gini. Its eigenvalues differ, so the column has
        # trace(C)² / trace(C²) effective degrees of freedom (Satterthwaite).
        self.gini = np.maximum(1 - self.square_sums, MIN_GINI)
        squared_traces = np.maximum(self.square_sums - 2 * cube_sums + self.square_sums * self.square_sums, MIN_GINI**2)
        self.effective_ranks = np.clip(self.gini * self.gini / squared_traces, 1, self.n_levels - 1)

    def select_columns(self) -> set[int]:
        """Return the keys of the level maps of the columns that are associated with any other column."""
        is_selected = np.zeros(len(self.columns), bool)
        is_tested = np.zeros(len(self.columns), bool)  # against all other columns
        max_levels = self.n_levels.max(initial=0)
        column_cost = self.n_observations * len(self.columns) + ELEMENT_COST * self.n_levels.sum() * max_levels
        block_size = int(np.clip(FIRST_BLOCK_COST // (column_cost + 1), 1, MAX_BLOCK_COLUMNS))
        while len(pending := np.flatnonzero(~is_selected & ~is_tested)[:block_size]):
            heights = np.cumsum(self.n_levels[pending])
            block = pending[: max(1, np.count_nonzero(heights * heights <= self.max_elements))]
            for others, is_associated in self.test_pairs(block, ~is_tested):
                is_selected[block] |= is_associated.any(axis=1)
                is_selected[others] |= is_associated.any(axis=0)
            for index in block.tolist():
                is_selected[index] = is_selected[index] or self.explains_numeric_column(index)
            is_tested[block] = True
            block_size = min(block_size * BLOCK_GROWTH, MAX_BLOCK_COLUMNS)
        return {column for (column, _), selected in zip(self.columns, is_selected, strict=True) if selected}

    def explains_numeric_column(self, index: int) -> bool:
        stats = self.column_stats
        widths = np.full(stats.centered_space.n_numeric, ELEMENTS_PER_MEAN)
        for batch in iterate_batches(widths, self.n_levels[index], self.max_elements):
            space = stats.centered_space.select_axes(batch)
            layout, sums = compute_group_sums(stats.rows, stats.weight_stats, space, self.columns[index])
            means, weight_sums = kernel.compute_means(layout, sums, stats.rows.thread_pool)
            proportions = self.proportions[index][:, None]
            n_observations = np.array(self.n_observations)
            if layout.has_missing:  # each column is tested on the rows that have it
                weights = kernel.compute_observed_weights(layout, sums)
                is_complete = (weights == weight_sums).all(axis=0)
                totals = np.maximum(sum_in_order(weights, axis=0), np.finfo(float).tiny)
                proportions = np.where(is_complete, proportions, weights / totals)
                n_observations = np.where(
                    is_complete, n_observations, totals / stats.weight_stats.weight_per_observation
                )
            deviations = means - sum_in_order(proportions * means, axis=0)
            between_variances = sum_in_order(proportions * deviations * deviations, axis=0)
            explained_fraction = between_variances / stats.variances[batch]
            if is_significant(explained_fraction, 1, self.n_levels[index], np.maximum(n_observations, 1)).any():
                return True
        return False

    def test_pairs(self, block: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches of the `candidates`, each with a [block, batch] mask of the pairs that are associated."""
        rows, weight_stats = self.column_stats.rows, self.column_stats.weight_stats
        n_levels = self.n_levels
        widths = np.where(candidates & (n_levels * n_levels[block].max() <= self.max_elements), n_levels, 0)
        for batch in iterate_batches(widths, n_levels[block].sum(), self.max_elements):
            others = np.flatnonzero(batch)
            left, right = (dict(self.columns[index] for index in indices) for indices in (block, others))
            joint = sum_level_pairs(rows, weight_stats, left, right)
            joint /= weight_stats.n_observations * weight_stats.weight_per_observation
            joint *= joint
            is_associated = self.test_explained(joint, block, others) | self.test_explained(joint.T, others, block).T
            yield others, is_associated & (block[:, None] != others)

    def test_explained(self, joint_squares: np.ndarray, explaining: np.ndarray, explained: np.ndarray) -> np.ndarray:
        """Test Goodman and Kruskal's τ of each pair. The rows of `joint_squares` are the levels of `explaining`."""
        row_columns = np.repeat(np.arange(len(explaining)), self.n_levels[explaining])
        column_columns = np.repeat(np.arange(len(explained)), self.n_levels[explained])
        pair_indices = row_columns[:, None] * len(explained) + column_columns
        terms = joint_squares / np.concatenate([self.proportions[index] for index in explaining])[:, None]
        sums = np.bincount(pair_indices.ravel(), terms.ravel()).reshape(len(explaining), len(explained))
        tau = (sums - self.square_sums[explained]) / self.gini[explained]
        return is_significant(
            tau, self.effective_ranks[explained], self.n_levels[explaining, None], self.n_observations
        )
