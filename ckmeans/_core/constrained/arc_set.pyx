# The candidate arcs of the restricted transportation problem, and a feasible flow on them: the incumbent.
#
# A row is active if it has arcs. Any other row sends its whole supply to the cluster of its label.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy


cdef Py_ssize_t COPY_BLOCK_BYTES = 1 << 24  # between two checks for Ctrl-C
cdef double TIE_PENALTY = 2.0 ** -32  # relative; far above the rounding error of an offset


@cython.final
cdef class GrowableBuffer:
    """Items that are indexed by int32. Python allocates them, so tracemalloc counts them."""

    def __init__(self, Py_ssize_t item_size):
        self.item_size = item_size

    cdef void* reserve(self, Py_ssize_t count) except NULL nogil:
        """Return the start of at least `count` > 0 items, which begin with the present ones."""
        cdef uint8_t[::1] grown
        cdef Py_ssize_t offset, n_bytes, capacity = min(count + count // 2 + 1024, <Py_ssize_t>INT32_MAX)
        if count > self.capacity:
            with gil:
                if count > capacity:
                    raise MemoryError(f"The assignment under size bounds needs over {INT32_MAX:,} candidate arcs.")
                array = np.empty(capacity * self.item_size, np.uint8)
                grown = array
                n_bytes = self.capacity * self.item_size
                for offset from 0 <= offset < n_bytes by COPY_BLOCK_BYTES:
                    memcpy(&grown[offset], <char*>self.start + offset, min(n_bytes - offset, COPY_BLOCK_BYTES))
                    PyErr_CheckSignals()
                self.array = array
                self.start = &grown[0]
                self.capacity = capacity
        return self.start


@cython.final
cdef class ArcSet:
    """`labels` and `costs` are shared with the caller: each row's cluster, and its cost there."""

    def __init__(self, const int64_t[:] supplies, int32_t[::1] labels, double[::1] costs):
        self.supplies = supplies
        self.labels = labels
        self.costs = costs
        self.first_arcs = np.full(labels.shape[0], -1, np.int32)
        self.active_rows = np.empty(labels.shape[0], np.int32)
        self.buffer = GrowableBuffer(sizeof(Arc))

    def clear(self, double[::1] lower_bounds):
        """Remove all arcs. A row's entry of `lower_bounds` does not cover its arcs, so it is invalidated."""
        cdef Py_ssize_t i
        for i in range(self.n_active):
            self.first_arcs[self.active_rows[i]] = -1
            lower_bounds[self.active_rows[i]] = -INFINITY
        self.n_active = self.n_arcs = 0

    cdef int32_t find_or_add_arc(self, int32_t row, int32_t cluster, double cost) except -1 nogil:
        """If the row is not active, its entry of `costs` must be exact."""
        cdef int32_t arc, first = self.first_arcs[row]
        self.arcs = <Arc*>self.buffer.reserve(self.n_arcs + 2)
        if first < 0:
            first = self.first_arcs[row] = self.n_arcs
            self.arcs[first] = Arc(self.costs[row], self.supplies[row], 0, self.labels[row], first)
            self.n_arcs += 1
            self.active_rows[self.n_active] = row
            self.n_active += 1
        arc = first
        while self.arcs[arc].cluster != cluster:
            if self.arcs[arc].next_arc == first:
                self.arcs[self.n_arcs] = Arc(cost, 0, 0, cluster, first)
                self.arcs[arc].next_arc = self.n_arcs
                self.n_arcs += 1
            arc = self.arcs[arc].next_arc
        return arc

    def add_arcs(self, int32_t first_row, const uint8_t[::1] counts, const int32_t[:, ::1] clusters,
                 const double[:, ::1] costs):
        """Give row first_row + i an arc to each of clusters[i, :counts[i]] that it lacks."""
        cdef int32_t i, j
        with nogil:
            for i in range(counts.shape[0]):
                for j in range(counts[i]):
                    self.find_or_add_arc(first_row + i, clusters[i, j], costs[i, j])

    def add_transfers(self, const int32_t[::1] rows, const int32_t[::1] clusters, const int64_t[::1] amounts,
                      const double[::1] costs):
        """Move amounts[i] of the supply of rows[i] from the cluster of its label to clusters[i]."""
        cdef Py_ssize_t i
        cdef int32_t arc
        with nogil:
            for i in range(rows.shape[0]):
                arc = self.find_or_add_arc(rows[i], clusters[i], costs[i])
                self.arcs[arc].flow += amounts[i]
                self.arcs[self.first_arcs[rows[i]]].flow -= amounts[i]

    def accept_trial_flow(self):
        """Make the trial flow the incumbent, and label each active row by its largest flow."""
        cdef Arc* arcs = self.arcs
        cdef Py_ssize_t i
        cdef int32_t row, arc, largest
        with nogil:
            for i in range(self.n_active):
                row = self.active_rows[i]
                arc = largest = self.first_arcs[row]
                while True:
                    arcs[arc].flow = arcs[arc].trial_flow
                    if arcs[arc].flow > arcs[largest].flow:
                        largest = arc
                    arc = arcs[arc].next_arc
                    if arc == self.first_arcs[row]:
                        break
                self.first_arcs[row] = largest
                self.labels[row] = arcs[largest].cluster
                self.costs[row] = arcs[largest].cost

    def list_transfers(self):
        """The (row, cluster, amount) of each flow to another cluster than that of the row's label."""
        cdef Py_ssize_t i
        cdef int32_t row, arc, first
        transfers = []
        for i in range(self.n_active):
            row = self.active_rows[i]
            first = self.first_arcs[row]
            arc = first if self.arcs[first].flow == self.supplies[row] else self.arcs[first].next_arc
            while arc != first:
                if self.arcs[arc].flow:
                    transfers.append((row, self.arcs[arc].cluster, self.arcs[arc].flow))
                arc = self.arcs[arc].next_arc
        return transfers

    def penalize_labels(self, const double[::1] offsets):
        """Slightly raise the cost of each active row's label. The optimal offsets then prefer it strictly."""
        cdef Py_ssize_t i
        cdef int32_t arc, first
        cdef double other_cost
        for i in range(self.n_active):
            first = self.first_arcs[self.active_rows[i]]
            arc = self.arcs[first].next_arc
            other_cost = self.arcs[arc].cost
            while arc != first:
                other_cost = min(other_cost, self.arcs[arc].cost)
                arc = self.arcs[arc].next_arc
            self.arcs[first].cost += TIE_PENALTY * (self.arcs[first].cost + other_cost
                                                    + fabs(offsets[self.arcs[first].cluster]))


def plan_transfers(const int32_t[::1] labels, const int64_t[:] supplies, int64_t[::1] surpluses):
    """The rows, clusters and amounts of transfers that reduce `surpluses` to 0. They must sum to 0.

    The clusters with a deficit take turns, so that the transfers connect many pairs of clusters.
    """
    cdef int32_t[::1] targets = np.flatnonzero(np.asarray(surpluses) < 0).astype(np.int32)
    cdef Py_ssize_t row, count = 0, turn = 0, n_targets = targets.shape[0]
    rows = np.empty(labels.shape[0] + n_targets, np.int32)
    clusters = np.empty_like(rows)
    amounts = np.empty(len(rows), np.int64)
    cdef int32_t[::1] row_view = rows, cluster_view = clusters
    cdef int64_t[::1] amount_view = amounts
    cdef int64_t amount, remaining
    with nogil:
        for row in range(labels.shape[0]):
            remaining = min(supplies[row], surpluses[labels[row]])
            while remaining > 0:
                turn = (turn + 1) % n_targets
                amount = min(remaining, -surpluses[targets[turn]])
                row_view[count] = row
                cluster_view[count] = targets[turn]
                amount_view[count] = amount
                count += 1
                remaining -= amount
                surpluses[labels[row]] -= amount
                surpluses[targets[turn]] += amount
                if surpluses[targets[turn]] == 0:
                    n_targets -= 1
                    targets[turn] = targets[n_targets]
    return rows[:count].copy(), clusters[:count].copy(), amounts[:count].copy()
