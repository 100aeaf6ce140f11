# The scalar c that minimizes Σ weight × |value − c|^p, for p ≠ 2. Every sum is exact, so the order of the values does
# not matter.

from libc.math cimport fabs, frexp, ldexp
from ckmeans._core.exact.float64 cimport TWO_POW_52
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, clear_accumulator
from ckmeans._core.platform.integers cimport ceil_div, round_down
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.reductions cimport reduce_max_f64
from ckmeans._core.simd.simd cimport F64_LANES, abs_f64, load_f64, max_f64, min_f64, select_lt_f64, splat_f64, vec_f64
from ckmeans._core.simd.sizes cimport BATCH_VECTORS, MAX_BATCH
# Uses exact/exact_sums.pxi: add_values, approximate_as_double, offset_weights
# Uses exact/power.pxi: compute_power
# Uses update/weighted_median.pxi: POLL_INTERVAL, find_weighted_median


cdef enum:
    POWER_POLL_INTERVAL = POLL_INTERVAL // 16  # a power costs more than a comparison


cdef struct WeightedValues:
    const double* values
    const double* weights  # positive, or NULL for all ones
    Py_ssize_t count
    double scale  # an even power of two that brings the range of the values close to 1, so that no power underflows


cdef inline void compute_derivative_terms(const double* values, Py_ssize_t count, double p, double center,
                                          double scale, bint take_abs, vec_f64* out) noexcept nogil:
    cdef vec_f64 diff, magnitude
    cdef Py_ssize_t v
    for v in range(ceil_div(count, F64_LANES)):
        diff = splat_f64(center) - load_partial(values + v * F64_LANES, count - v * F64_LANES)
        magnitude = compute_power(abs_f64(diff) * splat_f64(scale), p - 1)
        out[v] = magnitude if take_abs else select_lt_f64(diff, splat_f64(0), -magnitude, magnitude)


cdef double compute_derivative(WeightedValues column, double p, double center, ThreadPool pool, int thread,
                               bint take_abs=False) noexcept nogil:
    """A fixed multiple of the loss's derivative at `center`; with `take_abs`, the sum of the magnitudes of its terms.

    It returns 0 if the job is cancelled.
    """
    cdef vec_f64 terms[BATCH_VECTORS]
    cdef Superaccumulator total
    cdef Py_ssize_t count, first
    clear_accumulator(&total)
    for first from 0 <= first < column.count by MAX_BATCH:
        if first % POWER_POLL_INTERVAL == POWER_POLL_INTERVAL // 2 and pool.is_cancelled(thread):
            return 0
        count = min(column.count - first, <Py_ssize_t>MAX_BATCH)
        if p == 3:
            compute_derivative_terms(column.values + first, count, 3, center, column.scale, take_abs, terms)
        else:
            compute_derivative_terms(column.values + first, count, p, center, column.scale, take_abs, terms)
        add_values(&total, <double*>terms, offset_weights(column.weights, first), count, 1)
    return approximate_as_double(&total)


cdef double bound_derivative_error(WeightedValues column, double p, double center, ThreadPool pool,
                                   int thread) noexcept nogil:
    """A derivative below this is within rounding error of 0."""
    return compute_derivative(column, p, center, pool, thread, True) * (16 / TWO_POW_52)


cdef inline (double, double) find_min_max(const double* values, Py_ssize_t count) noexcept nogil:
    cdef vec_f64 minimum = splat_f64(values[0]), maximum = minimum
    cdef Py_ssize_t i, vectorized_count = round_down(count, F64_LANES)
    for i from 0 <= i < vectorized_count by F64_LANES:
        minimum = min_f64(minimum, load_f64(values + i))
        maximum = max_f64(maximum, load_f64(values + i))
    for i in range(vectorized_count, count):
        minimum = min_f64(minimum, splat_f64(values[i]))
        maximum = max_f64(maximum, splat_f64(values[i]))
    return -reduce_max_f64(-minimum), reduce_max_f64(maximum)


cdef double find_lp_center(double* values, double* weights, Py_ssize_t count, double p, double guess, ThreadPool pool,
                           int thread) noexcept nogil:
    """For p > 1, the root of the derivative by Chandrupatla's bracketing method, from a `guess` such as the mean.

    `weights` are positive, or NULL for all ones. Both arrays may be reordered.
    """
    if p == 1:
        return find_weighted_median(values, weights, count, pool, thread)
    cdef double low, high, fraction, min_fraction, xi, phi, c, fc, x, fx
    cdef int exponent
    low, high = find_min_max(values, count)
    frexp(high - low, &exponent)
    cdef WeightedValues column = WeightedValues(values, weights, count, ldexp(1, -round_down(max(exponent, -1000), 2)))
    # The root lies between a, the newest point, and b. The point that left the bracket last is c.
    cdef double a = min(max(guess, low), high) + 0.0, fa = compute_derivative(column, p, a, pool, thread)
    cdef double b = (low if fa > 0 else high) + 0.0, fb = compute_derivative(column, p, b, pool, thread)
    cdef double noise = bound_derivative_error(column, p, a, pool, thread)
    fraction = fa / (fa - fb) if fa != fb else 0.5
    while True:
        if min(fabs(fa), fabs(fb)) <= noise:  # For large p, the error at an earlier point can be far larger.
            noise = bound_derivative_error(column, p, a if fabs(fa) <= fabs(fb) else b, pool, thread)
            if min(fabs(fa), fabs(fb)) <= noise:
                break
        min_fraction = max(fabs(a), fabs(b)) / TWO_POW_52 / fabs(b - a)
        x = a + min(max(fraction, min_fraction), 1 - min_fraction) * (b - a)
        if min_fraction > 0.5 or x == a or x == b:
            break
        fx = compute_derivative(column, p, x, pool, thread)
        if (fx > 0) == (fa > 0):
            c, fc = a, fa
        else:
            c, fc = b, fb
            b, fb = a, fa
        a, fa = x, fx
        xi = (a - b) / (c - b)
        phi = (fa - fb) / (fc - fb)
        fraction = 0.5
        if phi * phi < xi and (1 - phi) * (1 - phi) < 1 - xi:  # inverse quadratic interpolation is monotone here
            fraction = fa / (fb - fa) * (fc / (fb - fc)) + (c - a) / (b - a) * (fa / (fc - fa)) * (fb / (fc - fb))
    return a if fabs(fa) <= fabs(fb) else b
