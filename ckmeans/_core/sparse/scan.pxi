# Scores a group of sparse rows against the inverted index, in float32.
#
# Each step is a loop over the group, so that the dependency chains of several rows overlap, and the reductions and the
# error bounds of F32_LANES rows take one vector.
#
# A score is ‖c‖² − 2 x·c, in the centered and scaled coordinates of the index. For a row of n terms its error is at
# most γ (‖c‖² + 2 ‖x‖ ‖c‖) ≤ γ (2 ‖c‖² + ‖x‖²), with γ = (n + 3) u to first order, and that of ‖x‖² is at most γ ‖x‖².
# Further units in γ cover the higher orders, the rounding of the bounds and the error of the reference distance.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.reductions cimport max_each_vector, sum_each_vector
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, and_or, cast_to_f32, cmp_lt, convert_to_f32, get_lane_indices, load_f32, load_i32, max_f32,
    min_f32, multiply_add, narrow_to_f32, prefetch, splat_f32, splat_f64, splat_i32, sqrt_f32, store_f32, vec_f32,
    vec_f64, vec_i32,
)
from ckmeans._core.sparse.rank_bitmap cimport RankWord, find_rank
from ckmeans._core.sparse.sparse_row cimport SparseRow, get_sparse_row, load_row_values
# Uses sparse/center_index.pxi: CenterIndex, ColumnPostings, DENSE_ROW, Posting
# Uses sparse/centers.pxi: SparseCenters
# Uses sparse/dense_terms.pxi: DenseTerms, find_lane_minima, sum_dense_terms


cdef extern from *:
    const float TERM_UNDERFLOW "0x1p-90f"  # bounds what one term loses to underflow
    const float CANDIDATE_TAG "0x1p23f"

cdef enum:
    MAX_SCANNED_TERMS = 1 << 16
    MAX_GROUP_ROWS = 32
    MAX_GROUP_TERMS = 1 << 11  # before its last row
    TERM_BYTES = 20  # in the four arrays of RowGroup
    PREFETCHED_VALUES = 256
    # With many centers, the candidates are sought first among the lane-wise minima of blocks, and then in one block.
    MINIMUM_BLOCK = 4 * F32_LANES
    MAX_UNBLOCKED_CENTERS = 8 * F32_LANES


cdef struct RowGroup:
    Py_ssize_t n_rows
    # The values, scaled and multiplied by −2: those that have a dense row in the index, and those that have a list.
    uint32_t* dense_rows
    float* dense_values
    ColumnPostings* lists
    float* list_values
    float* scores  # [row, center]; the rows are whole blocks, and infinite after the last center
    float* block_minima  # [row, block, lane]
    Py_ssize_t score_stride
    DenseTerms dense_terms[MAX_GROUP_ROWS]
    Py_ssize_t list_offsets[MAX_GROUP_ROWS + 1]
    float term_counts[MAX_GROUP_ROWS]
    float squared_norms[MAX_GROUP_ROWS]  # infinite for a row that is too long
    float min_scores[MAX_GROUP_ROWS]
    float second_scores[MAX_GROUP_ROWS]  # the lowest of the centers that are not candidates
    float thresholds[MAX_GROUP_ROWS]  # the candidates are the centers with a lower score
    float tags[MAX_GROUP_ROWS]  # CANDIDATE_TAG × the number of candidates, plus the index of an only one
    float gaps[MAX_GROUP_ROWS]  # Hamerly's bound gap, if there is only one candidate


cdef inline bint has_one_candidate(const RowGroup* group, Py_ssize_t i) noexcept nogil:
    """The scores of a row that is out of range may be NaN, and then it has no candidate."""
    return CANDIDATE_TAG <= group.tags[i] < 2 * CANDIDATE_TAG


cdef inline Py_ssize_t get_candidate(const RowGroup* group, Py_ssize_t i) noexcept nogil:
    return <int32_t>(group.tags[i] - CANDIDATE_TAG)


cdef inline void reduce_rows(vec_f32* vectors, Py_ssize_t n_rows, bint use_min, float* out) noexcept nogil:
    """out[i] = the sum or the minimum of vectors[i]. Both arrays are overwritten up to a multiple of F32_LANES."""
    cdef vec_f32 block[F32_LANES]
    cdef Py_ssize_t first, i
    for i in range(n_rows, round_up(n_rows, F32_LANES)):
        vectors[i] = splat_f32(0)
    for first from 0 <= first < n_rows by F32_LANES:
        for i in range(F32_LANES):
            block[i] = -vectors[first + i] if use_min else vectors[first + i]
        store_f32(out + first, -max_each_vector(block) if use_min else sum_each_vector(block))


cdef void list_dense_terms(CenterIndex index, SparseCenters centers, Batch batch, RowGroup* group) noexcept nogil:
    """list_terms for an index in which dense row j is that of slot j."""
    cdef vec_f32 squares[MAX_GROUP_ROWS]
    cdef const RankWord* slots = centers.slots
    cdef int32_t n_slots = centers.n_slots
    cdef bint has_all_columns = centers.has_all_columns
    cdef vec_f64 factor = splat_f64(-2 * index.scale)
    cdef float* dense_values = group.dense_values
    cdef Py_ssize_t j, i = 0, n_terms = 0
    cdef vec_f32 values, total
    cdef SparseRow row
    while i < batch.count and n_terms < MAX_GROUP_TERMS:
        row = get_sparse_row(batch, i)
        total = splat_f32(0)
        if row.count > MAX_SCANNED_TERMS:
            row.count = 0
            total = splat_f32(INFINITY)
        for j from 0 <= j < row.count by F32_LANES:
            prefetch(row.values + j + PREFETCHED_VALUES)
            prefetch(row.columns + j + PREFETCHED_VALUES)
            values = narrow_to_f32(load_row_values(row, j) * factor,
                                   load_row_values(row, min(j + F64_LANES, row.count)) * factor)
            store_f32(dense_values + n_terms + j, values)
            total = multiply_add(values, values, total)
        squares[i] = total * splat_f32(0.25)
        group.term_counts[i] = row.count
        group.dense_terms[i] = DenseTerms(<const uint32_t*>row.columns, dense_values + n_terms, row.count)
        if not has_all_columns:
            group.dense_terms[i].table_rows = group.dense_rows + n_terms
            for j in range(row.count):
                group.dense_rows[n_terms + j] = find_rank(slots, row.columns[j], n_slots)
        n_terms += row.count
        i += 1
    group.n_rows = i
    reduce_rows(squares, i, False, group.squared_norms)


cdef void list_terms(CenterIndex index, SparseCenters centers, Batch batch, RowGroup* group) noexcept nogil:
    """Start a group with the first rows of `batch`, which has at most MAX_GROUP_ROWS."""
    cdef const RankWord* slots = centers.slots
    cdef const ColumnPostings* columns = index.columns
    cdef const Posting* postings = index.postings
    cdef int32_t n_slots = centers.n_slots
    cdef bint has_all_columns = centers.has_all_columns
    cdef uint32_t* dense_rows = group.dense_rows
    cdef float* dense_values = group.dense_values
    cdef ColumnPostings* lists = group.lists
    cdef float* list_values = group.list_values
    cdef Py_ssize_t j, n_dense, n_centered = index.n_centered, i = 0, n_lists = 0, n_terms = 0
    cdef double value, squares, factor = -2 * index.scale
    cdef ColumnPostings column
    cdef SparseRow row
    while i < batch.count and n_terms < MAX_GROUP_TERMS:
        row = get_sparse_row(batch, i)
        squares = 0
        if row.count > MAX_SCANNED_TERMS:
            row.count = 0
            squares = INFINITY
        for j in range(n_centered):
            dense_rows[j] = j
            dense_values[j] = -index.origins[j] * factor
        n_dense = n_centered
        for j in range(row.count):
            column = columns[row.columns[j] if has_all_columns else find_rank(slots, row.columns[j], n_slots)]
            if n_centered and (column.count == DENSE_ROW) & (column.start < n_centered):
                dense_values[column.start] = (row.values[j] - index.origins[column.start]) * factor
                continue
            value = row.values[j] * factor
            squares += value * value
            dense_rows[n_dense] = column.start
            lists[n_lists] = column
            dense_values[n_dense] = list_values[n_lists] = value
            n_dense += column.count == DENSE_ROW
            n_lists += column.count > 0
        for j in range(n_centered):
            squares += <double>dense_values[j] * dense_values[j]
        group.squared_norms[i] = squares / 4
        group.term_counts[i] = row.count + n_centered
        group.dense_terms[i] = DenseTerms(dense_rows, dense_values, n_dense)
        group.list_offsets[i + 1] = n_lists
        dense_rows += n_dense
        dense_values += n_dense
        n_terms += row.count + n_centered
        i += 1
    group.n_rows = i
    for j in range(n_lists):
        prefetch(postings + lists[j].start)


cdef void add_list_terms(CenterIndex index, RowGroup* group) noexcept nogil:
    cdef const Posting* postings
    cdef Py_ssize_t i, j, term
    cdef float* scores
    cdef float value
    for i in range(group.n_rows):
        scores = group.scores + i * group.score_stride
        for term in range(group.list_offsets[i], group.list_offsets[i + 1]):
            postings = index.postings + group.lists[term].start
            value = group.list_values[term]
            for j in range(group.lists[term].count):
                scores[postings[j].center] += value * postings[j].value


cdef inline vec_f32 compute_score_error_factor(vec_f32 term_counts) noexcept nogil:
    """γ, which is below 2^-7."""
    return multiply_add(term_counts, splat_f32(1.02), splat_f32(8)) * splat_f32(UNIT_ROUNDOFF)


cdef inline vec_f32 compute_score_underflow(vec_f32 term_counts) noexcept nogil:
    return (term_counts + splat_f32(1)) * splat_f32(TERM_UNDERFLOW)


cdef void compute_score_thresholds(RowGroup* group, float max_squared_norm) noexcept nogil:
    """The score of the nearest center is below the lowest score plus twice the error bound.

    If D is the distance of the lowest score, no center with ‖c‖ > ‖x‖ + D can win, so ‖c‖² ≤ 2 (‖x‖² + D²). The errors
    of D and ‖x‖² raise that factor to at most 3.
    """
    cdef vec_f32 row_norm, center_norm, min_score, term_counts, error
    cdef Py_ssize_t i
    for i from 0 <= i < group.n_rows by F32_LANES:
        row_norm = load_f32(group.squared_norms + i)
        min_score = load_f32(group.min_scores + i)
        term_counts = load_f32(group.term_counts + i)
        center_norm = min_f32(splat_f32(3) * (row_norm + max_f32(min_score + row_norm, splat_f32(0))),
                              splat_f32(max_squared_norm))
        error = compute_score_error_factor(term_counts) * (splat_f32(2) * center_norm + row_norm)
        store_f32(group.thresholds + i, min_score + splat_f32(2) * (error + compute_score_underflow(term_counts)))


cdef void compute_bound_gaps(RowGroup* group) noexcept nogil:
    """At distance D, ‖c‖² ≤ 2 (‖x‖² + D²), so score + ‖x‖² is within γ (6 ‖x‖² + 4 D²) of D²."""
    cdef vec_f32 row_norm, term_counts, factor, abs_error, rel_error, lower, upper
    cdef Py_ssize_t i
    for i from 0 <= i < group.n_rows by F32_LANES:
        row_norm = load_f32(group.squared_norms + i)
        term_counts = load_f32(group.term_counts + i)
        factor = compute_score_error_factor(term_counts)
        abs_error = splat_f32(6) * factor * row_norm + splat_f32(2) * compute_score_underflow(term_counts)
        rel_error = splat_f32(5) * factor
        lower = (load_f32(group.second_scores + i) + row_norm - abs_error) * (splat_f32(1) - rel_error)
        upper = (load_f32(group.min_scores + i) + row_norm + abs_error) * (splat_f32(1) + rel_error)
        store_f32(group.gaps + i, sqrt_f32(max_f32(lower, splat_f32(0))) - sqrt_f32(max_f32(upper, splat_f32(0))))


cdef inline vec_f32 tag_candidates(const float* scores, Py_ssize_t count, float threshold, int32_t first_index,
                                   vec_f32* second, bint needs_second) noexcept nogil:
    """Return the lanes' tags. If `needs_second`, which is a constant, lower `second` to the other scores."""
    cdef vec_i32 is_candidate, counts = splat_i32(0), candidates = splat_i32(0)
    cdef vec_i32 indices = get_lane_indices() + splat_i32(first_index)
    cdef Py_ssize_t c
    for c from 0 <= c < count by F32_LANES:
        is_candidate = cmp_lt(load_f32(scores + c), splat_f32(threshold))
        counts = counts - is_candidate
        candidates = and_or(is_candidate, indices, candidates)
        indices = indices + splat_i32(F32_LANES)
        if needs_second:  # the mask turns a candidate's score into a NaN, which min_f32 ignores
            second[0] = min_f32(cast_to_f32(load_i32(scores + c) | is_candidate), second[0])
    return multiply_add(convert_to_f32(counts), splat_f32(CANDIDATE_TAG), convert_to_f32(candidates))


cdef inline void find_candidates(RowGroup* group, Py_ssize_t padded_k, bint needs_gaps) noexcept nogil:
    """Write `tags`, and `gaps` if `needs_gaps`, which is a constant."""
    cdef vec_f32 tags[MAX_GROUP_ROWS]
    cdef vec_f32 second_minima[MAX_GROUP_ROWS]
    cdef bint is_blocked = padded_k > MAX_UNBLOCKED_CENTERS
    cdef Py_ssize_t i, first, n_rows = group.n_rows, stride = group.score_stride
    cdef Py_ssize_t count = stride // MINIMUM_BLOCK * F32_LANES if is_blocked else padded_k
    cdef const float* scores = group.scores
    cdef const float* minima = group.block_minima
    cdef vec_f32 second
    for i in range(n_rows):
        second = splat_f32(INFINITY)
        tags[i] = tag_candidates(minima + i * count if is_blocked else scores + i * stride, count, group.thresholds[i],
                                 0, &second, needs_gaps)
        second_minima[i] = second
    reduce_rows(tags, n_rows, False, group.tags)
    if is_blocked:
        for i in range(n_rows):
            tags[i] = splat_f32(2 * CANDIDATE_TAG)
            if has_one_candidate(group, i):
                first = get_candidate(group, i) // F32_LANES * MINIMUM_BLOCK
                tags[i] = tag_candidates(scores + i * stride + first, MINIMUM_BLOCK, group.thresholds[i], first,
                                         second_minima + i, needs_gaps)
        reduce_rows(tags, n_rows, False, group.tags)
    if needs_gaps:
        reduce_rows(second_minima, n_rows, True, group.second_scores)
        compute_bound_gaps(group)


cdef inline vec_f32 store_block_minima(const float* scores, Py_ssize_t n_blocks, float* out) noexcept nogil:
    """Return the lane-wise minimum of all blocks."""
    cdef vec_f32 block_minima, minima = splat_f32(INFINITY)
    cdef Py_ssize_t block
    for block in range(n_blocks):
        block_minima = find_lane_minima(scores + block * MINIMUM_BLOCK, MINIMUM_BLOCK)
        store_f32(out + block * F32_LANES, block_minima)
        minima = min_f32(minima, block_minima)
    return minima


cdef inline void score_padded_group(CenterIndex index, RowGroup* group, Py_ssize_t padded_k,
                                    bint needs_gaps) noexcept nogil:
    cdef vec_f32 minima[MAX_GROUP_ROWS]
    cdef const float* table = index.dense_rows
    cdef const float* center_norms = index.squared_norms
    cdef float* scores = group.scores
    cdef Py_ssize_t i, n_rows = group.n_rows, stride = group.score_stride, n_blocks = stride // MINIMUM_BLOCK
    cdef Py_ssize_t table_stride = index.stride if padded_k == F32_LANES else padded_k
    for i in range(n_rows):
        sum_dense_terms(group.dense_terms[i], table, table_stride, center_norms, scores + i * stride, padded_k, True)
    if not index.is_all_dense:
        add_list_terms(index, group)
    for i in range(n_rows):
        if padded_k > MAX_UNBLOCKED_CENTERS:
            minima[i] = store_block_minima(scores + i * stride, n_blocks, group.block_minima + i * n_blocks * F32_LANES)
        else:
            minima[i] = find_lane_minima(scores + i * stride, padded_k)
    reduce_rows(minima, n_rows, True, group.min_scores)
    compute_score_thresholds(group, index.max_squared_norm)
    if needs_gaps:
        find_candidates(group, padded_k, True)
    else:
        find_candidates(group, padded_k, False)


cdef void score_group(CenterIndex index, SparseCenters centers, Batch batch, RowGroup* group,
                      bint needs_gaps) noexcept nogil:
    """Fill `group` with as many of the first rows of `batch` as fit."""
    cdef Py_ssize_t n_vectors = ceil_div(centers.k, F32_LANES)
    if index.is_identity:
        list_dense_terms(index, centers, batch, group)
    else:
        list_terms(index, centers, batch, group)
    if n_vectors == 1:
        score_padded_group(index, group, F32_LANES, needs_gaps)
    elif n_vectors == 2:
        score_padded_group(index, group, 2 * F32_LANES, needs_gaps)
    elif n_vectors == 3:
        score_padded_group(index, group, 3 * F32_LANES, needs_gaps)
    elif n_vectors == 4:
        score_padded_group(index, group, 4 * F32_LANES, needs_gaps)
    elif n_vectors == 5:
        score_padded_group(index, group, 5 * F32_LANES, needs_gaps)
    elif n_vectors == 6:
        score_padded_group(index, group, 6 * F32_LANES, needs_gaps)
    elif n_vectors == 7:
        score_padded_group(index, group, 7 * F32_LANES, needs_gaps)
    elif n_vectors == 8:
        score_padded_group(index, group, 8 * F32_LANES, needs_gaps)
    else:
        score_padded_group(index, group, n_vectors * F32_LANES, needs_gaps)
