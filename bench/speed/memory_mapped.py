"""Memory-mapped files in the page cache, against scikit-learn with the same rows in memory."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import data
from bench.compare import Case, run_comparison
from bench.large_inputs import N_CLUSTERS, N_COLUMNS, create_blobs_file
from bench.libraries import CKMEANS, N_ITERATIONS, Job, create_lloyd_job
from bench.report import is_selected

MIN_SPEEDUP = 2
ROW_COUNTS = {"640MB": 5_000_000, "3GB": 24_000_000}


def create_job(library: str, path: Path, k: int) -> Job | None:
    return create_lloyd_job(library, np.load(path, mmap_mode="r" if library == CKMEANS else None), k)


def generate_cases(options: Namespace) -> Iterator[Case]:
    for name, (dataset_name, k) in data.WORKLOADS.items():
        if is_selected(options, name):
            data.load_dataset(dataset_name)  # creates the cache file, and reads it into the page cache
            yield Case(name, create_job, (data.CACHE_DIRECTORY / f"{dataset_name}.npy", k), MIN_SPEEDUP)
    for name, n_rows in ROW_COUNTS.items():
        if is_selected(options, name):
            with create_blobs_file(n_rows) as path:
                yield Case(name, create_job, (path, N_CLUSTERS), MIN_SPEEDUP, detail=f"{n_rows}×{N_COLUMNS}")


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} {N_ITERATIONS} iterations from the same initial centers."
    return run_comparison(options, "memory_mapped", method, generate_cases(options), ["sklearn"])
