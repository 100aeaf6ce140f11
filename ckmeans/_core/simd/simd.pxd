# The primitives that each instruction set's header implements.
#
# The vector types are declared as scalars, so that Cython passes their operators on to C. A quad is four adjacent
# 32-bit lanes.

from libc.stdint cimport int16_t, int32_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    enum:
        F32_LANES
        F64_LANES
        N_REGISTERS  # vector registers that a loop may assume
        FAST_INT16_DOT  # whether add_dot_i16 is faster than float32 arithmetic
        FAST_INT8_DOT  # whether add_dot_i8 is faster than add_dot_i16
        INT8_LIMIT  # the largest magnitude for add_dot_i8; 45 where eight products must fit in an int16
        INT8_DOT_WORDS  # words that one add_dot_i8 consumes

    ctypedef float vec_f32
    ctypedef int32_t vec_i32
    ctypedef double vec_f64
    ctypedef uint64_t vec_u64

    # 32 bits of a packed row: one float32, one int32, two int16 or four int8 values.
    ctypedef union word_t:
        float f32
        int32_t i32

    # Loads and stores, at any alignment. A masked load reads only `count` values, and zeroes the other lanes.
    vec_f32 load_f32(const void* source)
    vec_i32 load_i32(const void* source)
    vec_f64 load_f64(const void* source)
    vec_f32 load_masked_f32(const void* source, int count)
    vec_f64 load_masked_f64(const void* source, int count)
    vec_f64 load_widened(const void* source)  # F64_LANES float32 values
    vec_f64 load_widened_masked(const void* source, int count)
    vec_f64 load_i16_as_f64(const int16_t* source)
    vec_f32 load_quads(const word_t* base, const int32_t* offsets)  # quad q is at base + offsets[4q]
    void store_f32(void* dest, vec_f32 v)
    void store_i32(void* dest, vec_i32 v)
    void store_f64(void* dest, vec_f64 v)
    void store_as_i16(void* dest, vec_i32 v)  # the low 16 bits of each lane
    void store_f64_as_i16(int16_t* dest, vec_f64 v)  # rounded to nearest, ties to even; the values must fit
    void store_quads(float* dest, Py_ssize_t stride, vec_f32 v)  # quad q goes to dest + q × stride
    # table[indices]. The table must be readable up to the next multiple of 32 entries.
    vec_f32 gather_f32(const float* table, int size, vec_i32 indices)

    vec_i32 splat_i32(int32_t value)
    vec_f32 splat_f32(float value)
    vec_f64 splat_f64(double value)
    vec_f32 broadcast_word(const void* source)
    vec_f32 broadcast_quad(const void* source)
    vec_i32 get_lane_indices()
    double extract_f64(vec_f64 v, int lane)

    # Bit casts and conversions.
    vec_f32 cast_to_f32 "(vec_f32)" (vec_i32 v)
    vec_i32 cast_to_i32 "(vec_i32)" (vec_f32 v)
    vec_f64 cast_to_f64 "(vec_f64)" (vec_u64 v)
    vec_u64 cast_to_u64 "(vec_u64)" (vec_f64 v)
    vec_f64 widen_low(vec_f32 v)
    vec_f64 widen_high(vec_f32 v)
    vec_f32 narrow_to_f32(vec_f64 low, vec_f64 high)
    vec_i32 round_to_i32(vec_f32 v)  # to nearest
    vec_f32 convert_to_f32(vec_i32 v)

    # Floating-point arithmetic. min and max return b if either operand is NaN.
    vec_f32 min_f32(vec_f32 a, vec_f32 b)
    vec_f32 max_f32(vec_f32 a, vec_f32 b)
    vec_f64 min_f64(vec_f64 a, vec_f64 b)
    vec_f64 max_f64(vec_f64 a, vec_f64 b)
    # These two run on the integer units, which is faster. The order among negative values is unspecified.
    vec_f32 min_nonnegative(vec_f32 a, vec_f32 b)
    vec_f32 max_nonnegative(vec_f32 a, vec_f32 b)
    vec_f32 abs_f32(vec_f32 v)
    vec_f64 abs_f64(vec_f64 v)
    vec_f32 sqrt_f32(vec_f32 v)
    vec_f64 sqrt_f64(vec_f64 v)
    # a × b + c. It is fused on some instruction sets only, so it must not decide a result.
    vec_f32 multiply_add(vec_f32 a, vec_f32 b, vec_f32 c)

    vec_i32 min_i32(vec_i32 a, vec_i32 b)
    vec_i32 max_i32(vec_i32 a, vec_i32 b)

    # Arithmetic on the two int16 values of each lane.
    vec_i32 extend_high_i8(vec_i32 v)  # the high byte, sign-extended
    vec_i32 extend_low_i8(vec_i32 v)
    vec_i32 max_abs_i16(vec_i32 a, vec_i32 b)  # max(a, |b|)
    vec_i32 mulhrs_i16(vec_i32 a, vec_i32 b)  # a × b / 2^15 rounded to nearest, for 0 ≤ b < 2^13
    vec_i32 multiply_subtract_i16(vec_i32 a, vec_i32 b, vec_i32 c)  # a − b × c, modulo 2^16
    vec_i32 add_dot_i16(vec_i32 sum, vec_i32 a, vec_i32 b)  # sum + a·b in each lane, modulo 2^32
    # The same for int8: INT8_DOT_WORDS words of `a` are broadcast, with values from 0 to 2 INT8_LIMIT, against as many
    # vectors of `b` that are `stride` words apart, with values within ±INT8_LIMIT.
    vec_i32 add_dot_i8(vec_i32 sum, const word_t* a, const word_t* b, int stride)

    # Comparisons. A mask has one bit for each lane; a cmp function sets all bits of a lane.
    unsigned mask_le(vec_f32 a, vec_f32 b)
    unsigned mask_ne(vec_i32 a, vec_i32 b)
    unsigned mask_sign(vec_f32 v)
    bint all_le(vec_f64 a, vec_f64 b)
    vec_i32 cmp_lt(vec_f32 a, vec_f32 b)
    vec_i32 cmp_eq_i32(vec_i32 a, vec_i32 b)
    vec_i32 cmp_nan_f32(vec_f32 v)
    vec_u64 cmp_nan_f64(vec_f64 v)
    vec_i32 and_or(vec_i32 a, vec_i32 b, vec_i32 c)  # a & b | c, as one instruction where there is one
    vec_f64 select_lt_f64(vec_f64 a, vec_f64 b, vec_f64 if_true, vec_f64 if_false)

    # Shuffles. zip interleaves the low or high halves of each quad; unzip reads a and b as one sequence.
    vec_f32 zip_low(vec_f32 a, vec_f32 b)
    vec_f32 zip_high(vec_f32 a, vec_f32 b)
    vec_f32 unzip_even_f32(vec_f32 a, vec_f32 b)
    vec_f32 unzip_odd_f32(vec_f32 a, vec_f32 b)
    vec_f64 unzip_even_f64(vec_f64 a, vec_f64 b)
    vec_f64 unzip_odd_f64(vec_f64 a, vec_f64 b)
    # Write first + lane for each lane whose bit is set, and return their count. It may write F32_LANES values.
    int compress_indices(int32_t* out, int32_t first, unsigned mask)
    # Write the lanes of v where a < b, in order, and return their count. It may write F64_LANES values.
    int compress_lt_f64(double* out, vec_f64 v, vec_f64 a, vec_f64 b)

    # The same pointer. The compiler then loads from memory, instead of extracting the lanes of a stored vector.
    const int32_t* apply_compiler_barrier(const int32_t* pointer)
    void prefetch "__builtin_prefetch" (const void* address)
    int count_trailing_zeros "__builtin_ctzll" (uint64_t bits)
