# Derives bounds on a true distance t from a score, for the int16 and float32 encodings. All are in normalized units.
#
# A score s approximates d^p, where d is the distance between the packed points x̂ and ĉ:
#
#     |s − d^p| ≤ relative_error × d^p + score_error.
#
# The packed points are close to the true ones. x̂ is within ERROR_BOUND, the distance that packing stores with each row
# (quantize_int16.pxi). ĉ is within κ‖ĉ‖ ≤ κ(‖x̂‖ + d), where κ is the largest relative packing error of any center
# (center_panels.pxi). So by the triangle inequality, in which categorical columns count as exact coordinates,
#
#     |t − d| ≤ κd + abs_error,  where abs_error = ERROR_BOUND + κ‖x̂‖ + center_error.
#
# The error of a center with the shared scale does not shrink with its norm. So those centers do not count in κ, and
# center_error is the largest ERROR_BOUND among them.
#
# For a row with missing values, all points are restricted to its observed columns. The float32 errors are relative to
# each coordinate, so the above holds. The error of an INT16 center is relative to its norm over all columns, so such a
# row adds the largest ERROR_BOUND of any center to its own (row_tiles.pxi).
#
# The bounds also cover the rounding of the reference distance. So if the intervals of two distances are disjoint, the
# reference distance orders them in the same way. A constant that is 1% to 10% above the derived one, such as 1.01 for
# 1, 2.2 for 2 or 3.1 for 3, covers second-order terms and the rounding of the error term itself.

from libc.math cimport pow
from ckmeans._core.approximate.normalization cimport MAX_NORM
from ckmeans._core.approximate.packed_format cimport (
    FLOAT32, FLOAT32_DIFF, INT16, PackedFormat, UNIT_ROUNDOFF, encoding_t,
)
from ckmeans._core.simd.lanes cimport load_partial, set_inf_where_greater
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, max_f32, min_f32, multiply_add, narrow_to_f32, splat_f32, splat_f64, sqrt_f32, store_f32,
    vec_f32, vec_f64, widen_high, widen_low,
)
# Uses exact/power.pxi: compute_power, compute_root


cdef extern from *:
    const float MAX_SCORE "0x1p120f"  # scores are clamped to it


cdef enum:
    INTEGER_TAG_RANGE = 16  # an index below it replaces the last bits of an integer score (integer_top2.pxi)


cdef struct ErrorModel:
    # Error coefficients shared by all rows, for one set of centers.
    encoding_t encoding
    double p
    float lower_factor, upper_factor  # bound t / s^(1/p), apart from score_error and abs_error
    float inverse_lower_factor  # finite even if lower_factor is 0
    float kappa
    float score_error_factor, min_score_error  # score_error = score_error_factor × ‖x̂‖² + min_score_error
    float center_error
    float min_abs_error
    float max_valid_score  # a higher score may be clamped, or come from a clamped center, and gives no upper bound


cdef struct RowError:
    # For a vector of rows.
    vec_f32 score_error, abs_error


cdef ErrorModel make_error_model(const PackedFormat* format, int index_bits, double kappa, double center_error,
                                 double max_level_distance) noexcept:
    """`kappa` is measured on the INT16 centers. A center's index replaces the last `index_bits` of a score."""
    cdef double p = format.p, n_columns = format.n_numeric, dot_error = 0, relative_error
    if format.encoding != INT16:
        kappa = 1.1 * UNIT_ROUNDOFF
    if format.encoding == FLOAT32_DIFF:
        # The rounding of a difference counts p times, and its power rounds at most p times. Every term is positive.
        relative_error = 1.1 * (n_columns + 2 * p + 2) * UNIT_ROUNDOFF
    else:
        # Rounding costs at most dot_error × (‖x̂‖² + ‖ĉ‖²) ≤ dot_error × (3‖x̂‖² + 2d²). In float32, each of n_columns
        # steps rounds a sum of up to twice that size, and each squared norm is two sums of n_columns / 2 terms. In
        # int16 the dot product is exact: a squared norm takes 7 roundings, adding the two takes 1, and scaling the
        # dot product takes 3.
        dot_error = (2.5 * n_columns + 16 if format.encoding == FLOAT32 else 12) * UNIT_ROUNDOFF
        if format.has_missing:  # ‖ĉ‖² is added last, so that both additions round a sum of up to twice that size
            dot_error += 2 * UNIT_ROUNDOFF
        relative_error = 2 * dot_error
    # Each level distance is rounded and added, and the center's index replaces the last bits.
    relative_error += 1.1 * (format.n_categorical + 4 + (2 << index_bits)) * UNIT_ROUNDOFF
    cdef ErrorModel model
    model.encoding = format.encoding
    model.p = p
    model.kappa = 1.02 * kappa
    # Evaluating a bound rounds fewer than 12 times.
    model.upper_factor = (1 + model.kappa) / pow(1 - relative_error, 1 / p) * (1 + 16.0 * UNIT_ROUNDOFF)
    model.lower_factor = max(0.0, 2 - model.upper_factor)
    model.inverse_lower_factor = 1 / max(model.lower_factor, 2.0 ** -126)
    model.score_error_factor = 3.1 * dot_error
    # An integer score is off by less than INTEGER_TAG_RANGE units of 2 × shared_scale². Its conversion rounds
    # ‖ĉ‖² − 2 x̂·ĉ three times, which is within dot_error because that is at most ‖x̂‖² + 2‖ĉ‖² in magnitude.
    model.min_score_error = 2.02 * INTEGER_TAG_RANGE * format.shared_scale * format.shared_scale
    model.center_error = 1.01 * center_error
    # Underflow changes a score by less than 2^-100. A level table matches its points within 10^-12 of its maximum.
    model.min_abs_error = pow(2.0 ** -90 + format.n_categorical * 1e-12 * max_level_distance, 1 / p)
    # A clamped center is more than 2 MAX_NORM from a row that is in range.
    model.max_valid_score = min(pow(MAX_NORM, p), MAX_SCORE / 2.0)
    return model


cdef inline RowError compute_row_error(const ErrorModel* model, vec_f32 squared_norm,
                                       vec_f32 error_bound) noexcept nogil:
    cdef vec_f32 abs_error = splat_f32(model.min_abs_error), score_error = splat_f32(0)
    if model.encoding != FLOAT32_DIFF:
        score_error = squared_norm * splat_f32(model.score_error_factor)
    if model.encoding != INT16:  # κ‖x̂‖ is as large as the row's own error
        return RowError(score_error, multiply_add(error_bound, splat_f32(2.2), abs_error))
    score_error = score_error + splat_f32(model.min_score_error)
    abs_error = multiply_add(error_bound, splat_f32(1.01), splat_f32(model.min_abs_error + model.center_error))
    return RowError(score_error, multiply_add(sqrt_f32(squared_norm), splat_f32(model.kappa), abs_error))


cdef inline vec_f32 compute_root_f32(vec_f32 x, double p) noexcept nogil:
    if p == 2:
        return sqrt_f32(x)
    return x if p == 1 else narrow_to_f32(compute_root(widen_low(x), p), compute_root(widen_high(x), p))


cdef inline vec_f32 compute_power_f32(vec_f32 x, double p) noexcept nogil:
    if p == 2:
        return x * x
    return x if p == 1 else narrow_to_f32(compute_power(widen_low(x), p), compute_power(widen_high(x), p))


cdef inline vec_f32 compute_lower_bound(const ErrorModel* model, RowError error, vec_f32 score) noexcept nogil:
    cdef vec_f32 distance = compute_root_f32(max_f32(score - error.score_error, splat_f32(0)), model.p)
    return distance * splat_f32(model.lower_factor) - error.abs_error


cdef inline vec_f32 compute_upper_bound(const ErrorModel* model, RowError error, vec_f32 score) noexcept nogil:
    cdef vec_f32 distance = compute_root_f32(max_f32(score, splat_f32(0)) + error.score_error, model.p)
    cdef vec_f32 bound = distance * splat_f32(model.upper_factor) + error.abs_error
    return set_inf_where_greater(bound, score, model.max_valid_score)


cdef inline vec_f32 compute_score_limit(const ErrorModel* model, RowError error, vec_f32 radius) noexcept nogil:
    """A center with a higher score is farther than `radius`. This is the inverse of compute_lower_bound."""
    cdef vec_f32 distance = (radius + error.abs_error) * splat_f32(model.inverse_lower_factor)
    cdef vec_f32 limit = compute_power_f32(min_f32(distance, splat_f32(MAX_SCORE)), model.p) + error.score_error
    return set_inf_where_greater(limit, limit, model.max_valid_score)


cdef inline void normalize_distances(const PackedFormat* format, const double* powers, Py_ssize_t count,
                                     float* out) noexcept nogil:
    """Convert reference distances to normalized p-th roots, within two roundings. `out` is written in whole vectors."""
    cdef Py_ssize_t i
    cdef vec_f64 scale = splat_f64(format.normalization.scale), low, high
    for i from 0 <= i < count by F32_LANES:
        low = load_partial(powers + i, count - i)
        high = load_partial(powers + i + F64_LANES, max(count - i - F64_LANES, 0))
        store_f32(out + i, narrow_to_f32(compute_root(low, format.p) * scale, compute_root(high, format.p) * scale))
