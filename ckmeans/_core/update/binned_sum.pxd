# Binned reproducible summation.
#
# A value is split into a few bins at fixed bit positions. A bin has so few bits that a float64 accumulates it over all
# rows without rounding. So a sum depends neither on the order of the rows nor on their distribution over threads.

from libc.math cimport ldexp
from ckmeans._core.exact.float64 cimport MIN_EXPONENT, TWO_POW_52, compute_product_error
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.simd.simd cimport abs_f64, load_f64, max_f64, select_lt_f64, splat_f64, store_f64, vec_f64


cdef enum:
    MAX_BINS = 112


cdef struct BinLayout:
    int n_bins
    double extractors[MAX_BINS]  # adding and subtracting extractors[i] rounds to the last bit of bin i


cdef inline void init_bin_layout(BinLayout* layout, int max_exponent, int min_exponent, int bin_bits) noexcept nogil:
    """For values that are multiples of 2^min_exponent and at most 2^max_exponent in magnitude."""
    cdef int i
    layout.n_bins = max(1, ceil_div(max_exponent - max(min_exponent, <int>MIN_EXPONENT), bin_bits))
    for i in range(layout.n_bins):
        layout.extractors[i] = ldexp(1.5, max(max_exponent - (i + 1) * bin_bits, <int>MIN_EXPONENT) + 52)


cdef inline vec_f64 extract_bin(vec_f64* remainder, double extractor) noexcept nogil:
    # Round-to-nearest-even is symmetric, so adding −x subtracts from each bin exactly what x added.
    cdef vec_f64 extracted = (remainder[0] + splat_f64(extractor)) - splat_f64(extractor)
    remainder[0] = remainder[0] - extracted
    return extracted


cdef inline void add_to_bins(double* bins, Py_ssize_t bin_stride, vec_f64 value, double weight, bint is_weighted,
                             const double* extractors, int n_bins) noexcept nogil:
    """Add value × weight exactly. Unless `is_weighted`, the weight must be ±1, and the product has no error."""
    cdef vec_f64 extracted, error = compute_product_error(value, splat_f64(weight)) if is_weighted else value
    cdef int i
    value = value * splat_f64(weight)
    for i in range(n_bins - 1):
        extracted = extract_bin(&value, extractors[i])
        if is_weighted:
            extracted = extracted + extract_bin(&error, extractors[i])
        store_f64(bins, load_f64(bins) + extracted)
        bins += bin_stride
    store_f64(bins, load_f64(bins) + (value + error if is_weighted else value))


cdef inline vec_f64 round_bins(const double* bins, Py_ssize_t bin_stride, const BinLayout* layout) noexcept nogil:
    """The correctly rounded sum of the bins."""
    cdef vec_f64 normalized[MAX_BINS]
    cdef vec_f64 zero = splat_f64(0), carry = zero, error = zero, tail = zero, high, rounded, term, tie_breaker
    cdef int i
    if layout.n_bins <= 2:
        return load_f64(bins) + (load_f64(bins + bin_stride) if layout.n_bins == 2 else zero)
    # Propagate carries upwards, until each bin is at most half of the last bit of the bin above.
    for i in range(layout.n_bins - 1, 0, -1):
        normalized[i] = load_f64(bins + i * bin_stride) + carry
        carry = extract_bin(&normalized[i], layout.extractors[i - 1])
    # Add downwards until an addition rounds. The tail after it is smaller than the last bit of the error, and can only
    # break a tie. The error has at most 48 bits, so changing it by a factor of 1 ± 2^-52 does that and nothing else.
    high = load_f64(bins) + carry
    for i in range(1, layout.n_bins):
        tail = tail + select_lt_f64(zero, abs_f64(error), normalized[i], zero)
        term = select_lt_f64(zero, abs_f64(error), zero, normalized[i])
        rounded = high + term
        error = error + (term - (rounded - high))
        high = rounded
    tie_breaker = max_f64(abs_f64(error) * splat_f64(1 / TWO_POW_52), splat_f64(5e-324))  # nonzero for a subnormal too
    return high + (error + select_lt_f64(zero, tail, tie_breaker, select_lt_f64(tail, zero, -tie_breaker, zero)))
