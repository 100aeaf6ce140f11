# The weighted median by a vectorized quickselect, which sums the weights in floating point.
#
# Where rounding could change a comparison it gives up, and weighted_median.pxi decides with exact sums.

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint64_t
from ckmeans._core.exact.float64 cimport MIN_NORMAL, TWO_POW_52
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.simd.reductions cimport reduce_sum_f64
from ckmeans._core.simd.simd cimport F64_LANES, compress_lt_f64, load_f64, select_lt_f64, splat_f64, store_f64, vec_f64
# Uses update/weighted_median.pxi: choose_pivot


cdef struct WeightTotal:
    double half  # of the sum of the weights
    double error  # bounds the rounding error of any partial sum minus `half`; 0 if all of them are exact


cdef inline WeightTotal make_weight_total(double total, Py_ssize_t count, bint are_integers) noexcept nogil:
    if are_integers and total < TWO_POW_52:
        return WeightTotal(total / 2, 0)
    # A sum of positive terms in any order errs by about count × 2^-53 × total at most, and `half` by half of that.
    # MIN_NORMAL covers underflow.
    return WeightTotal(total / 2, 2 * count * total / TWO_POW_52 + MIN_NORMAL)


cdef WeightTotal sum_weights(const double* weights, Py_ssize_t count) noexcept nogil:
    """`weights` are positive, or NULL for all ones."""
    cdef double total = 0
    cdef bint are_integers = True
    cdef Py_ssize_t i
    if not weights:
        return WeightTotal(count / 2.0, 0)
    for i in range(count):
        total += weights[i]
        are_integers &= (weights[i] + TWO_POW_52) - TWO_POW_52 == weights[i]
    return make_weight_total(total, count, are_integers)


cdef inline (double, double) sum_weights_below(const double* values, const double* weights, Py_ssize_t count,
                                               double pivot) noexcept nogil:
    """The weights of the values that are less than `pivot`, and of those that are at most `pivot`."""
    cdef vec_f64 value, weight, zero = splat_f64(0), less = zero, at_most = zero
    cdef Py_ssize_t i
    for i from 0 <= i < count by F64_LANES:
        value = load_f64(values + i)
        weight = load_f64(weights + i) if weights else splat_f64(1)
        less = less + select_lt_f64(value, splat_f64(pivot), weight, zero)
        at_most = at_most + select_lt_f64(splat_f64(pivot), value, zero, weight)
    return reduce_sum_f64(less), reduce_sum_f64(at_most)


cdef inline Py_ssize_t keep_one_side(double* values, double* weights, Py_ssize_t count, double pivot,
                                     bint keep_less) noexcept nogil:
    """Keep the values that are less than `pivot`, or those that are greater, and return their count."""
    cdef vec_f64 value, left, right
    cdef Py_ssize_t i, n_kept = 0
    for i from 0 <= i < count by F64_LANES:
        value = load_f64(values + i)
        left = value if keep_less else splat_f64(pivot)
        right = splat_f64(pivot) if keep_less else value
        if weights:
            compress_lt_f64(weights + n_kept, load_f64(weights + i), left, right)
        n_kept += compress_lt_f64(values + n_kept, value, left, right)
    return n_kept if keep_less else n_kept - (round_up(count, F64_LANES) - count)  # the padding is greater


cdef inline double find_midpoint(const double* values, Py_ssize_t count, double pivot,
                                 bint is_pivot_below) noexcept nogil:
    """Split the values at `pivot`, and return the midpoint between the two parts."""
    cdef double below = -INFINITY, above = INFINITY
    cdef Py_ssize_t i
    for i in range(count):
        if values[i] < pivot or (is_pivot_below and values[i] == pivot):
            below = max(below, values[i])
        else:
            above = min(above, values[i])
    return (below + above) / 2


cdef inline double select_median(double* values, double* weights, Py_ssize_t count, WeightTotal total,
                                 double pivot) noexcept nogil:
    """The result of find_weighted_median, or NaN if it needs exact sums. The first `pivot` is any finite guess.

    Both arrays are overwritten, and must have F64_LANES spare entries.
    """
    # The discarded values on each side weigh less than half, so the median lies among the remaining ones.
    cdef double less, at_most, start_weight = 0, end_weight = 2 * total.half  # cumulative, around the remaining values
    cdef uint64_t rng_state = 1
    while True:
        store_f64(values + count, splat_f64(INFINITY))  # padding that adds to neither sum
        less, at_most = sum_weights_below(values, weights, count, pivot)
        less += start_weight
        at_most += start_weight
        if min(fabs(less - total.half), fabs(at_most - total.half)) <= total.error:
            return NAN if total.error else find_midpoint(values, count, pivot, at_most == total.half)
        if (less < total.half) & (total.half < at_most):
            return pivot + 0.0  # turns −0 into +0
        if less > total.half:
            count = keep_one_side(values, weights, count, pivot, True)
            end_weight = less
        else:
            count = keep_one_side(values, weights, count, pivot, False)
            start_weight = at_most
        pivot = choose_pivot(values, count, (total.half - start_weight) / (end_weight - start_weight), &rng_state)
