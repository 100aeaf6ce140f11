"""A fit's peak additional memory, against the documented limit: input size + 64 bytes per row + 32 MiB."""

import ctypes
import re
from argparse import Namespace
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

from bench import data, synthetic
from bench.libraries import CKMEANS, N_ITERATIONS, get_estimator_factory
from bench.processes import run_in_process, stop_process
from bench.report import Report, is_selected

MIB = 2**20
# name: (n, d, k, dtype, layout)
SYNTHETIC_CASES = {
    "narrow/1e6": (1_000_000, 2, 256, "float32", "C"),
    "narrow/1e7": (10_000_000, 2, 256, "float32", "C"),
    "many-clusters": (200_000, 16, 4096, "float32", "C"),
    "1GB/uint8": (4_000_000, 250, 16, "uint8", "C"),
    "1GB/Fortran": (2_500_000, 100, 16, "float32", "Fortran"),
    "1GB/strided": (2_500_000, 100, 16, "float32", "strided"),
}
VARIANTS = {"default": {}, "k-means++": {"init": "k-means++"}}
# name: (n, columns, values per row, terms, k)
SPARSE_CASES = {
    "sparse/2^20": (100_000, 2**20, 50, 50_000, 20),
    "sparse/2^24": (100_000, 2**24, 50, 50_000, 20),
    "sparse/small": (2000, 2**24, 10, 1000, 10),
    "sparse/long": (1_000_000, 2**20, 3, 1000, 10),
    "sparse/rare-terms": (40_000, 2**20, 25, 2**20, 2),
}
# Uniform columns, of which each center stores over 99% and about 60%. name: (n, columns, values per row, k)
UNIFORM_CASES = {
    "sparse/uniform-full": (160_000, 30_000, 50, 50),
    "sparse/uniform-partial": (60_000, 60_000, 50, 50),
}
SPARSE_VARIANTS = VARIANTS | {
    "cosine": {"metric": "cosine"},
    "scaled": {"scale": True},
    "weighted": {"feature_weights": {0: 0, 1: 4}},
}
METHOD = (
    f"{__doc__} Resident memory in MiB, over the initialization and at most {N_ITERATIONS} iterations, each case in "
    "a new process. The model's own k × d arrays, which the limit excludes, count as additional here. "
    "For a sparse matrix, the limit also has four float64 tables of k × the columns that hold a value."
)


def read_status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def generate_workload(n: int, d: int, k: int, dtype: str, layout: str) -> tuple[np.ndarray, int]:
    block = np.clip(data.make_blobs(100_000, d, k) * 20 + 128, 0, 255).astype(dtype)
    X = np.tile(block, (n // len(block), 1))  # faster than sampling 1 GB
    return synthetic.convert_layout(X, layout), k


def generate_uniform_matrix(n_rows: int, n_columns: int, row_length: int) -> Any:
    """Two columns hold points of a square. They keep the clusters balanced, so that all centers are nearly dense."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    columns = rng.integers(n_columns, size=n_rows * row_length, dtype=np.int32)
    offsets = np.arange(0, len(columns) + 1, row_length, dtype=np.int32)
    values = rng.random(len(columns))
    for column in range(2):
        columns[column::row_length] = column
        values[column::row_length] = rng.uniform(-20, 20, n_rows)
    matrix = scipy.sparse.csr_array((values, columns, offsets), (n_rows, n_columns))
    matrix.sum_duplicates()
    return matrix


def load_case(name: str) -> tuple[Any, int, int, int]:
    """Return X, k, the bytes of X, and those of the tables that the limit includes."""
    if name in SPARSE_CASES | UNIFORM_CASES:
        *shape, k = (SPARSE_CASES | UNIFORM_CASES)[name]
        X = synthetic.make_hashed_documents(*shape) if name in SPARSE_CASES else generate_uniform_matrix(*shape)
        return X, k, X.data.nbytes + X.indices.nbytes + X.indptr.nbytes, 4 * 8 * k * len(np.unique(X.indices))
    X, k = generate_workload(*SYNTHETIC_CASES[name]) if name in SYNTHETIC_CASES else data.load_workload(name)
    return X, k, X.nbytes, 0


def measure_memory(name: str, params: dict) -> dict[str, int]:
    X, k, input_bytes, table_bytes = load_case(name)
    model = get_estimator_factory(CKMEANS)(k, max_iter=N_ITERATIONS, **params)
    ctypes.CDLL(None).malloc_trim(0)  # otherwise the fit could reuse freed pages without raising the resident size
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak resident size
    initial_bytes = read_status_bytes("VmRSS")
    model.fit(X)
    additional_bytes = read_status_bytes("VmHWM") - initial_bytes
    limit = input_bytes + 64 * X.shape[0] + table_bytes + 32 * MIB
    return {"input": input_bytes, "additional": additional_bytes, "limit": limit}


def run_suite(options: Namespace) -> bool:
    report = Report(options, "memory", METHOD, ["input", "additional", "limit"])
    dense_cases = product([*data.WORKLOADS, *SYNTHETIC_CASES], VARIANTS.items())
    for name, (variant, params) in chain(dense_cases, product(SPARSE_CASES | UNIFORM_CASES, SPARSE_VARIANTS.items())):
        if is_selected(options, name):
            stop_process(CKMEANS)
            byte_counts = run_in_process(CKMEANS, measure_memory, name, params)
            fields = [f"{n_bytes / MIB:.0f}" for n_bytes in byte_counts.values()]
            report.add_row(
                f"{name} {variant}", fields, byte_counts["additional"] <= byte_counts["limit"], **byte_counts
            )
    return report.all_targets_met
