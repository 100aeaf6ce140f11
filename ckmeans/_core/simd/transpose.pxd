# Transposes 32-bit words, so that a vector holds the same word of F32_LANES rows.

from libc.stdint cimport int32_t
from ckmeans._core.simd.simd cimport (
    F32_LANES, apply_compiler_barrier, load_i32, load_quads, store_f32, store_i32, vec_f32, word_t, zip_high, zip_low,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS


cdef inline void transpose_4x4(vec_f32* v) noexcept nogil:
    """Transpose each quad of four vectors in place."""
    cdef int _level
    for _level in range(2):
        v[0], v[1], v[2], v[3] = zip_low(v[0], v[2]), zip_high(v[0], v[2]), zip_low(v[1], v[3]), zip_high(v[1], v[3])


cdef inline void gather_transpose(const word_t* rows, int32_t stride, const int32_t* indices, Py_ssize_t n_words,
                                  word_t* out) noexcept nogil:
    """out[word, i] = rows[indices[i], word] for TILE_ROWS rows. `n_words` is rounded up to a multiple of 4."""
    cdef int32_t offsets[TILE_ROWS]
    cdef vec_f32 quads[4]
    cdef Py_ssize_t word
    cdef int i, v
    for v in range(TILE_VECTORS):
        store_i32(offsets + v * F32_LANES, load_i32(indices + v * F32_LANES) * stride)
    cdef const int32_t* stored_offsets = apply_compiler_barrier(offsets)
    for word in range(0, n_words, 4):
        for v in range(TILE_VECTORS):
            for i in range(4):
                quads[i] = load_quads(rows + word, stored_offsets + v * F32_LANES + i)
            transpose_4x4(quads)
            for i in range(4):
                store_f32(out + (word + i) * TILE_ROWS + v * F32_LANES, quads[i])
