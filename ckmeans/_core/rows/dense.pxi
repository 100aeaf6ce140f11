# Reads dense rows from the user's own buffers, a batch at a time.

import numpy as np
cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport round_down, round_up
from ckmeans._core.rows.batch cimport Batch, IndexedRows, make_batch
from ckmeans._core.simd.lanes cimport replace_nan
from ckmeans._core.simd.simd cimport F32_LANES, F64_LANES, load_f64, splat_f64, splat_i32, store_f64, store_i32, vec_f64
from ckmeans._core.simd.sizes cimport MAX_BATCH, MAX_PREFETCH_ROWS
# Uses exact/reference_distance.pxi: N_PARTIAL_SUMS, compute_paired_distances
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: RowReader, is_all_missing
# Uses rows/strided_read.pxi: RowSelection, StridedBlock, describe_block, get_prefetch_distance, prefetch_row,
#     read_block, read_by_columns, read_by_rows, select_rows


cdef enum:
    L1_BATCH_VALUES = 1536  # staged values that fit in the L1 cache beside their consumer's data
    MIN_BATCH = 16
    COLUMNWISE_BATCH = 64  # with fewer rows, a read by columns would use only part of each cache line
    MAX_BATCH_VALUES = 1 << 16


cdef void normalize_rows(double* staged, Py_ssize_t count, Py_ssize_t width, const double* zeros) noexcept nogil:
    """Scale each row to unit length. A row of zeros becomes NaN, which validation then detects.

    Dividing by the largest magnitude first keeps the squares in range, and gives all multiples of a row the same bits.
    """
    cdef double norms[MAX_BATCH + F64_LANES]
    cdef double* row
    cdef vec_f64 divisor, multiplier
    cdef Py_ssize_t i, j
    cdef Batch batch = make_batch(IndexedRows(staged, width, IDENTITY_INDICES), count, width)
    compute_paired_distances(batch, IndexedRows(zeros, 0, IDENTITY_INDICES), INFINITY, norms)
    for i in range(count):
        row = staged + i * width
        divisor = splat_f64(norms[i])
        for j from 0 <= j < width by F64_LANES:
            store_f64(row + j, load_f64(row + j) / divisor)
    compute_paired_distances(batch, IndexedRows(zeros, 0, IDENTITY_INDICES), 2, norms)
    for i in range(count):
        row = staged + i * width
        multiplier = splat_f64(1 / sqrt(norms[i]))
        for j from 0 <= j < width by F64_LANES:
            store_f64(row + j, load_f64(row + j) * multiplier)


@cython.final
cdef class DenseRowReader(RowReader):
    """The horizontal concatenation of `numeric_blocks` and the level codes in `codes`.

    A numeric value is read as (x − shift) × factor. With `normalize`, each row is then scaled to unit length.
    Column j of `codes` has n_levels[j] levels.

    `has_missing` states that NaN is a missing value, and not an invalid one. With `normalize` it is read as 0.
    """
    cdef Py_ssize_t prefetch_distance  # in rows
    cdef Py_ssize_t n_blocks
    cdef StridedBlock* blocks
    cdef bint is_row_major  # the numeric columns are one block that is best read row by row
    cdef bint is_zero_copy  # batches point into the user's array
    cdef bint is_float32  # of a zero-copy batch
    cdef double* shift  # NULL, or `width` values
    cdef double* factor
    cdef double* zeros  # NULL without `normalize`
    cdef const double[:, ::1] fill_points  # None, or the zero-padded values that replace the missing ones
    cdef const int32_t[::1] fill_labels  # each row's index into `fill_points`, or None for 0
    cdef Arena arena
    cdef object arrays  # keeps the blocks alive

    def __init__(self, list numeric_blocks, codes=(), n_levels=(), const double[::1] weights=None,
                 const double[::1] shift=None, const double[::1] factor=None, bint normalize=False,
                 bint has_missing=False):
        cdef Py_ssize_t j, n_numeric_blocks = len(numeric_blocks)
        self.arrays = (numeric_blocks, codes)
        self.fill_points = None
        self.arena = Arena()
        self.n_rows = len(numeric_blocks[0] if numeric_blocks else codes[0])
        self.n_categorical = len(codes)
        self.n_blocks = n_numeric_blocks + self.n_categorical
        self.blocks = <StridedBlock*>self.arena.allocate(self.n_blocks, sizeof(StridedBlock))
        for j in range(n_numeric_blocks):
            self.blocks[j] = describe_block(numeric_blocks[j])
            self.n_numeric += self.blocks[j].n_columns
        self.numeric_width = round_up(self.n_numeric, N_PARTIAL_SUMS)
        self.width = self.numeric_width + round_up(self.n_categorical, N_PARTIAL_SUMS)
        self.set_weights(weights)
        if normalize:
            self.zeros = <double*>self.arena.allocate(self.width, sizeof(double), zeroed=True)
        if shift is not None or self.n_categorical:
            self.set_affine_map(shift, factor)
        for j in range(self.n_categorical):
            self.blocks[n_numeric_blocks + j] = describe_block(codes[j])
            self.shift[self.numeric_width + j] = -self.n_levels  # turns a code into a level index
            self.n_levels += n_levels[j]
        self.has_missing = has_missing and self.n_numeric > 0
        if self.has_missing and normalize:
            self.fill_missing(np.zeros((1, self.n_numeric)), None)
        self.choose_access_pattern()

    def fill_missing(self, points, const int32_t[::1] labels):
        """From now on, read a missing value of row i from points[labels[i]], or from points[0] if `labels` is None."""
        padded = np.zeros((len(points), self.numeric_width))
        padded[:, :self.n_numeric] = points[:, :self.n_numeric]
        self.fill_points = padded
        self.fill_labels = labels
        self.has_missing = False
        self.choose_access_pattern()

    cdef int set_affine_map(self, const double[::1] shift, const double[::1] factor) except -1:
        cdef Py_ssize_t j
        self.shift = <double*>self.arena.allocate(self.width, sizeof(double), zeroed=True)
        self.factor = <double*>self.arena.allocate(self.width, sizeof(double))
        for j in range(self.width):
            self.factor[j] = 1
        if shift is not None:
            for j in range(self.n_numeric):
                self.shift[j] = shift[j]
                self.factor[j] = factor[j]
        return 0

    cdef void choose_access_pattern(self) noexcept:
        cdef StridedBlock block = self.blocks[0]
        cdef bint has_unit_stride = block.column_stride == block.item_size
        self.is_row_major = (self.n_blocks - self.n_categorical == 1 and block.n_columns > 1
                             and not block.is_byte_swapped and fabs(block.column_stride) <= fabs(block.row_stride)
                             and (has_unit_stride or block.n_columns > 8))
        self.is_zero_copy = (self.n_blocks == 1 and not self.shift and not self.zeros and self.fill_points is None
                             and block.dtype_kind == b"f" and block.item_size > 2 and not block.is_byte_swapped
                             and (has_unit_stride or block.n_columns == 1))
        self.is_float32 = self.is_zero_copy and block.item_size == 4
        self.prefetch_distance = get_prefetch_distance(block.n_columns * block.item_size)
        self.batch_size = max(round_down(L1_BATCH_VALUES // self.width, MIN_BATCH), <Py_ssize_t>MIN_BATCH)
        if not self.is_row_major:
            self.batch_size = max(self.batch_size,
                                  min(<Py_ssize_t>COLUMNWISE_BATCH, MAX_BATCH_VALUES // 2 // self.width))
        self.batch_size = min(self.batch_size, 1 + MAX_BATCH_VALUES // self.width, <Py_ssize_t>MAX_BATCH, self.n_rows)

    cdef void stage_rows(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.width, n_numeric_blocks = self.n_blocks - self.n_categorical
        cdef double* row
        cdef RowSelection rows = select_rows(base, indices, count)
        if self.is_row_major:
            read_by_rows(self.blocks, rows, out, width)
        else:
            read_by_columns(self.blocks, n_numeric_blocks, rows, out, width)
        read_by_columns(self.blocks + n_numeric_blocks, self.n_categorical, rows, out + self.numeric_width, width)
        if self.shift:
            for i in range(count):
                row = out + i * width
                for j from 0 <= j < width by F64_LANES:
                    store_f64(row + j, (load_f64(row + j) - load_f64(self.shift + j)) * load_f64(self.factor + j))
        if self.fill_points is not None:
            self.fill_rows(base, indices, count, out)
        if self.zeros:
            normalize_rows(out, count, width, self.zeros)

    cdef void fill_rows(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count,
                        double* staged) noexcept nogil:
        cdef Py_ssize_t i, j, numeric_width = self.numeric_width
        cdef const double* point = &self.fill_points[0, 0]
        cdef double* row
        for i in range(count):
            row = staged + i * self.width
            if self.fill_labels is not None:
                point = &self.fill_points[self.fill_labels[base + indices[i]], 0]
            if self.zeros and is_all_missing(row, self.n_numeric):
                row[0] = 1  # a blank row is valid, unlike a row of zeros
            for j from 0 <= j < numeric_width by F64_LANES:
                store_f64(row + j, replace_nan(load_f64(row + j), load_f64(point + j)))

    cdef void prefetch_rows(self, Py_ssize_t base, int32_t* indices, Py_ssize_t count) noexcept nogil:
        cdef StridedBlock block = self.blocks[0]
        cdef Py_ssize_t i
        if self.is_zero_copy and count:
            for i from 0 <= i < MAX_PREFETCH_ROWS by F32_LANES:
                store_i32(indices + count + i, splat_i32(indices[count - 1]))
            for i in range(min(self.prefetch_distance, <Py_ssize_t>MAX_PREFETCH_ROWS, count)):
                prefetch_row(block.start + (base + indices[i]) * block.row_stride, self.numeric_width * block.item_size)

    cdef Batch read_batch(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count,
                          double* staging) noexcept nogil:
        cdef StridedBlock* block = self.blocks
        cdef const char* start = block.start + base * block.row_stride
        count = min(count, self.batch_size)
        if not self.is_zero_copy:
            self.stage_rows(base, indices, count, staging)
            return self.make_staged_batch(staging, IDENTITY_INDICES, count)
        cdef Batch batch = Batch(start, block.row_stride, indices, count, block.n_columns, self.is_float32, False,
                                 start, indices)
        if indices[count - 1] - indices[0] < count:  # consecutive rows
            batch.is_contiguous = block.row_stride == block.n_columns * block.item_size
            batch.prefetch_start += self.prefetch_distance * block.row_stride
        else:
            batch.prefetch_indices += min(self.prefetch_distance, <Py_ssize_t>MAX_PREFETCH_ROWS)
        return batch

    cdef void stage_column(self, Py_ssize_t column, const int32_t* indices, Py_ssize_t count,
                           double* out) noexcept nogil:
        """Read one numeric column of any number of rows."""
        cdef StridedBlock* block = self.blocks
        cdef Py_ssize_t i, block_column = column
        while block_column >= block.n_columns:
            block_column -= block.n_columns
            block += 1
        read_block(block, block_column, RowSelection(0, indices, count, False), out, 0)
        if self.shift:
            for i in range(count):
                out[i] = (out[i] - self.shift[column]) * self.factor[column]
