# A Kulisch-style fixed-point accumulator, which sums float64 values of any magnitude exactly.
#
# It is an integer multiple of 2^MIN_EXPONENT, in limbs of 30 bits. A limb is stored in an int64, so 2^33 values can be
# added before a carry is needed.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset


cdef enum:
    LIMB_BITS = 30
    N_LIMBS = 72
    LIMB_MASK = (1 << LIMB_BITS) - 1


cdef struct Superaccumulator:
    int64_t limbs[N_LIMBS]
    # The limbs in use are N_LIMBS − first_limb_from_end up to end_limb, so that zeroed memory is a valid 0.
    int first_limb_from_end, end_limb


cdef inline void clear_accumulator(Superaccumulator* total) noexcept nogil:
    memset(total, 0, sizeof(Superaccumulator))


cdef inline int get_first_limb(const Superaccumulator* total) noexcept nogil:
    return N_LIMBS - total.first_limb_from_end


cdef inline void extend_limb_range(Superaccumulator* total, int first_limb, int end_limb) noexcept nogil:
    total.first_limb_from_end = max(total.first_limb_from_end, N_LIMBS - first_limb)
    total.end_limb = max(total.end_limb, end_limb)


cdef inline void add_value(Superaccumulator* total, double value) noexcept nogil:
    cdef uint64_t bits
    if value == 0:
        return
    memcpy(&bits, &value, 8)
    cdef int biased_exponent = (bits >> 52) & 0x7FF, bit_position = max(biased_exponent - 1, 0)
    cdef int limb = bit_position // LIMB_BITS, shift = bit_position % LIMB_BITS
    cdef uint64_t significand = (bits & 0xFFFFFFFFFFFFFULL) | <uint64_t>(biased_exponent > 0) << 52
    cdef int64_t sign = -1 if value < 0 else 1
    total.limbs[limb] += sign * <int64_t>(significand << shift & LIMB_MASK)
    total.limbs[limb + 1] += sign * <int64_t>(significand >> (LIMB_BITS - shift) & LIMB_MASK)
    total.limbs[limb + 2] += sign * <int64_t>(significand >> (2 * LIMB_BITS - shift))
    extend_limb_range(total, limb, limb + 3)


cdef inline void add_accumulator(Superaccumulator* total, const Superaccumulator* other,
                                 int64_t multiplier) noexcept nogil:
    cdef int limb
    for limb in range(get_first_limb(other), other.end_limb):
        total.limbs[limb] += multiplier * other.limbs[limb]
    extend_limb_range(total, get_first_limb(other), other.end_limb)


cdef inline int get_sign(const Superaccumulator* total) noexcept nogil:
    """−1, 0 or 1."""
    cdef int64_t carry = 0, low_bits = 0
    cdef int limb
    for limb in range(get_first_limb(total), total.end_limb):
        carry += total.limbs[limb]
        low_bits |= carry & LIMB_MASK
        carry >>= LIMB_BITS
    if carry < 0:
        return -1
    return 1 if carry > 0 or low_bits > 0 else 0
