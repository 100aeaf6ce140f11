"""Progress reporting for `verbose`."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Self

MIN_UPDATE_SECONDS = 0.1
THROTTLE_FACTOR = 20  # an update computes the loss, so the next one waits this multiple of its duration
SEEDING_FRACTION = 0.3  # of the bar of one run


class ProgressReporter:
    """Receives the events of a fit. This base class ignores them. Use it in a `with` block."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def start_run(self, run_index: int, n_runs: int) -> None:
        """Called before the seeding of each run."""

    def report_seeding(self, n_chosen: int, n_clusters: int) -> None:
        """Called when seeding has chosen `n_chosen` centers."""

    def report_search(self, fraction_done: float) -> None:
        """Called before each step of the local search."""

    def report_momentum(self, iteration: int) -> None:
        """Called before each iteration with momentum."""

    def report_iteration(self, n_iter: int, n_moved: int, n_rows: int, compute_loss: Callable[[], float]) -> None:
        """Called after each assignment. `compute_loss` takes a pass over the rows."""

    def start_refinement(self) -> None:
        """Called after the last run, if it is to be refined."""

    def report_result(self, n_iter: int, compute_loss: Callable[[], float]) -> None:
        """Called when the fit is complete."""


class TqdmReporter(ProgressReporter):
    """Shows a tqdm bar, which fills once for each stage of the fit."""

    def __init__(self, title: str) -> None:
        from tqdm.auto import tqdm

        class TqdmWithoutMonitor(tqdm):
            monitor_interval = 0  # otherwise tqdm starts a thread that outlives the fit

        self.title = title
        self.run_label = ""
        self.stage = 0
        self.run_index = 0
        self.n_runs = 1
        self.phase = ""
        self.next_update_time = 0.0
        bar_format = "{desc} |{bar}| {elapsed}{postfix}"
        self.bar = TqdmWithoutMonitor(total=1, desc=f"{title}preparing", bar_format=bar_format, dynamic_ncols=True)

    def __exit__(self, *exc_info: object) -> None:
        self.bar.close()

    def start_run(self, run_index: int, n_runs: int) -> None:
        if run_index == 0:
            self.stage += 1
            self.bar.n = 0
        self.run_index = run_index
        self.n_runs = n_runs
        self.run_label = f"stage {self.stage}, " if self.stage > 1 else ""
        if n_runs > 1:
            self.run_label += f"run {run_index + 1}/{n_runs}, "

    def report_seeding(self, n_chosen: int, n_clusters: int) -> None:
        if self._should_update("seeding"):
            fraction = SEEDING_FRACTION * n_chosen / n_clusters
            self._update_run(f"seeding {n_chosen}/{n_clusters}", fraction, "", monotonic())

    def report_iteration(self, n_iter: int, n_moved: int, n_rows: int, compute_loss: Callable[[], float]) -> None:
        if self._should_update("iterating"):
            start_time = monotonic()
            # The number of iterations is unknown, but `n_moved` decreases about geometrically.
            convergence = 1 - n_moved.bit_length() / n_rows.bit_length()
            fraction = SEEDING_FRACTION + (1 - SEEDING_FRACTION) * convergence
            postfix = f"loss {compute_loss():.6g}, {n_moved:,} moved"
            self._update_run(f"iteration {n_iter}", fraction, postfix, start_time)

    def start_refinement(self) -> None:
        self.bar.n = 0
        self.run_index = 0
        self.n_runs = 1
        self.run_label = "refining, "
        self.phase = ""

    def report_search(self, fraction_done: float) -> None:
        if self._should_update("searching"):
            self._update_run("searching", SEEDING_FRACTION * fraction_done, "", monotonic())

    def report_momentum(self, iteration: int) -> None:
        if self._should_update("momentum"):
            self._update_run(f"pass {iteration + 1} over all rows", SEEDING_FRACTION, "", monotonic())

    def report_result(self, n_iter: int, compute_loss: Callable[[], float]) -> None:
        noun = "iteration" if n_iter == 1 else "iterations"
        self._update_bar(f"done in {n_iter} {noun}", 1, f"loss {compute_loss():.6g}", monotonic())

    def _should_update(self, phase: str) -> bool:
        """Updates are throttled, except at the start of each phase of the first run."""
        is_new_phase = phase != self.phase and self.run_index == 0
        self.phase = phase
        return is_new_phase or monotonic() >= self.next_update_time

    def _update_run(self, description: str, run_fraction: float, postfix: str, start_time: float) -> None:
        fraction = max(self.bar.n, (self.run_index + run_fraction) / self.n_runs)
        self._update_bar(self.run_label + description, fraction, postfix, start_time)

    def _update_bar(self, description: str, fraction: float, postfix: str, start_time: float) -> None:
        self.bar.n = fraction
        self.bar.set_description_str(self.title + description, refresh=False)
        self.bar.set_postfix_str(postfix)
        now = monotonic()
        self.next_update_time = now + max(MIN_UPDATE_SECONDS, THROTTLE_FACTOR * (now - start_time))


def create_reporter(verbose: bool, title: str = "") -> ProgressReporter:
    return TqdmReporter(title) if verbose else ProgressReporter()
