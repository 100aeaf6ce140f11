# Multiplies a sparse row by a float32 table that has a row for each column, and a lane for each center.

from libc.stdint cimport int32_t, uint32_t
from ckmeans._core.simd.simd cimport (
    F32_LANES, apply_compiler_barrier, load_f32, min_f32, multiply_add, splat_f32, store_f32, vec_f32,
)


cdef enum:
    SCORE_BLOCK_VECTORS = 8


cdef struct DenseTerms:
    const uint32_t* table_rows
    const float* values
    Py_ssize_t count


cdef inline void sum_term_block(DenseTerms terms, const float* table, size_t stride, const float* initial, float* out,
                                int n_vectors, bint is_fused) noexcept nogil:
    cdef vec_f32 sums[SCORE_BLOCK_VECTORS]
    cdef vec_f32 value, coordinates
    cdef const float* table_row
    cdef Py_ssize_t i
    cdef int v
    for v in range(n_vectors):
        sums[v] = load_f32(initial + v * F32_LANES)
    for i in range(terms.count):
        # Without the barrier, GCC computes a separate index for each vector.
        table_row = <const float*>apply_compiler_barrier(<const int32_t*>(table + terms.table_rows[i] * stride))
        value = splat_f32(terms.values[i])
        for v in range(n_vectors):
            coordinates = load_f32(table_row + v * F32_LANES)
            sums[v] = multiply_add(value, coordinates, sums[v]) if is_fused else sums[v] + value * coordinates
    for v in range(n_vectors):
        store_f32(out + v * F32_LANES, sums[v])


cdef inline void sum_dense_terms(DenseTerms terms, const float* table, size_t stride, const float* initial, float* out,
                                 Py_ssize_t count, bint is_fused) noexcept nogil:
    """out = initial + Σ value × table row, in `count` lanes, which are whole vectors.

    Unless `is_fused`, which is a constant, the result has the same bits on every instruction set.
    """
    cdef Py_ssize_t c, n_vectors
    for c from 0 <= c < count by SCORE_BLOCK_VECTORS * F32_LANES:
        n_vectors = (count - c) // F32_LANES
        if n_vectors >= 8:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 8, is_fused)
        elif n_vectors == 7:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 7, is_fused)
        elif n_vectors == 6:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 6, is_fused)
        elif n_vectors == 5:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 5, is_fused)
        elif n_vectors == 4:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 4, is_fused)
        elif n_vectors == 3:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 3, is_fused)
        elif n_vectors == 2:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 2, is_fused)
        else:
            sum_term_block(terms, table + c, stride, initial + c, out + c, 1, is_fused)


cdef inline vec_f32 find_lane_minima(const float* scores, Py_ssize_t count) noexcept nogil:
    """`count` is a multiple of F32_LANES."""
    cdef vec_f32 even = load_f32(scores + count - F32_LANES), odd = even
    cdef Py_ssize_t c
    for c from 0 <= c < count - F32_LANES by 2 * F32_LANES:
        even = min_f32(even, load_f32(scores + c))
        odd = min_f32(odd, load_f32(scores + c + F32_LANES))
    return min_f32(even, odd)
