"""Time and loss of each library's own default fit, labels included."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from statistics import geometric_mean, mean
from typing import Any

import numpy as np

from bench import data, generated, untuned
from bench.compare import REUSE_NOTE, get_saved_baselines
from bench.default_fits import PEERS, SKLEARN_BEST_OF_10, Workload, measure_default_fit
from bench.libraries import CKMEANS
from bench.report import Measurement, Report, format_duration, format_measurement, is_selected

GROUP_NAMES = ("named", "generated", "untuned", "large", "small")
PEER_LOSS_TOLERANCE = 0.0025
LOSS_ROUNDING_TOLERANCE = 1e-9  # equal clusterings give losses that differ by rounding
MIN_MEAN_SPEEDUP = 5
MIN_MEAN_LLOYD_SPEEDUP = 20
LLOYD_PEERS = ("sklearn", "intelex")
PEER_NOTE = (
    f"The peer is the fastest library whose mean loss is within {PEER_LOSS_TOLERANCE:.2%} of the lowest peer's. "
    "e-means' own labels count, with no further pass. – marks a float32 library on values beyond its range."
)

Row = dict[str, Any]  # the results of one workload, as saved


@dataclass(frozen=True)
class Group:
    description: str
    workloads: dict[str, Workload]
    peers: tuple[str, ...] = PEERS
    n_seeds: int = 5
    min_speedup: float = 2
    max_loss_excess: float = 0.003
    fixed_peer: str | None = None  # the reference for the time, whatever its loss; such a group has no mean targets


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--groups", nargs="+", choices=GROUP_NAMES, default=GROUP_NAMES, help="defaults: workload groups (default: all)"
    )
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="defaults: terminate a peer whose first fit takes longer"
    )
    parser.add_argument(
        "--repeat-seconds",
        type=float,
        default=3,
        metavar="SECONDS",
        help="defaults: a peer gets no further seed once its fits total this time (default 3)",
    )
    parser.add_argument("--data-seed", type=int, default=0, help="defaults: seed of the generated group (default 0)")


def make_blobs_workload(n: int, d: int, k: int, dtype: str) -> tuple[np.ndarray, int]:
    return data.make_blobs(n, d, k, dtype), k


def create_groups(data_seed: int) -> dict[str, Group]:
    named = {name: (data.load_workload, name) for name in data.WORKLOADS | data.LARGE_K_WORKLOADS}
    sampled = {
        f"{name} seed={data_seed}": (generated.generate_workload, name, data_seed) for name in generated.WORKLOADS
    }
    return {
        "named": Group(PEER_NOTE, named),
        "generated": Group(f"Heavy tails, rare far clusters and sorted rows. {PEER_NOTE}", sampled),
        "untuned": Group(
            f"Tables on which nothing was tuned. {PEER_NOTE}",
            {name: (untuned.load_workload, name) for name in untuned.WORKLOADS},
        ),
        "large": Group(
            "float32 blobs, as many as there are clusters. e-means' own labels count, with no further pass.",
            {"1000000x128 k=16384": (make_blobs_workload, 1_000_000, 128, 16_384, "float32")},
            peers=("e-means",),
            n_seeds=3,
            min_speedup=3,
            max_loss_excess=0,
            fixed_peer="e-means",
        ),
        "small": Group(
            "float64 blobs. The time is compared with scikit-learn's single run, and the loss with its best of 10.",
            {
                "150x4 k=3": (make_blobs_workload, 150, 4, 3, "float64"),
                "2000x12 k=8": (make_blobs_workload, 2000, 12, 8, "float64"),
            },
            peers=("sklearn", SKLEARN_BEST_OF_10),
            n_seeds=20,
            max_loss_excess=0,
            fixed_peer="sklearn",
        ),
    }


def measure_libraries(
    options: Namespace, group: Group, workload: Workload, reused: dict[str, Measurement]
) -> dict[str, Measurement]:
    measurements: dict[str, Measurement] = {}
    for library in (CKMEANS, *group.peers):
        if library in reused:
            measurements[library] = reused[library]
        elif library in options.skip:
            measurements[library] = {"skipped": True}
        elif library == CKMEANS:
            measurements[library] = measure_default_fit(library, workload, group.n_seeds)
        else:
            limits = (options.repeat_seconds, options.timeout)
            measurements[library] = measure_default_fit(library, workload, group.n_seeds, *limits)
    return measurements


def compare_with_peers(group: Group, measurements: dict[str, Measurement]) -> Row:
    """Return the peer, and ckmeans's speedup and relative loss. Return {} if ckmeans or the peer has no result."""
    own = measurements[CKMEANS]
    finished = {peer: measurements[peer] for peer in group.peers if "seconds" in measurements[peer]}
    lowest_loss = min((result["loss"] for result in finished.values()), default=math.inf)
    eligible_peers = [peer for peer in finished if finished[peer]["loss"] <= lowest_loss * (1 + PEER_LOSS_TOLERANCE)]
    peer = group.fixed_peer or min(eligible_peers, key=lambda peer: finished[peer]["seconds"], default=None)
    if "seconds" not in own or peer not in finished:
        return {}
    return {
        "peer": peer,
        "speedup": finished[peer]["seconds"] / own["seconds"],
        "lowest_loss": lowest_loss,
        "loss_excess": own["loss"] / lowest_loss - 1,
    }


def find_missing_peers(measurements: dict[str, Measurement]) -> list[str]:
    """Return the peers that support the workload, but were skipped, timed out or failed."""
    return [peer for peer, result in measurements.items() if peer != CKMEANS and result and "seconds" not in result]


def format_result(measurement: Measurement, lowest_loss: float | None) -> str:
    if "seconds" not in measurement:
        return format_measurement(measurement)
    loss = measurement["loss"]
    loss_text = f"{100 * (loss / lowest_loss - 1):+.3g}%" if lowest_loss else f"{loss:.6g}"
    return f"{format_duration(measurement['seconds'])} ({loss_text}, n={measurement['runs']})"


def add_workload_row(report: Report, group: Group, label: str, row: Row) -> None:
    measurements = row["measurements"]
    fields = [format_result(measurement, row.get("lowest_loss")) for measurement in measurements.values()]
    target_met = not any("error" in measurement for measurement in measurements.values())
    if "peer" in row:
        marker = "‡" if find_missing_peers(measurements) else ""
        fields += [row["peer"], f"**{row['speedup']:.2f}x**{marker}", f"**{row['loss_excess']:+.3%}**{marker}"]
        target_met &= row["speedup"] >= group.min_speedup
        target_met &= row["loss_excess"] <= group.max_loss_excess + LOSS_ROUNDING_TOLERANCE
    else:
        fields += ["not compared", "–", "–"]
        target_met = False
    report.add_row(label, [*fields, f"{group.min_speedup:g}x, {group.max_loss_excess:+.1%}"], target_met, **row)


def summarize_peer_comparison(report: Report, rows: dict[str, Row]) -> None:
    slowest = min(rows, key=lambda label: rows[label]["speedup"])
    mean_speedup = geometric_mean(row["speedup"] for row in rows.values())
    report.add_summary(
        f"Speedup over the peer, geometric mean of {len(rows)}: **{mean_speedup:.2f}x** (target {MIN_MEAN_SPEEDUP}x). "
        f"Worst: {rows[slowest]['speedup']:.2f}x on {slowest}.",
        mean_speedup >= MIN_MEAN_SPEEDUP,
    )
    highest = max(rows, key=lambda label: rows[label]["loss_excess"])
    mean_excess = mean(row["loss_excess"] for row in rows.values())
    report.add_summary(
        f"Loss against the lowest peer, mean of {len(rows)}: **{mean_excess:+.3%}** (target: at most 0%). "
        f"Worst: {rows[highest]['loss_excess']:+.3%} on {highest}.",
        mean_excess <= LOSS_ROUNDING_TOLERANCE,
    )


def summarize_lloyd_peer(report: Report, rows: dict[str, Row], peer: str) -> None:
    """A timeout is a lower bound on the peer's time, so it makes the mean a lower bound."""
    speedups = []
    n_timeouts = 0
    for row in rows.values():
        result = row["measurements"][peer]
        if seconds := result.get("seconds", result.get("timeout")):
            speedups.append(seconds / row["measurements"][CKMEANS]["seconds"])
            n_timeouts += "timeout" in result
    if not speedups:
        report.add_summary(f"Speedup over {peer}: not measured.")
        return
    mean_speedup = geometric_mean(speedups)
    bound_note = f", a lower bound because {n_timeouts} timed out" if n_timeouts else ""
    report.add_summary(
        f"Speedup over {peer}, geometric mean of {len(speedups)}: **{mean_speedup:.1f}x**{bound_note} "
        f"(target {MIN_MEAN_LLOYD_SPEEDUP}x).",
        mean_speedup >= MIN_MEAN_LLOYD_SPEEDUP,
    )


def run_group(options: Namespace, name: str, group: Group) -> bool:
    method = (
        f"{__doc__} {group.description} Each result is the median time, then the mean loss against the lowest peer's "
        f"and the number of seeds: {group.n_seeds}, but a peer stops once its fits total {options.repeat_seconds:g} s."
    )
    if options.reuse_baselines:
        method += REUSE_NOTE
    report = Report(options, f"defaults-{name}", method, [CKMEANS, *group.peers, "peer", "speedup", "loss", "target"])
    rows = {}
    for label, workload in group.workloads.items():
        if is_selected(options, label.split()[0]):
            reused = get_saved_baselines(report, label) if options.reuse_baselines else {}
            measurements = measure_libraries(options, group, workload, reused)
            row = {"measurements": measurements, "reused": bool(reused), **compare_with_peers(group, measurements)}
            add_workload_row(report, group, label, row)
            if "peer" in row:
                rows[label] = row
    if rows and not group.fixed_peer:
        summarize_peer_comparison(report, rows)
        for peer in LLOYD_PEERS:
            summarize_lloyd_peer(report, rows, peer)
    if any(find_missing_peers(row["measurements"]) for row in rows.values()):
        report.add_summary(
            "‡ Compared only with the peers that finished, also in the means. A peer that was skipped, timed out or "
            "failed may have a lower loss."
        )
    return report.all_targets_met


def run_suite(options: Namespace) -> bool:
    groups = create_groups(options.data_seed)
    targets_met = [run_group(options, name, groups[name]) for name in options.groups]
    return all(targets_met)
