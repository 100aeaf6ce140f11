"""Saved models: the file size, and the time to save and load."""

import os
import pickle
import tempfile
import timeit
from argparse import Namespace
from functools import partial

from bench import data
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, format_duration, is_selected

# name: (function that returns X, k)
CASES = {
    "150x4": (partial(data.make_blobs, 150, 4, 3), 3),
    "tokens": (partial(data.load_dataset, "tokens"), 1024),
    "flights": (lambda: data.load_frame("flights")[data.MIXED_FLIGHT_COLUMNS].dropna(), 16),
}


def measure_serialization(name: str) -> tuple[int, list[float]]:
    """Return the file size in bytes, and the seconds of save, load and a pickle round trip."""
    import ckmeans

    load_data, k = CASES[name]
    model = ckmeans.KMeans(k, init="random", n_init=1, max_iter=2).fit(load_data())
    with tempfile.TemporaryDirectory() as temp_directory:
        path = os.path.join(temp_directory, "model.npz")
        calls = [partial(model.save, path), partial(ckmeans.load, path), lambda: pickle.loads(pickle.dumps(model))]
        seconds = [min(timeit.repeat(call, number=1, repeat=5)) for call in calls]
        return os.path.getsize(path), seconds


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} flights has its text columns. The file includes the labels, and is flushed to disk. Best of 5."
    report = Report(options, "serialization", method, ["size", "save", "load", "pickle round trip"])
    for name, (_, k) in CASES.items():
        if is_selected(options, name):
            file_bytes, seconds = run_in_process(CKMEANS, measure_serialization, name)
            fields = [f"{file_bytes / 1000:,.0f} kB", *map(format_duration, seconds)]
            report.add_row(f"{name} k={k}", fields, file_bytes=file_bytes, seconds=seconds)
    return report.all_targets_met
