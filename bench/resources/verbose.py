"""The overhead of progress reporting, with verbose=False and verbose=True."""

import io
from argparse import Namespace
from contextlib import redirect_stderr
from functools import partial
from timeit import repeat
from unittest.mock import patch

from bench import data
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, format_duration, is_selected

MAX_OVERHEAD_FRACTION = 0.01
N_RUNS = 7
N_REPLAYS = 100
# name: (function that returns X, k)
CASES = {
    "150×4": (partial(data.make_blobs, 150, 4, 3), 3),
    "flights": (partial(data.load_dataset, "flights"), 32),
    "diamonds with text": (partial(data.load_frame, "diamonds"), 8),
}


def measure_overhead(name: str) -> dict[str, float]:
    """Return the seconds of a silent fit, of its calls to the no-op reporter, and of a verbose fit.

    The reporter calls are below the timing noise of a fit, so they are recorded and then replayed in isolation.
    """
    from ckmeans import KMeans
    from ckmeans.utils.progress import ProgressReporter

    load_data, k = CASES[name]
    X = load_data()
    with patch("ckmeans.fitting.create_reporter") as create_reporter:
        KMeans(k).fit(X)
    recorded_calls = create_reporter.return_value.__enter__.return_value.method_calls
    calls = [(getattr(ProgressReporter(), method_name), args) for method_name, args, _ in recorded_calls]
    assert calls

    def replay_calls() -> None:
        for method, args in calls:
            method(*args)

    def time_fit(verbose: bool) -> float:
        return min(repeat(partial(KMeans(k, verbose=verbose).fit, X), number=1, repeat=N_RUNS))

    with redirect_stderr(io.StringIO()):
        seconds = {"silent": time_fit(verbose=False), "verbose": time_fit(verbose=True)}
    seconds["reporter"] = min(repeat(replay_calls, number=N_REPLAYS)) / N_REPLAYS
    return seconds


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} A silent fit calls a few no-op methods, which are timed separately. Best of {N_RUNS}."
    report = Report(options, "verbose", method, ["verbose", "silent", "of which reporting", "limit"])
    for name in CASES:
        if is_selected(options, name):
            seconds = run_in_process(CKMEANS, measure_overhead, name)
            overhead = seconds["reporter"] / seconds["silent"]
            fields = [format_duration(seconds["verbose"]), format_duration(seconds["silent"])]
            fields += [f"**{overhead:.3%}**", f"{MAX_OVERHEAD_FRACTION:.0%}"]
            report.add_row(name, fields, overhead <= MAX_OVERHEAD_FRACTION, **seconds)
    return report.all_targets_met
