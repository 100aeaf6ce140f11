"""Sparse matrices: ten iterations from the same start, the default fit, and `predict`."""

import math
import signal
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import BrokenExecutor
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import scipy.sparse

from bench import sparse_data
from bench.compare import REUSE_NOTE, time_call
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Measurement, Report, format_error, format_measurement, is_selected
from bench.sparse_libraries import PEERS, Call, compute_loss, prepare_fit, prepare_predict, sum_clusters

N_RUNS = 3
REPEAT_SECONDS = 2.0  # a peer gets no further run once its runs total this time
# Peers need minutes for the workloads with this many clusters, so by default only the fastest run there.
MIN_LARGE_K = 500
LARGE_WORKLOAD_PEERS = {"lloyd": ("sparsekmeans", "intelex"), "default": ("sparsekmeans",), "predict": PEERS}
LARGE_DEFAULT_FIT_TIMEOUT = 30.0


class Target(NamedTuple):
    method: str
    min_mean_speedup: float
    min_speedup: float
    timeout: float  # for one run of a peer
    min_timeout: float  # once another peer has finished


TARGETS = {
    "lloyd": Target("Ten iterations from the same random rows. The best of 3 runs.", 15, 8, 18, 3),
    "default": Target(
        "The default fit: the median time and the mean loss of 3 seeds. The loss must be lowest.", 15, 5, 15, 8
    ),
    "predict": Target("`predict` on all rows, with the centers after ten iterations. The best of 3 runs.", 5, 2, 5, 3),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--calls", nargs="+", choices=TARGETS, default=list(TARGETS), help="sparse: (default: all)")
    parser.add_argument(
        "--sparse-timeout", type=float, metavar="SECONDS", help="sparse: run every peer on every case, for up to this"
    )


def prepare_call(library: str, call_name: str, X: Any, k: int, seed: int, centers: Any) -> Call:
    if call_name == "predict":
        return prepare_predict(library, X, centers)
    return prepare_fit(library, X, k, seed, sparse_data.select_initial_centers(X, k) if call_name == "lloyd" else None)


def fit_centers(workload: str) -> Any:
    X, k = sparse_data.load_workload(workload)
    labels = prepare_call(CKMEANS, "lloyd", X, k, 0, None)()
    sizes = sum_clusters(scipy.sparse.csr_matrix([[1.0]] * len(labels)), labels).toarray()
    return sum_clusters(X, labels).multiply(1 / sizes).tocsr()


def time_runs(library: str, call_name: str, workload: str, centers: Any, timeout: float) -> Measurement:
    X, k = sparse_data.load_workload(workload)
    prepare_fit(library, scipy.sparse.random(2000, 50, 0.2, "csr", random_state=0), 4, 0)()  # starts its threads
    times: list[float] = []
    losses = []
    while len(times) < N_RUNS and (library == CKMEANS or sum(times) < REPEAT_SECONDS):
        call = prepare_call(library, call_name, X, k, len(times), centers)
        if not times and timeout < math.inf:
            signal.setitimer(signal.ITIMER_REAL, timeout)  # SIGALRM terminates this process, even inside native code
        try:
            seconds, labels = time_call(call)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        times.append(seconds)
        losses.append(compute_loss(X, labels))
    return {"seconds": (median if call_name == "default" else min)(times), "runs": len(times), "loss": mean(losses)}


def measure_library(library: str, call_name: str, workload: str, centers: Any, timeout: float) -> Measurement:
    start_time = time.perf_counter()
    try:
        return run_in_process(library, time_runs, library, call_name, workload, centers, timeout)
    except Exception as error:  # an exception in one library must not abort the remaining measurements
        has_timed_out = isinstance(error, BrokenExecutor) and time.perf_counter() - start_time >= timeout
        return {"timeout": timeout} if has_timed_out else {"error": format_error(error)}


def get_peer_seconds(measurements: dict[str, Measurement]) -> float:
    """Return a lower bound on the time of the fastest peer."""
    results = [result for library, result in measurements.items() if library != CKMEANS]
    return min((result.get("seconds", result.get("timeout", math.inf)) for result in results), default=math.inf)


def choose_timeout(call_name: str, workload: str, peer: str, peer_seconds: float) -> float | None:
    """Return the timeout that keeps the suite near 7 minutes, or None to skip `peer`."""
    target = TARGETS[call_name]
    is_large = int(workload.split("/")[1]) >= MIN_LARGE_K
    # Elkan's variant reaches the loss of sparsekmeans' other one, and was slower on each workload where both ran.
    if "elkan" in peer or (is_large and peer not in LARGE_WORKLOAD_PEERS[call_name]):
        return None
    if is_large and call_name == "default":
        return LARGE_DEFAULT_FIT_TIMEOUT
    return min(target.timeout, max(target.min_timeout, 1.2 * peer_seconds))


def measure_workload(options: Namespace, call_name: str, workload: str, saved: dict) -> dict[str, Measurement]:
    centers = run_in_process(CKMEANS, fit_centers, workload) if call_name == "predict" else None
    measurements = {
        library: result for library, result in saved.items() if library != CKMEANS and "error" not in result
    }
    for library in (*PEERS, CKMEANS):
        if library in measurements or library in options.skip or (call_name == "predict" and "elkan" in library):
            continue
        timeout = math.inf if library == CKMEANS else options.sparse_timeout
        if timeout := timeout or choose_timeout(call_name, workload, library, get_peer_seconds(measurements)):
            measurements[library] = measure_library(library, call_name, workload, centers, timeout)
    return measurements


def run_call(options: Namespace, call_name: str, target: Target) -> bool:
    method = target.method + (REUSE_NOTE if options.reuse_baselines else "")
    report = Report(options, f"sparse-{call_name}", method, [CKMEANS, *PEERS, "speedup", "target"])
    speedups = []
    for workload in filter(lambda name: is_selected(options, name), sparse_data.WORKLOADS):
        saved = report.saved_rows.get(workload, {}).get("measurements", {}) if options.reuse_baselines else {}
        measurements = measure_workload(options, call_name, workload, saved)
        own, peer_seconds = measurements.get(CKMEANS, {}), get_peer_seconds(measurements)
        fields = [format_measurement(measurements.get(library, {})) for library in (CKMEANS, *PEERS)]
        target_met = not any("error" in result for result in measurements.values())
        if "seconds" in own and peer_seconds < math.inf:
            speedups.append(peer_seconds / own["seconds"])
            is_bound = all(result.get("seconds") != peer_seconds for result in measurements.values())
            fields.append(f"**{'over ' if is_bound else ''}{speedups[-1]:.1f}x**")
            peer_losses = [measurements.get(peer, {}).get("loss", math.inf) for peer in PEERS]
            target_met &= speedups[-1] >= target.min_speedup and (
                call_name != "default" or own["loss"] < min(peer_losses)
            )
        else:
            fields.append("–")
        report.add_row(workload, [*fields, f"{target.min_speedup:g}x"], target_met, measurements=measurements)
    if speedups:
        mean_speedup = geometric_mean(speedups)
        report.add_summary(
            f"Geometric mean of {len(speedups)}: **{mean_speedup:.1f}x** (target {target.min_mean_speedup:g}x).",
            mean_speedup >= target.min_mean_speedup,
        )
    return report.all_targets_met


def run_suite(options: Namespace) -> bool:
    results = [run_call(options, call_name, TARGETS[call_name]) for call_name in options.calls]
    return all(results)
