# Assignment by k-d trees, for rows with few columns. Each block of chunks has its own tree, so the trees are built and
# traversed in parallel.

cimport cython
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, word_t
from ckmeans._core.simd.sizes cimport LIST_PADDING
# Uses approximate/packed_rows.pxi: PackedRows
# Uses assign/full_scan.pxi: FullScanAssigner
# Uses assign/kdtree_build.pxi: KDTree, MAX_TREE_ROWS, TreeBuilder, build_tree, count_patterns, get_tree_bytes, map_tree
# Uses assign/kdtree_filter.pxi: Traversal, filter_node, get_candidate_stack_words, list_all_centers
# Uses rows/index_lists.pxi: fill_identity
# Uses simd/bitmap.pxi: list_negative
# Uses update/labeling.pxi: Labeling


cdef enum:
    MAX_TEMPORARY_TREE_ROWS = 1 << 18  # in the trees of all threads, if they serve only one assignment


@cython.final
cdef class KDTreeAssigner(FullScanAssigner):
    """It needs FLOAT32_DIFF rows of up to MAX_TREE_COLUMNS numeric columns. The first pass builds the trees."""
    cdef Py_ssize_t chunks_per_tree, leaf_size
    cdef PerThreadBuffer trees  # one for each task instead of each thread, if the labeling is incremental
    cdef PerThreadBuffer packed_buffers, row_scratch, row_copies, candidate_stacks, unpruned
    cdef float[:, ::1] unused_gaps  # [thread, row of the chunk]

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool, Py_ssize_t leaf_size):
        FullScanAssigner.__init__(self, packed, k, labeling, pool)
        cdef Py_ssize_t n_columns = packed.format.n_words, n_chunks = self.reader.n_chunks, max_rows = MAX_TREE_ROWS
        if not labeling.is_incremental:
            max_rows = min(max_rows, MAX_TEMPORARY_TREE_ROWS // pool.size)
        cdef Py_ssize_t n_trees = round_up(ceil_div(n_chunks, max(max_rows // self.reader.chunk_size, 1)), pool.size)
        self.chunks_per_tree = max(ceil_div(n_chunks, max(n_trees, 1)), 1)
        self.n_tasks = ceil_div(n_chunks, self.chunks_per_tree)
        self.leaf_size = leaf_size
        cdef Py_ssize_t tree_rows = self.chunks_per_tree * self.reader.chunk_size
        self.trees = self.arena.allocate_per_thread(self.n_tasks if labeling.is_incremental else pool.size, 1,
                                                    get_tree_bytes(tree_rows, n_columns))
        if not packed.cache:
            self.packed_buffers = self.arena.allocate_per_thread(pool.size, tree_rows * n_columns, sizeof(word_t))
        self.row_scratch = self.arena.allocate_per_thread(pool.size, tree_rows + LIST_PADDING, sizeof(word_t))
        self.row_copies = self.arena.allocate_per_thread(pool.size, tree_rows, sizeof(uint16_t))
        self.candidate_stacks = self.arena.allocate_per_thread(pool.size, get_candidate_stack_words(k, n_columns),
                                                               sizeof(word_t))
        self.unpruned = self.arena.allocate_per_thread(pool.size, k + F32_LANES, sizeof(int32_t))
        self.unused_gaps = allocate_array(b"f", (pool.size, self.get_bounds_stride()))

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t index, first_chunk = task * self.chunks_per_tree
        cdef Py_ssize_t end_chunk = min(first_chunk + self.chunks_per_tree, self.reader.n_chunks)
        cdef const int32_t* labels = self.filter_block(task, first_chunk, end_chunk, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef int32_t[::1] best_centers = self.best_centers[thread]
        cdef float[::1] gaps = self.unused_gaps[thread]
        cdef Chunk chunk
        for index in range(first_chunk, end_chunk):
            if self.pool.is_cancelled(thread):
                return
            chunk = self.reader.get_chunk(index, thread)
            memcpy(&best_centers[0], labels, chunk.n_rows * sizeof(int32_t))
            labels += chunk.n_rows
            self.assign_unresolved(chunk, indices, list_negative(&best_centers[0], chunk.n_rows, indices), best_centers,
                                   gaps)

    cdef const int32_t* filter_block(self, Py_ssize_t task, Py_ssize_t first_chunk, Py_ssize_t end_chunk,
                                     int thread) noexcept nogil:
        """The label of each row of the block, or −1 for an unresolved row."""
        cdef Py_ssize_t n_rows = (min(end_chunk * self.reader.chunk_size, self.reader.rows.n_rows)
                                  - first_chunk * self.reader.chunk_size)
        cdef KDTree tree = map_tree(get_thread_buffer(self.trees, task if self.labeling.is_incremental else thread),
                                    n_rows, self.reader.format.n_words)
        cdef word_t* scratch = <word_t*>get_thread_buffer(self.row_scratch, thread)
        cdef word_t* stack = <word_t*>get_thread_buffer(self.candidate_stacks, thread)
        if self.is_first_pass:
            build_tree(&tree, TreeBuilder(self.reader.format, self.get_block_rows(first_chunk, end_chunk, thread),
                                          self.leaf_size, scratch,
                                          <uint16_t*>get_thread_buffer(self.row_copies, thread)), n_rows)
        cdef Traversal traversal = Traversal(tree, self.get_tile(thread),
                                             <int32_t*>get_thread_buffer(self.unpruned, thread), <int32_t*>scratch)
        cdef Py_ssize_t pattern
        for pattern in range(count_patterns(self.reader.format)):
            if tree.nodes[pattern].count:
                filter_node(&traversal, tree.nodes + pattern, list_all_centers(&self.panels.context, pattern, stack))
        return traversal.labels

    cdef const word_t* get_block_rows(self, Py_ssize_t first_chunk, Py_ssize_t end_chunk, int thread) noexcept nogil:
        """The packed rows of consecutive chunks, in one array."""
        cdef Py_ssize_t index, row_words = self.reader.format.row_words
        cdef Py_ssize_t chunk_words = self.reader.chunk_size * row_words
        if self.reader.packed.cache:
            return self.reader.packed.cache + first_chunk * chunk_words
        cdef word_t* packed_rows = <word_t*>get_thread_buffer(self.packed_buffers, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef Chunk chunk
        for index in range(first_chunk, end_chunk):
            chunk = self.reader.get_chunk(index, thread)
            fill_identity(indices, chunk.n_rows)
            memcpy(packed_rows + (index - first_chunk) * chunk_words,
                   self.reader.get_packed_rows(chunk, indices, chunk.n_rows), chunk.n_rows * row_words * sizeof(word_t))
        return packed_rows
