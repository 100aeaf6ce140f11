# Constants of the float64 format, and Dekker's error-free product.

from ckmeans._core.simd.simd cimport splat_f64, vec_f64


cdef extern from *:
    const double TWO_POW_52 "0x1p52"
    const double MIN_NORMAL "0x1p-1022"

cdef enum:
    MIN_EXPONENT = -1074  # every float64 is a multiple of 2^MIN_EXPONENT


cdef inline vec_f64 split_veltkamp(vec_f64 x) noexcept nogil:
    """The high 26 bits of x."""
    cdef vec_f64 scaled = x * splat_f64(134217729.0)  # 2^27 + 1
    return scaled - (scaled - x)


cdef inline vec_f64 compute_product_error(vec_f64 a, vec_f64 b) noexcept nogil:
    """The exact a × b minus the rounded one. Adding it makes a weight of 3 contribute exactly what three copies do."""
    cdef vec_f64 a_high = split_veltkamp(a), a_low = a - a_high
    cdef vec_f64 b_high = split_veltkamp(b), b_low = b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low
