# The weighted median by quickselect. Weights are summed exactly, so the order of the values does not matter.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, clear_accumulator, get_sign
from ckmeans._core.platform.thread_pool cimport ThreadPool
# Uses exact/exact_sums.pxi: add_weights, offset_weights


cdef enum:
    POLL_INTERVAL = 1 << 20  # values between two polls for cancellation


cdef inline Py_ssize_t partition_values(double* values, double* weights, Py_ssize_t first, Py_ssize_t end, double pivot,
                                        bint include_equal, ThreadPool pool, int thread) noexcept nogil:
    """Move the values below `pivot` to the front of the range, without branching, and return where they end."""
    cdef Py_ssize_t start, i, boundary = first
    cdef double value
    for start from first <= start < end by POLL_INTERVAL:
        if start > first and pool.is_cancelled(thread):
            break
        for i in range(start, min(start + POLL_INTERVAL, end)):
            value = values[i]
            values[i], values[boundary] = values[boundary], value
            if weights:
                weights[i], weights[boundary] = weights[boundary], weights[i]
            boundary += value <= pivot if include_equal else value < pivot
    return boundary


cdef inline double choose_pivot(const double* values, Py_ssize_t count, double quantile,
                                uint64_t* rng_state) noexcept nogil:
    """Of three values drawn by a linear congruential generator, the one whose rank is closest to `quantile`."""
    cdef double sample[3]
    cdef int i
    for i in range(3):
        rng_state[0] = rng_state[0] * 6364136223846793005ULL + 1442695040888963407ULL
        sample[i] = values[(rng_state[0] >> 32) * <uint64_t>count >> 32]
    cdef double low = min(sample[0], sample[1]), high = max(sample[0], sample[1])
    sample[0], sample[1], sample[2] = min(low, sample[2]), max(low, min(high, sample[2])), max(high, sample[2])
    return sample[(quantile > 0.3) + (quantile > 0.7)]


cdef double find_weighted_median(double* values, double* weights, Py_ssize_t count, ThreadPool pool,
                                 int thread) noexcept nogil:
    """If exactly half of the weight lies on each side of an interval, the result is its midpoint.

    `weights` are positive, or NULL for all ones. Both arrays are reordered. `pool` may be None for up to POLL_INTERVAL
    values.
    """
    cdef Superaccumulator balance, trial  # twice the weight before `first`, minus the total weight
    cdef Py_ssize_t i, less_end, equal_end, first = 0, end = count
    cdef double pivot, next_value = INFINITY
    cdef uint64_t rng_state = 1
    clear_accumulator(&balance)
    add_weights(&balance, weights, count, -1)
    while end - first <= POLL_INTERVAL or not pool.is_cancelled(thread):
        pivot = choose_pivot(values + first, end - first, 0.5, &rng_state)
        less_end = partition_values(values, weights, first, end, pivot, False, pool, thread)
        trial = balance
        add_weights(&trial, offset_weights(weights, first), less_end - first, 2)
        if get_sign(&trial) >= 0:
            end = less_end
            next_value = pivot
            continue
        equal_end = partition_values(values, weights, less_end, end, pivot, True, pool, thread)
        add_weights(&trial, offset_weights(weights, less_end), equal_end - less_end, 2)
        if get_sign(&trial) > 0:
            return pivot + 0.0  # −0 and +0 compare equal, so the sign of a zero pivot depends on the order
        if get_sign(&trial) == 0:
            for i in range(equal_end, end):
                next_value = min(next_value, values[i])
            return (pivot + next_value) / 2
        balance = trial
        first = equal_end
    return NAN
