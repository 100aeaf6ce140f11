"""The latency of `predict` on a few rows of a mixed table."""

import timeit
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, format_duration

N_CLUSTERS = 8
N_FIT_ROWS = 5000
N_REPEATS = 40
REPEAT_SECONDS = 0.003
MAX_SECONDS = {"dict": 30e-6, "pandas": 200e-6, "Polars": 200e-6}  # for one row
FORMS = ("dict", "pandas Series", "Arrow", "pandas", "Polars")
CASES = (("mixed", 1), ("with a date", 1), ("with a gap", 1), ("mixed", 10), ("mixed", 1000))
METHOD = (
    f"{__doc__} It has ten columns, six numeric and four of text, and k = {N_CLUSTERS}. In the second case one numeric "
    f"column holds dates, and in the third the row lacks a number. Best of {N_REPEATS} loops of the whole call."
)


def create_frame(name: str) -> Any:
    import pandas as pd

    rng = np.random.default_rng(0)
    groups = rng.integers(N_CLUSTERS, size=N_FIT_ROWS)
    frame = pd.DataFrame({f"x{index}": rng.normal(rng.permutation(N_CLUSTERS)[groups]) for index in range(4)})
    for index in range(2):
        frame[f"count{index}"] = rng.poisson(1 + 3 * groups)
    for index in range(4):
        frame[f"text{index}"] = [f"level {level}" for level in groups + rng.integers(2 + index, size=N_FIT_ROWS)]
    if name == "with a date":
        frame["count0"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["count0"], "D")
    if name == "with a gap":
        frame.loc[::10, "x0"] = np.nan
    return frame


def time_call(function: Callable[[], Any]) -> float:
    function()
    n_calls = 1 + int(REPEAT_SECONDS / timeit.timeit(function, number=1))
    return min(timeit.repeat(function, number=n_calls, repeat=N_REPEATS)) / n_calls


def time_forms(name: str, n_rows: int) -> dict[str, float]:
    import polars as pl
    import pyarrow as pa

    from ckmeans import KMeans

    frame = create_frame(name)
    model = KMeans(N_CLUSTERS).fit(frame)
    rows = frame[:n_rows].copy()
    table = pa.table(rows)
    forms = {"dict": table.to_pylist(), "Arrow": table, "pandas": rows, "Polars": pl.from_arrow(table)}
    if n_rows == 1:
        forms |= {"dict": forms["dict"][0], "pandas Series": rows.iloc[0]}
    for X in forms.values():
        assert np.array_equal(model.predict(X), model.labels_[:n_rows])
    return {form: time_call(partial(model.predict, X)) for form, X in forms.items()}


def run_suite(options: Namespace) -> bool:
    report = Report(options, "serving", METHOD, list(FORMS))
    for name, n_rows in CASES:
        seconds = run_in_process(CKMEANS, time_forms, name, n_rows)
        is_met = n_rows > 1 or all(seconds[form] <= limit for form, limit in MAX_SECONDS.items())
        fields = [format_duration(seconds[form]) if form in seconds else "–" for form in FORMS]
        report.add_row(f"{name}, {n_rows:,} row{'s' * (n_rows > 1)}", fields, is_met, seconds=seconds)
    limits = ", ".join(f"{format_duration(limit)} from {form}" for form, limit in MAX_SECONDS.items())
    report.add_summary(f"The limits for one row are {limits}.")
    return report.all_targets_met
