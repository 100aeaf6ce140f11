# The packed form of a whole table: cached if memory allows, and otherwise packed on demand, a chunk at a time.

from enum import IntEnum
cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t
from ckmeans._core.approximate.normalization cimport MAX_NORM, Normalization
from ckmeans._core.approximate.packed_format cimport FLOAT32, FLOAT32_DIFF, INT16, PACK_ROW, PackedFormat, encoding_t
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, word_t
from ckmeans._core.simd.sizes cimport LIST_PADDING, MAX_PREFETCH_ROWS
# Uses approximate/choose_normalization.pxi: choose_normalization
# Uses approximate/pack_rows.pxi: get_packing_scratch_words, make_packed_format, pack_rows
# Uses rows/dense.pxi: DenseRowReader
# Uses rows/reader.pxi: RowReader


Encoding = IntEnum("Encoding", {"FLOAT32_DIFF": FLOAT32_DIFF, "FLOAT32": FLOAT32, "INT16": INT16})

cdef enum:
    # A chunk's packed rows should stay in the L2 cache. Without the cache, each thread has a buffer of this size.
    CACHED_CHUNK_WORDS = 1 << 18
    UNCACHED_CHUNK_WORDS = 1 << 17
    MIN_CHUNK = 128  # rows, unless they take over MAX_CHUNK_WORDS
    MAX_CHUNK_WORDS = 1 << 19
    CHUNKS_PER_THREAD = 4  # at least, for load balance


cdef class PackedRows:
    """If `use_cache` is true, validate_and_pack_rows must fill the cache before any other use."""
    cdef readonly RowReader rows
    cdef PackedFormat format
    cdef word_t* cache  # or NULL
    cdef Arena arena

    def __init__(self, DenseRowReader rows, encoding_t encoding, double p, bint use_cache):
        self.rows = rows
        self.arena = Arena()
        self.format = make_packed_format(rows, encoding, p, choose_normalization(rows, p, self.arena))
        if use_cache:
            self.cache = <word_t*>self.arena.allocate(self.format.row_words * rows.n_rows + F32_LANES, sizeof(word_t))

    @property
    def encoding(self):
        return self.format.encoding

    @property
    def n_words(self):
        return self.format.n_words

    @property
    def cached_bytes_per_row(self):
        return self.format.row_words * sizeof(word_t) if self.cache else 0


def get_packed_row_bytes(DenseRowReader rows, encoding_t encoding):
    return make_packed_format(rows, encoding, 2, Normalization(NULL, 1, NULL, NULL, 0)).row_words * sizeof(word_t)


@cython.final
cdef class ChunkReader:
    """Divides PackedRows into chunks of at most `max_chunk_size` rows, and holds each thread's read buffers."""
    cdef PackedRows packed
    cdef RowReader rows
    cdef const PackedFormat* format
    cdef Arena arena
    cdef PerThreadBuffer staging, packing_scratch, packed_buffers, index_lists
    cdef Py_ssize_t chunk_size, n_chunks  # chunk_size is a multiple of LIST_PADDING
    cdef double limit  # infinite unless validation is enabled
    cdef bint validates_all_rows, has_invalid_value

    def __init__(self, PackedRows packed, ThreadPool pool, Py_ssize_t max_chunk_size):
        cdef Py_ssize_t row_words = packed.format.row_words, n_rows = packed.rows.n_rows
        cdef Py_ssize_t chunk_words = CACHED_CHUNK_WORDS if packed.cache else UNCACHED_CHUNK_WORDS
        cdef Py_ssize_t min_size = min(<Py_ssize_t>MIN_CHUNK, 1 + MAX_CHUNK_WORDS // row_words)
        cdef Py_ssize_t size = min(max_chunk_size, chunk_words // row_words,
                                   ceil_div(n_rows, CHUNKS_PER_THREAD * pool.size))
        self.packed = packed
        self.rows = packed.rows
        self.format = &packed.format
        self.chunk_size = round_up(max(size, min_size), LIST_PADDING)
        self.n_chunks = ceil_div(n_rows, self.chunk_size)
        self.limit = INFINITY
        self.arena = Arena()
        self.staging = self.rows.allocate_staging(self.arena, pool)
        self.index_lists = self.arena.allocate_per_thread(pool.size, self.chunk_size + MAX_PREFETCH_ROWS,
                                                          sizeof(int32_t))
        if not packed.cache and not self.rows.is_sparse:
            self.packing_scratch = self.arena.allocate_per_thread(
                pool.size, get_packing_scratch_words(self.format, self.rows.batch_size), sizeof(word_t))
            self.packed_buffers = self.arena.allocate_per_thread(
                pool.size, row_words * min(self.chunk_size, n_rows) + F32_LANES, sizeof(word_t))

    cdef void enable_validation(self, double limit) noexcept:
        """Set `has_invalid_value` if a row that is packed on demand has a NaN or a value beyond ±limit.

        Such a row is out of range once normalized, so only those are checked, unless the range reaches `limit`.
        """
        cdef const Normalization* normalization = &self.format.normalization
        cdef Py_ssize_t j
        self.limit = limit
        for j in range(self.rows.n_numeric):
            if fabs(normalization.origin[j]) + 2.0 * MAX_NORM / normalization.scale >= limit:
                self.validates_all_rows = True

    cdef inline Chunk get_chunk(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first_row = index * self.chunk_size
        return Chunk(index, first_row, min(self.chunk_size, self.rows.n_rows - first_row), thread)

    cdef inline double* get_staging(self, int thread) noexcept nogil:
        return <double*>get_thread_buffer(self.staging, thread)

    cdef inline int32_t* get_index_list(self, int thread) noexcept nogil:
        """A buffer for the indices of a chunk's rows, with MAX_PREFETCH_ROWS spare entries."""
        return <int32_t*>get_thread_buffer(self.index_lists, thread)

    cdef const word_t* get_packed_rows(self, Chunk chunk, int32_t* indices, Py_ssize_t count) noexcept nogil:
        """The packed rows of a chunk. Only those at the ascending `indices` are guaranteed to be valid."""
        if self.packed.cache:
            return self.packed.cache + chunk.first_row * self.format.row_words
        cdef double* staging = self.get_staging(chunk.thread)
        cdef word_t* scratch = <word_t*>get_thread_buffer(self.packing_scratch, chunk.thread)
        cdef word_t* packed_rows = <word_t*>get_thread_buffer(self.packed_buffers, chunk.thread)
        cdef Batch batch
        cdef bint is_out_of_range
        self.rows.prefetch_rows(chunk.first_row, indices, count)
        while count > 0:
            batch = self.rows.read_batch(chunk.first_row, indices, count, staging)
            is_out_of_range = pack_rows(self.format, batch, PACK_ROW, scratch, packed_rows, indices)
            if self.limit < INFINITY and (is_out_of_range or self.validates_all_rows):
                self.rows.stage_rows(chunk.first_row, indices, batch.count, staging)
                if not self.rows.all_within_limit(staging, batch.count, self.limit):
                    self.has_invalid_value = True
            indices += batch.count
            count -= batch.count
        return packed_rows
