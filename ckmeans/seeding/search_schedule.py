"""The order and the number of the local search's operations. Suites: defaults, published_losses and small.

A *round* offers each row one Hartigan move. A *trial* forces some splits and merges, or anneals, and is kept if the
rounds after it end at a lower loss.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from .._core import ThreadPool, kernel
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream

N_NEIGHBORS = 24
MIN_GAIN_RATIO = 0.6  # a split's gain over a merge's estimated cost, which ignores that the neighbors adapt
BOUNDARY_MARGIN = 0.5  # a partial round scans the rows whose cost of moving is below this fraction of the mean
MIN_DECREASE = 5e-4  # relative to the loss; a round that gains less ends its phase
MIN_ROUNDS = 6  # further rounds run only while they split and merge
MAX_ROUNDS = 12

# The decrease that moves beyond the neighbors would add, relative to the loss, above which all centers are scanned.
MIN_MISSED_DECREASE = 0.01
MIN_EARLY_MISSED_DECREASE = 0.02  # before the rounds among neighbors, which are then skipped
MAX_EARLY_GLOBAL_CLUSTERS = 64 * N_NEIGHBORS  # with more, those rounds are so much cheaper that the next limit applies
MIN_EARLY_MISSED_DECREASE_LARGE_K = 0.04
MAX_CHEAP_GLOBAL_CLUSTERS = 8 * N_NEIGHBORS  # with so few the estimate is noisy, and one scan of all is cheap
MAX_LOCAL_COORDINATES = 8  # with so few, the neighbors suffice
MIN_GLOBAL_DECREASE = 0.03  # relative to the loss; another scan of all centers follows one that gained more
MIN_GLOBAL_GAIN = 1e-3  # relative to the loss; another also follows a split and merge that gains more
MIN_GLOBAL_CLUSTER_GAIN = 0.25  # or more than this fraction of the mean loss of a cluster
MIN_RESCAN_DRIFT = 0.005  # of a mean, squared and relative to its cluster's variance, for a later scan to include it
MAX_INT8_OFFSET_RATIO = 50  # of the means' squared norms to the loss; int8 errs by about 2% of a norm
MIN_SHORTLIST_COORDINATES = 63  # with fewer, and fewer values in all means than the next limit, a full scan is as fast
MIN_SHORTLIST_VALUES = 4096
MAX_SHORTLIST_ROUNDS = 6
FULL_SHORTLIST_ROUNDS = 2  # the others are partial

MAX_FINAL_ROUNDS = 16
FINAL_MARGIN = 0.5
MIN_FINAL_DECREASE = 2.5e-4  # relative to the loss; a Lloyd iteration would then gain less than tol="auto" requires
FINAL_ROUND_CYCLES = 3e6  # for cheaper rounds that limit is lower in proportion

N_REPLANNED_TRIALS = 3  # the later ones rank the clusters by the gains of earlier plans
MIN_TRIAL_NOISE = 0.5
MAX_TRIAL_NOISE = 16
NOISE_GROWTH = 12  # the noise is multiplied by 1 + this / k after a trial that fails: few clusters offer few moves
FORCED_FRACTION = 0.05  # of the clusters, in the first trial
FORCED_DECAY = 0.8  # after a trial that fails

ANNEALING_ROUNDS = 200
START_TEMPERATURE = 0.3  # the displacement of a mean, relative to its cluster's radius
END_TEMPERATURE = 0.05
ROUNDS_PER_NEIGHBOR_UPDATE = 8


class Effort(NamedTuple):
    sample_factor: int
    n_annealing_runs: int
    min_trials: int
    max_trials: int
    trials_per_cluster: float
    trial_cycles: float  # the estimated cost of all trials, which yields to `min_trials`
    max_trial_rounds: int
    min_trial_decrease: float  # relative to the loss; a round that gains less ends its trial
    always_scans_all: bool = False  # whether the search ends with a scan of all centers, however little it may gain


DEFAULT_EFFORT = Effort(
    sample_factor=1,
    n_annealing_runs=0,
    min_trials=0,
    max_trials=30,
    trials_per_cluster=0.4,
    trial_cycles=1e8,
    max_trial_rounds=4,
    min_trial_decrease=MIN_DECREASE,
)
# Levels give many local minima of similar loss, and the search is a small part of such a fit.
CATEGORICAL_EFFORT = DEFAULT_EFFORT._replace(trials_per_cluster=4, max_trial_rounds=10)
REFINE_EFFORT = Effort(
    sample_factor=4,
    n_annealing_runs=2,
    min_trials=6,
    max_trials=150,
    trials_per_cluster=4,
    trial_cycles=5e9,
    max_trial_rounds=24,
    min_trial_decrease=1e-5,
)


def compute_temperatures(n_rounds: int) -> list[float]:
    return [START_TEMPERATURE + (END_TEMPERATURE - START_TEMPERATURE) * index / n_rounds for index in range(n_rounds)]


class SearchSchedule:
    def __init__(
        self,
        sample: kernel.SearchSample,
        k: int,
        effort: Effort,
        rng: RandomStream,
        thread_pool: ThreadPool,
        progress: ProgressReporter,
    ) -> None:
        n_coordinates = sample.n_coordinates
        n_candidates = k if k <= 3 * N_NEIGHBORS // 2 else N_NEIGHBORS
        if isinstance(sample, kernel.SparseSearchSample):  # one stored value scores all clusters
            n_candidates = k
            self.search: kernel.LocalSearch = kernel.SparseLocalSearch(sample, k, rng.draw_seed(), thread_pool)
        else:
            self.search = kernel.LocalSearch(sample, k, n_candidates, rng.draw_seed(), thread_pool)
        self.k = k
        self.effort = effort
        self.progress = progress
        is_scan_cheap = k <= MAX_CHEAP_GLOBAL_CLUSTERS and n_coordinates > MAX_LOCAL_COORDINATES
        self.needs_global_scan = n_candidates < k and (is_scan_cheap or effort.always_scans_all)
        is_scan_costly = n_coordinates >= MIN_SHORTLIST_COORDINATES or k * n_coordinates >= MIN_SHORTLIST_VALUES
        self.uses_shortlists = sample.is_int16 and n_candidates < k and is_scan_costly
        n_distances = sample.n_rows * n_candidates + k * k
        self.round_cycles = 40 * sample.n_rows + n_distances * (4 + n_coordinates) / 16
        trial_cycles = effort.max_trial_rounds * self.round_cycles
        n_trials = min(effort.max_trials, 1 + effort.trials_per_cluster * k, effort.trial_cycles / trial_cycles)
        self.n_trials = max(effort.min_trials, int(n_trials)) if k > 1 else 0
        self.n_steps = 0
        self.n_pairs = 0  # of the last `_split_and_merge`

    def start(self, initial_points: np.ndarray | None) -> bool:
        """Create the first partition, and return whether it has k clusters."""
        self._report_step()
        if initial_points is not None:
            self.search.start_from(initial_points)
        elif not self.search.bisect():
            return False
        self.search.update_neighbors()
        self.first_decrease = self.search.scan_neighbors()
        return True

    def improve(self, has_all_rows: bool) -> np.ndarray:
        """Run the search after `start`, and return the means of its clusters."""
        is_large_k = self.k > MAX_EARLY_GLOBAL_CLUSTERS
        use_all_centers = self._are_neighbors_insufficient(
            MIN_EARLY_MISSED_DECREASE_LARGE_K if is_large_k else MIN_EARLY_MISSED_DECREASE
        )
        if use_all_centers:
            self._run_global_rounds()
            self._run_trials(use_all_centers=True)
        else:
            self._run_neighbor_rounds()
            self._run_trials(use_all_centers=False)
            use_all_centers = self.needs_global_scan or self._are_neighbors_insufficient(MIN_MISSED_DECREASE)
            if use_all_centers:
                self._run_global_rounds()
        if has_all_rows:
            self._run_final_rounds(use_all_centers)
        return self.search.get_points()

    def _are_neighbors_insufficient(self, min_decrease: float) -> bool:
        return self.search.estimate_missed_decrease() > min_decrease * self.search.loss

    def _run_neighbor_rounds(self) -> None:
        search = self.search
        decrease = self.first_decrease
        for n_rounds in range(1, MAX_ROUNDS):
            self._report_step()
            if not self._split_and_merge():
                if decrease <= MIN_DECREASE * search.loss or n_rounds >= MIN_ROUNDS:
                    break
                search.scan_neighbors(BOUNDARY_MARGIN)
            search.update_neighbors()
            decrease = search.scan_neighbors()

    def _run_global_rounds(self) -> None:
        search = self.search
        for n_scans in range(1, MAX_ROUNDS + 1):
            self._report_step()
            decrease = self._scan_all_clusters()
            for round_index in range(MAX_SHORTLIST_ROUNDS):
                max_margin = inf if round_index < FULL_SHORTLIST_ROUNDS else BOUNDARY_MARGIN
                if self._rescan_all_clusters(max_margin) <= MIN_DECREASE * search.loss:
                    break
            if n_scans == MAX_ROUNDS:
                break
            if decrease > MIN_GLOBAL_DECREASE * search.loss:
                self._split_and_merge()
            elif not self._split_and_merge(min(MIN_GLOBAL_GAIN, MIN_GLOBAL_CLUSTER_GAIN / self.k) * search.loss):
                break

    def _split_and_merge(self, min_gain: float = 0) -> int:
        """Return the number of pairs. When they run out, new random axes for all splits may find more."""
        had_pairs = self.n_pairs > 0
        self.n_pairs = self.search.split_and_merge(MIN_GAIN_RATIO, min_gain)
        if had_pairs and not self.n_pairs:
            self.search.discard_split_plans()
            self.n_pairs = self.search.split_and_merge(MIN_GAIN_RATIO, min_gain)
        return self.n_pairs

    def _run_final_rounds(self, use_all_centers: bool) -> None:
        """Where the sample is the data, a round gains more than the Lloyd iteration that it saves."""
        search = self.search
        min_decrease = MIN_FINAL_DECREASE * min(1, self.round_cycles / FINAL_ROUND_CYCLES)
        if not use_all_centers:
            search.update_neighbors()
        scan = self._rescan_all_clusters if use_all_centers else search.scan_neighbors
        for _ in range(MAX_FINAL_ROUNDS):
            self._report_step()
            if scan(FINAL_MARGIN) <= min_decrease * search.loss:
                break

    def _scan_all_clusters(self) -> float:
        search = self.search
        if not self.uses_shortlists:
            return search.scan_all_clusters()
        allows_int8 = search.compute_offset_loss() <= MAX_INT8_OFFSET_RATIO * search.loss
        return search.renew_shortlists(MIN_RESCAN_DRIFT, allows_int8)

    def _rescan_all_clusters(self, max_margin: float = inf) -> float:
        """A round that may rely on the last `_scan_all_clusters`."""
        scan = self.search.scan_shortlists if self.uses_shortlists else self.search.scan_all_clusters
        return scan(max_margin)

    def _run_trials(self, use_all_centers: bool) -> None:
        if not self.n_trials:
            return
        self.best_loss = self.search.loss
        self.search.save_partition()
        if not use_all_centers:
            for _ in range(self.effort.n_annealing_runs):
                self._anneal()
                self._finish_trial(use_all_centers)
        n_forced, noise = max(1.0, FORCED_FRACTION * self.k), MIN_TRIAL_NOISE
        for trial_index in range(self.n_trials):
            self._report_step()
            if trial_index < N_REPLANNED_TRIALS:
                self.search.discard_split_plans()
            self.search.split_and_merge(MIN_GAIN_RATIO, 0, round(n_forced), noise)
            if self._finish_trial(use_all_centers):
                noise = MIN_TRIAL_NOISE
            else:
                n_forced = max(1.0, FORCED_DECAY * n_forced)
                noise = min(noise * (1 + NOISE_GROWTH / self.k), MAX_TRIAL_NOISE)

    def _anneal(self) -> None:
        """Rearrange the centers within each region, by Lloyd iterations with decreasing noise."""
        for round_index, temperature in enumerate(compute_temperatures(ANNEALING_ROUNDS)):
            if round_index % ROUNDS_PER_NEIGHBOR_UPDATE == 0:
                self.search.update_neighbors()
            self.search.perturb_and_assign(temperature)

    def _finish_trial(self, use_all_centers: bool) -> bool:
        """Run rounds, keep the partition if it is the best so far, and return whether it was kept."""
        search, effort = self.search, self.effort
        search.update_neighbors()
        for round_index in range(effort.max_trial_rounds):
            if not use_all_centers:
                decrease = search.scan_neighbors()
            else:
                decrease = self._rescan_all_clusters() if round_index else self._scan_all_clusters()
            expected_decrease = effort.max_trial_rounds / 2 * decrease  # of all later rounds
            if search.loss - expected_decrease > self.best_loss or decrease <= effort.min_trial_decrease * search.loss:
                break
        if search.loss >= self.best_loss:
            search.restore_partition()
            return False
        self.best_loss = search.loss
        search.save_partition()
        return True

    def _report_step(self) -> None:
        self.progress.report_search(min(self.n_steps / (1 + MIN_ROUNDS + self.n_trials), 1))
        self.n_steps += 1
