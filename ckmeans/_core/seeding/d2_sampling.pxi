# D² sampling: draws rows in proportion to their potential, weight × reference distance, by inverse CDF.
#
# The cumulative sum is exact, so an integer weight acts as that many copies of the row.

from libc.math cimport nextafter
from libc.stdint cimport int32_t
from libc.stdlib cimport qsort
from ckmeans._core.exact.superaccumulator cimport (
    Superaccumulator, add_accumulator, add_value, clear_accumulator, get_sign,
)
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.simd.reductions cimport reduce_sum_f64
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, splat_f64, vec_f64
# Uses exact/exact_sums.pxi: add_int, add_values, approximate_as_double, convert_to_int, offset_weights
# Uses exact/farthest_rows.pxi: compare_lexicographically


cdef object FIXED_POINT_ONE = <object>1 << 1074

cdef enum:
    SEARCH_BLOCK = 8 * F64_LANES


cdef struct Potentials:
    double* distances
    const double* weights  # or NULL
    Superaccumulator* chunk_totals
    Py_ssize_t n_rows, chunk_size


cdef object sum_potentials(const Potentials* potentials):
    cdef Superaccumulator total
    cdef Py_ssize_t chunk
    clear_accumulator(&total)
    for chunk in range(ceil_div(potentials.n_rows, potentials.chunk_size)):
        add_accumulator(&total, &potentials.chunk_totals[chunk], 1)
    return convert_to_int(&total)


cdef Py_ssize_t search_cumsum_approx(const Potentials* potentials, Py_ssize_t first, Py_ssize_t end,
                                     double target) noexcept nogil:
    """The first row whose cumulative sum from `first` exceeds `target`, or −1 if rounding could change the result."""
    cdef double cumsum = 0, next_cumsum, margin = target * 2.0 ** -38 + 1e-300  # for up to 2^12 roundings of 2^-53
    cdef Py_ssize_t row
    cdef vec_f64 terms, block_sum
    while first + SEARCH_BLOCK <= end:
        block_sum = splat_f64(0)
        for row from first <= row < first + SEARCH_BLOCK by F64_LANES:
            terms = load_f64(potentials.distances + row)
            if potentials.weights:
                terms = terms * load_f64(potentials.weights + row)
            block_sum = block_sum + terms
        next_cumsum = cumsum + reduce_sum_f64(block_sum)
        if next_cumsum > target:
            break
        cumsum = next_cumsum
        first += SEARCH_BLOCK
    for row in range(first, end):
        next_cumsum = cumsum + potentials.distances[row] * (potentials.weights[row] if potentials.weights else 1)
        if next_cumsum > target:
            return row if cumsum < target - margin and next_cumsum > target + margin else -1
        cumsum = next_cumsum
    return -1


cdef Py_ssize_t search_chunk(const Potentials* potentials, Py_ssize_t chunk, Superaccumulator balance) noexcept nogil:
    """The first row of the chunk whose cumulative sum, added to `balance`, is positive."""
    cdef Py_ssize_t half, first = chunk * potentials.chunk_size
    cdef Py_ssize_t count = min(potentials.n_rows - first, potentials.chunk_size)
    cdef Py_ssize_t row = search_cumsum_approx(potentials, first, first + count, -approximate_as_double(&balance))
    cdef Superaccumulator trial
    if row >= 0:
        return row
    while count > 1:  # exact bisection
        half = count // 2
        trial = balance
        add_values(&trial, potentials.distances + first, offset_weights(potentials.weights, first), half, 1)
        if get_sign(&trial) > 0:
            count = half
        else:
            balance = trial
            first += half
            count -= half
    return first


cdef struct Draw:
    double uniform
    Py_ssize_t index


cdef int compare_draws(const void* a, const void* b) noexcept nogil:
    return compare_lexicographically(&(<const Draw*>a).uniform, &(<const Draw*>b).uniform, 1)


cdef int sample_by_potential(const Potentials* potentials, const double[::1] uniforms, prefix_sum, total,
                             int32_t* rows) except -1:
    """rows[i] = the first row whose cumulative sum, counted from `prefix_sum`, exceeds uniforms[i] × total.

    It is −1 if that row is in another shard. `prefix_sum` and `total` are exact sums over shards.
    """
    cdef Py_ssize_t i, chunk = 0, count = uniforms.shape[0]
    cdef Py_ssize_t n_chunks = ceil_div(potentials.n_rows, potentials.chunk_size)
    cdef Arena arena = Arena()
    cdef Draw* draws = <Draw*>arena.allocate(count, sizeof(Draw))
    cdef double target, previous_target = 0, rounded_total = total / FIXED_POINT_ONE
    cdef Superaccumulator balance  # the potential before `chunk`, minus the target
    for i in range(count):
        draws[i] = Draw(uniforms[i], i)
    qsort(draws, count, sizeof(Draw), compare_draws)
    clear_accumulator(&balance)
    add_int(&balance, prefix_sum)
    for i in range(count):
        target = min(draws[i].uniform * rounded_total, nextafter(rounded_total, 0))  # below the exact total
        add_value(&balance, previous_target)
        add_value(&balance, -target)
        previous_target = target
        rows[draws[i].index] = -1
        if get_sign(&balance) > 0:
            continue
        while chunk < n_chunks:
            add_accumulator(&balance, &potentials.chunk_totals[chunk], 1)
            if get_sign(&balance) > 0:
                add_accumulator(&balance, &potentials.chunk_totals[chunk], -1)
                rows[draws[i].index] = search_chunk(potentials, chunk, balance)
                break
            chunk += 1
    return 0
