# Converts the values of a user's array to float64, whatever their dtype, byte order and strides.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport CACHE_LINE
from ckmeans._core.platform.integers cimport round_down, round_up
from ckmeans._core.simd.simd cimport (
    F64_LANES, count_trailing_zeros, load_f64, load_masked_f64, load_widened, load_widened_masked, prefetch, splat_f64,
    store_f64, unzip_even_f64, unzip_odd_f64, vec_f64, word_t,
)
from ckmeans._core.simd.sizes cimport MAX_BATCH


ctypedef fused scalar_t:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef enum:
    PREFETCH_BYTES = 6144
    COLUMN_BUFFER_STRIDE = MAX_BATCH + 8


cdef struct StridedBlock:
    const char* start
    Py_ssize_t row_stride, column_stride  # in bytes
    Py_ssize_t n_columns
    char dtype_kind  # NumPy's dtype.kind
    int item_size
    bint is_byte_swapped


cdef struct RowSelection:
    # The rows base + indices[i].
    Py_ssize_t base
    const int32_t* indices
    Py_ssize_t count
    bint is_consecutive


cdef StridedBlock describe_block(array):
    """The layout of a 1-D or 2-D array, which the caller must keep alive."""
    cdef Py_buffer view
    cdef StridedBlock block
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    block.start = <const char*>view.buf
    block.row_stride = view.strides[0]
    block.column_stride = view.strides[1] if view.ndim == 2 else 0
    block.n_columns = view.shape[1] if view.ndim == 2 else 1
    block.item_size = view.itemsize
    PyBuffer_Release(&view)
    dtype = array.dtype
    block.dtype_kind = ord(dtype.kind)
    block.is_byte_swapped = not dtype.isnative
    return block


cdef inline RowSelection select_rows(Py_ssize_t base, const int32_t* indices, Py_ssize_t count) noexcept nogil:
    cdef int32_t i, deviations = 0
    for i in range(<int32_t>count):
        deviations |= indices[i] - indices[0] - i
    return RowSelection(base, indices, count, deviations == 0)


cdef inline double convert_float16(uint32_t bits) noexcept nogil:
    # In the fields of a float32, the value is 2^112 too small. The maximum exponent (inf or NaN) must stay the maximum.
    cdef word_t word
    word.i32 = (bits & 0x8000u) << 16 | (bits & 0x7FFFu) << 13
    word.i32 |= 0x7F800000u if bits & 0x7C00u == 0x7C00u else 0
    return <double>word.f32 * 2.0 ** 112


cdef inline double read_scalar(const scalar_t* source, bint is_byte_swapped, bint is_float16) noexcept nogil:
    cdef scalar_t value
    cdef size_t i
    memcpy(&value, <const char*>source, sizeof(scalar_t))  # `source` may be unaligned
    if is_byte_swapped:
        for i in range(sizeof(scalar_t)):
            (<char*>&value)[i] = (<const char*>source)[sizeof(scalar_t) - 1 - i]
    return convert_float16(<uint32_t>value) if is_float16 else <double>value


cdef inline void read_contiguous(const scalar_t* source, Py_ssize_t count, bint is_float16,
                                 const char* prefetch_address, double* out) noexcept nogil:
    """Read `count` adjacent values. For floats it also writes zeros up to the end of the last vector."""
    cdef Py_ssize_t j, vectorized_count = round_down(count, F64_LANES)
    cdef const char* start = <const char*>source
    cdef const char* tail = start + vectorized_count * sizeof(scalar_t)
    if scalar_t is double or scalar_t is float:
        for j from 0 <= j < vectorized_count by F64_LANES:
            prefetch(prefetch_address + j * sizeof(scalar_t))
            store_f64(out + j, load_f64(start + 8 * j) if scalar_t is double else load_widened(start + 4 * j))
        if vectorized_count < count:
            store_f64(out + vectorized_count, load_masked_f64(tail, count - vectorized_count) if scalar_t is double
                      else load_widened_masked(tail, count - vectorized_count))
    else:
        for j from 0 <= j < count * <Py_ssize_t>sizeof(scalar_t) by CACHE_LINE:
            prefetch(prefetch_address + j)
        for j in range(count):
            out[j] = read_scalar(<const scalar_t*>(start + j * sizeof(scalar_t)), False, is_float16)
    prefetch(prefetch_address + round_up(count, F64_LANES) * sizeof(scalar_t) - 1)


cdef inline void read_up_to_four(const scalar_t* source, Py_ssize_t stride, Py_ssize_t count, bint is_float16,
                                 double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(4):
        if i < count:
            out[i] = read_scalar(<const scalar_t*>(<const char*>source + i * stride), False, is_float16)


cdef inline void prefetch_row(const char* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < min(n_bytes, <Py_ssize_t>PREFETCH_BYTES) by CACHE_LINE:
        prefetch(start + j)
    prefetch(start + n_bytes - 1)


cdef inline Py_ssize_t get_prefetch_distance(Py_ssize_t row_bytes) noexcept nogil:
    """In rows."""
    return 1 + PREFETCH_BYTES // (row_bytes + 1)


cdef inline void read_rows(const scalar_t* base, const StridedBlock* block, bint is_float16, RowSelection rows,
                           double* out, Py_ssize_t out_stride) noexcept nogil:
    cdef const char* start = <const char*>base
    cdef const char* source
    cdef const char* prefetch_address
    cdef Py_ssize_t i, j, n_columns = block.n_columns
    cdef Py_ssize_t row_stride = block.row_stride, column_stride = block.column_stride
    cdef Py_ssize_t row_bytes = n_columns * max(column_stride, -column_stride)
    cdef Py_ssize_t prefetch_distance = get_prefetch_distance(row_bytes)
    if not rows.is_consecutive:
        for i in range(min(prefetch_distance, rows.count)):
            prefetch_row(start + rows.indices[i] * row_stride, row_bytes)
    for i in range(rows.count):
        source = start + rows.indices[i] * row_stride
        if rows.is_consecutive:
            prefetch_address = source + prefetch_distance * row_stride
        else:
            prefetch_address = start + rows.indices[min(i + prefetch_distance, rows.count - 1)] * row_stride
        if column_stride == sizeof(scalar_t):
            read_contiguous(<const scalar_t*>source, n_columns, is_float16, prefetch_address, out + i * out_stride)
            continue
        for j in range(0, n_columns, 4):
            prefetch(prefetch_address + j * column_stride)
            read_up_to_four(<const scalar_t*>(source + j * column_stride), column_stride, n_columns - j, is_float16,
                            out + i * out_stride + j)


cdef inline void read_column(const scalar_t* base, const StridedBlock* block, bint is_float16, RowSelection rows,
                             double* out) noexcept nogil:
    cdef const char* start = <const char*>base
    cdef Py_ssize_t i, row_stride = block.row_stride
    cdef Py_ssize_t prefetch_offset = rows.count * row_stride if rows.is_consecutive else 4 * block.column_stride
    cdef bint is_byte_swapped = block.is_byte_swapped
    if rows.is_consecutive and row_stride == sizeof(scalar_t) and not is_byte_swapped:
        start += rows.indices[0] * row_stride
        read_contiguous(<const scalar_t*>start, rows.count, is_float16, start + prefetch_offset, out)
        return
    for i in range(rows.count):
        prefetch(start + prefetch_offset + rows.indices[i] * row_stride)
        out[i] = read_scalar(<const scalar_t*>(start + rows.indices[i] * row_stride), is_byte_swapped, is_float16)


cdef inline void read_typed(const scalar_t* base, const StridedBlock* block, bint is_float16, RowSelection rows,
                            double* out, Py_ssize_t out_stride) noexcept nogil:
    if out_stride:
        read_rows(base, block, is_float16, rows, out, out_stride)
    else:
        read_column(base, block, is_float16, rows, out)


cdef inline void read_block(const StridedBlock* block, Py_ssize_t column, RowSelection rows, double* out,
                            Py_ssize_t out_stride) noexcept nogil:
    """Read whole rows or, if `out_stride` is 0, one column. Either may be followed by zeros up to a whole vector."""
    cdef const char* start = block.start + rows.base * block.row_stride + column * block.column_stride
    if block.dtype_kind == b"f":
        if block.item_size == 8:
            read_typed(<const double*>start, block, False, rows, out, out_stride)
        elif block.item_size == 4:
            read_typed(<const float*>start, block, False, rows, out, out_stride)
        else:
            read_typed(<const uint16_t*>start, block, True, rows, out, out_stride)
    elif block.dtype_kind == b"i":
        if block.item_size == 8:
            read_typed(<const int64_t*>start, block, False, rows, out, out_stride)
        elif block.item_size == 4:
            read_typed(<const int32_t*>start, block, False, rows, out, out_stride)
        elif block.item_size == 2:
            read_typed(<const int16_t*>start, block, False, rows, out, out_stride)
        else:
            read_typed(<const int8_t*>start, block, False, rows, out, out_stride)
    elif block.item_size == 8:
        read_typed(<const uint64_t*>start, block, False, rows, out, out_stride)
    elif block.item_size == 4:
        read_typed(<const uint32_t*>start, block, False, rows, out, out_stride)
    elif block.item_size == 2:
        read_typed(<const uint16_t*>start, block, False, rows, out, out_stride)
    else:
        read_typed(<const uint8_t*>start, block, False, rows, out, out_stride)


cdef inline void transpose_columns(const double* columns, Py_ssize_t n_columns, Py_ssize_t n_rows, double* out,
                                   Py_ssize_t out_stride) noexcept nogil:
    """Write one vector of each row: `n_columns` columns that are COLUMN_BUFFER_STRIDE apart, and then zeros."""
    cdef vec_f64 vectors[F64_LANES]
    cdef vec_f64 shuffled[F64_LANES]
    cdef Py_ssize_t first, i
    cdef int _level
    for first from 0 <= first < n_rows by F64_LANES:
        for i in range(F64_LANES):
            vectors[i] = load_f64(columns + i * COLUMN_BUFFER_STRIDE + first) if i < n_columns else splat_f64(0)
        for _level in range(count_trailing_zeros(F64_LANES)):
            for i in range(F64_LANES // 2):
                shuffled[i] = unzip_even_f64(vectors[2 * i], vectors[2 * i + 1])
                shuffled[i + F64_LANES // 2] = unzip_odd_f64(vectors[2 * i], vectors[2 * i + 1])
            for i in range(F64_LANES):
                vectors[i] = shuffled[i]
        for i in range(F64_LANES):
            if first + i < n_rows:
                store_f64(out + (first + i) * out_stride, vectors[i])


cdef void read_by_columns(const StridedBlock* blocks, Py_ssize_t n_blocks, RowSelection rows, double* out,
                          Py_ssize_t out_stride) noexcept nogil:
    """Read up to MAX_BATCH rows of horizontally concatenated blocks. Each row is written in whole vectors."""
    cdef double columns[F64_LANES * COLUMN_BUFFER_STRIDE]
    cdef Py_ssize_t b, j, n_buffered = 0
    for b in range(n_blocks):
        for j in range(blocks[b].n_columns):
            read_block(blocks + b, j, rows, columns + n_buffered * COLUMN_BUFFER_STRIDE, 0)
            n_buffered += 1
            if n_buffered == F64_LANES:
                transpose_columns(columns, F64_LANES, rows.count, out, out_stride)
                out += F64_LANES
                n_buffered = 0
    if n_buffered:
        transpose_columns(columns, n_buffered, rows.count, out, out_stride)


cdef void read_by_rows(const StridedBlock* block, RowSelection rows, double* out, Py_ssize_t out_stride) noexcept nogil:
    if out_stride:  # always true; it lets the compiler drop the column path of read_block
        read_block(block, 0, rows, out, out_stride)
