# A lower bound on the distances to a whole group of centers, from int8 dot products. It prunes most groups in half to
# two thirds of the time of an INT16 scan.
#
# Let the INT16 points x̂ and ĉ have the int8 points a and b, within distances e and f of them. By Cauchy–Schwarz,
#
#     ‖x̂ − ĉ‖² ≥ ‖x̂‖² + ‖ĉ‖² − 2 (a·b + e ‖b‖ + f ‖x̂‖),
#
# so the right side serves as an INT16 score for a lower bound. The similarity is ‖x̂‖² minus that score. Centers lie in
# lanes, so the rows need no transposition. For a row with missing values, ‖ĉ‖² is that of observed_norms.pxi.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.approximate.packed_format cimport (
    ERROR_BOUND, METADATA_WORDS, PackedFormat, QUANTIZATION_SCALE, SQUARED_NORM, UNIT_ROUNDOFF, get_column_list_offset,
)
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.reductions cimport max_each_vector
from ckmeans._core.simd.simd cimport (
    F32_LANES, INT8_DOT_WORDS, INT8_LIMIT, N_REGISTERS, add_dot_i8, convert_to_f32, load_f32, load_i32, max_f32,
    multiply_add, splat_f32, sqrt_f32, store_f32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS
from ckmeans._core.simd.transpose cimport gather_transpose
# Uses approximate/center_panels.pxi: INT8_PANEL_METADATA, PANEL_BIASES, PANEL_ERRORS, PANEL_NORMS, PANEL_SCALES,
#     PANEL_SQUARED_NORMS, ScanContext
# Uses approximate/error_bounds.pxi: ErrorModel, RowError, compute_lower_bound, compute_row_error
# Uses approximate/kernel_variant.pxi: FUSED_INT16, specialize_error_model
# Uses approximate/observed_norms.pxi: SquareTable, sum_observed_squares
# Uses approximate/quantize_int8.pxi: get_int8_words, requantize_rows
# Uses approximate/row_tiles.pxi: pad_indices


cdef enum:
    PREFILTER_ROWS = 8  # rows whose sums stay in registers
    PREFILTER_PANELS = N_REGISTERS // 16
    INT16_NORM = SQUARED_NORM  # in the transposed int8 metadata, ‖x̂‖ replaces this word

cdef extern from *:
    const double PREFILTER_STATS_DECAY "0.9"  # per chunk


cdef struct Int8Prefilter:
    word_t* rows  # a chunk's int8 rows, biased to be unsigned
    double n_tested, n_unpruned  # recent (row, group) pairs


cdef PerThreadBuffer allocate_prefilters(const PackedFormat* format, Py_ssize_t n_rows, Arena arena,
                                         ThreadPool pool) except *:
    cdef PerThreadBuffer prefilters = arena.allocate_per_thread(pool.size, 1, sizeof(Int8Prefilter), zeroed=True)
    cdef PerThreadBuffer rows = arena.allocate_per_thread(
        pool.size, (get_int8_words(format) + METADATA_WORDS) * n_rows + F32_LANES, sizeof(word_t))
    cdef int thread
    for thread in range(pool.size):
        (<Int8Prefilter*>get_thread_buffer(prefilters, thread)).rows = <word_t*>get_thread_buffer(rows, thread)
    return prefilters


cdef inline bint is_prefilter_effective(const Int8Prefilter* prefilter) noexcept nogil:
    """It saves time only while it prunes at least two thirds of the pairs."""
    return 3 * prefilter.n_unpruned <= prefilter.n_tested


cdef void load_prefilter_rows(Int8Prefilter* prefilter, const PackedFormat* format, const word_t* packed_rows,
                              const int32_t* indices, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by F32_LANES:
        requantize_rows(format, packed_rows, indices + i, min(count - i, <Py_ssize_t>F32_LANES), INT8_LIMIT, INT8_LIMIT,
                        prefilter.rows, indices + i)
    prefilter.n_tested *= PREFILTER_STATS_DECAY
    prefilter.n_unpruned *= PREFILTER_STATS_DECAY


cdef inline void update_max_similarity(const word_t** rows, const word_t* row_metadata, const word_t* panels,
                                       const vec_f32* observed_norms, Py_ssize_t n_words, int n_panels,
                                       vec_f32* max_similarity) noexcept nogil:
    """For each of PREFILTER_ROWS rows, each lane keeps its maximum over `n_panels` panels.

    `observed_norms` is indexed by [row, panel], and is NULL without missing values.
    """
    cdef Py_ssize_t word, panel_words = (n_words + INT8_PANEL_METADATA) * F32_LANES
    cdef const word_t* metadata
    cdef vec_i32 dots[PREFILTER_ROWS][PREFILTER_PANELS]
    cdef vec_f32 similarity, scale
    cdef int i, c
    for i in range(PREFILTER_ROWS):
        for c in range(n_panels):
            dots[i][c] = load_i32(panels + c * panel_words + (n_words + PANEL_BIASES) * F32_LANES)
    for word from 0 <= word < n_words by INT8_DOT_WORDS:
        for i in range(PREFILTER_ROWS):
            for c in range(n_panels):
                dots[i][c] = add_dot_i8(dots[i][c], rows[i] + word, panels + c * panel_words + word * F32_LANES,
                                        F32_LANES)
    for i in range(PREFILTER_ROWS):
        for c in range(n_panels):
            metadata = panels + c * panel_words + n_words * F32_LANES
            similarity = load_f32(metadata + PANEL_SQUARED_NORMS * F32_LANES)
            if observed_norms:
                similarity = similarity - observed_norms[i * PREFILTER_PANELS + c] * splat_f32(1 - 16 * UNIT_ROUNDOFF)
            similarity = multiply_add(splat_f32(row_metadata[INT16_NORM * TILE_ROWS + i].f32),
                                      load_f32(metadata + PANEL_ERRORS * F32_LANES), similarity)
            similarity = multiply_add(splat_f32(row_metadata[ERROR_BOUND * TILE_ROWS + i].f32),
                                      load_f32(metadata + PANEL_NORMS * F32_LANES), similarity)
            scale = (splat_f32(row_metadata[QUANTIZATION_SCALE * TILE_ROWS + i].f32)
                     * load_f32(metadata + PANEL_SCALES * F32_LANES))
            similarity = multiply_add(scale, convert_to_f32(dots[i][c]), similarity)
            max_similarity[i] = max_f32(max_similarity[i], similarity)


cdef void fill_observed_norms(const ScanContext* context, const word_t* packed_rows, const int32_t* indices,
                              Py_ssize_t first, vec_f32* out) noexcept nogil:
    """For PREFILTER_ROWS rows, and PREFILTER_PANELS panels from the packed index `first`."""
    cdef SquareTable table = context.square_table
    cdef const word_t* lists = packed_rows + get_column_list_offset(&context.format)
    cdef vec_i32 sums[PREFILTER_PANELS]
    cdef int i, c
    for i in range(PREFILTER_ROWS):
        sum_observed_squares(table, lists + indices[i] * context.format.row_words, first, PREFILTER_PANELS, sums)
        for c in range(PREFILTER_PANELS):
            out[i * PREFILTER_PANELS + c] = (convert_to_f32(sums[c])
                                             * load_f32(table.squared_scales + first + c * F32_LANES))


cdef void compute_int8_bounds(const Int8Prefilter* prefilter, const ScanContext* context, const word_t* packed_rows,
                              Py_ssize_t first, Py_ssize_t end, const int32_t* indices, Py_ssize_t count,
                              float* out) noexcept nogil:
    """For the first TILE_ROWS of `count` rows, lower bounds against the packed indices from `first` up to `end`."""
    cdef Py_ssize_t i, row, center, n_words = get_int8_words(&context.format)
    cdef Py_ssize_t padded_words = round_up(n_words, INT8_DOT_WORDS)
    cdef ErrorModel model = specialize_error_model(FUSED_INT16, context)
    cdef int32_t padded_indices[TILE_ROWS]
    cdef word_t transposed[2][4 * TILE_ROWS]
    cdef word_t* int16_metadata = &transposed[0][METADATA_WORDS * TILE_ROWS]
    cdef word_t* int8_metadata = &transposed[1][METADATA_WORDS * TILE_ROWS]
    cdef vec_f32 max_similarity[TILE_ROWS]
    cdef const word_t* rows[PREFILTER_ROWS]
    cdef const word_t* panels
    cdef vec_f32 norm_buffer[PREFILTER_ROWS * PREFILTER_PANELS]
    cdef vec_f32* observed_norms = &norm_buffer[0] if context.square_table.squares else NULL
    cdef vec_f32 squared_norm, error_bound
    cdef RowError error
    indices = pad_indices(indices, count, padded_indices)
    gather_transpose(packed_rows + context.format.row_words - METADATA_WORDS, context.format.row_words, indices,
                     METADATA_WORDS, transposed[0])
    gather_transpose(prefilter.rows + n_words, n_words + METADATA_WORDS, indices, METADATA_WORDS, transposed[1])
    for row from 0 <= row < TILE_ROWS by F32_LANES:
        store_f32(int8_metadata + INT16_NORM * TILE_ROWS + row,
                  sqrt_f32(load_f32(int16_metadata + SQUARED_NORM * TILE_ROWS + row)))
    for row in range(TILE_ROWS):
        max_similarity[row] = splat_f32(-INFINITY)
    for row from 0 <= row < min(count, <Py_ssize_t>TILE_ROWS) by PREFILTER_ROWS:
        for i in range(PREFILTER_ROWS):
            rows[i] = prefilter.rows + indices[row + i] * (n_words + METADATA_WORDS)
        for center from first <= center < end by PREFILTER_PANELS * F32_LANES:
            panels = context.int8_panels + center * (padded_words + INT8_PANEL_METADATA)
            if observed_norms:
                fill_observed_norms(context, packed_rows, indices + row, center, observed_norms)
            if end - center > F32_LANES:
                update_max_similarity(rows, int8_metadata + row, panels, observed_norms, padded_words,
                                      PREFILTER_PANELS, max_similarity + row)
            else:
                update_max_similarity(rows, int8_metadata + row, panels, observed_norms, padded_words, 1,
                                      max_similarity + row)
    for row from 0 <= row < TILE_ROWS by F32_LANES:
        squared_norm = load_f32(int16_metadata + SQUARED_NORM * TILE_ROWS + row)
        error_bound = load_f32(int16_metadata + ERROR_BOUND * TILE_ROWS + row) + splat_f32(context.max_center_error)
        error = compute_row_error(&model, squared_norm, error_bound)
        store_f32(out + row, compute_lower_bound(&model, error, squared_norm - max_each_vector(max_similarity + row)))
