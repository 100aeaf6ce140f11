"""Owns the shards of one fit in one process (a Dask worker or the client), and executes requests on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._core import ThreadPool
from ...input import Schema, Table
from ...input.levels import encode_levels
from ..shard import Shard
from ..shard_factory import get_shard_class
from .spill import SpillBuffer, SpillEntry, release_pages

MergeFunction = Callable[[Any, Any], Any]


class Request(NamedTuple):
    """The call ``function(shard, *arguments)``."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Failure(NamedTuple):
    """An exception as a return value, so that the client can raise that of the earliest rows, as a local fit does."""

    shard_index: int
    error: Exception


class ShardServer:
    """Partitions and their shards are keyed by partition index.

    `add_partition` is thread-safe. `create_shards` and `execute` run on one thread at a time.
    """

    def __init__(self, name: str, thread_pool: ThreadPool, spill_buffer: SpillBuffer) -> None:
        self.name = name
        self.thread_pool = thread_pool
        self.spill_buffer = spill_buffer
        self.pending_partitions: dict[int, tuple[SpillEntry, np.ndarray | None]] = {}  # with their weights
        self.shards: dict[int, tuple[Shard, SpillEntry]] = {}
        self.is_closed = False

    def add_partition(self, index: int, table: Table, weights: np.ndarray | None) -> None:
        self.pending_partitions[index] = self.spill_buffer.add_table(table), weights

    def create_shards(
        self, row_offsets: Mapping[int, int], schema: Schema, replay_log: Sequence[Request]
    ) -> Failure | None:
        """Create a shard for each partition in `row_offsets`, and replay the log. Discard other pending partitions."""
        partitions = self.pending_partitions
        self.pending_partitions = {}
        for index, first_row in row_offsets.items():
            entry, weights = partitions.pop(index)
            table = recode_table(self.spill_buffer.get_table(entry), schema)
            entry.table = table  # frees the codes into the partition's own levels
            shard = get_shard_class(table.sparse is not None)(table, weights, self.thread_pool, first_row)
            if schema.incomplete:  # the shard replaces a lost one
                shard.accept_missing_values(schema)
            self.shards[index] = shard, entry
        for request in replay_log:
            reply = self.execute(dict.fromkeys(row_offsets, ()), request, merge=lambda *_: None)  # discards the results
            if isinstance(reply, Failure):
                return reply
        return None

    def execute(
        self, shard_arguments: Mapping[int, tuple[Any, ...]], request: Request, merge: MergeFunction | None
    ) -> dict[int, Any] | Failure:
        """Execute `request` on each shard in `shard_arguments`, which gives that shard's additional arguments.

        Return the results by shard index. With `merge` there is one merged result, under the lowest index.
        """
        results: dict[int, Any] = {}
        first_index = min(shard_arguments)
        for index in sorted(shard_arguments):
            if self.is_closed:
                break
            shard, entry = self.shards[index]
            try:
                result = request.function(shard, *request.arguments, *shard_arguments[index])
            except Exception as error:
                return Failure(index, error)
            release_pages(shard.table, entry)
            if merge is None or index == first_index:
                results[index] = result
            else:
                results[first_index] = merge(results[first_index], result)
        return results

    def close(self) -> None:
        """Free all shards. A running `execute` stops after its current shard."""
        self.is_closed = True
        self.pending_partitions = {}
        self.shards = {}
        self.spill_buffer.close()


def recode_table(table: Table, schema: Schema) -> Table:
    """Convert a partition's codes from indices into its own levels to indices into those of the merged `schema`."""
    columns = zip(table.schema.levels, table.codes, schema.levels, schema.code_maps, strict=True)
    merged_codes = [
        codes if partition_levels == merged_levels else encode_levels(partition_levels, codes, code_map)
        for partition_levels, codes, merged_levels, code_map in columns
    ]
    return replace(table, schema=schema, codes=merged_codes, is_partition=True)
