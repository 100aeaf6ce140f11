# Reads the rows of a CSR matrix from the user's own buffers, a batch at a time.
#
# A batch is a list of SparseRow. They point into the matrix if its values are float64, its indices are int32 and
# nothing is transformed, and otherwise into the staging buffer.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, CACHE_LINE, PerThreadBuffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.search.splitmix cimport derive_seed, mix_bits
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, load_widened_masked, prefetch, splat_f64, store_f64
from ckmeans._core.simd.sizes cimport MAX_CHUNK
from ckmeans._core.sparse.rank_bitmap cimport RankWord, get_member_mask, get_rank
from ckmeans._core.sparse.sparse_row cimport (
    SparseRow, find_max_magnitude, get_sparse_row, load_row_values, sum_squared_values,
)
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: RowReader
# Uses rows/strided_read.pxi: RowSelection, StridedBlock, describe_block, read_block


cdef enum:
    MAX_RANK_SORT_VALUES = 512  # up to this count, n² vectorized comparisons are faster than qsort
    SPARSE_BATCH_ROWS = 64
    SPARSE_BATCH_VALUES = 1 << 13  # unless one row is longer


cdef object get_csr_matrix_class():
    from ckmeans._core.sparse.csr_matrix import CsrMatrix  # slow to import, and dense input does not need it

    return CsrMatrix


cdef object create_csr_matrix(offsets, columns, values, Py_ssize_t n_columns):
    return get_csr_matrix_class()(offsets, columns, values, n_columns)


cdef inline void normalize_sparse_row(SparseRow row, double* factors, double* out) noexcept nogil:
    """As normalize_rows. `out` may be the row's values, and needs a vector of padding. A row of zeros stays one.

    `factors` caches the divisor and the multiplier, which are 0 before the first call.
    """
    cdef double squared_norm, divisor = factors[0], multiplier = factors[1]
    cdef Py_ssize_t i
    if divisor == 0 or multiplier == 0:
        factors[0] = divisor = find_max_magnitude(row) or 1
        for i from 0 <= i < row.count by F64_LANES:
            store_f64(out + i, load_row_values(row, i) / splat_f64(divisor))
        squared_norm = sum_squared_values(SparseRow(NULL, out, row.count), 1)
        factors[1] = multiplier = 1 / sqrt(squared_norm or 1)
        for i from 0 <= i < row.count by F64_LANES:
            store_f64(out + i, load_f64(out + i) * splat_f64(multiplier))
    else:
        for i from 0 <= i < row.count by F64_LANES:
            store_f64(out + i, load_row_values(row, i) / splat_f64(divisor) * splat_f64(multiplier))


cdef struct SparseEntry:
    int32_t column
    double value


cdef int compare_entries(const void* a, const void* b) noexcept nogil:
    return (<const SparseEntry*>a).column - (<const SparseEntry*>b).column


cdef Py_ssize_t copy_canonical_row(SparseRow row, SparseEntry* scratch, int32_t* columns,
                                   double* values) noexcept nogil:
    """Write the values other than 0 by ascending column, and return their count."""
    cdef Py_ssize_t i, j, count = 0
    cdef bint is_sorted = True
    cdef int32_t rank
    for i in range(row.count):
        columns[count] = row.columns[i]
        values[count] = row.values[i]
        count += row.values[i] != 0
        is_sorted &= i == 0 or row.columns[i - 1] < row.columns[i]
    if is_sorted:
        return count
    if count <= MAX_RANK_SORT_VALUES:
        for i in range(count):
            rank = 0
            for j in range(count):
                rank += columns[j] < columns[i]
            scratch[rank] = SparseEntry(columns[i], values[i])
    else:
        for i in range(count):
            scratch[i] = SparseEntry(columns[i], values[i])
        qsort(scratch, count, sizeof(SparseEntry), compare_entries)
    for i in range(count):
        columns[i] = scratch[i].column
        values[i] = scratch[i].value
    return count


@cython.final
cdef class SparseRowReader(RowReader):
    """The rows of a CsrMatrix whose indices are valid and have no duplicates. It never stages dense rows.

    `transform` is a ColumnTransform or None. It applies to an absent value too, which is 0. With `normalize`, each row
    that has a value is then scaled to unit length.
    """
    cdef const int64_t[::1] offsets
    cdef StridedBlock column_block, value_block
    cdef object matrix, transform  # keep the blocks and the bitmap alive
    cdef const RankWord* transformed_columns  # NULL without a transform
    cdef const double[::1] shift, factor  # these four are those of ColumnLookup
    cdef const int32_t[::1] shifted_positions, excluded_counts
    cdef const int32_t[::1] shifted_axes  # whose shift is not 0: every row has them as its first entries
    cdef const double[::1] shifted_zeros  # the coordinate of an absent value on each of those
    cdef Py_ssize_t n_shifted, max_row_length
    cdef readonly Py_ssize_t n_values  # an upper bound, in all rows
    cdef bint normalize, is_transformed, is_zero_copy
    cdef bint has_float64_values
    cdef double[:, ::1] normalization_factors  # of each row, for normalize_sparse_row

    def __init__(self, matrix, const double[::1] weights=None, transform=None, bint normalize=False):
        cdef Py_ssize_t row
        self.matrix = matrix
        self.offsets = matrix.offsets
        self.column_block = describe_block(matrix.columns)
        self.value_block = describe_block(matrix.values)
        self.is_sparse = True
        self.n_rows = self.offsets.shape[0] - 1
        self.n_numeric = matrix.n_columns
        self.set_weights(weights)
        self.normalize = normalize
        if transform is not None:
            self.set_transform(transform)
        for row in range(self.n_rows):
            self.max_row_length = max(self.max_row_length, self.offsets[row + 1] - self.offsets[row])
        self.max_row_length += self.n_shifted
        self.n_values = self.offsets[self.n_rows] + self.n_rows * self.n_shifted
        self.width = self.numeric_width = 1 + 8 * self.n_values // max(self.n_rows, 1)  # a dense row of the same cost
        self.is_transformed = transform is not None
        self.has_float64_values = matrix.values.dtype == np.float64
        self.is_zero_copy = (not self.is_transformed and not normalize and self.has_float64_values
                             and self.column_block.item_size == 4)
        if normalize:
            self.normalization_factors = np.zeros((self.n_rows, 2))
        self.batch_size = SPARSE_BATCH_ROWS
        if not self.is_zero_copy:
            self.batch_size = min(self.batch_size, 1 + SPARSE_BATCH_VALUES // (self.max_row_length + 1))

    cdef int set_transform(self, transform) except -1:
        bitmap, self.shift, self.factor, self.shifted_positions, self.excluded_counts = transform.lookup
        cdef const uint32_t[:, ::1] words = bitmap.words
        self.transformed_columns = <const RankWord*>&words[0, 0]
        self.transform = transform
        self.n_numeric = transform.n_axes
        self.shifted_axes = transform.zero_point.columns
        self.shifted_zeros = transform.zero_point.values
        self.n_shifted = self.shifted_axes.shape[0]
        return 0

    cdef inline Py_ssize_t get_staging_capacity(self) noexcept nogil:
        return 0 if self.is_zero_copy else self.batch_size * self.max_row_length + F64_LANES

    cdef inline Py_ssize_t get_staging_bytes(self) noexcept nogil:
        """The rows, then their values, then their columns."""
        return self.batch_size * sizeof(SparseRow) + self.get_staging_capacity() * (sizeof(double) + sizeof(int32_t))

    cdef PerThreadBuffer allocate_staging(self, Arena arena, ThreadPool pool) except *:
        return arena.allocate_per_thread(pool.size, self.get_staging_bytes(), 1, zeroed=True)

    cdef inline Py_ssize_t get_row_length(self, Py_ssize_t row) noexcept nogil:
        """An upper bound on the count of the row as it is read."""
        return self.offsets[row + 1] - self.offsets[row] + self.n_shifted

    cdef inline bint is_excluded(self, int32_t column) noexcept nogil:
        return (self.transformed_columns != NULL and get_member_mask(self.transformed_columns, column) != 0
                and self.factor[get_rank(self.transformed_columns, column)] == 0)

    def find_zero_rows(self):
        """The indices of the rows whose values on all axes are 0 before the shift. It stops at a row's first value."""
        cdef double values[F64_LANES]
        cdef Py_ssize_t i, row, column
        rows = np.ones(self.n_rows, bool)
        cdef uint8_t[::1] is_zero = rows.view(np.uint8)
        for row in range(self.n_rows):
            for i in range(self.offsets[row], self.offsets[row + 1]):
                self.convert_values(i, 1, values)
                if self.column_block.item_size == 8:
                    column = (<const int64_t*>self.column_block.start)[i]
                else:
                    column = (<const int32_t*>self.column_block.start)[i]
                if values[0] != 0 and not self.is_excluded(column):
                    is_zero[row] = False
                    break
        return np.flatnonzero(rows)

    cdef Batch read_batch(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count,
                          double* staging) noexcept nogil:
        """The rows need not ascend."""
        cdef SparseRow* rows = <SparseRow*>staging
        cdef double* values = <double*>(rows + self.batch_size)
        cdef int32_t* columns = <int32_t*>(values + self.get_staging_capacity())
        cdef const int64_t* offsets = &self.offsets[base]
        cdef const int32_t* source_columns = <const int32_t*>self.column_block.start
        cdef const double* source_values = <const double*>self.value_block.start
        cdef Py_ssize_t i, start, n_rows = min(count, self.batch_size)
        if indices[n_rows - 1] - indices[0] != n_rows - 1:
            self.prefetch_batch(offsets, indices, n_rows, min(count, 2 * n_rows))
        if self.is_zero_copy:
            for i in range(n_rows):
                start = offsets[indices[i]]
                rows[i] = SparseRow(source_columns + start, source_values + start, offsets[indices[i] + 1] - start)
        else:
            for i in range(n_rows):
                rows[i] = self.stage_row(base + indices[i], columns, values)
                columns += rows[i].count
                values += rows[i].count
        return Batch(<const char*>rows, sizeof(SparseRow), IDENTITY_INDICES, n_rows, self.n_numeric, False, False,
                     <const char*>rows, IDENTITY_INDICES)

    cdef inline void prefetch_batch(self, const int64_t* offsets, const int32_t* indices, Py_ssize_t n_rows,
                                    Py_ssize_t n_offsets) noexcept nogil:
        """Prefetch the first values of `n_rows` rows, and the offsets of the further rows up to `n_offsets`."""
        cdef const char* values
        cdef Py_ssize_t i
        for i in range(n_rows):
            values = self.value_block.start + offsets[indices[i]] * self.value_block.item_size
            prefetch(self.column_block.start + offsets[indices[i]] * self.column_block.item_size)
            prefetch(values)
            prefetch(values + CACHE_LINE)
        for i in range(n_rows, n_offsets):
            prefetch(offsets + indices[i])

    cdef inline SparseRow stage_row(self, Py_ssize_t index, int32_t* columns, double* values) noexcept nogil:
        cdef Py_ssize_t i, start = self.offsets[index], count = self.offsets[index + 1] - start
        cdef SparseRow row = SparseRow(columns + self.n_shifted, values + self.n_shifted, count)
        if self.column_block.item_size == 8:
            for i in range(count):
                columns[self.n_shifted + i] = (<const int64_t*>self.column_block.start)[start + i]
        else:
            row.columns = <const int32_t*>self.column_block.start + start
        if self.has_float64_values:
            row.values = <const double*>self.value_block.start + start
        else:
            self.convert_values(start, count, values + self.n_shifted)
        if self.is_transformed:
            row = SparseRow(columns, values, self.transform_row(row, columns, values))
        if self.normalize:
            normalize_sparse_row(row, &self.normalization_factors[index, 0], values)
            row.values = values
        return row

    cdef inline void convert_values(self, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil:
        cdef StridedBlock block = self.value_block
        cdef Py_ssize_t i
        if block.dtype_kind == b"f" and block.item_size == 8:
            memcpy(out, <const double*>block.start + start, count * sizeof(double))
        elif block.dtype_kind == b"f" and block.item_size == 4:
            for i from 0 <= i < count by F64_LANES:
                store_f64(out + i, load_widened_masked(<const float*>block.start + start + i,
                                                       min(count - i, <Py_ssize_t>F64_LANES)))
        else:
            for i from 0 <= i < count by MAX_CHUNK:
                read_stored_values(&block, start + i, min(count - i, <Py_ssize_t>MAX_CHUNK), out + i)

    cdef inline Py_ssize_t transform_row(self, SparseRow row, int32_t* columns, double* values) noexcept nogil:
        """Write the shifted axes and then the other nonzero values. `row` may start `n_shifted` entries later."""
        cdef Py_ssize_t i, count = self.n_shifted
        cdef int32_t column, axis, rank
        cdef double value
        for i in range(self.n_shifted):
            columns[i] = self.shifted_axes[i]
            values[i] = self.shifted_zeros[i]
        for i in range(row.count):
            column = axis = row.columns[i]
            value = row.values[i]
            rank = get_rank(self.transformed_columns, column)
            axis -= self.excluded_counts[rank]
            if get_member_mask(self.transformed_columns, column):
                if self.factor[rank] == 0:
                    continue
                if self.n_shifted and self.shifted_positions[rank] >= 0:
                    values[self.shifted_positions[rank]] = (value - self.shift[rank]) * self.factor[rank]
                    continue
                value *= self.factor[rank]
            columns[count] = axis
            values[count] = value
            count += value != 0
        return count

    cdef object copy_rows(self, const int32_t* indices, Py_ssize_t n_rows):
        """A canonical CsrMatrix."""
        cdef Py_ssize_t i, first = 0, capacity = 1
        cdef Arena arena = Arena()
        cdef double* staging = <double*>arena.allocate(self.get_staging_bytes(), 1, zeroed=True)
        cdef SparseEntry* scratch = <SparseEntry*>arena.allocate(self.max_row_length, sizeof(SparseEntry))
        cdef Batch batch
        for i in range(n_rows):
            capacity += self.get_row_length(indices[i])
        offset_array = np.zeros(n_rows + 1, np.int64)
        column_array, value_array = np.empty(capacity, np.int32), np.empty(capacity)
        cdef int64_t[::1] offsets = offset_array
        cdef int32_t[::1] columns = column_array
        cdef double[::1] values = value_array
        while first < n_rows:
            PyErr_CheckSignals()
            batch = self.read_batch(0, indices + first, n_rows - first, staging)
            for i in range(batch.count):
                offsets[first + 1] = offsets[first] + copy_canonical_row(
                    get_sparse_row(batch, i), scratch, &columns[offsets[first]], &values[offsets[first]])
                first += 1
        return create_csr_matrix(offset_array, column_array[:offsets[n_rows]], value_array[:offsets[n_rows]],
                                 self.n_numeric)


cdef void read_stored_values(const StridedBlock* block, Py_ssize_t start, Py_ssize_t count, double* out) noexcept nogil:
    read_block(block, 0, RowSelection(start, IDENTITY_INDICES, count, True), out, 0)


cdef void hash_sparse_rows(Batch batch, uint64_t* hashes) noexcept nogil:
    """The hashes depend neither on the order of the values nor on stored zeros."""
    cdef SparseRow row
    cdef uint64_t bits, total
    cdef Py_ssize_t i, j
    for i in range(batch.count):
        row = get_sparse_row(batch, i)
        total = 0
        for j in range(row.count):
            if row.values[j] != 0:
                memcpy(&bits, row.values + j, sizeof(double))
                total += derive_seed(bits ^ bits >> 32, row.columns[j])
        hashes[i] = mix_bits(total)
