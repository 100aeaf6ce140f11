"""Starts the shard servers of a fit and calls their methods, in this process or as actors on a Dask cluster."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.local
import dask.threaded
from distributed import Actor, Client, Future, get_worker, secede
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from ..._core import ThreadPool
from .shard_server import ShardServer
from .spill import create_spill_buffer

POLL_INTERVAL_SECONDS = 0.1  # the delay in detecting a lost worker or a cancelled task
START_TIMEOUT_SECONDS = 5  # on a worker that is busy for longer, the server starts when the worker is free
CLOSE_TIMEOUT_SECONDS = 2

CallArguments = Mapping[str, tuple[Any, ...]]  # server name -> the arguments of the call on that server
ServerLookup = Callable[[], ShardServer | None]  # called in a task; returns the server of that process, if any


class LocalExecutor:
    """One server in this process, for Dask schedulers that have no persistent workers.

    Here and in `ClusterExecutor`, `scheduler` is the Dask `get` function with which partitions must be loaded.
    """

    def __init__(self, scheduler: Any, thread_pool: ThreadPool) -> None:
        # Partitions must be loaded in this process, so the threaded scheduler replaces a multiprocessing one.
        self.scheduler = scheduler if scheduler is dask.local.get_sync else dask.threaded.get
        spill_buffer = create_spill_buffer(MEMORY_LIMIT, dask.config.get("temporary-directory", None))
        self.server = ShardServer("local", thread_pool, spill_buffer)

    def start_servers(self) -> ServerLookup:
        return lambda: self.server

    def call(self, method: Callable[..., Any], calls: CallArguments) -> dict[str, Any]:
        return {name: method(self.server, *arguments) for name, arguments in calls.items()}

    def close(self) -> None:
        self.server.close()


class ShardServerActor(ShardServer):
    """A server as a Dask actor: a call is one message, not a task, and the scheduler frees it if the client dies."""

    def __init__(self, name: str, n_threads: int | None) -> None:
        worker = get_worker()
        spill_buffer = create_spill_buffer(worker.memory_manager.memory_limit or MEMORY_LIMIT, worker.local_directory)
        super().__init__(name, ThreadPool(n_threads or worker.state.nthreads), spill_buffer)

    def handle_message(self, message: bytes) -> bytes:
        method, arguments = pickle.loads(message)
        return cloudpickle.dumps(method(self, *arguments))

    async def shutdown(self) -> None:
        """A coroutine runs on the worker's event loop, so it is not queued behind a running `handle_message`."""
        self.close()


def get_worker_server(server_names: Mapping[str, str]) -> ShardServer | None:
    """The server on the worker that runs the calling task. `server_names` is keyed by worker address."""
    worker = get_worker()
    return worker.state.actors.get(server_names.get(worker.address))  # type: ignore[arg-type, return-value]


def keep_worker_alive(task_key: str) -> None:
    """A Dask task that runs until it is cancelled, which also happens if its client dies. It uses no thread slot.

    Actor calls are not tasks. Without this task, adaptive scaling and `idle-timeout` would consider a fit idle.
    """
    worker = get_worker()
    secede()
    task = worker.state.tasks[task_key]
    while task.state in ("executing", "long-running") and worker.status not in (Status.closing, Status.closed):
        time.sleep(POLL_INTERVAL_SECONDS)


class ActorHandle(NamedTuple):
    """The client's reference to a `ShardServerActor`. The status of `future` shows whether the actor is alive."""

    worker_address: str
    future: Future
    actor: Actor
    keepalive_future: Future

    def get_futures(self) -> list[Future]:
        return [self.future, self.keepalive_future]

    def is_alive(self) -> bool:
        return self.future.status in ("pending", "finished")

    def wait_for_reply(self, reply_future: Any) -> Any:
        """Polls, because Dask would block forever on an actor whose worker is lost."""
        while self.is_alive():
            with suppress(TimeoutError):
                return reply_future.result(POLL_INTERVAL_SECONDS)
        raise ConnectionError


class ClusterExecutor:
    """One server on each worker of a cluster."""

    def __init__(self, client: Client, n_threads: int | None) -> None:
        self.client = client
        self.scheduler = client.get
        self.n_threads = n_threads
        self.handles: dict[str, ActorHandle] = {}  # by server name

    def start_servers(self) -> ServerLookup:
        """Start a server on each worker that has none. Return the function with which a task finds its server."""
        while not (threads_by_address := self.client.nthreads()):
            self.client.submit(int, pure=False).result()  # a pending task makes an adaptive cluster scale up
        new_addresses = threads_by_address.keys() - self._get_server_names().keys()
        new_handles = [self._start_actor(address) for address in new_addresses]
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        for handle in new_handles:
            with suppress(TimeoutError):
                error = handle.future.exception(get_remaining_seconds(deadline))
                if error and handle.worker_address in self.client.nthreads():
                    handle.future.result()  # raises the error, since a lost worker did not cause it
        return partial(get_worker_server, self._get_server_names())

    def _start_actor(self, address: str) -> ActorHandle:
        name = f"ckmeans-server-{uuid4().hex}"
        options = {"workers": [address], "priority": 100}
        future = self.client.submit(ShardServerActor, name, self.n_threads, key=name, actor=True, **options)
        keepalive_key = f"ckmeans-keepalive-{uuid4().hex}"
        keepalive_future = self.client.submit(keep_worker_alive, keepalive_key, key=keepalive_key, **options)
        with self.client.as_current():
            self.handles[name] = ActorHandle(address, future, Actor(ShardServerActor, address, name), keepalive_future)
        return self.handles[name]

    def _get_server_names(self) -> dict[str, str]:
        """The names of the live servers, by worker address."""
        return {handle.worker_address: name for name, handle in self.handles.items() if handle.is_alive()}

    def call(self, method: Callable[..., Any], calls: CallArguments) -> dict[str, Any]:
        """Call `method` on the servers concurrently. Return the replies by server name; a lost server has none."""
        reply_futures = {}
        for name, arguments in calls.items():
            # Dask's own serializers would traverse the tuples, and cannot encode the large integers of exact sums.
            message = cloudpickle.dumps((method, arguments))
            with suppress(RuntimeError):  # Dask already knows that the actor is lost
                reply_futures[name] = self.handles[name].actor.handle_message(message)
        replies = {}
        for name, reply_future in reply_futures.items():
            with suppress(OSError):
                replies[name] = pickle.loads(self.handles[name].wait_for_reply(reply_future))
        # A server that did not reply may or may not have executed the call, so its state is unusable.
        for name in calls.keys() - replies.keys():
            self.client.cancel(self.handles.pop(name).get_futures())
        return replies

    def close(self) -> None:
        handles = self.handles.values()
        self.handles = {}
        if self.client.status == "running":
            deadline = time.monotonic() + CLOSE_TIMEOUT_SECONDS
            reply_futures = [handle.actor.shutdown() for handle in handles if handle.future.status == "finished"]
            for reply_future in reply_futures:
                with suppress(OSError):
                    reply_future.result(get_remaining_seconds(deadline))
            self.client.cancel([future for handle in handles for future in handle.get_futures()])


def get_remaining_seconds(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def create_executor(scheduler: Any, thread_pool: ThreadPool, n_threads: int | None) -> LocalExecutor | ClusterExecutor:
    """`scheduler` is a Dask `get` function. That of a cluster is a bound method of its `Client`."""
    client = getattr(scheduler, "__self__", None)
    return ClusterExecutor(client, n_threads) if isinstance(client, Client) else LocalExecutor(scheduler, thread_pool)
