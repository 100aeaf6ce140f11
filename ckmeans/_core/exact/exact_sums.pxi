# Exact sums of arrays, for losses, weights and seeding potentials. Python sees a sum as an int in units of 2^-1074.

import numpy as np
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int32_t, int64_t
from ckmeans._core.exact.float64 cimport MIN_EXPONENT, compute_product_error
from ckmeans._core.exact.superaccumulator cimport (
    LIMB_BITS, LIMB_MASK, N_LIMBS, Superaccumulator, add_accumulator, add_value, clear_accumulator, extend_limb_range,
    get_first_limb, get_sign,
)
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.reductions cimport reduce_max_f64, reduce_sum_f64
from ckmeans._core.simd.simd cimport F64_LANES, abs_f64, max_f64, splat_f64, vec_f64
from ckmeans._core.simd.sizes cimport BATCH_VECTORS


cdef void add_values(Superaccumulator* total, const double* values, const double* weights, Py_ssize_t count,
                     double multiplier) noexcept nogil:
    """Add multiplier × Σ weights × values. `multiplier` is ± a power of two, and `weights` may be NULL."""
    cdef vec_f64 terms[2 * BATCH_VECTORS]
    cdef vec_f64 value, weight, magnitudes, extractor, high_bits, high_sum
    cdef Py_ssize_t v, n_terms, first = 0
    cdef double max_magnitude
    while first < count:
        n_terms = 0
        magnitudes = splat_f64(0)
        for v in range(min(ceil_div(count - first, F64_LANES), BATCH_VECTORS)):
            value = load_partial(values + first, count - first)
            if weights:
                weight = load_partial(weights + first, count - first)
                terms[n_terms] = compute_product_error(value, weight)
                value = value * weight
                n_terms += 1
            terms[n_terms] = value
            magnitudes = max_f64(magnitudes, abs_f64(value))
            n_terms += 1
            first += F64_LANES
        # Adding and subtracting extractor = 2^11 × max_magnitude rounds a term to a multiple of ulp(extractor) / 2, and
        # leaves an exact remainder. The at most 512 rounded terms sum to less than extractor / 2, so their sum is
        # exact. Each pass extracts 41 bits.
        max_magnitude = reduce_max_f64(magnitudes)
        while 0 < max_magnitude < INFINITY:
            extractor = splat_f64(2048 * max_magnitude)
            high_sum = splat_f64(0)
            magnitudes = splat_f64(0)
            for v in range(n_terms):
                high_bits = (terms[v] + extractor) - extractor
                terms[v] = terms[v] - high_bits
                high_sum = high_sum + high_bits
                magnitudes = max_f64(magnitudes, abs_f64(terms[v]))
            add_value(total, multiplier * reduce_sum_f64(high_sum))
            max_magnitude = reduce_max_f64(magnitudes)


cdef void add_weights(Superaccumulator* total, const double* weights, Py_ssize_t count,
                      double multiplier) noexcept nogil:
    """Add multiplier × Σ weights. NULL stands for `count` ones."""
    if weights:
        add_values(total, weights, NULL, count, multiplier)
    else:
        add_value(total, multiplier * count)


cdef inline const double* offset_weights(const double* weights, Py_ssize_t offset) noexcept nogil:
    return weights + offset if weights else NULL


cdef void scatter_add_values(Superaccumulator* totals, const int32_t* indices, const double* values,
                             Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        add_value(totals + indices[i], values[i])


cdef int add_int(Superaccumulator* total, value) except -1:
    """Add a Python int that is not negative."""
    cdef int limb = 0
    while value:
        total.limbs[limb] += <int64_t>(value & <int>LIMB_MASK)
        value >>= <int>LIMB_BITS
        limb += 1
        extend_limb_range(total, 0, limb)
    return 0


cdef double approximate_as_double(const Superaccumulator* total) noexcept nogil:
    """The value to within a few ulps. It depends only on the exact value, not on the order of the additions."""
    cdef int64_t sign = get_sign(total), carry = 0
    cdef double value = 0
    cdef int limb
    for limb in range(get_first_limb(total), total.end_limb + 2):
        if limb < total.end_limb:
            carry += sign * total.limbs[limb]
        value += ldexp(carry & LIMB_MASK, limb * LIMB_BITS + MIN_EXPONENT)
        carry >>= LIMB_BITS
    return sign * value


cdef object convert_to_int(const Superaccumulator* total):
    cdef int limb, first_limb = get_first_limb(total)
    value = 0
    for limb in range(total.end_limb - 1, first_limb - 1, -1):
        value = (value << LIMB_BITS) + total.limbs[limb]
    return value << first_limb * LIMB_BITS


cdef object merge_thread_totals(PerThreadBuffer totals, int n_threads):
    """The sum, as a Python int, of the Superaccumulator at the start of each thread's buffer."""
    cdef Superaccumulator merged
    cdef int thread
    clear_accumulator(&merged)
    for thread in range(n_threads):
        add_accumulator(&merged, <Superaccumulator*>get_thread_buffer(totals, thread), 1)
    return convert_to_int(&merged)


cdef dict merge_to_limb_arrays(PerThreadBuffer totals, int n_threads, Py_ssize_t count):
    """Merge each thread's `count` nonnegative sums. The result maps a limb index to that limb's float64 values."""
    cdef Superaccumulator* merged = <Superaccumulator*>get_thread_buffer(totals, 0)
    cdef Py_ssize_t i
    cdef int thread, limb, first_limb = N_LIMBS, end_limb = 0
    cdef double[::1] out
    cdef double limb_unit
    for i in range(count):
        for thread in range(1, n_threads):
            add_accumulator(merged + i, <Superaccumulator*>get_thread_buffer(totals, thread) + i, 1)
        first_limb = min(first_limb, get_first_limb(merged + i))
        end_limb = max(end_limb, merged[i].end_limb)
    limb_arrays = {}
    end_limb += 1  # for the carry; the limits on values and weights keep a loss below 2^990
    for limb in range(min(first_limb, end_limb - 1), end_limb):
        limb_arrays[limb] = np.empty(count)
        out = limb_arrays[limb]
        limb_unit = ldexp(1, limb * LIMB_BITS + MIN_EXPONENT)
        for i in range(count):
            if limb + 1 < end_limb:
                merged[i].limbs[limb + 1] += merged[i].limbs[limb] >> LIMB_BITS
                merged[i].limbs[limb] &= LIMB_MASK
            out[i] = merged[i].limbs[limb] * limb_unit
    return limb_arrays


def sum_exact(const double[::1] values, const double[::1] weights=None):
    """Σ weights × values, in units of 2^-1074."""
    cdef Superaccumulator total
    cdef const double* weight_pointer = NULL
    clear_accumulator(&total)
    if values.shape[0]:
        if weights is not None:
            weight_pointer = &weights[0]
        add_values(&total, &values[0], weight_pointer, values.shape[0], 1)
    return convert_to_int(&total)
