# The filtering algorithm of Kanungo et al. (2002): a node passes to its children only the candidates, the centers that
# may be nearest to a point in its box.
#
# Take a reference center z close to the middle of the box. In each column |x − c|^p − |x − z|^p is monotone in x, so
# a center c is best relative to z at one corner. It is pruned if it is farther even there, by more than the error
# bounds at the corner farthest from z. Those hold for every row in the box, since they grow with the distance.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport FLOAT32_DIFF, PackedFormat
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.simd.lanes cimport make_tail_mask, select_f32, select_i32
from ckmeans._core.simd.reductions cimport reduce_min_f32
from ckmeans._core.simd.simd cimport (
    F32_LANES, and_or, broadcast_word, cast_to_f32, cast_to_i32, cmp_lt, compress_indices, get_lane_indices, load_f32,
    mask_le, max_f32, max_nonnegative, min_f32, min_nonnegative, prefetch, splat_f32, splat_i32, store_f32, store_i32,
    vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, TILE_ROWS, TILE_VECTORS
# Uses approximate/center_panels.pxi: ScanContext
# Uses approximate/error_bounds.pxi: ErrorModel, MAX_SCORE, RowError, compute_row_error, compute_score_limit,
#     compute_upper_bound
# Uses approximate/kernel_variant.pxi: BUFFERED, FUSED_DIFF, KernelVariant, specialize_error_model
# Uses approximate/row_tiles.pxi: RowTile, poll_cancellation
# Uses approximate/score_microkernels.pxi: add_score_term, get_panel
# Uses assign/kdtree_build.pxi: KDNode, KDTree, MAX_TREE_COLUMNS, MAX_TREE_DEPTH


cdef enum:
    SHORT_CANDIDATE_LIST = 256  # a longer list is copied only if pruning shrinks it by a quarter
    MAX_SCANNED_VECTORS = 200  # rows × candidates / F32_LANES, up to which scanning a node beats visiting its children
    CANDIDATES_PER_POLL = 4096  # for p ≠ 2


cdef struct CandidateList:
    # [column × stride + position]. The center indices follow as one more column. A candidate pads the last vector.
    word_t* words
    Py_ssize_t count, stride


cdef struct Traversal:
    KDTree tree
    RowTile* tile  # for its context and for polling
    int32_t* unpruned  # scratch for k positions
    int32_t* labels  # the output for each row; −1 if the error bounds leave it unresolved


cdef Py_ssize_t get_candidate_stack_words(Py_ssize_t k, Py_ssize_t n_columns) noexcept nogil:
    """For all lists on one path from the root. The long ones form a geometric series of at most 4k candidates."""
    return (n_columns + 1) * (4 * k + (MAX_TREE_DEPTH + 2) * (SHORT_CANDIDATE_LIST + F32_LANES))


cdef CandidateList list_all_centers(const ScanContext* context, Py_ssize_t pattern, word_t* stack) noexcept nogil:
    """The columns that are missing in `pattern` become 0, as they are in the rows."""
    cdef Py_ssize_t j, c, n_columns = context.format.n_words, stride = context.padded_k
    for c from 0 <= c < stride by F32_LANES:
        for j in range(n_columns):
            store_f32(stack + j * stride + c, load_f32(get_panel(context, c) + j * F32_LANES))
        store_i32(stack + n_columns * stride + c, get_lane_indices() + splat_i32(c))
    for j in range(n_columns):
        for c in range(context.k, stride):
            stack[j * stride + c] = stack[j * stride]
        if pattern >> j & 1:
            memset(stack + j * stride, 0, stride * sizeof(word_t))
    cdef bint is_blank = pattern == (1 << n_columns) - 1  # all centers tie
    return CandidateList(stack, 1 if is_blank else context.k, stride)


cdef inline vec_f32 splat_coordinate(CandidateList candidates, Py_ssize_t column, Py_ssize_t position) noexcept nogil:
    return splat_f32(candidates.words[column * candidates.stride + position].f32)


cdef inline Py_ssize_t find_reference_center(Py_ssize_t n_columns, const KDNode* node,
                                             CandidateList candidates) noexcept nogil:
    """The position of a candidate close to the middle of the box. Positions replace the last bits of the scores."""
    cdef Py_ssize_t i, j
    cdef int32_t position_mask = 255
    cdef vec_f32 score, min_score = splat_f32(INFINITY)
    while position_mask < candidates.stride:
        position_mask = 2 * position_mask + 1
    for i from 0 <= i < candidates.count by F32_LANES:
        score = splat_f32(0)
        for j in range(n_columns):
            score = add_score_term(score, FLOAT32_DIFF, 2, splat_f32((node.low[j] + node.high[j]) * <float>0.5),
                                   load_f32(candidates.words + j * candidates.stride + i))
        score = cast_to_f32(and_or(cast_to_i32(score), splat_i32(~position_mask), get_lane_indices() + splat_i32(i)))
        min_score = min_nonnegative(min_score, score)
    return reduce_min_f32(min_score).i32 & position_mask


cdef inline vec_f32 compute_pruning_margin(const ErrorModel* model, Py_ssize_t n_columns, const KDNode* node,
                                           CandidateList candidates, Py_ssize_t reference) noexcept nogil:
    """In this box, a center is farther if its score exceeds that of `reference`, or a lower one, by this margin.

    It is twice what the error bounds require, which covers the rounding of the scores at a corner. It may be infinite.
    """
    cdef RowError error = compute_row_error(model, splat_f32(0), splat_f32(node.error_bound))
    cdef vec_f32 max_diff, max_score = splat_f32(0)
    cdef Py_ssize_t j
    for j in range(n_columns):
        max_diff = max_f32(splat_coordinate(candidates, j, reference) - splat_f32(node.low[j]),
                           splat_f32(node.high[j]) - splat_coordinate(candidates, j, reference))
        max_score = add_score_term(max_score, FLOAT32_DIFF, model.p, max_diff, splat_f32(0))
    if model.p != 2:
        max_score = min_f32(max_score, splat_f32(MAX_SCORE))
    return splat_f32(2) * (compute_score_limit(model, error, compute_upper_bound(model, error, max_score)) - max_score)


cdef inline CandidateList prune_candidates(const Traversal* traversal, double p, Py_ssize_t n_columns,
                                           const KDNode* node, CandidateList candidates, Py_ssize_t reference,
                                           vec_f32 margin) noexcept nogil:
    """The result is `candidates` itself, or a shorter list that follows it on the stack."""
    cdef Py_ssize_t i, j, count = 0
    cdef vec_f32 score, reference_score, center, reference_center, corner
    for i from 0 <= i < candidates.count by F32_LANES:
        score = reference_score = splat_f32(0)
        for j in range(n_columns):
            center = load_f32(candidates.words + j * candidates.stride + i)
            reference_center = splat_coordinate(candidates, j, reference)
            corner = select_f32(cmp_lt(reference_center, center), splat_f32(node.high[j]), splat_f32(node.low[j]))
            score = add_score_term(score, FLOAT32_DIFF, p, corner, center)
            reference_score = add_score_term(reference_score, FLOAT32_DIFF, p, corner, reference_center)
        count += compress_indices(traversal.unpruned + count, i,
                                  mask_le(score, reference_score + margin) & make_tail_mask(candidates.count - i))
    if count == candidates.count or count > max(3 * candidates.count // 4, <Py_ssize_t>SHORT_CANDIDATE_LIST):
        return candidates
    cdef CandidateList pruned = CandidateList(candidates.words + (n_columns + 1) * candidates.stride, count,
                                              round_up(count, F32_LANES))
    cdef const word_t* source
    cdef word_t* dest
    for j in range(n_columns + 1):
        source = candidates.words + j * candidates.stride
        dest = pruned.words + j * pruned.stride
        store_i32(dest + pruned.stride - F32_LANES, splat_i32(source[traversal.unpruned[0]].i32))
        for i in range(count):
            dest[i] = source[traversal.unpruned[i]]
    return pruned


cdef inline void scan_node(const Traversal* traversal, double p, Py_ssize_t n_columns, const KDNode* node,
                           CandidateList candidates, vec_f32 margin) noexcept nogil:
    """Label each row of the node by scoring it against every candidate."""
    cdef const KDTree* tree = &traversal.tree
    cdef const word_t* center_indices = candidates.words + n_columns * candidates.stride
    cdef const uint16_t* rows = tree.rows
    cdef int32_t* labels = traversal.labels
    cdef Py_ssize_t start, c, i, j, end = node.first + node.count
    cdef vec_f32 values[MAX_TREE_COLUMNS][TILE_VECTORS]
    cdef vec_f32 best[TILE_VECTORS]
    cdef vec_f32 second[TILE_VECTORS]
    cdef vec_i32 best_center[TILE_VECTORS]
    cdef int32_t tile_labels[TILE_ROWS]
    cdef vec_f32 score
    cdef int v
    for start from node.first <= start < end by TILE_ROWS:
        if poll_cancellation(traversal.tile, TILE_ROWS * candidates.count):
            return
        for v in range(TILE_VECTORS):
            best[v] = second[v] = splat_f32(INFINITY)
            best_center[v] = splat_i32(0)
            for j in range(n_columns):
                values[j][v] = load_f32(tree.columns + j * tree.stride + start + v * F32_LANES)
                prefetch(tree.columns + j * tree.stride + start + v * F32_LANES + 16 * CACHE_LINE_WORDS)
        for c in range(candidates.count):
            if (p != 2 and c % CANDIDATES_PER_POLL == CANDIDATES_PER_POLL - 1
                    and poll_cancellation(traversal.tile, CANDIDATES_PER_POLL * TILE_ROWS)):
                return
            for v in range(TILE_VECTORS):
                score = splat_f32(0)
                for j in range(n_columns):
                    score = add_score_term(score, FLOAT32_DIFF, p, values[j][v], splat_coordinate(candidates, j, c))
                best_center[v] = select_i32(cmp_lt(score, best[v]), cast_to_i32(broadcast_word(center_indices + c)),
                                            best_center[v])
                second[v] = min_nonnegative(second[v], max_nonnegative(best[v], score))
                best[v] = min_nonnegative(best[v], score)
        for v in range(TILE_VECTORS):  # a lane within the margin gets all bits set, which is −1
            store_i32(tile_labels + v * F32_LANES, best_center[v] | ~cmp_lt(best[v] + margin, second[v]))
        prefetch(rows + start + 32 * CACHE_LINE_WORDS)
        if end - start >= TILE_ROWS:
            for i in range(0, TILE_ROWS, 4):
                for j in range(4):  # unrolled
                    labels[rows[start + i + j]] = tile_labels[i + j]
        else:
            for i in range(end - start):
                labels[rows[start + i]] = tile_labels[i]


cdef inline bint try_assign_node(const Traversal* traversal, KernelVariant variant, Py_ssize_t n_columns,
                                 const KDNode* node, CandidateList* candidates) noexcept nogil:
    """Prune `candidates`, and label the node's rows unless visiting its children is cheaper."""
    cdef ErrorModel model = specialize_error_model(variant, traversal.tile.context)
    cdef const uint16_t* rows = traversal.tree.rows + node.first
    cdef int32_t* labels = traversal.labels
    cdef int32_t label
    cdef Py_ssize_t i
    for i in range(3):
        prefetch(traversal.tree.nodes + node.first_child + 4 + i)
    cdef Py_ssize_t reference = find_reference_center(n_columns, node, candidates[0])
    cdef vec_f32 margin = compute_pruning_margin(&model, n_columns, node, candidates[0], reference)
    candidates[0] = prune_candidates(traversal, model.p, n_columns, node, candidates[0], reference, margin)
    if candidates.count == 1:
        label = candidates.words[n_columns * candidates.stride].i32
        for i in range(node.count):
            labels[rows[i]] = label
    elif node.first_child and node.count * candidates.count > MAX_SCANNED_VECTORS * F32_LANES:
        return False
    else:
        scan_node(traversal, model.p, n_columns, node, candidates[0], margin)
    return True


cdef void filter_node(const Traversal* traversal, const KDNode* node, CandidateList candidates) noexcept nogil:
    cdef const PackedFormat* format = &traversal.tile.context.format
    cdef bint is_assigned
    if poll_cancellation(traversal.tile, candidates.count):
        return
    # A constant column count lets the compiler keep the rows in registers.
    if format.p != 2:
        is_assigned = try_assign_node(traversal, BUFFERED, format.n_words, node, &candidates)
    elif format.n_words == 1:
        is_assigned = try_assign_node(traversal, FUSED_DIFF, 1, node, &candidates)
    elif format.n_words == 2:
        is_assigned = try_assign_node(traversal, FUSED_DIFF, 2, node, &candidates)
    elif format.n_words == 3:
        is_assigned = try_assign_node(traversal, FUSED_DIFF, 3, node, &candidates)
    else:
        is_assigned = try_assign_node(traversal, FUSED_DIFF, 4, node, &candidates)
    if not is_assigned:
        filter_node(traversal, traversal.tree.nodes + node.first_child, candidates)
        filter_node(traversal, traversal.tree.nodes + node.first_child + 1, candidates)
