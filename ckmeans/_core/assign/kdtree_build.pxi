# Builds a k-d tree over a block of FLOAT32_DIFF rows with up to MAX_TREE_COLUMNS columns.
#
# With missing values there is a root for each pattern, in which bit j is set if column j is missing.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint8_t
from libc.string cimport memcpy, memset
from ckmeans._core.approximate.normalization cimport MISSING_BITS
from ckmeans._core.approximate.packed_format cimport PackedFormat, bound_float_row_error
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.simd.lanes cimport extract_first_word
from ckmeans._core.simd.reductions cimport reduce_min_f32
from ckmeans._core.simd.simd cimport (
    F32_LANES, load_f32, mask_le, max_f32, min_f32, splat_f32, store_f32, vec_f32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS
# Uses simd/bitmap.pxi: list_set_bits, store_mask


cdef enum:
    MAX_TREE_COLUMNS = 4
    MAX_PATTERNS = 1 << MAX_TREE_COLUMNS
    MAX_TREE_ROWS = 1 << 15  # so that building a tree stays in the L2 cache
    TREE_BITMAP_BYTES = MAX_TREE_ROWS // 8
    MAX_TREE_DEPTH = 40
    MIN_ROWS_PER_NODE = 16  # on average
    PIVOT_SAMPLE = 12


cdef struct KDNode:
    # The bounding box.
    float low[MAX_TREE_COLUMNS]
    float high[MAX_TREE_COLUMNS]
    float error_bound  # the largest ERROR_BOUND of its rows
    int32_t first, count  # its positions in the tree's order of rows
    int32_t first_child  # 0 for a leaf; the second child follows the first


cdef struct KDTree:
    KDNode* nodes
    float* columns  # [column × stride + position]
    uint16_t* rows  # the row at each position
    Py_ssize_t stride, n_nodes, max_nodes


cdef struct TreeBuilder:
    const PackedFormat* format
    const word_t* packed_rows
    Py_ssize_t leaf_size
    word_t* scratch  # one word for each row, plus LIST_PADDING
    uint16_t* row_copy


cdef Py_ssize_t get_tree_bytes(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return ((MAX_PATTERNS + n_rows // MIN_ROWS_PER_NODE) * sizeof(KDNode)
            + (n_columns * sizeof(float) + sizeof(uint16_t)) * (n_rows + TILE_ROWS))


cdef KDTree map_tree(void* storage, Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    """The layout of a tree in get_tree_bytes of `storage`."""
    cdef Py_ssize_t stride = n_rows + TILE_ROWS, max_nodes = MAX_PATTERNS + n_rows // MIN_ROWS_PER_NODE
    cdef KDNode* nodes = <KDNode*>(<float*>storage + n_columns * stride)
    return KDTree(nodes, <float*>storage, <uint16_t*>(nodes + max_nodes), stride, 1, max_nodes)


cdef inline (Py_ssize_t, float) choose_split(TreeBuilder builder, const uint16_t* rows,
                                             Py_ssize_t count) noexcept nogil:
    """The column in which a sample of the rows has the widest range, and the sample's mean in it."""
    cdef Py_ssize_t i, j, column = 0, n_columns = builder.format.n_words
    cdef float value, low, high, total, max_range = -1, pivot = 0
    for j in range(n_columns):
        low = INFINITY
        high = -INFINITY
        total = 0
        for i in range(PIVOT_SAMPLE):
            value = builder.packed_rows[rows[i * (count // PIVOT_SAMPLE)] * n_columns + j].f32
            low = min(low, value)
            high = max(high, value)
            total += value
        if high - low > max_range:
            max_range = high - low
            column = j
            pivot = total / PIVOT_SAMPLE
    return column, pivot


cdef Py_ssize_t partition_rows(TreeBuilder builder, uint16_t* rows, Py_ssize_t count) noexcept nogil:
    """Reorder `rows` around a split, and return the size of the first part, which is neither 0 nor `count`."""
    cdef uint8_t bitmap[TREE_BITMAP_BYTES]
    cdef word_t* keys = builder.scratch
    cdef int32_t* permutation = <int32_t*>builder.scratch  # overwrites the keys
    cdef Py_ssize_t i, v, n_low, column, n_columns = builder.format.n_words
    cdef float pivot
    cdef uint32_t mask
    column, pivot = choose_split(builder, rows, count)
    for i in range(count):
        keys[i] = builder.packed_rows[rows[i] * n_columns + column]
    for i from 0 <= i < count by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            mask |= mask_le(load_f32(keys + i + v), splat_f32(pivot)) << v
        store_mask(bitmap, i, mask)
    n_low = list_set_bits(bitmap, count, permutation)
    for i in range(round_up(count, 64) // 8):
        bitmap[i] = ~bitmap[i]
    list_set_bits(bitmap, count, permutation + n_low)
    memcpy(builder.row_copy, rows, count * sizeof(uint16_t))
    for i in range(count):
        rows[i] = builder.row_copy[permutation[i]]
    return n_low if 0 < n_low < count else count // 2


cdef void fill_leaf(KDTree* tree, TreeBuilder builder, KDNode* node) noexcept nogil:
    """Copy the leaf's rows to tree.columns, and compute its bounding box."""
    cdef const uint16_t* rows = tree.rows + node.first
    cdef Py_ssize_t i, j, n_columns = builder.format.n_words, count = node.count
    cdef float* column
    cdef vec_f32 low, high
    cdef float max_magnitude, max_squared_norm = 0
    for j in range(n_columns):
        column = tree.columns + j * tree.stride + node.first
        for i in range(count):
            column[i] = builder.packed_rows[rows[i] * n_columns + j].f32
        low = high = splat_f32(column[0])
        for i from 0 <= i < TILE_ROWS by F32_LANES:  # padding, which the next leaf overwrites
            store_f32(column + count + i, low)
        for i from 0 <= i < count by F32_LANES:
            low = min_f32(low, load_f32(column + i))
            high = max_f32(high, load_f32(column + i))
        node.low[j] = reduce_min_f32(low).f32
        node.high[j] = -reduce_min_f32(-high).f32
        max_magnitude = max(-node.low[j], node.high[j])
        max_squared_norm += max_magnitude * max_magnitude
    node.error_bound = extract_first_word(bound_float_row_error(builder.format, splat_f32(max_squared_norm))).f32


cdef void build_subtree(KDTree* tree, TreeBuilder builder, KDNode* node, Py_ssize_t first, Py_ssize_t count,
                        int depth) noexcept nogil:
    cdef KDNode* children = tree.nodes + tree.n_nodes
    cdef Py_ssize_t j, n_low
    node.first = first
    node.count = count
    node.first_child = 0
    if count <= builder.leaf_size or depth == MAX_TREE_DEPTH or tree.n_nodes + 2 > tree.max_nodes:
        fill_leaf(tree, builder, node)
        return
    node.first_child = tree.n_nodes
    tree.n_nodes += 2
    n_low = partition_rows(builder, tree.rows + first, count)
    build_subtree(tree, builder, children, first, n_low, depth + 1)
    build_subtree(tree, builder, children + 1, first + n_low, count - n_low, depth + 1)
    for j in range(builder.format.n_words):
        node.low[j] = min(children[0].low[j], children[1].low[j])
        node.high[j] = max(children[0].high[j], children[1].high[j])
    node.error_bound = max(children[0].error_bound, children[1].error_bound)


cdef inline Py_ssize_t count_patterns(const PackedFormat* format) noexcept nogil:
    return 1 << format.n_words if format.has_missing else 1


cdef void build_pattern_trees(KDTree* tree, TreeBuilder builder, Py_ssize_t n_rows) noexcept nogil:
    """Sort the rows by pattern, and build a subtree for each. The root of a pattern without rows has the count 0."""
    cdef Py_ssize_t offsets[MAX_PATTERNS + 1]
    cdef uint16_t* patterns = builder.row_copy
    cdef Py_ssize_t i, j, pattern, first = 0, n_columns = builder.format.n_words
    memset(offsets, 0, sizeof(offsets))
    for i in range(n_rows):
        pattern = 0
        for j in range(n_columns):
            pattern |= (builder.packed_rows[i * n_columns + j].i32 == MISSING_BITS) << j
        patterns[i] = pattern
        offsets[pattern + 1] += 1
    for pattern in range(MAX_PATTERNS):
        offsets[pattern + 1] += offsets[pattern]
    for i in range(n_rows):
        tree.rows[offsets[patterns[i]]] = i
        offsets[patterns[i]] += 1
    tree.n_nodes = count_patterns(builder.format)
    for pattern in range(count_patterns(builder.format)):
        tree.nodes[pattern].count = 0
        if offsets[pattern] > first:
            build_subtree(tree, builder, tree.nodes + pattern, first, offsets[pattern] - first, 0)
        first = offsets[pattern]


cdef void build_tree(KDTree* tree, TreeBuilder builder, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t i
    if builder.format.has_missing:
        build_pattern_trees(tree, builder, n_rows)
        return
    for i in range(n_rows):
        tree.rows[i] = i
    build_subtree(tree, builder, tree.nodes, 0, n_rows, 0)
