"""Recovery from worker failures, and release of worker resources after a fit."""

import gc
import os
import signal
import threading
import time
from itertools import count

import dask
import numpy as np
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans._core import ThreadPool
from ckmeans.datasets.dask import dataset
from ckmeans.datasets.dask.executors import ClusterExecutor
from ckmeans.datasets.dask.shard_server import ShardServer
from ckmeans.datasets.dask.spill import SpillBuffer
from ckmeans.datasets.shard import Shard
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import X, to_dask_array, to_dask_frame
from helpers.incomplete_data import remove_values
from helpers.processes import requires_posix


class FailingExecutor:
    """A fake executor with three in-process shard servers.

    One is lost in each call whose index is in `failing_calls`.
    """

    scheduler = staticmethod(dask.get)

    def __init__(self, failing_calls):
        self.failing_calls = failing_calls
        self.servers = {}
        self.call_counter = count()
        self.server_counter = count()

    def start_servers(self):
        while len(self.servers) < 3:
            name = str(next(self.server_counter))
            self.servers[name] = ShardServer(name, ThreadPool(1), SpillBuffer(2**30))
        # None stands for a newly joined worker, which has no shard server.
        return lambda: [*self.servers.values(), None][next(self.server_counter) % 4]

    def call(self, method, arguments_by_server):
        call_index = next(self.call_counter)
        if call_index in self.failing_calls and arguments_by_server:
            del self.servers[list(arguments_by_server)[call_index % len(arguments_by_server)]]
        return {
            name: method(self.servers[name], *arguments)
            for name, arguments in arguments_by_server.items()
            if name in self.servers
        }

    def close(self):
        pass


def fit_with_failures(model, data, failing_calls, weights=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "create_executor", lambda *_: FailingExecutor(failing_calls))
        return model.fit(data, sample_weight=weights)


@pytest.mark.parametrize("failing_call", range(16))
def test_sampled_search_recovers_from_server_loss(failing_call):
    rows = np.random.default_rng(0).standard_t(3, (6000, 3))
    actual = fit_with_failures(KMeans(4), to_dask_array(rows, (1500,) * 4), {failing_call})
    assert_same_fit(actual, KMeans(4).fit(rows))


@settings(max_examples=100)
@given(
    st.sets(st.integers(0, 60), min_size=1, max_size=3),
    st.sampled_from(["auto", "k-means++", "k-means||", "random", np.vstack([X[:2], np.full((3, 5), 1e3)])]),
    st.booleans(),
)
def test_fit_recovers_from_server_loss_in_any_call(failing_calls, init, refine):
    params = {"init": init, "n_init": 2, "refine": refine, "tol": 1e-2}
    weights = np.arange(len(X)) % 3
    actual = fit_with_failures(KMeans(5, **params), to_dask_array(X), failing_calls, weights)
    assert_same_fit(actual, KMeans(5, **params).fit(X, sample_weight=weights))


@pytest.mark.parametrize("failing_call", range(16))
def test_missing_values_survive_server_loss(failing_call):
    rows = remove_values(X[:, :2], 0.3)
    params = {"scale": True, "allow_missing": True}
    actual = fit_with_failures(KMeans(5, **params), to_dask_array(rows), {failing_call})
    assert_same_fit(actual, KMeans(5, **params).fit(rows))


def test_repeated_worker_loss_raises():
    with pytest.raises(RuntimeError, match="Workers were lost 4 times"):
        fit_with_failures(KMeans(5), to_dask_array(X), range(5, 1000))


def test_nondeterministic_partitions_raise_on_recovery():
    lengths = count(50)
    data = to_dask_array(X, (200, 200, 200)).map_blocks(lambda block: block[: next(lengths)], meta=X[:0])
    with pytest.raises(RuntimeError, match="must not change"):
        fit_with_failures(KMeans(5), data, {5})


# During seeding, and during the Lloyd iterations.
@pytest.mark.parametrize(("to_dask", "kill_at_call"), [(to_dask_array, 6), (to_dask_frame, 24)])
@requires_posix
def test_killed_worker_does_not_change_the_result(disposable_client, monkeypatch, to_dask, kill_at_call):
    client = disposable_client
    call_counter = count()
    original_call = ClusterExecutor.call
    killed_addresses = []

    def kill_and_call(executor, method, arguments_by_server):
        if next(call_counter) >= kill_at_call and not killed_addresses:
            address = executor.handles[next(iter(arguments_by_server))].worker_address
            os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
            killed_addresses.append(address)
        return original_call(executor, method, arguments_by_server)

    monkeypatch.setattr(ClusterExecutor, "call", kill_and_call)
    actual = KMeans(5, init="k-means||", n_init=2).fit(to_dask(X))
    assert killed_addresses[0] not in client.nthreads()
    assert_same_fit(actual, KMeans(5, init="k-means||", n_init=2).fit(X))


@requires_posix
def test_fit_recovers_when_all_workers_die(disposable_client):
    """One worker has no rows, so no call detects its failure."""
    steps = KMeans(5).steps(to_dask_array(X, (len(X),)))
    next(steps)
    for pid in disposable_client.run(os.getpid).values():
        os.kill(pid, signal.SIGKILL)
    assert_same_bits(list(steps)[-1].centers, KMeans(5).fit(X).cluster_centers_)


def test_non_default_client(client):
    with Client(client.cluster, set_as_default=False) as other_client, dask.config.set(scheduler=other_client.get):
        assert_same_fit(KMeans(5, init=X[:5]).fit(to_dask_array(X)), KMeans(5, init=X[:5]).fit(X))


def count_shards_and_tasks(client):
    """Return (shards on the workers, tasks in the scheduler), without triggering garbage collection."""
    shards = client.run(lambda: sum(type(instance) is Shard for instance in gc.get_objects()))
    return sum(shards.values()), len(client.cluster.scheduler.tasks)


@pytest.fixture
def empty_cluster(client):
    """Restart the shared cluster if an earlier test left tasks on it."""
    if count_shards_and_tasks(client) != (0, 0):
        client.restart()


def assert_all_freed(client):
    deadline = time.monotonic() + 10
    while count_shards_and_tasks(client) != (0, 0) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert count_shards_and_tasks(client) == (0, 0)


@pytest.mark.usefixtures("empty_cluster")
def test_completed_fit_releases_worker_resources(client):
    model = KMeans(5).fit(to_dask_array(X))
    assert_all_freed(client)
    assert_same_fit(model, KMeans(5).fit(X))


@pytest.mark.usefixtures("empty_cluster")
def test_abandoned_steps_release_worker_resources(client):
    steps = KMeans(5).steps(to_dask_array(X))
    next(steps)
    assert count_shards_and_tasks(client)[0] == 4
    del steps
    assert_all_freed(client)


@pytest.mark.usefixtures("empty_cluster")
def test_failed_fit_releases_worker_resources(client):
    for data in (
        to_dask_array(np.where(X.max() == X, np.nan, X)),
        to_dask_array(X).map_blocks(lambda _: 1 / 0, meta=X[:0]),
    ):
        with pytest.raises((ValueError, ZeroDivisionError)) as exc_info:
            KMeans(5).fit(data)
        assert_all_freed(client)
        del exc_info  # the traceback was alive until here, as in a notebook


@pytest.mark.usefixtures("empty_cluster")
@requires_posix
def test_interrupted_fit_releases_worker_resources(client, monkeypatch):
    def interrupt_during_remote_call(data, centers):
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        data.map_shards(lambda shard: time.sleep(0.3))

    monkeypatch.setattr(dataset.DaskDataset, "assign", interrupt_during_remote_call)
    with pytest.raises(KeyboardInterrupt):
        KMeans(5).fit(to_dask_array(X))
    assert_all_freed(client)
