import os
from contextlib import contextmanager
from unittest.mock import patch

import dask
import pytest
from distributed import Client, LocalCluster


@contextmanager
def start_cluster():
    """Yield a client of two local worker processes, which restart if they die.

    The workers use the baseline kernel, which differs from the client's on most CPUs.
    """
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"CKMEANS_SIMD": "baseline"}}
    with (
        patch.dict(os.environ),  # a LocalCluster sets OMP_NUM_THREADS in this process too
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def cluster():
    with start_cluster() as client, dask.config.set(scheduler="threads"):  # for tests without the `client` fixture
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    with dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture
def disposable_client():
    """For a test that kills workers: on a loaded machine, one of them may fail to restart."""
    with start_cluster() as client, dask.config.set(scheduler="distributed"):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def each_scheduler(request):
    """Parametrize a test over the threaded scheduler and the distributed cluster."""
    if request.param == "cluster":
        request.getfixturevalue("client")
