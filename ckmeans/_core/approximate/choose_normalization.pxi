# Chooses the origin and scale of the normalized coordinates from medians of a sample, which outliers do not affect.

from libc.math cimport INFINITY, frexp, ldexp, sqrt
from libc.stdint cimport int32_t
from ckmeans._core.approximate.normalization cimport Normalization
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.simd.lanes cimport replace_nan
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, abs_f64, load_f64, max_f64, min_f64, select_lt_f64, splat_f64, store_f64, vec_f64,
)
# Uses exact/reference_distance.pxi: compute_distance
# Uses rows/dense.pxi: DenseRowReader
# Uses update/weighted_median.pxi: find_weighted_median


cdef enum:
    NORMALIZATION_SAMPLE = 27  # rows; a power of 3, for medians of medians of three
    MAX_SAMPLE_VALUES = 1 << 20
    # Limits on norm_limit / the median norm, so that a heavy tail costs the other rows little precision.
    MAX_NORM_LIMIT_RATIO = 6
    MAX_NORM_LIMIT_COLUMNS = 96  # that ratio × the columns, because near ties are more common in many dimensions
    MAX_REPEATED_COLUMNS = 48  # shorter contiguous rows are packed F32_LANES at a time


cdef inline vec_f64 find_median_of_three(vec_f64 a, vec_f64 b, vec_f64 c) noexcept nogil:
    return max_f64(min_f64(a, b), min_f64(max_f64(a, b), c))


cdef void fill_sample(double* sample, Py_ssize_t count, DenseRowReader rows) noexcept:
    """Replace each missing value by the preceding observed one in its column, cyclically."""
    cdef vec_f64 values
    cdef Py_ssize_t i, j
    for j from 0 <= j < rows.numeric_width by F64_LANES:
        values = splat_f64(0)
        for i in range(count):
            values = replace_nan(load_f64(sample + i * rows.width + j), values)
        for i in range(count):
            values = replace_nan(load_f64(sample + i * rows.width + j), values)
            store_f64(sample + i * rows.width + j, values)


cdef void estimate_origin(const double* sample, Py_ssize_t count, DenseRowReader rows, double* origin) noexcept:
    """Each column's recursive median of three, or 0 if that is not finite."""
    cdef vec_f64 values[NORMALIZATION_SAMPLE]
    cdef Py_ssize_t i, j, n_medians
    for j from 0 <= j < rows.numeric_width by F64_LANES:
        for i in range(count):
            values[i] = load_f64(sample + i * rows.width + j)
        n_medians = count
        while n_medians > 1:
            n_medians //= 3
            for i in range(n_medians):
                values[i] = find_median_of_three(values[3 * i], values[3 * i + 1], values[3 * i + 2])
        store_f64(origin + j, select_lt_f64(abs_f64(values[0]), splat_f64(1e300), values[0], splat_f64(0)))


cdef double estimate_scale(const double* sample, Py_ssize_t count, DenseRowReader rows, const double* origin,
                           double p) noexcept:
    """The power of two that brings the median Chebyshev distance from `origin` close to 1."""
    cdef double distances[NORMALIZATION_SAMPLE]
    cdef double typical_distance = 1
    cdef Py_ssize_t i, n_usable = 0
    cdef int exponent, max_exponent = min(<int>(800 / p), 126 if rows.is_float32 else 800)
    for i in range(count):
        distances[n_usable] = compute_distance(sample + i * rows.width, origin, rows.numeric_width, INFINITY)
        if 0 < distances[n_usable] < 1e300:
            n_usable += 1
    if n_usable:
        typical_distance = find_weighted_median(distances, NULL, n_usable, None, 0)
    if rows.n_categorical:
        typical_distance = max(typical_distance, 1.0)  # distances between levels are about 1
    frexp(typical_distance, &exponent)
    return ldexp(1, -min(max(exponent, -max_exponent), max_exponent))


cdef double estimate_norm_limit(const double* sample, Py_ssize_t count, DenseRowReader rows,
                                const double* origin) noexcept:
    """A distance from `origin` that is twice as far beyond the median as the largest in the sample."""
    cdef double norms[NORMALIZATION_SAMPLE]
    cdef double max_norm = 0, squared_norm
    cdef Py_ssize_t i
    for i in range(count):
        squared_norm = compute_distance(sample + i * rows.width, origin, rows.numeric_width, 2)
        norms[i] = sqrt(squared_norm) if squared_norm < 1e300 else 1e150
        max_norm = max(max_norm, norms[i])
    cdef double median = find_weighted_median(norms, NULL, count, None, 0)
    cdef double max_ratio = min(<double>MAX_NORM_LIMIT_RATIO, <double>MAX_NORM_LIMIT_COLUMNS / max(rows.n_numeric, 1))
    return min(2 * max_norm - median, max_ratio * median)


cdef char* repeat_origin(const double* origin, DenseRowReader rows, Py_ssize_t n_copies, Arena arena) except NULL:
    """`n_copies` of the origin in the dtype of the rows' batches, followed by a vector of zeros."""
    cdef Py_ssize_t i, j, n_columns = rows.n_numeric
    cdef char* out = <char*>arena.allocate(n_copies * n_columns + F32_LANES, 4 if rows.is_float32 else 8, zeroed=True)
    for i in range(n_copies):
        for j in range(n_columns):
            if rows.is_float32:
                (<float*>out)[i * n_columns + j] = origin[j]
            else:
                (<double*>out)[i * n_columns + j] = origin[j]
    return out


cdef Normalization choose_normalization(DenseRowReader rows, double p, Arena arena) except *:
    cdef Py_ssize_t i, count = NORMALIZATION_SAMPLE
    cdef double* origin = <double*>arena.allocate(rows.numeric_width + F32_LANES, sizeof(double), zeroed=True)
    cdef Normalization result = Normalization(origin, 1, NULL, NULL, 0)
    cdef int32_t indices[NORMALIZATION_SAMPLE]
    if rows.n_rows == 0:
        return result
    while count > 1 and (count > rows.n_rows or count * rows.width > MAX_SAMPLE_VALUES):
        count //= 3
    cdef Arena scratch = Arena()
    cdef double* sample = <double*>scratch.allocate(count * rows.width, sizeof(double), zeroed=True)
    for i in range(count):
        indices[i] = (i * 10 % count * 2 + 1) * rows.n_rows // (2 * count)  # each triple spans the table
    rows.stage_rows(0, indices, count, sample)
    if rows.has_missing:
        fill_sample(sample, count, rows)
    estimate_origin(sample, count, rows, origin)
    result.scale = estimate_scale(sample, count, rows, origin, p)
    result.norm_limit = result.scale * estimate_norm_limit(sample, count, rows, origin)
    result.typed_origin = repeat_origin(origin, rows, 1, arena)
    if rows.is_zero_copy and rows.n_numeric <= MAX_REPEATED_COLUMNS:
        result.repeated_origin = repeat_origin(origin, rows, F32_LANES, arena)
    return result
