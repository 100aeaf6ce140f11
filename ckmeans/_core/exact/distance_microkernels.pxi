# Register-blocked microkernels that compute the reference distance for several rows and centers at once.
#
# Centers are packed in panels, so that a vector holds one coordinate of several centers and no sum needs a shuffle.
# Except in large tiles, column counts are padded to a multiple of COLUMN_BLOCK.

from libc.math cimport INFINITY
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, max_f64, min_f64, splat_f64, store_f64, vec_f64
# Uses exact/centers.pxi: Centers
# Uses exact/power.pxi: compute_root
# Uses exact/reference_distance.pxi: N_PARTIAL_SUMS, combine_terms, compute_term


cdef enum:
    COLUMN_BLOCK = N_PARTIAL_SUMS // 2
    # Each second term applies to AVX-512 alone, which has twice the registers.
    SMALL_TILE_ROWS = 1 + F64_LANES // 8
    LARGE_TILE_ROWS = 4
    LARGE_TILE_VECTORS = 2 + F64_LANES // 8 * 2
    LARGE_TILE_SIZE = LARGE_TILE_ROWS * LARGE_TILE_VECTORS
    LARGE_TILE_MIN_COLUMNS = 8 + F64_LANES // 8 * 56
    LARGE_TILE_MIN_L1_COLUMNS = 24 + F64_LANES // 8 * 40  # for p = 1


cdef inline void add_column_block(vec_f64* sums, const double** rows, const double* panel, Py_ssize_t column,
                                  double p, bint has_missing) noexcept nogil:
    """Add the terms of COLUMN_BLOCK columns to as many partial sums of each row."""
    cdef int i
    cdef vec_f64 diff
    for i in range(COLUMN_BLOCK * SMALL_TILE_ROWS):
        diff = (load_f64(panel + (column + i % COLUMN_BLOCK) * F64_LANES)
                - splat_f64(rows[i // COLUMN_BLOCK][column + i % COLUMN_BLOCK]))
        sums[i] = combine_terms(sums[i], compute_term(diff, p, has_missing), p)


cdef inline vec_f64 combine_four(const vec_f64* sums, double p) noexcept nogil:
    return combine_terms(combine_terms(sums[0], sums[1], p), combine_terms(sums[2], sums[3], p), p)


cdef inline void compute_small_tile(const double** rows, const double* panel, Py_ssize_t n_columns, double p,
                                    bint has_missing, vec_f64* out) noexcept nogil:
    """SMALL_TILE_ROWS rows against one vector of centers, with all partial sums in registers."""
    cdef vec_f64 low_sums[COLUMN_BLOCK * SMALL_TILE_ROWS]
    cdef vec_f64 high_sums[COLUMN_BLOCK * SMALL_TILE_ROWS]
    cdef Py_ssize_t step
    cdef int i
    for i in range(COLUMN_BLOCK * SMALL_TILE_ROWS):
        low_sums[i] = splat_f64(0)
        high_sums[i] = splat_f64(0)
    for step in range(n_columns // N_PARTIAL_SUMS):
        add_column_block(low_sums, rows, panel, step * N_PARTIAL_SUMS, p, has_missing)
        add_column_block(high_sums, rows, panel, step * N_PARTIAL_SUMS + COLUMN_BLOCK, p, has_missing)
    if n_columns % N_PARTIAL_SUMS:
        add_column_block(low_sums, rows, panel, n_columns - COLUMN_BLOCK, p, has_missing)
    for i in range(SMALL_TILE_ROWS):
        out[i] = combine_terms(combine_four(low_sums + i * COLUMN_BLOCK, p),
                               combine_four(high_sums + i * COLUMN_BLOCK, p), p)


cdef inline void compute_low_dim_row(const double* row, const double* panels, Py_ssize_t n_panels, double p,
                                     bint has_missing, double* out, vec_f64* min_power,
                                     vec_f64* max_power) noexcept nogil:
    """Write the p-th roots for a row of COLUMN_BLOCK columns, held in registers, and update the range of the powers."""
    cdef vec_f64 values[COLUMN_BLOCK]
    cdef vec_f64 terms[COLUMN_BLOCK]
    cdef vec_f64 powers
    cdef Py_ssize_t panel
    cdef int j
    for j in range(COLUMN_BLOCK):
        values[j] = splat_f64(row[j])
    for panel in range(n_panels):
        for j in range(COLUMN_BLOCK):
            terms[j] = compute_term(load_f64(panels + (panel * COLUMN_BLOCK + j) * F64_LANES) - values[j], p,
                                    has_missing)
        powers = combine_four(terms, p)
        store_f64(out + panel * F64_LANES, compute_root(powers, p))
        min_power[0] = min_f64(min_power[0], powers)
        max_power[0] = max_f64(max_power[0], powers)


cdef inline void add_large_column(vec_f64* sums, const double** rows, const double* centers, Py_ssize_t column,
                                  double p, bint has_missing, bint is_first) noexcept nogil:
    cdef vec_f64 term
    cdef int i
    for i in range(LARGE_TILE_SIZE):
        term = compute_term(load_f64(centers + i % LARGE_TILE_VECTORS * F64_LANES)
                            - splat_f64(rows[i // LARGE_TILE_VECTORS][column]), p, has_missing)
        sums[i] = term if is_first else combine_terms(sums[i], term, p)


cdef inline void compute_large_tile(const double** rows, const double* panel, Py_ssize_t n_columns, double p,
                                    bint has_missing, vec_f64* out) noexcept nogil:
    """For at least N_PARTIAL_SUMS columns, unpadded. One partial sum at a time frees registers to reuse each load.

    `panel` holds the columns in that order. A maximum does not depend on the order, so p = ∞ has one partial sum.
    """
    cdef vec_f64 partial_sums[N_PARTIAL_SUMS][LARGE_TILE_SIZE]
    cdef vec_f64 sums[LARGE_TILE_SIZE]
    cdef Py_ssize_t j, s, n_sums = count_partial_sums(p)
    cdef int i
    for s in range(n_sums):
        add_large_column(sums, rows, panel, s, p, has_missing, True)
        panel += LARGE_TILE_VECTORS * F64_LANES
        for j from s + n_sums <= j < n_columns by n_sums:
            add_large_column(sums, rows, panel, j, p, has_missing, False)
            panel += LARGE_TILE_VECTORS * F64_LANES
        for i in range(LARGE_TILE_SIZE):
            partial_sums[s][i] = sums[i]
    for i in range(LARGE_TILE_SIZE):
        for s in range(n_sums):
            sums[s] = partial_sums[s][i]
        out[i] = sums[0] if n_sums == 1 else combine_four(sums, p) + combine_four(sums + COLUMN_BLOCK, p)


cdef inline Py_ssize_t count_partial_sums(double p) noexcept nogil:
    return 1 if p == INFINITY else N_PARTIAL_SUMS


cdef void pack_center_panels(Centers centers, Py_ssize_t panel_width, Py_ssize_t n_columns, Py_ssize_t column_step,
                             double* out) noexcept nogil:
    """Pack `panel_width` centers in each panel, with the columns ordered by their index modulo `column_step`.

    Copies of the last center pad the last panel.
    """
    cdef Py_ssize_t first, s, j, lane
    cdef const double* sources[LARGE_TILE_VECTORS * F64_LANES]
    for first from 0 <= first < centers.k by panel_width:
        for lane in range(panel_width):
            sources[lane] = &centers.values[min(first + lane, centers.k - 1), 0]
        for s in range(column_step):
            for j from s <= j < n_columns by column_step:
                for lane in range(panel_width):
                    out[lane] = sources[lane][j]
                out += panel_width
