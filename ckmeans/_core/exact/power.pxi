# x^p from correctly rounded operations alone: faster than the C library's pow, and the same bits on every platform.

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from ckmeans._core.exact.float64 cimport MIN_NORMAL, TWO_POW_52
from ckmeans._core.simd.simd cimport (
    cast_to_f64, cast_to_u64, max_f64, min_f64, select_lt_f64, splat_f64, sqrt_f64, vec_f64, vec_u64,
)


cdef extern from *:
    const double LN_2 "0.6931471805599453"
    const uint64_t ONE_BITS "0x3FF0000000000000ULL"  # the bit pattern of 1.0
    const uint64_t SQRT_HALF_BITS "0x3FE6A09E667F3BCDULL"


cdef inline vec_f64 round_to_integer(vec_f64 x) noexcept nogil:
    return (x + splat_f64(1.5 * TWO_POW_52)) - splat_f64(1.5 * TWO_POW_52)


cdef inline vec_f64 compute_power_of_two(vec_f64 integer) noexcept nogil:
    return cast_to_f64(cast_to_u64(integer + splat_f64(TWO_POW_52 + 1023)) << 52)


cdef vec_f64 compute_power_by_series(vec_f64 x, double p) noexcept nogil:
    """2^(p log2 x). The relative error is about (2 + p + |log2 of the result|) × 2^-53."""
    cdef vec_f64 one = splat_f64(1), zero = splat_f64(0), min_normal = splat_f64(MIN_NORMAL)
    cdef int i

    # x = m × 2^e with m in [√½, √2). With s = (m − 1) / (m + 1), |s| < 0.172, and 11 terms of ln m = 2 atanh s leave a
    # remainder below 2^-60.
    cdef vec_u64 bits = cast_to_u64(select_lt_f64(x, min_normal, x * splat_f64(TWO_POW_52), x))
    cdef vec_u64 biased_exponent = (bits + (ONE_BITS - SQRT_HALF_BITS)) >> 52
    cdef vec_f64 m = cast_to_f64(bits + ONE_BITS - (biased_exponent << 52))
    cdef vec_f64 e = cast_to_f64(biased_exponent | cast_to_u64(splat_f64(TWO_POW_52))) - splat_f64(TWO_POW_52 + 1023)
    e = select_lt_f64(x, min_normal, e - splat_f64(52), e)
    cdef vec_f64 s = (m - one) / (m + one), series = zero
    for i in range(11):
        series = series * (s * s) + splat_f64(2 / LN_2 / (21 - 2 * i))
    cdef vec_f64 exponent_term = splat_f64(p) * e, mantissa_term = splat_f64(p) * (s * series)

    # The result is 2^n × exp(z) with |z| < 0.347, where 14 terms leave a remainder below 2^-57.
    cdef vec_f64 n = round_to_integer(
        max_f64(min_f64(exponent_term + mantissa_term, splat_f64(2000)), splat_f64(-2000)))
    cdef vec_f64 z = max_f64(min_f64((exponent_term - n) + mantissa_term, one), -one) * splat_f64(LN_2)
    series = one
    for i in range(13):
        series = series * (z * splat_f64(1.0 / (13 - i))) + one
    cdef vec_f64 half_n = round_to_integer(n * splat_f64(0.5))  # 2^n itself may be out of range
    return select_lt_f64(zero, x, series * compute_power_of_two(half_n) * compute_power_of_two(n - half_n), zero)


cdef inline vec_f64 compute_power(vec_f64 x, double p) noexcept nogil:
    """x^p for finite x ≥ 0 and p > 0. A multiple of ½ up to 128 takes only products and a square root."""
    cdef unsigned twice_p = <unsigned>min(2 * p, 256.0)
    if twice_p != 2 * p:
        return compute_power_by_series(x, p)
    cdef vec_f64 result = sqrt_f64(x) if twice_p & 1 else splat_f64(1)
    while twice_p > 1:
        twice_p >>= 1
        if twice_p & 1:
            result = result * x
        x = x * x
    return result


cdef inline vec_f64 compute_root(vec_f64 x, double p) noexcept nogil:
    """Convert the p-th power of a distance to the distance."""
    if p == 2:
        return sqrt_f64(x)
    if p == 1 or p == INFINITY:
        return x
    return compute_power_by_series(x, 1 / p)
