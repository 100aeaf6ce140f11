"""The interface through which seeding and solvers access the rows: map over the shards, and reduce exactly."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Schema
from ..spaces.numeric import Space
from ..utils.exact import ExactSumArray, round_to_float
from .dataset_stats import DatasetStats
from .shard import Shard
from .shard_factory import get_shard_class

if TYPE_CHECKING:
    from .distinct_values import DistinctValues

Result = TypeVar("Result")


class Assignment(NamedTuple):
    cluster_sums: np.ndarray  # exact, and valid until the next operation on the dataset
    moved_weight: int  # exact
    n_moved: int


def add_elementwise(first: Any, second: Any) -> Any:
    return list(map(add, first, second))


class Dataset(ABC):
    """All rows of a fit. Subclasses define where the shards are. Use it in a `with` block, which frees them."""

    # Set by `set_space`.
    space: Space
    stats: DatasetStats
    sum_layout: kernel.SumLayout
    total_weight: float
    min_distinct_rows: int  # a lower bound on the number of distinct rows

    potentials: list[int]  # during seeding, the exact potential of each shard

    def __init__(
        self, schema: Schema, library: str | None, n_rows: int, thread_pool: ThreadPool, is_sparse: bool
    ) -> None:
        self.schema = schema
        self.library = library
        self.n_rows = n_rows
        self.thread_pool = thread_pool
        self.is_sparse = is_sparse  # if so, values, points and means are each a `CsrMatrix` in place of an array
        self.shard_class = get_shard_class(is_sparse)

    @abstractmethod
    def map_shards(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """Return ``function(shard, *args)`` for each shard, in row order."""

    @abstractmethod
    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        """Reduce the results of `map_shards` with `merge`, in any order. Each process merges before it transfers."""

    @abstractmethod
    def sample_rows(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and values of rows sampled in proportion to potential, one per number in [0, 1)."""

    @abstractmethod
    def get_labels(self, centers: kernel.Centers) -> Any:
        """Return the labels of the last assignment, which was to `centers`. The next one may overwrite them."""

    def get_local_shard(self) -> Shard | None:
        """Return the shard that holds all rows in this process, if there is one."""
        return None

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.thread_pool.__exit__(None, None, None)

    def accept_missing_values(self) -> None:
        """Apply ``schema.incomplete`` to the shards, once the columns that cannot make a row nonblank are excluded."""
        if self.schema.incomplete:
            self.map_shards(Shard.accept_missing_values, self.schema)

    def set_space(self, space: Space, n_clusters: int) -> None:
        """Validate every value, and read the rows as points of `space` from now on."""
        self.space = space
        self.stats = self.map_reduce(DatasetStats.merge, Shard.set_space, space, n_clusters)
        if self.is_sparse and not self.stats.total_weight:
            raise ValueError(
                "Every row of X is empty, apart from rows and columns of weight 0, so none has a direction for "
                'metric="cosine".'
            )
        self.sum_layout = self.stats.create_sum_layout()
        self.total_weight = round_to_float(self.stats.total_weight)
        self.min_distinct_rows = 0
        self._variance: float | None = None
        self._column_means: np.ndarray | None = None
        vars(self).pop("distinct_values", None)

    @cached_property
    def distinct_values(self) -> DistinctValues | None:
        """Those of a space with one numeric axis, or None if there are too many. The fits of a sweep share them."""
        from .distinct_values import collect_shard_values, merge_distinct_values

        return self.map_reduce(merge_distinct_values, collect_shard_values)

    def create_centers(self, points: np.ndarray) -> kernel.Centers:
        return self.space.create_centers_for(self.is_sparse, points, self.thread_pool)

    def get_column_means(self) -> np.ndarray:
        """Return the mean of the observed values on each numeric axis. The first call takes a pass over the rows."""
        if self._column_means is None:
            sums = self.map_reduce(add, Shard.sum_rows, self.sum_layout)
            (self._column_means,), _ = kernel.compute_means(self.sum_layout, sums, self.thread_pool)
        return self._column_means

    def fill_missing(self, rows: np.ndarray) -> np.ndarray:
        """Return values or points with the column's mean in place of each missing value."""
        if not self.schema.incomplete:
            return rows
        rows = rows.copy()
        numeric = rows[:, : self.stats.n_numeric]
        np.copyto(numeric, self.get_column_means(), where=np.isnan(numeric))
        return rows

    def embed_rows(self, values: np.ndarray) -> np.ndarray:
        """Convert the values of rows to points that can be centers."""
        return self.space.embed_values(self.fill_missing(values))

    def start_seeding(self) -> None:
        self.potentials = self.map_shards(Shard.start_seeding)

    def add_best_candidate(self, candidates: kernel.Centers) -> int:
        """Add the candidate with the largest gain as a center, and return its index. The lowest index wins a tie.

        The gain is the reduction in potential. It is computed exactly only where the bounds on it overlap.
        """
        lower_bounds, upper_bounds = self.map_reduce(add, Shard.bound_candidate_gains, candidates).tolist()
        max_lower_bound = max(lower_bounds)
        best = lower_bounds.index(max_lower_bound)
        overlapping = [index for index, bound in enumerate(upper_bounds) if bound >= max_lower_bound and index != best]
        if overlapping:
            best_gain = sum(self.map_shards(Shard.compute_gain, best))
            for index in overlapping:
                if upper_bounds[index] >= round_to_float(best_gain):
                    gain = sum(self.map_shards(Shard.compute_gain, index))
                    if gain > best_gain or (gain == best_gain and index < best):
                        best, best_gain = index, gain
        self.potentials = self.map_shards(Shard.add_candidate, best)
        return best

    def add_centers(self, centers: kernel.Centers) -> None:
        self.potentials = self.map_shards(Shard.add_centers, centers)

    def start_run(self, centers: kernel.Centers) -> None:
        self.map_shards(Shard.start_run, centers, self.sum_layout)

    def assign(self, centers: kernel.Centers) -> Assignment:
        return Assignment(*self.map_reduce(add_elementwise, Shard.assign, centers))

    def find_farthest_rows(self, centers: kernel.Centers, n_requested: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and values of up to `n_requested` distinct rows, farthest from their center first.

        Rows at equal distances are sorted by value.
        """
        from .row_order import merge_farthest_rows

        merge = partial(merge_farthest_rows, n_requested)
        distances, values = merge(self.map_reduce(merge, self.shard_class.find_farthest_rows, centers, n_requested))
        self.min_distinct_rows = max(self.min_distinct_rows, len(values))
        return distances, values

    def relocate_rows(
        self, centers: kernel.Centers, distances: np.ndarray, values: np.ndarray, target_clusters: np.ndarray
    ) -> np.ndarray:
        return self.map_reduce(add, self.shard_class.relocate_rows, centers, distances, values, target_clusters)

    def find_lp_centers(self, means: np.ndarray, previous: np.ndarray) -> np.ndarray:
        (points,) = self.map_shards(Shard.find_lp_centers, means, previous, self.space.p)
        return points

    def compute_cluster_losses(self, centers: kernel.Centers) -> ExactSumArray:
        """Return the exact loss of each cluster in the last assignment, which was to `centers`."""
        return self.map_reduce(add, Shard.compute_cluster_losses, centers)

    def compute_variance(self, cluster_sums: np.ndarray) -> float:
        """Return the weighted variance, averaged over the columns. `cluster_sums` may come from any assignment."""
        if self._variance is None:
            space = self.space.to_euclidean()
            means, weight_sums = kernel.compute_means(
                self.sum_layout, cluster_sums.sum(axis=0, keepdims=True), self.thread_pool
            )
            mean = space.compute_centers(means, weight_sums, self.thread_pool)
            centroid = space.create_centers_for(self.is_sparse, mean, self.thread_pool)
            scatter = round_to_float(sum(self.map_shards(Shard.compute_scatter, centroid)))
            self._variance = scatter / self.total_weight / (self.stats.n_numeric + self.stats.n_categorical)
        return self._variance

    def has_distinct_rows(self, count: int) -> bool:
        """Return whether at least `count` rows are distinct in the current space. This may start a new run."""
        if not self.stats.has_missing and self.map_reduce(max, Shard.starts_with_distinct_rows, count):
            self.min_distinct_rows = max(self.min_distinct_rows, count)
            return True
        zero_row = self.shard_class.create_zero_row(self.stats.n_numeric + self.stats.n_categorical)
        center = self.create_centers(self.space.embed_values(zero_row))
        self.start_run(center)
        self.assign(center)
        distances, _ = self.find_farthest_rows(center, count)
        return len(distances) == count
