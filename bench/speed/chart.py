"""Draw docs/images/speed.png from the saved results of `defaults --groups named`."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from bench import data
from bench.libraries import CKMEANS
from bench.report import format_duration, format_measurement, load_saved_rows
from bench.speed.defaults import find_missing_peers

IMAGE_PATH = Path(__file__).parents[2] / "docs" / "images" / "speed.png"
N_GRID_COLUMNS = 3
LINEAR_LOSS_PERCENT = 1  # the loss axis is logarithmic beyond this
LOSS_TICKS = (-30, -10, -3, -1, 0, 1, 3, 10, 30, 100)
# library: (legend label, marker, color from Okabe and Ito's color-blind-safe palette)
STYLES = {
    CKMEANS: ("ckmeans", "*", "#0072B2"),
    "sklearn": ("scikit-learn", "o", "#E69F00"),
    "minibatch": ("MiniBatchKMeans", "v", "#CC79A7"),
    "intelex": ("intelex", "s", "#56B4E9"),
    "faiss": ("faiss.Kmeans", "D", "#009E73"),
    "e-means": ("e-means", "^", "#D55E00"),
    "superkmeans": ("SuperKMeans", "P", "#000000"),
}


def draw_panel(axes: Any, name: str, row: dict[str, Any]) -> None:
    measurements = row["measurements"]
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=LINEAR_LOSS_PERCENT)
    axes.set_yticks(LOSS_TICKS, [f"{tick:+}%" if tick else "0" for tick in LOSS_TICKS])
    axes.axhline(0, color="0.8", linewidth=1, zorder=0)
    percents = []
    for library, result in measurements.items():
        if "seconds" in result:
            label, marker, color = STYLES[library]
            percents.append(100 * (result["loss"] / row["lowest_loss"] - 1))
            size = 220 if library == CKMEANS else 45
            axes.scatter(result["seconds"], percents[-1], size, color, marker=marker, label=label)
    axes.set_ylim(1.5 * min(percents) - 0.5, 1.5 * max(percents) + 0.5)
    times = [result["seconds"] for result in measurements.values() if "seconds" in result]
    axes.set_xlim(min(times) / 3.2, max(times) * 3.2)  # over a decade, so that a major tick is in range
    axes.xaxis.set_major_formatter(lambda seconds, _: format_duration(seconds))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    _, k = (data.WORKLOADS | data.LARGE_K_WORKLOADS)[name]
    comparison = f"{row['speedup']:.1f}× the speed of {STYLES[row['peer']][0]}, loss {row['loss_excess']:+.2%}"
    axes.set_title(f"{name.split('/')[0]}, k = {k:,}\n{comparison}", loc="left", size=10)
    notes = [
        f"{STYLES[peer][0]}: {format_measurement(measurements[peer])}" for peer in find_missing_peers(measurements)
    ]
    axes.set_xlabel("\n".join(notes), size=8, color="0.35", loc="right")


def run_suite(options: Namespace) -> bool:
    from matplotlib.figure import Figure

    saved_rows = load_saved_rows(options, "defaults-named")
    names = [name for name in data.WORKLOADS | data.LARGE_K_WORKLOADS if "peer" in saved_rows.get(name, {})]
    if not names:
        print("\nchart: first run `defaults --groups named`.")
        return False
    n_grid_rows = math.ceil(len(names) / N_GRID_COLUMNS)
    figure = Figure(figsize=(11, 2.6 * n_grid_rows + 1), layout="constrained")
    handles = {}
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(n_grid_rows, N_GRID_COLUMNS, index)
        draw_panel(axes, name, saved_rows[name])
        handles |= {points.get_label(): points for points in axes.collections}
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=len(handles), frameon=False)
    caption = "Time of each library's default fit, labels included. Lower left is better."
    if any(saved_rows[name]["reused"] for name in names):
        caption += " Some peers were timed in an earlier run."
    figure.supxlabel(caption, size=11)
    figure.supylabel("Mean loss against the lowest peer's", size=11)
    IMAGE_PATH.parent.mkdir(exist_ok=True)
    figure.savefig(IMAGE_PATH, dpi=130)
    print(f"\nchart: wrote {IMAGE_PATH}")
    return True
