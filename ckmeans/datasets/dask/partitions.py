"""A Dask array or data frame as a list of row partitions, and task graphs that apply a function to each of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef


def count_rows(partition: Any) -> int:
    """`len` raises for a sparse matrix."""
    return int(partition.shape[0])


def get_frame_partitions(frame: Any) -> list[Delayed]:
    # Full optimization may fuse partitions, and the results would then not align with the frame's own partitions.
    partitions = frame.simplify().to_delayed(optimize_graph=False)
    # `from_delayed` can leave aliases whose `key` differs from their key in the graph, which breaks `da.optimize`.
    tasks = {
        key: Alias(key, task.target) if isinstance(task, Alias) else task for key, task in partitions[0].dask.items()
    }
    name = f"ckmeans-frame-{uuid4().hex}"
    graph = HighLevelGraph.from_collections(name, tasks)
    return [Delayed(partition.key, graph, layer=name) for partition in partitions]


class Partitions:
    """The partitions of a Dask collection, each with all columns of a range of rows.

    Attributes
    ----------
    delayed_partitions : list of Delayed
    lengths : sequence of int or None
        The number of rows in each partition, or None while that is unknown.
    scheduler : callable
        The Dask `get` function that computes the collection.
    """

    def __init__(self, collection: Any) -> None:
        self.lengths: Sequence[int] | None = None
        if isinstance(collection, da.Array):
            if collection.ndim == 2 and collection.numblocks[1] > 1:
                collection = collection.rechunk({1: -1})
            if not math.isnan(collection.shape[0]):
                self.lengths = collection.chunks[0]
            self.delayed_partitions = list(collection.to_delayed(optimize_graph=False).flat)
        else:
            self.delayed_partitions = get_frame_partitions(collection)
        self.scheduler = get_scheduler(collections=[collection])

    def __len__(self) -> int:
        return len(self.delayed_partitions)

    def compute_lengths(self) -> Sequence[int]:
        """Return `lengths`. If they are unknown, this takes one pass over the data."""
        if self.lengths is None:
            self.lengths = self.compute(count_rows)
        return self.lengths

    def compute_row_offsets(self) -> list[int]:
        """The global index of each partition's first row."""
        return [0, *accumulate(self.compute_lengths())][:-1]

    def get_row_offsets(self) -> list[int] | None:
        """The result of `compute_row_offsets`, or None if that would take a pass over the data."""
        return None if self.lengths is None else self.compute_row_offsets()

    def compute(
        self,
        function: Callable[..., Any],
        arguments: Mapping[int, tuple[Any, ...]] | None = None,
        scheduler: Any = None,
    ) -> list[Any]:
        """Compute ``function(partition, *arguments[index])`` for each partition index in `arguments`.

        Without `arguments`, compute ``function(partition)`` for all partitions.
        """
        name, graph = self._build_graph("compute", function, arguments or dict.fromkeys(range(len(self)), ()))
        keys = list(graph.layers[name])
        scheduler = scheduler or self.scheduler
        return list(scheduler(da.optimize(graph, keys), keys))

    def select_item(self, item_index: int) -> Partitions:
        """Of partitions that are tuples, return the partitions that consist of one item."""
        name, graph = self._build_graph("item", operator.getitem, dict.fromkeys(range(len(self)), (item_index,)))
        items = copy(self)
        items.delayed_partitions = [Delayed(key, graph, layer=name) for key in graph.layers[name]]
        return items

    def map_to_array(
        self, task_name: str, function: Callable[..., np.ndarray], dtype: Any, row_shape: tuple[int, ...] = ()
    ) -> da.Array:
        """A lazy array whose chunks are ``function(partition, index)``, each of shape (length, *row_shape)."""
        arguments = {index: (index,) for index in range(len(self))}
        name, graph = self._build_graph(task_name, function, arguments, len(row_shape))
        row_chunks = tuple(self.lengths or [math.nan] * len(self))
        chunks = (row_chunks, *((size,) for size in row_shape))
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def _build_graph(
        self,
        task_name: str,
        function: Callable[..., Any],
        arguments: Mapping[int, tuple[Any, ...]],
        n_trailing_axes: int = 0,
    ) -> tuple[str, HighLevelGraph]:
        """Return the name of a layer with one task per index in `arguments`, and its graph.

        Each argument is a number, None or a `Delayed`. A task's key has chunk index 0 on each trailing axis.
        """
        token = uuid4().hex
        name = f"ckmeans-{task_name}-{token}"
        # `function` may reference a large model. As a separate graph node, it is sent to each worker only once.
        delayed_function = dask.delayed(function, name=f"ckmeans-function-{token}", traverse=False)
        layer: dict[Any, Task] = {}
        dependencies = []
        for index, task_arguments in arguments.items():
            inputs = (delayed_function, self.delayed_partitions[index], *task_arguments)
            key = (name, index, *[0] * n_trailing_axes)
            dependencies += [value for value in inputs if isinstance(value, Delayed)]
            references = [TaskRef(value.key) if isinstance(value, Delayed) else value for value in inputs]
            layer[key] = Task(key, operator.call, *references)
        # The partitions of a collection share one graph, which is merged only once.
        dependency_by_graph = {id(value.dask): value for value in dependencies}
        return name, HighLevelGraph.from_collections(name, layer, list(dependency_by_graph.values()))
