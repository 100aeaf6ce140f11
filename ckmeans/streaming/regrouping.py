"""Moves groups of rows between clusters by the local search, without the sampling and preprocessing of a refit."""

from __future__ import annotations

from dataclasses import dataclass
from math import frexp, ldexp

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.assigners import predict_labels
from ..seeding.local_search import is_precise, iterate_encodings
from ..seeding.search_scale import ORIGIN_SAMPLE_ROWS, choose_point_scale
from ..seeding.search_schedule import DEFAULT_EFFORT, Effort, SearchSchedule
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .numbering import match_clusters
from .sub_clusters import Groups
from .triggers import compute_total

# Suite: mini_batch.
MIN_DECREASE = 1e-3  # relative to the loss between the sub-clusters; a round that gains less is the last
# Of a split's gain to a merge's cost, in each round. The cost is overestimated, since whole sub-clusters move at first.
MIN_GAIN_RATIOS = (0.45, 0.5, 0.6, 0.7, 0.8, 1.0, 1.0, 1.0)
MIN_SPLIT_GAIN = 0.05  # relative to the mean loss of a cluster
SUB_CLUSTER_EFFORT = DEFAULT_EFFORT._replace(max_trials=8, trials_per_cluster=1, trial_cycles=4e5)
ROW_EFFORT = SUB_CLUSTER_EFFORT._replace(max_trials=4, trial_cycles=4e6)  # the merge that follows cannot be undone
MAX_DEVIATION_RATIO = 2.0**20  # of an unclipped coordinate to the median deviation of a group


class ShortSchedule(SearchSchedule):
    """For sub-clusters. It omits the scans of all centers, since the next search starts with one."""

    def improve(self, has_all_rows: bool) -> np.ndarray:
        search, decrease = self.search, self.first_decrease
        for min_gain_ratio in MIN_GAIN_RATIOS:
            self._report_step()
            if search.split_and_merge(min_gain_ratio, MIN_SPLIT_GAIN * search.loss / self.k):
                search.update_neighbors()
            elif decrease <= MIN_DECREASE * search.loss:
                break
            decrease = search.scan_neighbors()
        self._run_trials(use_all_centers=False)
        return search.get_points()


@dataclass
class Regrouping:
    """A search whose clusters keep the numbers of `old_points`, which have `old_weights`."""

    old_points: np.ndarray
    old_weights: np.ndarray
    schedule_class: type[SearchSchedule]
    effort: Effort
    rng: RandomStream
    progress: ProgressReporter
    thread_pool: ThreadPool

    def find_labels(self, groups: Groups, initial_points: np.ndarray) -> np.ndarray | None:
        """Return None if a cluster would be empty, or the groups span too many scales for float32."""
        labels = self._search(groups, initial_points, self.old_points)
        return self._search_clipped(groups, initial_points) if labels is None else labels

    def _search_clipped(self, groups: Groups, initial_points: np.ndarray) -> np.ndarray | None:
        """Move extreme values closer. That changes no label, provided that their groups get clusters of their own."""
        origin = np.sort(groups.means, axis=0)[len(groups.means) // 2]
        deviations = np.abs(groups.means - origin).max(axis=1)
        radius = MAX_DEVIATION_RATIO * np.sort(deviations)[len(deviations) // 2]
        is_clipped = deviations > radius
        if radius == 0 or not is_clipped.any():
            return None
        means, initial_points, old_points = (
            np.clip(points, origin - radius, origin + radius)
            for points in (groups.means, initial_points, self.old_points)
        )
        labels = self._search(groups._replace(means=means), initial_points, old_points)
        if labels is None:
            return None
        representatives = np.unique(labels, return_index=True)[1][labels]
        differs = (groups.means != groups.means[representatives]).any(axis=1)
        return None if np.isin(labels[differs], labels[is_clipped]).any() else labels

    def _search(self, groups: Groups, initial_points: np.ndarray, old_points: np.ndarray) -> np.ndarray | None:
        k, means, thread_pool = len(initial_points), groups.means, self.thread_pool
        reader, indices = kernel.DenseRowReader([means]), np.arange(len(means), dtype=np.int32)
        weight_exponent = -frexp(compute_total(groups.weights))[1]
        weights = np.ldexp(groups.weights, weight_exponent)
        magnitude = max(kernel.compute_value_range(points.ravel())[0] for points in (means, initial_points))
        scale = choose_point_scale(frexp(magnitude)[1])
        scatter = ldexp(compute_total(groups.scatters), weight_exponent) * scale * scale
        origin_sample = means[:: 1 + len(means) // ORIGIN_SAMPLE_ROWS]
        for origin, is_int16, projection, _ in iterate_encodings(reader, indices, k, origin_sample, scale):
            sample = kernel.SearchSample(
                reader, indices, weights, origin, scale, is_int16, True, thread_pool, projection
            )
            schedule = self.schedule_class(sample, k, self.effort, self.rng, thread_pool, self.progress)
            if schedule.start(initial_points) and is_precise(schedule.search, sample, scatter):
                points, labels = schedule.improve(has_all_rows=True), schedule.search.get_labels()
                has_empty_cluster = not np.bincount(labels, minlength=k).all()
                return None if has_empty_cluster else self._number_centers(points, old_points)[labels]
        return None

    def _number_centers(self, points: np.ndarray, old_points: np.ndarray) -> np.ndarray:
        """Return the number of each new center. An old center votes for the nearest one with its weight."""
        k, n_columns = points.shape
        centers = kernel.Centers(points, n_columns, 2)
        nearest = predict_labels(kernel.DenseRowReader([old_points]), centers, np.inf, self.thread_pool)
        assert nearest is not None
        indices = np.arange(k, dtype=np.int32)
        numbers = np.empty_like(indices)
        numbers[match_clusters(indices, nearest, self.old_weights, k)] = indices
        return numbers
