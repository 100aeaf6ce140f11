"""Plots of a million rows, from the call to the encoded PNG."""

import io
from argparse import Namespace
from typing import Any

import numpy as np

from bench import data
from bench.compare import measure_best_time
from bench.libraries import CKMEANS, Job
from bench.report import Report, format_measurement, is_selected

N_ROWS = 1_000_000
N_CLUSTERS = 8
MAX_SECONDS = 5
NUMERIC_COLUMN_COUNTS = {"plane": 2, "wide": 32, "mixed": 4}  # mixed also has two text columns
PLOT_NAMES = ("clusters", "profile", "steps")


def create_job(_: str, name: str, plot_name: str) -> Job:
    import matplotlib.pyplot as plt
    import pandas as pd

    import ckmeans

    plt.switch_backend("agg")
    X: Any = data.make_blobs(N_ROWS, NUMERIC_COLUMN_COUNTS[name], N_CLUSTERS)
    if name == "mixed":
        X = pd.DataFrame(X, columns=list("abcd"))
        X = X.assign(side=np.where(X.a > 0, "right", "left"), band=X.b.round().astype(int).map("band {}".format))
    model = ckmeans.KMeans(N_CLUSTERS, n_init=1).fit(X)

    def render_plot() -> None:
        getattr(ckmeans.plot, plot_name)(model, X).figure.savefig(io.BytesIO(), format="png")
        plt.close("all")

    return Job(render_plot)


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} k={N_CLUSTERS}; `steps` includes its iterations. Best of 3."
    report = Report(options, "plots", method, [*PLOT_NAMES, "limit"])
    for name, n_numeric in NUMERIC_COLUMN_COUNTS.items():
        if is_selected(options, name):
            measurements = {plot: measure_best_time(CKMEANS, create_job, name, plot) for plot in PLOT_NAMES}
            target_met = all(measurement["seconds"] <= MAX_SECONDS for measurement in measurements.values())
            columns = f"{n_numeric} numeric and 2 text" if name == "mixed" else f"{n_numeric} numeric"
            fields = [*map(format_measurement, measurements.values()), f"{MAX_SECONDS} s"]
            report.add_row(f"{name}, {columns} columns", fields, target_met, measurements=measurements)
    return report.all_targets_met
