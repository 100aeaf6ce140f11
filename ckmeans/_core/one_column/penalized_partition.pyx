"""The dynamic program that splits ascending values into intervals with the minimum of loss + penalty × intervals.

A *recurrence* is target[row] = penalty + min(source[candidate] + cost(candidate, row)) over all candidates <= row. Both
are indices of values. With best[i] as the optimum of the first i values:

    recurrence   source[candidate]   target[row]     cost of the values from candidate to row
    MEAN         best[candidate]     best[row + 1]   squared distances to their mean
    TO_MEDIAN    best[candidate]     half[row]       distances to values[row]
    FROM_MEDIAN  half[candidate]     best[row + 1]   distances to values[candidate]

p = 2 uses the first. p = 1 uses the other two, with half of the penalty in each.

A step computes rows from a *pivot* on, from the candidates up to the pivot. Sources never decrease, so a later
candidate gives at least source[pivot] + penalty, and the rows that stay within that limit are final. The pivot then
moves past them, which takes a few steps for each interval.

Costs are assembled from sums that run outwards from the pivot. No term is negative, so nothing cancels, whatever the
offset of the values, their outliers or their weights. Prefix sums over all values would cancel.
"""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from ..platform.arena cimport allocate_array
from ..platform.thread_pool cimport Job, ThreadPool

import numpy as np

cdef enum:
    MIN_STEP_ROWS = 2
    MIN_PARALLEL_ROWS = 1024
    MAX_TASKS = 8
    CYCLES_PER_ROW = 100
    POLL_INTERVAL = 1 << 16  # values between two checks for signals

cdef double MIN_WEIGHT = 1e-300  # added to each sum of weights, so that its reciprocal is finite


cdef enum Recurrence:
    MEAN
    TO_MEDIAN
    FROM_MEDIAN


# One side of the pivot. The entry of a candidate a and a row b is a.cost + b.cost + a cross term, which is
# (a.factor + b.factor)² / (a.inverse_weight + b.inverse_weight) for MEAN, and a.factor × b.factor otherwise.
cdef struct Side:
    double cost  # of a candidate, this includes its source
    double factor
    double inverse_weight


cdef struct Submatrix:
    Py_ssize_t first_row
    Py_ssize_t end_row
    Py_ssize_t first_candidate
    Py_ssize_t last_candidate


cdef inline void fill_mean_sides(const double* values, const double* weights, double origin, Py_ssize_t count,
                                 Py_ssize_t direction, Side* sides) noexcept nogil:
    """Describe the first 1, 2, ..., `count` values. All three pointers advance by `direction`, away from `origin`."""
    cdef double weight = MIN_WEIGHT, inverse_weight = 0, previous = origin
    cdef double moment = 0, loss = 0, moment_about_last = 0, diff_to_mean
    cdef Py_ssize_t i = 0
    for _ in range(count):
        moment_about_last += weight * ((values[i] - previous) * direction)
        diff_to_mean = moment_about_last * inverse_weight
        previous = values[i]
        weight += weights[i]
        inverse_weight = 1 / weight
        loss += weights[i] * inverse_weight * moment_about_last * diff_to_mean  # Welford's update
        moment += weights[i] * ((values[i] - origin) * direction)
        sides[i] = Side(loss, moment * inverse_weight, inverse_weight)
        i += direction


cdef inline void fill_sides_about_origin(const double* values, const double* weights, double origin, Py_ssize_t count,
                                         Py_ssize_t direction, Side* sides) noexcept nogil:
    """Like `fill_mean_sides`, for the side without the median: the distances to `origin`, and the weight."""
    cdef double weight = 0, loss = 0
    cdef Py_ssize_t i = 0
    for _ in range(count):
        weight += weights[i]
        loss += weights[i] * ((values[i] - origin) * direction)
        sides[i] = Side(loss, weight, 0)
        i += direction


cdef inline void fill_sides_about_last(const double* values, const double* weights, Py_ssize_t count,
                                       Py_ssize_t direction, Side* sides) noexcept nogil:
    """The same for the side with the median, which is the last value. The origin is the first value."""
    cdef double weight = 0, loss = 0, previous = values[0]
    cdef Py_ssize_t i = 0
    for _ in range(count):
        loss += weight * ((values[i] - previous) * direction)
        previous = values[i]
        weight += weights[i]
        sides[i] = Side(loss, (values[i] - values[0]) * direction, 0)
        i += direction


@cython.final
cdef class RecurrenceJob(Job):
    """The steps of one recurrence."""
    cdef Recurrence recurrence
    cdef const double[::1] values, weights, source
    cdef double[::1] target
    cdef int32_t[::1] best_candidates
    cdef Side[::1] sides  # those of the step's candidates, then those of its rows
    cdef ThreadPool pool
    cdef double penalty
    # The state of a step.
    cdef Py_ssize_t first_candidate
    cdef double limit
    cdef Submatrix tasks[MAX_TASKS]
    cdef Py_ssize_t n_tasks

    cdef Py_ssize_t get_first_candidate(self, Py_ssize_t pivot) noexcept nogil:
        """The costs are a Monge matrix, so the best candidate never decreases from one row to the next."""
        return self.best_candidates[pivot - 1] if pivot else 0

    cdef Py_ssize_t run_step(self, Py_ssize_t pivot, Py_ssize_t end_row) except -1 nogil:
        """Compute the rows from `pivot` to `end_row`, and return the end of the final ones, which exceeds `pivot`."""
        cdef Py_ssize_t task, n_rows = end_row - pivot
        self.first_candidate = self.get_first_candidate(pivot)
        self.limit = self.source[pivot] + self.penalty
        self.fill_sides(pivot, n_rows)
        # The pivot's own row has no later candidate, so it is final even above the limit.
        self.solve_row(pivot, self.first_candidate, pivot)
        cdef Submatrix matrix = Submatrix(pivot + 1, end_row, self.best_candidates[pivot], pivot)
        if n_rows < MIN_PARALLEL_ROWS:
            return self.solve_rows(matrix, 0)
        self.n_tasks = 0
        end_row = self.solve_rows(matrix, MAX_TASKS)
        with gil:
            self.pool.run(self, self.n_tasks, CYCLES_PER_ROW * <double>(end_row - pivot))
        for task in range(self.n_tasks):
            if self.tasks[task].first_row < self.tasks[task].end_row:
                return self.tasks[task].first_row
        return end_row

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """Afterwards the task has only the rows that are not final."""
        self.tasks[task].first_row = self.solve_rows(self.tasks[task], 0)

    cdef void fill_sides(self, Py_ssize_t pivot, Py_ssize_t n_rows) noexcept nogil:
        """The pivot's own value belongs to the rows, except in FROM_MEDIAN."""
        cdef const double* values = &self.values[pivot]
        cdef const double* weights = &self.weights[pivot]
        cdef Py_ssize_t i, n_earlier = pivot - self.first_candidate
        cdef Side* candidate = &self.sides[n_earlier]  # that of the pivot
        cdef Side* row = &self.sides[n_earlier + 1]
        if self.recurrence == MEAN:
            candidate[0] = Side(0, 0, INFINITY)
            fill_mean_sides(values - 1, weights - 1, values[0], n_earlier, -1, candidate - 1)
            fill_mean_sides(values, weights, values[0], n_rows, 1, row)
        elif self.recurrence == TO_MEDIAN:
            candidate[0] = Side(0, 0, 0)
            fill_sides_about_origin(values - 1, weights - 1, values[0], n_earlier, -1, candidate - 1)
            fill_sides_about_last(values, weights, n_rows, 1, row)
        else:
            fill_sides_about_last(values, weights, n_earlier + 1, -1, candidate)
            row[0] = Side(0, 0, 0)
            fill_sides_about_origin(values + 1, weights + 1, values[0], n_rows - 1, 1, row + 1)
        for i in range(n_earlier + 1):
            self.sides[i].cost += self.source[self.first_candidate + i]

    cdef Py_ssize_t solve_rows(self, Submatrix matrix, Py_ssize_t max_tasks) noexcept nogil:
        """Find the row minima by divide and conquer, and return the first row above the limit, or ``end_row``.

        With a positive `max_tasks`, stop at that many parts and append them to `tasks`. That changes no result.
        """
        cdef Py_ssize_t row, best, end_row
        while matrix.first_row < matrix.end_row:
            if max_tasks == 1:
                self.tasks[self.n_tasks] = matrix
                self.n_tasks += 1
                break
            if matrix.first_candidate == matrix.last_candidate and not max_tasks:  # the case of most rows
                for row in range(matrix.first_row, matrix.end_row):
                    self.solve_row(row, matrix.first_candidate, matrix.first_candidate)
                    if self.target[row] > self.limit:
                        return row
                break
            row = (matrix.first_row + matrix.end_row) >> 1
            best = self.solve_row(row, matrix.first_candidate, matrix.last_candidate)
            if self.target[row] > self.limit:
                matrix.end_row = row
                matrix.last_candidate = best
                continue
            max_tasks >>= 1
            if matrix.first_row < row:
                end_row = self.solve_rows(Submatrix(matrix.first_row, row, matrix.first_candidate, best), max_tasks)
                if end_row < row:
                    return end_row
            matrix.first_row = row + 1
            matrix.first_candidate = best
        return matrix.end_row

    cdef inline Py_ssize_t solve_row(self, Py_ssize_t row, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Store the row's minimum over the candidates from `first` to `last`, and return the first that attains it."""
        cdef Py_ssize_t i, best = 0, offset = self.first_candidate
        cdef const Side* sides = &self.sides[first - offset]
        cdef Side row_side = self.sides[row + 1 - offset]
        cdef double entry, diff, min_entry = INFINITY
        if self.recurrence == MEAN:
            for i in range(last + 1 - first):
                diff = sides[i].factor + row_side.factor
                entry = sides[i].cost + diff * diff / (sides[i].inverse_weight + row_side.inverse_weight)
                best = i if entry < min_entry else best
                min_entry = min(entry, min_entry)
        else:
            for i in range(last + 1 - first):
                entry = sides[i].cost + sides[i].factor * row_side.factor
                best = i if entry < min_entry else best
                min_entry = min(entry, min_entry)
        self.target[row] = min_entry + row_side.cost + self.penalty
        self.best_candidates[row] = <int32_t>(first + best)
        return first + best


@cython.final
cdef class PenalizedPartitioner:
    """Holds the buffers for all penalties. `values` are ascending, `weights` are positive, and p is 1 or 2."""
    cdef RecurrenceJob first_job, last_job  # the same object for p = 2
    cdef Py_ssize_t n_values

    def __init__(self, const double[::1] values, const double[::1] weights, int p, ThreadPool pool):
        cdef RecurrenceJob job
        cdef Py_ssize_t n_values = values.shape[0]
        cdef double[::1] best = allocate_array(b"d", (n_values + 1,))
        cdef Side[::1] sides = np.empty(n_values + 1, "f8,f8,f8")
        best[0] = 0
        self.n_values = n_values
        self.first_job = RecurrenceJob.__new__(RecurrenceJob)
        if p == 2:
            self.first_job.recurrence = MEAN
            self.last_job = self.first_job
        else:
            self.first_job.recurrence = TO_MEDIAN
            self.first_job.target = allocate_array(b"d", (n_values,))
            self.last_job = RecurrenceJob.__new__(RecurrenceJob)
            self.last_job.recurrence = FROM_MEDIAN
            self.last_job.source = self.first_job.target
        self.first_job.source = best
        self.last_job.target = best[1:]
        for job in {self.first_job, self.last_job}:
            job.values = values
            job.weights = weights
            job.sides = sides
            job.pool = pool
            job.best_candidates = allocate_array(b"i", (n_values,))

    def find_boundaries(self, double penalty):
        """Return the index at which each interval of an optimal partition starts, and then the number of values."""
        cdef Py_ssize_t n_rows, end_row, pivot = 0, next_poll = POLL_INTERVAL
        cdef bint has_two_jobs = self.first_job is not self.last_job
        self.first_job.penalty = self.last_job.penalty = penalty / 2 if has_two_jobs else penalty
        with nogil:
            while pivot < self.n_values:
                # As many rows as candidates: more are rarely final, and fewer would not amortize the candidates.
                n_rows = pivot - self.first_job.get_first_candidate(pivot) + MIN_STEP_ROWS
                end_row = self.first_job.run_step(pivot, min(pivot + n_rows, self.n_values))
                pivot = self.last_job.run_step(pivot, end_row) if has_two_jobs else end_row
                if pivot >= next_poll:
                    next_poll = pivot + POLL_INTERVAL
                    with gil:
                        PyErr_CheckSignals()
        return self.trace_boundaries()

    cdef object trace_boundaries(self):
        cdef int32_t[::1] boundaries = np.empty(self.n_values + 1, np.int32)
        cdef Py_ssize_t start = self.n_values, first = self.n_values
        boundaries[first] = <int32_t>start
        while start > 0:
            start = self.last_job.best_candidates[start - 1]
            if self.first_job is not self.last_job:
                start = self.first_job.best_candidates[start]
            first -= 1
            boundaries[first] = <int32_t>start
        return np.array(boundaries[first:])
