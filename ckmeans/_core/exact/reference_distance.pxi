# The reference distance, which alone decides the nearest center. It is the p-th power of the Minkowski distance.
#
# The terms |a_j − b_j|^p are float64, with no fused multiply-add. Term j is added to partial sum j mod 8, in the order
# of j, and the result is ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7)). Rows are zero-padded to a multiple of 8,
# which changes no sum. For p = ∞ the maximum replaces the sum. The term of a missing value is 0.

from libc.math cimport INFINITY
from libc.string cimport memset
from ckmeans._core.platform.integers cimport get_tail_offset, round_up
from ckmeans._core.rows.batch cimport Batch, BatchRow, IndexedRows, get_row, load_tail_values, load_values, make_batch
from ckmeans._core.simd.simd cimport (
    F64_LANES, abs_f64, load_f64, max_f64, splat_f64, store_f64, unzip_even_f64, unzip_odd_f64, vec_f64,
)
# Uses exact/power.pxi: compute_power
# Uses rows/index_lists.pxi: ZERO_INDICES


cdef enum:
    N_PARTIAL_SUMS = 8
    PARTIAL_SUM_VECTORS = N_PARTIAL_SUMS // F64_LANES


cdef inline vec_f64 compute_term(vec_f64 diff, double p, bint has_missing) noexcept nogil:
    """With the constant `has_missing`, max_f64 turns NaN into 0."""
    if p == 2:
        return max_f64(diff * diff, splat_f64(0)) if has_missing else diff * diff
    cdef vec_f64 magnitude = max_f64(abs_f64(diff), splat_f64(0)) if has_missing else abs_f64(diff)
    return magnitude if p == INFINITY else compute_power(magnitude, p)


cdef inline vec_f64 combine_terms(vec_f64 a, vec_f64 b, double p) noexcept nogil:
    return max_f64(a, b) if p == INFINITY else a + b


cdef inline void compute_partial_sums(BatchRow row, const double* point, Py_ssize_t tail_offset, Py_ssize_t n_columns,
                                      double p, bint has_missing, vec_f64* out) noexcept nogil:
    cdef vec_f64 sums[PARTIAL_SUM_VECTORS]
    cdef vec_f64 diff, term
    cdef Py_ssize_t j, v
    for v in range(PARTIAL_SUM_VECTORS):
        sums[v] = splat_f64(0)
    for j from 0 <= j < tail_offset by N_PARTIAL_SUMS:
        for v in range(PARTIAL_SUM_VECTORS):
            diff = load_values(row, j + v * F64_LANES) - load_f64(point + j + v * F64_LANES)
            sums[v] = combine_terms(sums[v], compute_term(diff, p, has_missing), p)
    for v in range(PARTIAL_SUM_VECTORS):
        j = tail_offset + v * F64_LANES
        term = compute_term(load_tail_values(row, j, n_columns) - load_f64(point + j), p, has_missing)
        out[v] = combine_terms(sums[v], term, p) if tail_offset else term


cdef inline void compute_pairs(Batch rows, bint is_float32, Py_ssize_t tail_offset, IndexedRows points, double p,
                               bint has_missing, double* out) noexcept nogil:
    """Process F64_LANES pairs at a time, so that their partial sums are reduced together."""
    cdef vec_f64 sums[N_PARTIAL_SUMS]
    cdef vec_f64 reduced[N_PARTIAL_SUMS]
    cdef Py_ssize_t first, i
    cdef int level
    for i in range(N_PARTIAL_SUMS):
        sums[i] = splat_f64(0)
    for first from 0 <= first < rows.count by F64_LANES:
        for i in range(first, min(first + F64_LANES, rows.count)):
            compute_partial_sums(get_row(rows, i, is_float32), points.start + points.indices[i] * points.stride,
                                 tail_offset, rows.n_columns, p, has_missing, sums + (i - first) * PARTIAL_SUM_VECTORS)
        for i in range(N_PARTIAL_SUMS):
            reduced[i] = sums[i]
        for level in range(3):
            for i in range(N_PARTIAL_SUMS >> (level + 1)):
                reduced[i] = combine_terms(unzip_even_f64(reduced[2 * i], reduced[2 * i + 1]),
                                           unzip_odd_f64(reduced[2 * i], reduced[2 * i + 1]), p)
        store_f64(out + first, reduced[0])


cdef inline void specialize_pairs(Batch rows, bint is_float32, IndexedRows points, double p,
                                  double* out) noexcept nogil:
    cdef Py_ssize_t tail_offset = get_tail_offset(rows.n_columns, N_PARTIAL_SUMS)
    if p == 2 and tail_offset == 0:
        compute_pairs(rows, is_float32, 0, points, 2, False, out)
    elif p == 2:
        compute_pairs(rows, is_float32, tail_offset, points, 2, False, out)
    elif p == 1:
        compute_pairs(rows, is_float32, tail_offset, points, 1, False, out)
    elif p == 3:
        compute_pairs(rows, is_float32, tail_offset, points, 3, False, out)
    elif p == INFINITY:
        compute_pairs(rows, is_float32, tail_offset, points, INFINITY, False, out)
    else:
        compute_pairs(rows, is_float32, tail_offset, points, p, False, out)


cdef void compute_paired_distances(Batch rows, IndexedRows points, double p, double* out) noexcept nogil:
    """out[i] = the reference distance between row i and point i. `out` is written in whole vectors."""
    if rows.n_columns == 0:
        memset(out, 0, round_up(rows.count, F64_LANES) * sizeof(double))
    elif rows.is_float32:
        specialize_pairs(rows, True, points, p, out)
    else:
        specialize_pairs(rows, False, points, p, out)


cdef inline void specialize_observed_pairs(Batch rows, bint is_float32, IndexedRows points, double p,
                                           double* out) noexcept nogil:
    cdef Py_ssize_t tail_offset = get_tail_offset(rows.n_columns, N_PARTIAL_SUMS)
    if p == 2 and tail_offset == 0:
        compute_pairs(rows, is_float32, 0, points, 2, True, out)
    elif p == 2:
        compute_pairs(rows, is_float32, tail_offset, points, 2, True, out)
    else:
        compute_pairs(rows, is_float32, tail_offset, points, p, True, out)


cdef void compute_observed_distances(Batch rows, IndexedRows points, double p, double* out) noexcept nogil:
    """Like compute_paired_distances, for rows that have missing values."""
    if rows.is_float32:
        specialize_observed_pairs(rows, True, points, p, out)
    else:
        specialize_observed_pairs(rows, False, points, p, out)


cdef double compute_distance(const double* a, const double* b, Py_ssize_t width, double p) noexcept nogil:
    """The reference distance between two points that are zero-padded to `width`, a multiple of 8."""
    cdef double out[F64_LANES]
    compute_paired_distances(make_batch(IndexedRows(a, 0, ZERO_INDICES), 1, width), IndexedRows(b, 0, ZERO_INDICES), p,
                             out)
    return out[0]
