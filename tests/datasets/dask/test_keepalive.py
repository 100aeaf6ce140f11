"""A cluster does not consider a running fit idle. The tests query the scheduler instead of awaiting a timeout."""

import time

import pytest
from distributed import Client
from distributed.deploy import Adaptive

from ckmeans import KMeans
from ckmeans.datasets.dask.executors import ClusterExecutor
from helpers.dask_data import X, to_dask_array


def wait_until(predicate, timeout=30):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count_long_running_tasks(client):
    return client.run_on_scheduler(
        lambda dask_scheduler: [len(w.long_running) for w in dask_scheduler.workers.values()]
    )


def count_worker_tasks(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())


def is_scheduler_idle(client):
    """`check_idle` implements `idle-timeout`. Its first call only records the tasks that have run since the last."""
    return client.run_on_scheduler(lambda dask_scheduler: any(dask_scheduler.check_idle() for _ in range(2)))


def get_adaptive_status(client):
    adaptive = Adaptive(client.cluster, minimum=1, maximum=4, wait_count=1, interval="1h")
    try:
        return client.sync(adaptive.recommendations, client.sync(adaptive.safe_target))["status"]
    finally:
        adaptive.stop()


@pytest.fixture
def steps(client):
    """A fit that is suspended between two actor calls."""
    iterator = KMeans(5).steps(to_dask_array(X))
    next(iterator)
    wait_until(lambda: count_long_running_tasks(client) == [1, 1])
    yield iterator
    iterator.close()


def test_scheduler_is_idle_only_after_the_fit(client, steps):
    assert not is_scheduler_idle(client)
    steps.close()
    wait_until(lambda: is_scheduler_idle(client))


def test_adaptive_cluster_scales_down_only_after_the_fit(client, steps):
    assert get_adaptive_status(client) == "same"
    steps.close()
    wait_until(lambda: get_adaptive_status(client) == "down")


def test_other_tasks_run_on_single_threaded_workers_during_a_fit(client, steps):
    for address in client.nthreads():
        assert client.submit(abs, -1, workers=[address], pure=False).result(timeout=30) == 1


def test_keepalive_tasks_end_if_the_client_disconnects(client):
    with Client(client.cluster, set_as_default=False) as other_client:
        executor = ClusterExecutor(other_client, None)
        executor.start_servers()
        wait_until(lambda: count_long_running_tasks(client) == [1, 1])
    wait_until(lambda: count_worker_tasks(client) == 0)
