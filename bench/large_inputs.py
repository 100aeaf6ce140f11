"""Large inputs: a temporary file of Gaussian blobs, and a local Dask cluster that holds its rows."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bench import data

N_COLUMNS = 32
N_CLUSTERS = 100
N_WORKERS = 2
ROWS_PER_WRITE = 500_000


@contextmanager
def create_blobs_file(n_rows: int) -> Iterator[Path]:
    """Yield a temporary float32 .npy file: N_CLUSTERS standard normal centers plus standard normal noise."""
    data.CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.CACHE_DIRECTORY) as temp_directory:
        path = Path(temp_directory, "blobs.npy")
        rng = np.random.default_rng(0)
        centers = rng.standard_normal((N_CLUSTERS, N_COLUMNS), np.float32)
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, N_COLUMNS)}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, n_rows, ROWS_PER_WRITE):
                rows = centers[rng.integers(N_CLUSTERS, size=min(ROWS_PER_WRITE, n_rows - start))]
                (rows + rng.standard_normal(rows.shape, np.float32)).tofile(file)
        yield path


def read_rows(path: Path, start: int, n_rows: int) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[start : start + n_rows])


@contextmanager
def load_on_cluster(path: Path, n_partitions: int) -> Iterator[tuple[Any, Any]]:
    """Yield (client, Dask array), with the file's rows split evenly among single-threaded worker processes."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    with (
        LocalCluster(n_workers=N_WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster.scheduler_address) as client,  # by address, so that it does not share the scheduler's thread
    ):
        n_rows = len(np.load(path, mmap_mode="r")) // n_partitions
        workers = list(client.nthreads())
        futures = [
            client.submit(read_rows, path, index * n_rows, n_rows, workers=workers[index % N_WORKERS])
            for index in range(n_partitions)
        ]
        wait(futures)
        yield client, da.concatenate([da.from_delayed(future, (n_rows, N_COLUMNS), np.float32) for future in futures])
