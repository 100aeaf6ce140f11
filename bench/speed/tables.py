"""Mixed tables, from the DataFrame to the labels."""

from argparse import Namespace

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import Job
from bench.table_libraries import N_INIT, ONE_HOT_PIPELINE, prepare_table_fit

CLUSTER_COUNTS = {"diamonds": 8, "flights": 16}
MIN_SPEEDUP = 3


def create_job(library: str, name: str, sample_size: int | None) -> Job:
    table = data.load_frame(name)
    if name == "flights":
        table = table[data.MIXED_FLIGHT_COLUMNS].dropna()
    if sample_size:
        table = table.sample(sample_size, random_state=0)
    return Job(prepare_table_fit(library, table, CLUSTER_COUNTS[name], seed=0))


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} The baseline one-hot encodes, standardizes and runs scikit-learn with n_init={N_INIT}."
    cases = [Case(name, create_job, (name, None), MIN_SPEEDUP, detail=f"k={k}") for name, k in CLUSTER_COUNTS.items()]
    return run_comparison(options, "tables", method, cases, [ONE_HOT_PIPELINE])
