"""A Dask collection as a Dataset. Each partition becomes a shard in the process that computes it, and stays there.

If a worker is lost, its partitions are recomputed on other workers, and the requests in the replay log restore their
state. Shard results are merged exactly, so the result of a fit does not depend on where the shards are.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import numpy as np

from ..._core import kernel
from ...input import Schema, Table, check_levels, read_with_schema
from ...input.errors import MAX_SPARSE_COLUMNS, check_shape
from ...input.merging import is_compatible, merge_schemas
from ...spaces.numeric import Space
from ...utils.config import FitConfig
from ...utils.exact import FIXED_POINT_ONE, round_to_float
from ...utils.threads import create_thread_pool
from ..base import Dataset, Result
from ..predictor import Predictor
from ..shard import Shard
from .executors import CallArguments, ServerLookup, create_executor
from .medians import compute_medians
from .partitions import count_rows
from .prediction import compute_checksum, recompute_labels
from .shard_server import Failure, MergeFunction, Request, ShardServer
from .validation import check_collection, check_fit_config, raise_unsupported_exponent
from .weights import partition_with_weights


class PartitionInfo(NamedTuple):
    server_name: str | None  # None if the partition has no rows, or its worker has no server yet
    n_rows: int
    schema: Schema | None
    library: str | None
    is_sparse: bool = False


def load_partition(
    get_server: ServerLookup, read: Callable[[Any], Table], partition: Any, index: int, weights: Any
) -> PartitionInfo:
    """A Dask task: read `partition`, and add it to the server of the process that runs the task."""
    if not count_rows(partition):  # the column types of an empty partition are ignored
        return PartitionInfo(None, 0, None, None)
    table = read(partition)
    server = get_server()
    if server is not None:
        server.add_partition(index, table, None if weights is None else np.ascontiguousarray(weights))
    server_name = None if server is None else server.name
    return PartitionInfo(server_name, table.n_rows, table.schema, table.library, table.sparse is not None)


def compute_label_checksum(shard: Shard) -> int:
    return compute_checksum(shard.get_labels())


class DaskDataset(Dataset):
    """Each non-empty partition is a shard, identified by the partition's index."""

    def __init__(self, X: Any, sample_weight: Any, config: FitConfig, read: Callable[[Any], Table]) -> None:
        check_fit_config(X, config)
        self.p = config.p
        self.partitions, self.weights = partition_with_weights(check_collection(X), sample_weight)
        self.n_threads = config.n_threads
        self.thread_pool = create_thread_pool(config.n_threads)
        self.executor = create_executor(self.partitions.scheduler, self.thread_pool, config.n_threads)
        self.shard_locations: dict[int, str] = {}  # shard index -> server name; a lost shard has no entry
        self.replay_log: list[Request] = []  # the requests that bring a new shard to the state of the others
        try:
            self._load_dataset(X, read)
        except BaseException:
            self.__exit__()
            raise

    def _load_dataset(self, X: Any, read: Callable[[Any], Table]) -> None:
        """Load every partition, merge their schemas and create the shards."""
        infos = self._load_partitions(range(len(self.partitions)), read)
        self.partitions.lengths = [info.n_rows for info in infos.values()]
        self.row_offsets = self.partitions.compute_row_offsets()
        n_rows = sum(self.partitions.lengths)
        check_shape((n_rows, X.shape[1] if X.ndim == 2 else 1), max_columns=MAX_SPARSE_COLUMNS)
        schemas = {index: info.schema for index, info in infos.items() if info.schema}
        self.shard_indices = list(schemas)
        schema = merge_schemas(schemas.values())
        check_levels(schema)
        first_info = infos[self.shard_indices[0]]
        if any(infos[index].is_sparse != first_info.is_sparse for index in schemas):
            raise ValueError(
                "Some chunks of X are sparse and others are dense. Convert them to one form with map_blocks."
            )
        super().__init__(schema, first_info.library, n_rows, self.thread_pool, first_info.is_sparse)
        # A partition that inferred other column types gets no shard yet: the first request reloads it as a lost one.
        self._create_shards({index: infos[index] for index in schemas if is_compatible(schemas[index], schema)})

    def __exit__(self, *exc_info: object) -> None:
        self.executor.close()
        super().__exit__(*exc_info)

    def set_space(self, space: Space, n_clusters: int) -> None:
        super().set_space(space, n_clusters)
        if self.p != 2 and (self.stats.n_numeric != 1 or self.stats.n_categorical):
            raise_unsupported_exponent(self.p)

    def find_lp_centers(self, means: np.ndarray, previous: np.ndarray) -> np.ndarray:
        return compute_medians(self, previous)

    def map_shards(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return self._execute_and_log(Request(function, args), None)

    def map_reduce(
        self, merge: Callable[[Result, Result], Result], function: Callable[..., Result], *args: Any
    ) -> Result:
        return reduce(merge, self._execute_and_log(Request(function, args), merge))

    def sample_rows(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inverse-CDF sampling. Each draw is sent only to the shard whose range of the cumulative potential has it."""
        *prefix_sums, exact_total = 0, *accumulate(self.potentials)
        total = round_to_float(exact_total)
        targets = np.minimum(uniforms * total, np.nextafter(total, 0))  # must equal the targets that the core computes
        draws_by_shard = defaultdict(list)  # index into `shard_indices` -> indices into the draws
        for draw_index, target in enumerate(targets.tolist()):
            numerator, denominator = target.as_integer_ratio()
            fixed_point_target = numerator * FIXED_POINT_ONE // denominator
            draws_by_shard[bisect_right(prefix_sums, fixed_point_target) - 1].append(draw_index)
        shard_arguments = {
            self.shard_indices[shard]: (prefix_sums[shard], uniforms[draws]) for shard, draws in draws_by_shard.items()
        }
        results = self._execute(shard_arguments, Request(Shard.sample_rows, (exact_total,)), None)
        row_indices, values = map(np.concatenate, zip(*results, strict=True))
        # The results are in shard order. Restore the order of the draws.
        permutation = np.argsort(np.concatenate([draws_by_shard[shard] for shard in sorted(draws_by_shard)]))
        return row_indices[permutation], values[permutation]

    def get_labels(self, centers: kernel.Centers) -> Any:
        """A lazy Dask array. Its task graph predicts the labels, so it keeps no state on the workers."""
        # A checksum changes no state, so the request is not logged.
        results = self._execute(dict.fromkeys(self.shard_indices, ()), Request(compute_label_checksum, ()), None)
        checksums = dict(zip(self.shard_indices, results, strict=True))
        predictor = Predictor(self.schema, self.space, centers.points)
        return recompute_labels(predictor, self.partitions, checksums, self.n_threads)

    def _execute_and_log(self, request: Request, merge: MergeFunction | None) -> list[Any]:
        """Execute `request` on all shards, and update the replay log.

        The log is empty until a space is set. Then entry 0 sets the space, and entry 1 starts a seeding or a run.
        Setting a space makes all earlier entries obsolete, a start those after entry 0, and an assignment those
        after entry 1.
        """
        sets_space = request.function is Shard.set_space
        if sets_space:
            self.replay_log.clear()
        elif request.function in (Shard.start_run, Shard.start_seeding):
            del self.replay_log[1:]
        results = self._execute(dict.fromkeys(self.shard_indices, ()), request, merge)
        if request.function is Shard.assign:  # only now: a shard restored during the call needs the previous labels
            del self.replay_log[2:]
        if self.replay_log or sets_space:
            self.replay_log.append(request)
        return results

    def _execute(
        self, shard_arguments: Mapping[int, tuple[Any, ...]], request: Request, merge: MergeFunction | None
    ) -> list[Any]:
        """Execute `request` on the shards in `shard_arguments`, restoring lost shards and retrying them.

        The results are in row order. Each shard contributes exactly once, however often it was restored.
        """
        results: dict[int, Any] = {}
        pending = dict(shard_arguments)
        failure_count = 0
        while pending:
            n_lost_servers = self._restore_shards(pending.keys() - self.shard_locations.keys())
            available = {index: arguments for index, arguments in pending.items() if index in self.shard_locations}
            batches = group_by_server(available, self.shard_locations)
            calls = {server_name: (batch, request, merge) for server_name, batch in batches.items()}
            replies = self._call_servers(ShardServer.execute, calls)
            for server_name, reply in replies.items():
                results.update(reply)
                for index in batches[server_name]:
                    del pending[index]
            if n_lost_servers > 0 or len(replies) < len(batches):
                failure_count += 1
            if failure_count > dask.config.get("distributed.scheduler.allowed-failures"):
                raise RuntimeError(
                    f"Workers were lost {failure_count} times in one pass over the data, which exceeds "
                    "distributed.scheduler.allowed-failures. They may be out of memory: check their logs, and raise "
                    "memory_limit or use smaller partitions."
                )
        return [results[index] for index in sorted(results)]

    def _restore_shards(self, indices: Collection[int]) -> int:
        """Recompute these partitions and recreate their shards. Return the number of servers lost meanwhile."""
        if not indices:
            return 0
        infos = self._load_partitions(sorted(indices), partial(read_with_schema, schema=self.schema, is_partition=True))
        lengths = self.partitions.compute_lengths()
        for index, info in infos.items():
            if info.n_rows != lengths[index]:
                raise RuntimeError(
                    f"Partition {index} of X had {lengths[index]} rows, but {info.n_rows} when it was recomputed. "
                    "X must not change during a fit: write it to disk first."
                )
        return self._create_shards(infos)

    def _load_partitions(self, indices: Iterable[int], read: Callable[[Any], Table]) -> dict[int, PartitionInfo]:
        arguments = {index: (index, self.weights[index]) for index in indices}
        get_server = self.executor.start_servers()
        infos = self.partitions.compute(partial(load_partition, get_server, read), arguments, self.executor.scheduler)
        return dict(zip(arguments, infos, strict=True))

    def _create_shards(self, infos: Mapping[int, PartitionInfo]) -> int:
        """Create the shards of these loaded partitions. Return the number of servers lost meanwhile."""
        locations = {index: info.server_name for index, info in infos.items() if info.server_name}
        self.shard_locations.update(locations)
        batches = group_by_server({index: self.row_offsets[index] for index in locations}, locations)
        calls = {
            server_name: (row_offsets, self.schema, self.replay_log) for server_name, row_offsets in batches.items()
        }
        replies = self._call_servers(ShardServer.create_shards, calls)
        return len(calls) - len(replies)

    def _call_servers(self, method: Callable[..., Any], calls: CallArguments) -> dict[str, Any]:
        """Call `method` on the servers. Mark the shards of lost servers as lost, and raise the first shard's error."""
        replies = self.executor.call(method, calls)
        if lost_servers := calls.keys() - replies.keys():
            self.shard_locations = {
                index: name for index, name in self.shard_locations.items() if name not in lost_servers
            }
        if failures := [reply for reply in replies.values() if isinstance(reply, Failure)]:
            raise min(failures, key=lambda failure: failure.shard_index).error
        return replies


def group_by_server(values: Mapping[int, Any], shard_locations: Mapping[int, str]) -> dict[str, dict[int, Any]]:
    """Split `values`, which is keyed by shard index, into one dict per server name."""
    groups: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, value in values.items():
        groups[shard_locations[index]][index] = value
    return groups
