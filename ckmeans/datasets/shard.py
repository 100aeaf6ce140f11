"""A shard: consecutive rows in one process, and the operations that a dataset maps over them.

Every result can be pickled, and merges exactly with those of other shards. It depends only on the rows and on the
operations since `set_space`, so a lost shard can be rebuilt by replaying them.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Schema, Table
from ..spaces.numeric import Space
from ..utils.exact import FIXED_POINT_ONE, ExactSumArray
from . import assigners, heuristics
from .dataset_stats import DatasetStats, ExponentRange
from .missing_values import NO_ROWS, MissingValueScanner, exclude_rows, get_unignored_columns

MAX_ROWS = 2**31 - 1
LEADING_ROWS_FACTOR = 32


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"The data has {n_rows:,} rows, and the limit is {MAX_ROWS:,}. Pass it as a Dask array.")


class Shard:
    """A table and its sample weights. `first_row` is the index of its first row in the dataset.

    A blank row has no distance to any center. It has the weight 0 in `weights`, and the label −1 in `get_labels`.
    """

    reader: kernel.RowReader
    packed_rows: kernel.PackedRows
    labeling: kernel.IncrementalLabeling
    assigner: kernel.Assigner
    seeding_state: kernel.SeedingState
    blank_rows: np.ndarray = NO_ROWS  # in the current space, or before the first in the schema's columns
    strata: np.ndarray | None = None  # between the two passes that draw the sample of the local search

    def __init__(self, table: Table, weights: np.ndarray | None, thread_pool: ThreadPool, first_row: int = 0) -> None:
        check_row_count(table.n_rows)
        self.table = table
        self.weights = self.base_weights = weights  # `base_weights` stay as given
        self.thread_pool = thread_pool
        self.first_row = first_row

    @staticmethod
    def create_zero_row(n_values: int) -> Any:
        return np.zeros((1, n_values))

    @cached_property
    def scanner(self) -> MissingValueScanner:
        return MissingValueScanner(self.table, self.base_weights, self.thread_pool)

    def accept_missing_values(self, schema: Schema) -> None:
        """Read NaN as a missing value, and exclude the rows that are blank in all columns that `schema` reads."""
        numeric_mask, categorical_columns = get_unignored_columns(schema)
        self.table.has_missing = bool(self.scanner.scan_columns(numeric_mask).is_incomplete.any())
        self.set_blank_rows(self.scanner.find_blank_rows(numeric_mask, categorical_columns))

    def set_blank_rows(self, row_indices: np.ndarray) -> None:
        """Call it before the reader is created."""
        if not np.array_equal(row_indices, self.blank_rows):
            self.blank_rows = row_indices
            self.weights = exclude_rows(self.base_weights, self.table.n_rows, row_indices)

    def get_labels(self) -> np.ndarray:
        """Return the labels of the last assignment. In `labeling`, a blank row has the label of some cluster."""
        labels = self.labeling.labels
        if len(self.blank_rows):
            labels = labels.copy()
            labels[self.blank_rows] = -1
        return labels

    def set_space(self, space: Space, n_clusters: int) -> DatasetStats:
        """Validate and pack the rows as points of `space`. `n_clusters` only affects the choice of filters."""
        self._release_state("assigner", "labeling", "seeding_state", "packed_rows")
        self.n_clusters = n_clusters
        if self.table.may_have_blank_rows:
            self.set_blank_rows(self.scanner.find_rows_without_distance(space))
        self.reader = reader = space.create_reader(self.table, self.weights)
        value_range = self._pack_rows(space)
        if value_range is None:
            space.raise_invalid_row(self.table, self.first_row)
        total_weight, weight_range = self.summarize_weights()
        self.max_weight = weight_range.max_magnitude
        self.max_magnitude = value_range[0]
        return DatasetStats(
            reader.n_rows,
            total_weight,
            ExponentRange(*value_range),
            weight_range,
            reader.n_numeric,
            reader.n_categorical,
            reader.n_levels,
            reader.has_missing,
        )

    def summarize_weights(self) -> tuple[int, ExponentRange]:
        """Return the exact sum and the exponent range of the weights."""
        if self.weights is None:
            return self.table.n_rows * FIXED_POINT_ONE, ExponentRange(1.0, 0)
        return kernel.sum_exact(self.weights), ExponentRange(*kernel.compute_value_range(self.weights))

    def end_run(self) -> None:
        """Free the state of seeding and of the last run."""
        self._release_state("assigner", "labeling", "seeding_state")

    def compute_spare_bytes(self) -> float:
        """Return what the memory bound leaves beside the packed rows, after `end_run`."""
        row_bytes = heuristics.compute_row_budget(self.table) - self.packed_rows.cached_bytes_per_row
        return (row_bytes + heuristics.RELEASED_SEEDING_BYTES) * self.table.n_rows

    def repack_rows(self, encoding: kernel.Encoding, p: float, use_cache: bool = True) -> None:
        """Replace the packed rows, after `end_run`. They are cached if `use_cache` is true and memory allows."""
        self._release_state("packed_rows")
        self._create_packed_rows(encoding, p, use_cache)
        if self.packed_rows.cached_bytes_per_row:
            kernel.validate_and_pack_rows(self.packed_rows, np.inf, self.thread_pool)  # fills the cache

    def start_seeding(self) -> int:
        """Discard all centers, and return the potential.

        A row's potential is its weight until there is a center, and then weight × distance^p to the nearest center.
        """
        self.end_run()
        cache_format = self._choose_cache_format()
        self.seeding_state = kernel.SeedingState(self.packed_rows, self.max_weight, cache_format, self.thread_pool)
        return self.seeding_state.compute_potential()

    def sample_rows(self, total_potential: int, prefix_sum: int, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and values of the rows where the cumulative potential reaches `uniforms` × its total.

        `prefix_sum` is the potential of all earlier shards.
        """
        return self.seeding_state.sample_rows(uniforms, prefix_sum, total_potential, self.first_row)

    def bound_candidate_gains(self, candidates: kernel.Centers) -> np.ndarray:
        """Return lower bounds (row 0) and upper bounds (row 1) on each candidate's reduction in potential."""
        return self.seeding_state.bound_candidate_gains(candidates)

    def compute_gain(self, candidate_index: int) -> int:
        """Return the exact reduction in potential for a candidate of the last `bound_candidate_gains`."""
        return self.seeding_state.compute_gain(candidate_index)

    def add_candidate(self, candidate_index: int) -> int:
        """Add a candidate of the last `bound_candidate_gains` as a center, and return the remaining potential."""
        return self.seeding_state.add_candidate(candidate_index)

    def add_centers(self, centers: kernel.Centers) -> int:
        """Add any number of centers, and return the remaining potential."""
        labels = None if centers.k == 1 else assigners.find_nearest_centers(self.packed_rows, centers, self.thread_pool)
        return self.seeding_state.add_centers(centers, labels)

    def start_run(self, centers: kernel.Centers, sum_layout: kernel.SumLayout) -> None:
        """Discard all labels and bounds. Every assignment of the new run must have ``centers.k`` centers."""
        self.end_run()
        self._create_assigner(centers, sum_layout)

    def _create_assigner(self, centers: kernel.Centers, sum_layout: kernel.SumLayout) -> None:
        encoding = heuristics.choose_fit_encoding(self.reader, centers.p, centers.k, centers)
        if encoding != self.packed_rows.encoding and centers.k > 1:
            self.repack_rows(encoding, centers.p)
        self.start_labeling(centers, sum_layout)
        self.assigner = assigners.create_assigner(
            self.packed_rows, centers, self.labeling, self.table, self.thread_pool
        )

    def start_labeling(self, centers: kernel.Centers, sum_layout: kernel.SumLayout) -> None:
        """Start a run that has no assigner yet."""
        self.end_run()
        track_changes = centers.p != 2  # for `find_lp_centers`
        self.labeling = kernel.IncrementalLabeling(self.reader, sum_layout, centers.k, track_changes, self.thread_pool)
        self.lp_centers: np.ndarray | None = None

    def assign(self, centers: kernel.Centers) -> tuple[np.ndarray, int, int]:
        """Label each row with its nearest center, and return the fields of `Assignment`."""
        self.assigner.assign(centers)
        moved_weight, n_moved = self.labeling.finish_assignment()
        return self.labeling.sums.accumulators, moved_weight, n_moved

    def starts_with_distinct_rows(self, count: int) -> bool:
        """Return whether `count` of the first rows are distinct, which usually saves a pass over all rows."""
        indices = np.arange(min(self.table.n_rows, LEADING_ROWS_FACTOR * count), dtype=np.int32)
        if self.weights is not None:
            indices = indices[self.weights[indices] > 0]
        distinct_rows = kernel.DistinctRows(self.reader, count - 1, self.thread_pool)
        return not distinct_rows.add_rows(indices, np.ones(len(indices)))

    def find_farthest_rows(self, centers: kernel.Centers, n_requested: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and the values of rows that include the `n_requested` farthest distinct rows."""
        distances, row_indices = kernel.find_farthest_rows(
            self.reader, centers, self.labeling.labels, n_requested, self.thread_pool
        )
        return np.array(distances, np.float64), self.reader.gather_rows(np.array(row_indices, np.int32))

    def relocate_rows(
        self, centers: kernel.Centers, distances: np.ndarray, values: np.ndarray, target_clusters: np.ndarray
    ) -> np.ndarray:
        """Move all rows equal to ``values[i]`` to ``target_clusters[i]``, and return the cluster sums."""
        kernel.relocate_rows(self.assigner, centers, distances, values, target_clusters)
        return self.labeling.sums.accumulators

    def find_lp_centers(self, means: np.ndarray, previous: np.ndarray, p: float) -> np.ndarray:
        """Return the loss minimizers for p ≠ 2. This result cannot be merged, so the shard must hold all rows."""
        is_changed = self.labeling.pop_changed_clusters()
        last_result = self.lp_centers
        self.lp_centers = points = np.where(
            is_changed[:, None], means, previous if last_result is None else last_result
        )
        kernel.update_lp_centers(
            self.reader, self.labeling.labels, is_changed, points, p, self.thread_pool, last_result
        )
        return points

    def compute_cluster_losses(self, centers: kernel.Centers) -> ExactSumArray:
        return ExactSumArray(
            kernel.compute_cluster_losses(self.reader, centers, self.labeling.labels, self.thread_pool)
        )

    def sum_rows(self, sum_layout: kernel.SumLayout) -> np.ndarray:
        return kernel.sum_rows(self.reader, sum_layout, self.thread_pool)

    def sum_groups(self, labels: np.ndarray, k: int, sum_layout: kernel.SumLayout) -> np.ndarray:
        """Return the exact sums of the rows with each of the `labels`, from 0 to k − 1."""
        return kernel.compute_group_sums(self.reader, labels, k, 0, sum_layout, self.thread_pool)

    def compute_scatter(self, center: kernel.Centers) -> int:
        """Return the exact loss of all rows to one center."""
        return kernel.compute_loss(self.reader, center, None, self.thread_pool)

    def _pack_rows(self, space: Space) -> tuple[float, int] | None:
        """Create the packed rows. Return the range of the values, or None if one is invalid."""
        self._create_packed_rows(heuristics.choose_fit_encoding(self.reader, space.p, self.n_clusters), space.p)
        return kernel.validate_and_pack_rows(self.packed_rows, space.max_magnitude, self.thread_pool)

    def _choose_cache_format(self) -> kernel.CacheFormat:
        return heuristics.choose_cache_format(self.packed_rows, self.n_clusters, self.table)

    def _create_packed_rows(self, encoding: kernel.Encoding, p: float, use_cache: bool = True) -> None:
        use_cache = use_cache and heuristics.should_cache_packed_rows(self.reader, encoding, self.table)
        self.packed_rows = kernel.PackedRows(self.reader, encoding, p, use_cache)

    def _release_state(self, *attribute_names: str) -> None:
        """Free state before its replacement is allocated, so that peak memory never includes both."""
        for name in attribute_names:
            vars(self).pop(name, None)
