# Stateless random numbers: the SplitMix64 finalizer of a counter, so that no result depends on the order of the tasks.

from libc.stdint cimport int64_t, uint64_t


cdef inline uint64_t mix_bits(uint64_t bits) noexcept nogil:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline uint64_t derive_seed(uint64_t seed, uint64_t counter) noexcept nogil:
    return mix_bits(seed + (counter + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline double draw_uniform(uint64_t seed, uint64_t counter) noexcept nogil:
    """A multiple of 2^-53 in [0, 1)."""
    return <int64_t>(derive_seed(seed, counter) >> 11) * 2.0 ** -53
