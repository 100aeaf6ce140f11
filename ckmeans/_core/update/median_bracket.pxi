# Finds the medians that have moved little since the last iteration, in one vectorized pass over a cluster's rows.
#
# Each column has a bracket around its previous median. The pass sums the weights below and above the bracket, and lists
# the few values within it, among which the median is then selected. Where a bracket misses the median or holds too many
# values, lp_update.pxi selects from the whole column. Both give the same result.

cimport cython
from libc.math cimport INFINITY, NAN, isnan, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch, get_row, load_tail_values
from ckmeans._core.simd.simd cimport (
    F64_LANES, abs_f64, count_trailing_zeros, load_f64, max_f64, select_lt_f64, splat_f64, sqrt_f64, store_f64, vec_f64,
)
# Uses rows/dense.pxi: DenseRowReader
# Uses update/median_selection.pxi: WeightTotal, make_weight_total, select_median, sum_weights
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    MIN_BRACKETED_ROWS = 48  # of a cluster
    BRACKET_BATCH_ROWS = 48  # a float64 holds a bit for each
    SPREAD_SAMPLE_ROWS = 16
    BRACKET_SPARE_ENTRIES = 3 + F64_LANES  # for the three weight sums, and select_median's padding
    MAX_BRACKET_BYTES = 1 << 22  # of all threads

cdef extern from *:
    const double BEYOND_ALL_VALUES "1e300"
    const double MIN_SUBNORMAL "0x1p-1074"


cdef struct Brackets:
    # For F64_LANES columns. The weights are those of the rows below `low`, at `middle` and above `high`.
    double low[F64_LANES]
    double middle[F64_LANES]
    double high[F64_LANES]
    double weight_below[F64_LANES]
    double weight_at_middle[F64_LANES]
    double weight_above[F64_LANES]
    Py_ssize_t n_listed[F64_LANES]  # the other values within the bracket; it may exceed the capacity of the list


cdef inline double estimate_rank_change(Py_ssize_t n_rows) noexcept nogil:
    """A generous estimate for the previous median after one iteration. Suite: exponents."""
    return 3 + 0.25 * sqrt(n_rows) + 0.005 * n_rows


cdef inline Py_ssize_t get_bracket_capacity(Py_ssize_t n_rows) noexcept nogil:
    return <Py_ssize_t>(8 * estimate_rank_change(n_rows))


cdef inline void open_brackets(Brackets* brackets, Batch batch, Py_ssize_t column, double fraction) noexcept nogil:
    """Extend each bracket from `middle` over about `fraction` of the rows on either side, judging by `batch`."""
    cdef vec_f64 middle = load_f64(brackets.middle), zero = splat_f64(0), root_sum = zero, values, half_width
    cdef Py_ssize_t i, count = min(batch.count, <Py_ssize_t>SPREAD_SAMPLE_ROWS)
    for i in range(count):  # the roots limit the effect of an outlier, and the maximum drops NaN
        values = load_tail_values(get_row(batch, i, batch.is_float32), column, batch.n_columns)
        root_sum = root_sum + sqrt_f64(max_f64(abs_f64(values - middle), zero))
    half_width = root_sum * root_sum * splat_f64(4 * fraction / (count * count))
    store_f64(brackets.low, middle - half_width)
    store_f64(brackets.high, middle + half_width)


cdef inline vec_f64 add_to_brackets(Brackets* brackets, Batch batch, bint is_float32, Py_ssize_t column,
                                    const double* weights, double* values) noexcept nogil:
    """Update the weight sums, and copy a vector of each row to `values`. `is_float32` is a constant.

    Each lane of the result is an integer whose bit i is set if row i is to be listed.
    """
    cdef vec_f64 low = load_f64(brackets.low), middle = load_f64(brackets.middle), high = load_f64(brackets.high)
    cdef vec_f64 below = load_f64(brackets.weight_below), above = load_f64(brackets.weight_above)
    cdef vec_f64 at_middle = load_f64(brackets.weight_at_middle), zero = splat_f64(0), masks = zero, bit = splat_f64(1)
    cdef vec_f64 value, weight, deviation, listed
    cdef Py_ssize_t i
    for i in range(batch.count):
        value = load_tail_values(get_row(batch, i, is_float32), column, batch.n_columns)
        store_f64(values + i * F64_LANES, value)
        weight = splat_f64(weights[i])
        deviation = abs_f64(value - middle)
        below = below + select_lt_f64(value, low, weight, zero)
        above = above + select_lt_f64(high, value, weight, zero)
        at_middle = at_middle + select_lt_f64(deviation, splat_f64(MIN_SUBNORMAL), weight, zero)
        listed = select_lt_f64(value, low, zero, select_lt_f64(high, value, zero, bit))
        masks = masks + select_lt_f64(zero, deviation, listed, zero)
        bit = bit + bit
    store_f64(brackets.weight_below, below)
    store_f64(brackets.weight_at_middle, at_middle)
    store_f64(brackets.weight_above, above)
    return masks


cdef inline double select_bracketed_median(const Brackets* brackets, Py_ssize_t lane, double* values, double* weights,
                                           double error) noexcept nogil:
    """The median, or NaN if it may lie outside the bracket. `error` is that of the cluster's WeightTotal."""
    cdef Py_ssize_t i, count = brackets.n_listed[lane]
    cdef double[3] summed_values = [-BEYOND_ALL_VALUES, brackets.middle[lane], BEYOND_ALL_VALUES]
    cdef double[3] sums = [brackets.weight_below[lane], brackets.weight_at_middle[lane], brackets.weight_above[lane]]
    cdef double total = 0
    for i in range(3):
        values[count] = summed_values[i]
        weights[count] = sums[i]
        count += sums[i] > 0
    for i in range(count):
        total += weights[i]
    if max(sums[0], sums[2]) + error >= total / 2:
        return NAN
    return select_median(values, weights, count, WeightTotal(total / 2, error), brackets.middle[lane])


@cython.final
cdef class BracketedMedianJob(Job):
    """The rows of cluster c are members[offsets[c]:offsets[c + 1]]. MAX_PREFETCH_ROWS valid rows follow them."""
    cdef DenseRowReader rows
    cdef ThreadPool pool
    cdef const int32_t[::1] members
    cdef const Py_ssize_t[::1] offsets
    cdef const double[:, ::1] previous
    cdef double[:, ::1] points
    cdef uint8_t[:, ::1] is_found
    cdef PerThreadBuffer staging, brackets, lists
    cdef Py_ssize_t capacity  # of one column's list, in the largest cluster that is bracketed

    cdef void run_task(self, Py_ssize_t cluster, int thread) noexcept nogil:
        cdef Py_ssize_t j, n_rows = self.offsets[cluster + 1] - self.offsets[cluster]
        cdef Py_ssize_t capacity = get_bracket_capacity(n_rows), list_stride = capacity + BRACKET_SPARE_ENTRIES
        cdef Brackets* brackets = <Brackets*>get_thread_buffer(self.brackets, thread)
        cdef double* values = <double*>get_thread_buffer(self.lists, thread)
        cdef double median
        if n_rows < MIN_BRACKETED_ROWS or capacity > self.capacity:
            return
        memset(brackets, 0, ceil_div(self.rows.n_numeric, F64_LANES) * sizeof(Brackets))
        for j in range(self.rows.n_numeric):
            brackets[j // F64_LANES].middle[j % F64_LANES] = self.previous[cluster, j]
        cdef double error = self.scan_members(&self.members[self.offsets[cluster]], n_rows, capacity, thread)
        for j in range(self.rows.n_numeric):
            if brackets[j // F64_LANES].n_listed[j % F64_LANES] <= capacity:
                median = select_bracketed_median(brackets + j // F64_LANES, j % F64_LANES, values,
                                                 values + list_stride, error)
                if not isnan(median):
                    self.points[cluster, j] = median
                    self.is_found[cluster, j] = True
            values += 2 * list_stride

    cdef double scan_members(self, const int32_t* members, Py_ssize_t n_rows, Py_ssize_t capacity,
                             int thread) noexcept nogil:
        """Fill the brackets and the lists. The result is the error of the weight sums, and infinite if cancelled."""
        cdef double* staged = <double*>get_thread_buffer(self.staging, thread)
        cdef double* lists = <double*>get_thread_buffer(self.lists, thread)
        cdef const double* row_weights = self.rows.get_weights(0)
        cdef Py_ssize_t batch_size = min(self.rows.batch_size, <Py_ssize_t>BRACKET_BATCH_ROWS), width = self.rows.width
        cdef Py_ssize_t first, count, i, j, lane, position, n_columns = self.rows.n_numeric
        cdef Py_ssize_t list_stride = capacity + BRACKET_SPARE_ENTRIES
        cdef double weights[BRACKET_BATCH_ROWS]
        cdef double batch_values[BRACKET_BATCH_ROWS * F64_LANES]
        cdef double masks[F64_LANES]
        cdef Batch batch
        cdef double total_weight = 0
        cdef bint are_integers = True
        cdef WeightTotal batch_total
        cdef Brackets* brackets
        cdef double* values
        cdef uint64_t mask
        for first from 0 <= first < n_rows by batch_size:
            if first and first * width % POLL_INTERVAL < batch_size * width and self.pool.is_cancelled(thread):
                return INFINITY
            count = min(n_rows - first, batch_size)
            batch = self.rows.read_batch(0, members + first, count, staged)
            for i in range(count):
                weights[i] = row_weights[members[first + i]] if row_weights else 1
            batch_total = sum_weights(&weights[0] if row_weights else NULL, count)
            total_weight += 2 * batch_total.half
            are_integers &= batch_total.error == 0
            for j from 0 <= j < n_columns by F64_LANES:
                brackets = <Brackets*>get_thread_buffer(self.brackets, thread) + j // F64_LANES
                if first == 0:
                    open_brackets(brackets, batch, j, estimate_rank_change(n_rows) / n_rows)
                if batch.is_float32:
                    store_f64(masks, add_to_brackets(brackets, batch, True, j, weights, batch_values))
                else:
                    store_f64(masks, add_to_brackets(brackets, batch, False, j, weights, batch_values))
                for lane in range(min(n_columns - j, <Py_ssize_t>F64_LANES)):
                    values = lists + 2 * (j + lane) * list_stride
                    mask = <int64_t>masks[lane]
                    while mask:
                        i = count_trailing_zeros(mask)
                        mask &= mask - 1
                        position = min(brackets.n_listed[lane], capacity)
                        values[position] = batch_values[i * F64_LANES + lane]
                        values[list_stride + position] = weights[i]
                        brackets.n_listed[lane] += 1
        return make_weight_total(total_weight, n_rows, are_integers).error


cdef uint8_t[:, ::1] update_bracketed_medians(DenseRowReader rows, const int32_t[::1] members,
                                              const Py_ssize_t[::1] offsets, Py_ssize_t max_cluster_size,
                                              const double[:, ::1] previous, double[:, ::1] points, ThreadPool pool):
    """Write to `points` the medians that lie near `previous`. The result marks them, or is None if there are none."""
    cdef Py_ssize_t k = points.shape[0], entry_bytes = 2 * sizeof(double) * max(rows.n_numeric, 1)
    cdef Py_ssize_t max_entries = (MAX_BRACKET_BYTES + 4 * rows.n_rows) // (pool.size * entry_bytes)
    cdef BracketedMedianJob job = BracketedMedianJob.__new__(BracketedMedianJob)
    cdef Arena arena = Arena()
    job.capacity = min(get_bracket_capacity(max_cluster_size), max_entries - BRACKET_SPARE_ENTRIES)
    if job.capacity < get_bracket_capacity(MIN_BRACKETED_ROWS) or not rows.n_numeric:
        return None
    job.rows = rows
    job.pool = pool
    job.members = members
    job.offsets = offsets
    job.previous = previous
    job.points = points
    job.is_found = allocate_array(b"B", (k, rows.n_numeric), zeroed=True)
    job.staging = rows.allocate_staging(arena, pool)
    job.brackets = arena.allocate_per_thread(pool.size, ceil_div(rows.n_numeric, F64_LANES), sizeof(Brackets))
    job.lists = arena.allocate_per_thread(pool.size, job.capacity + BRACKET_SPARE_ENTRIES, entry_bytes)
    pool.run(job, k, 4.0 * offsets[k] * rows.n_numeric)
    return job.is_found
