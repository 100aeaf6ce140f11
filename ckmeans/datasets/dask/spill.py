"""Keeps partitions in memory up to a budget, and spills the rest to a memory-mapped temporary file."""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np
import psutil  # type: ignore[import-untyped]

from ..._core.platform.process_memory import evict_mapped_pages, get_memory_limit
from ...input import Table

BUDGET_FRACTION = 0.5  # of free memory; the rest is for reading partitions and for the process's other allocations
HARD_LIMIT_FRACTION = 0.75  # of the memory limit; at 0.8 Dask pauses a worker
BYTES_PER_ROW = 32  # labels, bounds, seeding potentials and weights, which stay in memory for a spilled row too
IN_MEMORY_BYTES_PER_ROW = 64  # the same for a row that is not spilled, which may have more bounds
BLOCK_ALIGNMENT = 64  # bytes, in the file


class SpilledBlock(NamedTuple):
    offset: int  # bytes from the start of the file
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(eq=False)
class SpillEntry:
    """A table in a `SpillBuffer`. If `spilled_blocks` is not empty, its numeric arrays are in the file."""

    table: Table
    spilled_blocks: tuple[SpilledBlock, ...] = ()
    end_offset: int = 0  # of the last spilled block


def get_numeric_arrays(table: Table) -> list[np.ndarray]:
    """The arrays that can be spilled. The last one is never empty, so each starts within the file."""
    matrix = table.sparse
    return table.numeric_blocks if matrix is None else [matrix.values, matrix.columns, matrix.offsets]


def replace_numeric_arrays(table: Table, arrays: list[np.ndarray]) -> Table:
    if table.sparse is None:
        return replace(table, numeric_blocks=arrays)
    values, columns, offsets = arrays
    return replace(table, sparse=replace(table.sparse, values=values, columns=columns, offsets=offsets))


def count_numeric_bytes(table: Table) -> int:
    return sum(array.nbytes for array in get_numeric_arrays(table))


def estimate_resident_bytes(table: Table) -> int:
    """The memory that a table needs even if it is spilled: per-row state, caches of 1/32 of its size, and codes."""
    return BYTES_PER_ROW * table.n_rows + count_numeric_bytes(table) // 32 + sum(codes.nbytes for codes in table.codes)


def estimate_spillable_bytes(table: Table) -> int:
    """The memory that spilling a table saves: its numeric arrays, and the packed copy and bounds that it may have."""
    return 2 * count_numeric_bytes(table) + (IN_MEMORY_BYTES_PER_ROW - BYTES_PER_ROW) * table.n_rows


def create_spill_buffer(memory_limit: int, spill_directory: str | None) -> SpillBuffer:
    """A buffer sized for the lowest of `memory_limit` (bytes) and the process's resource limits."""
    limit = min(memory_limit, get_memory_limit())
    free_bytes = limit - psutil.Process().memory_info().rss
    return SpillBuffer(BUDGET_FRACTION * free_bytes, HARD_LIMIT_FRACTION * limit, spill_directory)


class SpillBuffer:
    """Spills tables while their estimated memory exceeds `memory_budget` bytes.

    The memory that cannot be spilled may grow to `hard_limit` bytes; more is a MemoryError. The system deletes the
    file even if the process is killed. Only `add_table` may be called by several threads concurrently.
    """

    def __init__(self, memory_budget: float, hard_limit: float = np.inf, spill_directory: str | None = None) -> None:
        self.memory_budget = memory_budget
        self.hard_limit = hard_limit
        self.spill_directory = spill_directory
        self.resident_bytes = 0
        self.spillable_bytes = 0
        self.spillable_entries: list[SpillEntry] = []  # in memory, and not yet used by a shard
        self.lock = threading.Lock()
        self.file: IO[bytes] | None = None
        self.mapping: mmap.mmap | None = None

    def add_table(self, table: Table) -> SpillEntry:
        entry = SpillEntry(table)
        with self.lock:
            self.resident_bytes += estimate_resident_bytes(table)
            if self.resident_bytes > self.hard_limit:
                raise MemoryError(
                    f"Per-row state needs {self.resident_bytes / 2**20:,.0f} MiB, above this process's limit of "
                    f"{self.hard_limit / 2**20:,.0f} MiB. It takes about {BYTES_PER_ROW} bytes per row and cannot be "
                    "spilled. Add workers or raise memory_limit."
                )
            if get_numeric_arrays(table) and not table.is_memory_mapped:
                self.spillable_entries.append(entry)
                self.spillable_bytes += estimate_spillable_bytes(table)
            while self.spillable_entries and self.resident_bytes + self.spillable_bytes > self.memory_budget:
                self._spill_entry(self.spillable_entries.pop())
        return entry

    def _spill_entry(self, entry: SpillEntry) -> None:
        if self.file is None:
            self.file = tempfile.TemporaryFile(dir=self.spill_directory)  # noqa: SIM115
        spilled_blocks = []
        for block in get_numeric_arrays(entry.table):
            file_size = self.file.seek(0, os.SEEK_END)  # on Windows, creating a mapping moves the position to 0
            offset = file_size + -file_size % BLOCK_ALIGNMENT
            self.file.seek(offset)
            self.file.write(np.ascontiguousarray(block).data)
            spilled_blocks.append(SpilledBlock(offset, block.shape, block.dtype))
        self.file.flush()
        self.spillable_bytes -= estimate_spillable_bytes(entry.table)
        entry.spilled_blocks = tuple(spilled_blocks)
        entry.end_offset = self.file.tell()
        placeholders = [np.empty(0)] * len(spilled_blocks)
        entry.table = replace(replace_numeric_arrays(entry.table, placeholders), is_memory_mapped=True)

    def get_table(self, entry: SpillEntry) -> Table:
        """The entry's table, with spilled blocks mapped from the file. No entry added so far is spilled after this."""
        self.spillable_entries = []
        if not entry.spilled_blocks:
            return entry.table
        # Entries share a mapping, because each mapping holds a file descriptor.
        if self.mapping is None or len(self.mapping) < entry.end_offset:
            assert self.file is not None
            self.mapping = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        blocks = [np.ndarray(shape, dtype, self.mapping, offset) for offset, shape, dtype in entry.spilled_blocks]
        return replace_numeric_arrays(entry.table, blocks)

    def close(self) -> None:
        """Close the file. A mapping stays valid until the last table that uses it is freed."""
        with self.lock:
            self.spillable_entries = []
            self.mapping = None
            self.memory_budget = np.inf  # a partition that is added after this must not be spilled
            if self.file is not None:
                self.file.close()


def release_pages(table: Table, entry: SpillEntry) -> None:
    """Drop a spilled table's pages from the resident set, which Dask limits. They remain in the page cache."""
    if entry.spilled_blocks:
        evict_mapped_pages(get_numeric_arrays(table)[0].base, entry.spilled_blocks[0].offset, entry.end_offset)
