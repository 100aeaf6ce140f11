# Centers in the layout of the score microkernels.
#
# A panel interleaves the packed rows of F32_LANES centers: word by word if `rows_in_lanes` (one row per SIMD lane), and
# otherwise four words at a time (see score_microkernels.pxi). A center's packed index is its position in the panels.

cimport cython
from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from ckmeans._core.approximate.normalization cimport MAX_NORM
from ckmeans._core.approximate.packed_format cimport (
    ERROR_BOUND, FLOAT32, INT16, METADATA_WORDS, PACK_CENTER, PackedFormat, QUANTIZATION_SCALE, SQUARED_NORM,
    UNIT_ROUNDOFF, has_column_lists,
)
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_down, round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport make_batch
from ckmeans._core.simd.reductions cimport sum_squares
from ckmeans._core.simd.simd cimport (
    F32_LANES, INT8_DOT_WORDS, INT8_LIMIT, add_dot_i16, add_dot_i8, count_trailing_zeros, load_i32, load_masked_f32,
    splat_f32, splat_i32, store_f32, store_i32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport LIST_PADDING
# Uses approximate/error_bounds.pxi: ErrorModel, MAX_SCORE, make_error_model
# Uses approximate/observed_norms.pxi: SquareTable, allocate_square_table, fill_square_table
# Uses approximate/pack_rows.pxi: get_packing_scratch_words, pack_rows
# Uses approximate/packed_rows.pxi: PackedRows
# Uses approximate/quantize_int8.pxi: get_int8_words, requantize_rows
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: IDENTITY_INDICES


cdef enum:
    # The metadata vectors that follow the coordinates in a panel.
    PANEL_SQUARED_NORMS = 0
    PANEL_SCALES = 1  # times −2
    PANEL_DOT_OFFSETS = 2  # −⌊‖C‖² / 2⌋ of the integers, if there is a shared scale
    PANEL_METADATA_COUNT = 3
    # An int8 panel has the first two and three others. Its squared norms are negated, and its scales are positive.
    PANEL_ERRORS = 2
    PANEL_NORMS = 3
    PANEL_BIASES = 4
    INT8_PANEL_METADATA = 5
    CENTER_BLOCK = 64  # centers whose scores are computed in one call
    NORM_BLOCK = 16  # centers between two tests of their norms


cdef extern from *:
    const int32_t MIN_INTEGER_SCORE "INT32_MIN"  # the dot offset of an unused lane


cdef struct NormRange:
    float low  # bounds ‖ĉ‖ from below in this block of centers and all later ones
    float high  # bounds it from above in this block and all earlier ones


cdef struct PanelStats:
    float kappa, center_error  # see error_bounds.pxi
    float max_error  # the largest ERROR_BOUND
    float max_level_distance
    bint has_unshared_scale


cdef struct ScanContext:
    PackedFormat format
    ErrorModel error_model
    bint rows_in_lanes
    word_t* panels
    word_t* int8_panels  # or NULL
    SquareTable square_table  # only for rows with column lists; the panels then have squared norms of 0
    float max_center_error  # the largest ERROR_BOUND of a center if there is a `square_table`, and otherwise 0
    float* level_table  # [level, packed index], or NULL to ignore the categorical columns
    NormRange* norm_ranges  # for each NORM_BLOCK, or NULL unless the centers are in order of their norms
    int32_t* unshared_counts  # entry i counts the panels before panel i in which a center lacks the shared scale
    Py_ssize_t k, padded_k, panel_words


cdef inline void add_center_error(PanelStats* stats, const word_t* center_end, float shared_scale) noexcept nogil:
    cdef float error = center_end[ERROR_BOUND].f32
    stats.max_error = max(stats.max_error, error)
    if center_end[QUANTIZATION_SCALE].f32 == shared_scale:
        stats.center_error = max(stats.center_error, error)
    else:  # min_abs_error covers the κ × 2^-49 that this omits
        stats.kappa = max(stats.kappa, error / (sqrt(center_end[SQUARED_NORM].f32) + 2.0 ** -49))
        stats.has_unshared_scale = True


cdef inline void fill_dot_offsets(const word_t* panel, Py_ssize_t n_words, Py_ssize_t count,
                                  word_t* out) noexcept nogil:
    cdef vec_i32 values, squared_norms = splat_i32(0)
    cdef Py_ssize_t word, lane
    for word in range(n_words):
        values = load_i32(panel + word * F32_LANES)
        squared_norms = add_dot_i16(squared_norms, values, values)
    store_i32(out, -(squared_norms >> 1))
    for lane in range(count, F32_LANES):
        out[lane].i32 = MIN_INTEGER_SCORE


@cython.final
cdef class CenterPanels(Job):
    """Packed index i holds center permutation[i]; None is the identity.

    `scan_width` is the typical number of centers that a row is scored against at once; 0 forces `rows_in_lanes`.
    """
    cdef ScanContext context
    cdef Centers centers
    cdef ThreadPool pool
    cdef Arena arena
    cdef int32_t* permutation
    cdef Py_ssize_t n_levels
    cdef PanelStats* panel_stats
    cdef PerThreadBuffer packing_scratch, packed_buffers, int8_buffers

    def __init__(self, PackedRows packed, Py_ssize_t k, const int32_t[::1] permutation, Py_ssize_t scan_width,
                 ThreadPool pool, bint with_int8=False):
        cdef ScanContext* context = &self.context
        cdef Py_ssize_t i, n_panels = ceil_div(k, F32_LANES), n_words = packed.format.n_words
        self.n_levels = packed.rows.n_levels
        self.pool = pool
        self.arena = Arena()
        context.format = packed.format
        context.k = k
        context.padded_k = n_panels * F32_LANES
        # Transposing a row costs in proportion to its word count; transposing dot products, to the center count.
        context.rows_in_lanes = (packed.format.encoding != INT16 or scan_width == 0
                                 or n_words < 16 + 2 * min(scan_width, k))
        context.panel_words = (round_up(n_words, 4) + PANEL_METADATA_COUNT) * F32_LANES
        context.panels = <word_t*>self.arena.allocate(context.panel_words * n_panels, sizeof(word_t), zeroed=True)
        if has_column_lists(&packed.format):
            context.square_table = allocate_square_table(&packed.format, k, self.arena)
        if with_int8:
            self.allocate_int8_panels()
        if self.n_levels:
            context.level_table = <float*>self.arena.allocate(self.n_levels * context.padded_k, sizeof(float),
                                                              zeroed=True)
        self.permutation = <int32_t*>self.arena.allocate(context.padded_k + LIST_PADDING, sizeof(int32_t), zeroed=True)
        for i in range(k):
            self.permutation[i] = i if permutation is None else permutation[i]
        self.panel_stats = <PanelStats*>self.arena.allocate(n_panels, sizeof(PanelStats))
        context.unshared_counts = <int32_t*>self.arena.allocate(n_panels + 1, sizeof(int32_t), zeroed=True)
        self.packing_scratch = self.arena.allocate_per_thread(
            pool.size, get_packing_scratch_words(&packed.format, k), sizeof(word_t))
        self.packed_buffers = self.arena.allocate_per_thread(
            pool.size, packed.format.row_words * min(k, <Py_ssize_t>F32_LANES) + F32_LANES, sizeof(word_t))

    cdef int allocate_int8_panels(self) except -1:
        cdef Py_ssize_t n_words = get_int8_words(&self.context.format)
        self.context.int8_panels = <word_t*>self.arena.allocate(
            (round_up(n_words, INT8_DOT_WORDS) + INT8_PANEL_METADATA) * self.context.padded_k, sizeof(word_t),
            zeroed=True)
        self.int8_buffers = self.arena.allocate_per_thread(
            self.pool.size, (n_words + METADATA_WORDS + 1) * F32_LANES, sizeof(word_t))
        return 0

    cdef int pack_centers(self, Centers centers) except -1:
        cdef Py_ssize_t panel, n_panels = self.context.padded_k // F32_LANES
        cdef float kappa = 0, center_error = 0, max_level_distance = 0
        cdef PanelStats stats
        self.centers = centers
        self.pool.run(self, n_panels, centers.k * (2.0 * self.context.format.n_words + self.n_levels))
        self.context.max_center_error = 0
        for panel in range(n_panels):
            stats = self.panel_stats[panel]
            kappa = max(kappa, stats.kappa)
            center_error = max(center_error, stats.center_error)
            max_level_distance = max(max_level_distance, stats.max_level_distance)
            self.context.unshared_counts[panel + 1] = self.context.unshared_counts[panel] + stats.has_unshared_scale
            if self.context.square_table.squares:
                self.context.max_center_error = max(self.context.max_center_error, stats.max_error)
        self.context.error_model = make_error_model(&self.context.format, count_trailing_zeros(CENTER_BLOCK), kappa,
                                                    center_error, max_level_distance)
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const PackedFormat* format = &self.context.format
        cdef Py_ssize_t first = task * F32_LANES, count = min(self.context.k - first, <Py_ssize_t>F32_LANES)
        cdef word_t* packed = <word_t*>get_thread_buffer(self.packed_buffers, thread)
        pack_rows(format, make_batch(self.centers.select(self.permutation + first), count, format.n_numeric),
                  PACK_CENTER, <word_t*>get_thread_buffer(self.packing_scratch, thread), packed, IDENTITY_INDICES)
        self.panel_stats[task] = self.fill_panel(self.context.panels + task * self.context.panel_words, packed, count)
        if self.context.square_table.squares:
            fill_square_table(self.context.square_table, format, packed, first, count)
        if self.context.int8_panels:
            self.fill_int8_panel(first, packed, count, <word_t*>get_thread_buffer(self.int8_buffers, thread))
        if self.n_levels:
            self.panel_stats[task].max_level_distance = self.fill_level_table(first, count)

    cdef PanelStats fill_panel(self, word_t* panel, const word_t* packed, Py_ssize_t count) noexcept nogil:
        """Interleave `count` packed centers, and measure their quantization errors."""
        cdef const PackedFormat* format = &self.context.format
        cdef Py_ssize_t word, lane, n_words = format.n_words, quad_words = round_down(n_words, 4)
        cdef word_t* metadata = panel + self.context.panel_words - PANEL_METADATA_COUNT * F32_LANES
        cdef const word_t* center
        cdef const word_t* center_end
        cdef PanelStats stats = PanelStats(0, 0, 0, 0, False)
        for lane in range(count):
            center = packed + lane * format.row_words
            center_end = center + format.row_words
            if self.context.rows_in_lanes:
                for word in range(n_words):
                    panel[word * F32_LANES + lane] = center[word]
            else:
                for word in range(0, quad_words, 4):
                    memcpy(panel + word * F32_LANES + 4 * lane, center + word, 4 * sizeof(word_t))
                memcpy(panel + quad_words * F32_LANES + 4 * lane, center + quad_words,
                       (n_words - quad_words) * sizeof(word_t))
            if format.encoding == INT16:
                if not format.has_missing:
                    metadata[PANEL_SQUARED_NORMS * F32_LANES + lane] = center_end[SQUARED_NORM]
                metadata[PANEL_SCALES * F32_LANES + lane].f32 = -2 * center_end[QUANTIZATION_SCALE].f32
                add_center_error(&stats, center_end, format.shared_scale)
        if format.shared_scale and self.context.rows_in_lanes:
            fill_dot_offsets(panel, n_words, count, metadata + PANEL_DOT_OFFSETS * F32_LANES)
        if format.encoding == FLOAT32:
            store_f32(metadata + PANEL_SQUARED_NORMS * F32_LANES, sum_squares(panel, n_words, F32_LANES))
            for word in range(n_words):
                store_f32(panel + word * F32_LANES, load_masked_f32(panel + word * F32_LANES, count) * splat_f32(-2))
        return stats

    cdef void fill_int8_panel(self, Py_ssize_t first, const word_t* packed, Py_ssize_t count,
                              word_t* scratch) noexcept nogil:
        cdef const PackedFormat* format = &self.context.format
        cdef Py_ssize_t word, lane, n_words = get_int8_words(format), padded_words = round_up(n_words, INT8_DOT_WORDS)
        cdef word_t* panel = self.context.int8_panels + first * (padded_words + INT8_PANEL_METADATA)
        cdef word_t* metadata = panel + padded_words * F32_LANES
        cdef const word_t* int8_center
        cdef const word_t* int8_end
        cdef const word_t* int16_end
        cdef word_t row_bias[INT8_DOT_WORDS]
        cdef vec_i32 bias_dot = splat_i32(0)
        requantize_rows(format, packed, IDENTITY_INDICES, count, INT8_LIMIT, 0, scratch, IDENTITY_INDICES)
        store_f32(metadata + PANEL_SQUARED_NORMS * F32_LANES, splat_f32(-INFINITY))  # for the unused lanes
        for lane in range(count):
            int8_center = scratch + lane * (n_words + METADATA_WORDS)
            int8_end = int8_center + n_words + METADATA_WORDS
            int16_end = packed + (lane + 1) * format.row_words
            for word in range(n_words):
                panel[word * F32_LANES + lane] = int8_center[word]
            # The factors cover the roundings that an int8 score has beyond those of an INT16 score.
            metadata[PANEL_SQUARED_NORMS * F32_LANES + lane].f32 = (
                0 if format.has_missing else -int16_end[SQUARED_NORM].f32 * (1 - 16 * UNIT_ROUNDOFF)
            )
            metadata[PANEL_ERRORS * F32_LANES + lane].f32 = 2.01 * int8_end[ERROR_BOUND].f32
            metadata[PANEL_NORMS * F32_LANES + lane].f32 = 2.01 * sqrt(int8_end[SQUARED_NORM].f32)
            metadata[PANEL_SCALES * F32_LANES + lane].f32 = 2 * int8_end[QUANTIZATION_SCALE].f32
        # Each byte of a row is biased by INT8_LIMIT. Starting a dot product at −bias·center cancels that.
        memset(row_bias, INT8_LIMIT, sizeof(row_bias))
        for word from 0 <= word < padded_words by INT8_DOT_WORDS:
            bias_dot = add_dot_i8(bias_dot, row_bias, panel + word * F32_LANES, F32_LANES)
        store_i32(metadata + PANEL_BIASES * F32_LANES, -bias_dot)

    cdef float fill_level_table(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Normalize the level distances of `count` centers, and return the largest before clamping."""
        cdef double p = self.context.format.p, max_distance = 0, distance
        cdef double factor = pow(self.context.format.normalization.scale, p)
        cdef double clamp = min(2 * pow(MAX_NORM, p), <double>MAX_SCORE)
        cdef Py_ssize_t level, i
        for level in range(self.n_levels):
            for i in range(first, first + count):
                distance = self.centers.level_distances[level, self.permutation[i]] * factor
                max_distance = max(max_distance, distance)
                self.context.level_table[level * self.context.padded_k + i] = min(distance, clamp)
        return max_distance
