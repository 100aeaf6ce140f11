# The first pass of a fit: it validates every value, finds their binary range, and fills the cache of packed rows.

cimport cython
from libc.string cimport memcpy
from ckmeans._core.approximate.packed_format cimport PACK_ROW, PackedFormat
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.simd cimport F32_LANES, word_t
# Uses approximate/pack_rows.pxi: get_packing_scratch_words, pack_rows
# Uses approximate/packed_rows.pxi: PackedRows
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/value_range.pxi: ValueRange, extend_range_by_batch, make_empty_range, merge_ranges, reduce_range


@cython.final
cdef class ValidateAndPackJob(BatchJob):
    cdef PackedRows packed
    cdef PerThreadBuffer ranges, packing_scratch, packed_buffers

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef ValueRange* extent = <ValueRange*>get_thread_buffer(self.ranges, thread)
        if batch.is_float32:
            extend_range_by_batch(extent, batch, True)
        else:
            extend_range_by_batch(extent, batch, False)
        if self.packed.cache:
            self.fill_cache(first_row, batch, thread)

    cdef inline void fill_cache(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef const PackedFormat* format = &self.packed.format
        cdef word_t* cached = self.packed.cache + first_row * format.row_words
        cdef word_t* dest = cached
        cdef Py_ssize_t n_later_rows = self.chunk_size - first_row % self.chunk_size - batch.count
        # pack_rows overwrites up to one vector after its last row, which must not reach another thread's chunk.
        if n_later_rows * format.row_words < F32_LANES:
            dest = <word_t*>get_thread_buffer(self.packed_buffers, thread)
        pack_rows(format, batch, PACK_ROW, <word_t*>get_thread_buffer(self.packing_scratch, thread), dest,
                  IDENTITY_INDICES)
        if dest != cached:
            memcpy(cached, dest, batch.count * format.row_words * sizeof(word_t))


def validate_and_pack_rows(PackedRows packed, double limit, ThreadPool pool):
    """Return the range of the values, as compute_value_range does. None if one is invalid or beyond ±limit."""
    cdef ValidateAndPackJob job = ValidateAndPackJob.__new__(ValidateAndPackJob)
    cdef ValueRange extent = make_empty_range()
    cdef Py_ssize_t batch_size = packed.rows.batch_size
    cdef int thread
    job.prepare(packed.rows, pool)
    job.needs_staging = False
    job.chunk_size *= 4
    job.packed = packed
    job.ranges = job.arena.allocate_per_thread(pool.size, 1, sizeof(ValueRange))
    job.packing_scratch = job.arena.allocate_per_thread(
        pool.size, get_packing_scratch_words(&packed.format, batch_size), sizeof(word_t))
    job.packed_buffers = job.arena.allocate_per_thread(
        pool.size, batch_size * packed.format.row_words + F32_LANES, sizeof(word_t))
    for thread in range(pool.size):
        (<ValueRange*>get_thread_buffer(job.ranges, thread))[0] = extent
    job.run(10 + packed.rows.width / 2.0)
    for thread in range(pool.size):
        merge_ranges(&extent, <ValueRange*>get_thread_buffer(job.ranges, thread))
    if packed.rows.has_missing:  # the range ignores NaN, and an infinite value is its largest magnitude
        extent.nan_bits = make_empty_range().nan_bits
    max_magnitude, min_exponent = reduce_range(&extent)
    return (max_magnitude, min_exponent) if max_magnitude <= limit else None
