# Yinyang k-means (Ding et al., 2015). A row keeps an upper bound, and a lower bound for each group of centers. A group
# is scanned only if its lower bound does not exceed the upper bound.

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.assign.center_groups cimport get_group_size
from ckmeans._core.platform.arena cimport PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, word_t
from ckmeans._core.simd.sizes cimport LIST_PADDING, TILE_ROWS
# Uses approximate/center_panels.pxi: CenterPanels
# Uses approximate/int8_prefilter.pxi: Int8Prefilter, allocate_prefilters, is_prefilter_effective, load_prefilter_rows
# Uses approximate/packed_rows.pxi: PackedRows
# Uses assign/assigner.pxi: Assigner
# Uses assign/yinyang_bounds.pxi: list_foreign_rows, list_own_rows, list_unresolved, loosen_yinyang_bounds
# Uses assign/yinyang_scan.pxi: GroupScan, initialize_from_prefilter, scan_foreign_group, scan_own_group,
#     tighten_group_bounds
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: fill_identity
# Uses update/labeling.pxi: Labeling


@cython.final
cdef class YinyangAssigner(Assigner):
    """Each `group_size` consecutive centers of `permutation` form a group; None is the identity.

    `group_size` is a multiple of VECTOR_LANES. `use_prefilter` needs INT16 rows without categorical columns.
    """
    cdef float[:, :, ::1] bounds  # [bound block, upper and then each group's lower, row of the chunk]
    cdef float[::1] center_drift, group_drift  # a group's drift is the largest of its centers'
    cdef int32_t[::1] n_moved  # for each group, the count of centers that have moved; they come first in it
    cdef PerThreadBuffer own_groups, best_lower, prefilters
    cdef bint use_prefilter

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool, Py_ssize_t group_size,
                 const int32_t[::1] permutation, bint use_prefilter):
        self.prepare(packed, labeling, pool, CenterPanels(packed, k, permutation, group_size, pool, use_prefilter),
                     group_size)
        self.bounds = allocate_array(b"f", (self.count_bound_blocks(), 1 + self.groups.count, self.get_bounds_stride()))
        self.center_drift = allocate_array(b"f", (k + LIST_PADDING,), zeroed=True)
        self.group_drift = allocate_array(b"f", (self.groups.count,))
        self.n_moved = allocate_array(b"i", (self.groups.count,))
        self.own_groups = self.arena.allocate_per_thread(pool.size, self.get_bounds_stride(), sizeof(int32_t))
        self.best_lower = self.arena.allocate_per_thread(pool.size, self.get_bounds_stride(), sizeof(float))
        self.use_prefilter = use_prefilter
        if use_prefilter:
            self.prefilters = allocate_prefilters(&packed.format, self.reader.chunk_size, self.arena, pool)

    cdef void update_drift(self, Centers new_centers) noexcept:
        cdef Py_ssize_t group, i, n_moved
        cdef int32_t* members
        self.compute_drift(new_centers, self.center_drift)
        for group in range(self.groups.count):
            members = self.groups.permutation + group * self.groups.size
            n_moved = 0
            self.group_drift[group] = 0
            for i in range(get_group_size(self.groups, group)):
                self.group_drift[group] = max(self.group_drift[group], self.center_drift[members[i]])
                if not new_centers.has_same_center(members[i], self.centers, members[i]):
                    members[n_moved], members[i] = members[i], members[n_moved]
                    n_moved += 1
            self.n_moved[group] = n_moved

    cdef void reset_bounds(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t group, block = row // self.reader.chunk_size, offset = row % self.reader.chunk_size
        self.bounds[block, 0, offset] = INFINITY
        for group in range(self.groups.count):
            self.bounds[block, 1 + group, offset] = 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef int32_t[::1] best_centers = self.best_centers[thread]
        cdef float[::1] upper = self.bounds[self.get_bound_block(chunk), 0]
        cdef float[:, ::1] lower = self.bounds[self.get_bound_block(chunk), 1:]
        cdef Py_ssize_t count = chunk.n_rows
        self.load_best_centers(chunk, best_centers)
        if self.is_first_pass:
            memset(&upper[0], 0, upper.shape[0] * sizeof(float))
            memset(&lower[0, 0], 0, lower.shape[0] * lower.shape[1] * sizeof(float))
            fill_identity(indices, count)
        else:
            loosen_yinyang_bounds(upper, lower, best_centers, chunk.n_rows, self.center_drift, self.groups.k,
                                  self.group_drift)
            count = list_unresolved(upper, lower, chunk.n_rows, indices)
        if count == 0:
            return
        cdef const word_t* packed_rows = self.reader.get_packed_rows(chunk, indices, count)
        if self.reader.has_invalid_value:
            return
        self.scan_groups(self.start_scan(packed_rows, thread), chunk.n_rows, indices, count, best_centers, upper, lower)
        count = list_unresolved(upper, lower, chunk.n_rows, indices)
        self.resolve_rows(chunk, packed_rows, indices, count, best_centers, upper, lower)
        self.commit_labels(chunk, best_centers)

    cdef inline GroupScan start_scan(self, const word_t* packed_rows, int thread) noexcept nogil:
        cdef Int8Prefilter* prefilter = NULL
        if self.use_prefilter and is_prefilter_effective(<Int8Prefilter*>get_thread_buffer(self.prefilters, thread)):
            prefilter = <Int8Prefilter*>get_thread_buffer(self.prefilters, thread)
        return GroupScan(self.groups, packed_rows, self.get_tile(thread), prefilter,
                         <int32_t*>get_thread_buffer(self.own_groups, thread),
                         <float*>get_thread_buffer(self.best_lower, thread))

    cdef void scan_groups(self, GroupScan scan, Py_ssize_t n_rows, int32_t* indices, Py_ssize_t count,
                          int32_t[::1] best_centers, float[::1] upper, float[:, ::1] lower) noexcept nogil:
        """Scan the unresolved rows `indices`. A row's own group comes first, because it may prune the others."""
        cdef Py_ssize_t group, i
        if scan.prefilter and self.is_first_pass:
            initialize_from_prefilter(scan, n_rows, indices, best_centers, upper, lower)
        memset(scan.own_groups, -1, round_up(n_rows, TILE_ROWS) * sizeof(int32_t))
        for i in range(count):
            scan.own_groups[indices[i]] = scan.groups.group_of[best_centers[indices[i]]]
        for group in range(scan.groups.count):
            count = list_own_rows(scan.own_groups, group, n_rows, indices)
            scan_own_group(scan, group, indices, count, best_centers, upper, lower)
        if scan.prefilter and not self.is_first_pass:
            count = list_unresolved(upper, lower, n_rows, indices)
            load_prefilter_rows(scan.prefilter, self.reader.format, scan.packed_rows, indices, count)
        for group in range(scan.groups.count):
            count = list_foreign_rows(scan.own_groups, group, upper, lower, n_rows, indices)
            if not self.is_first_pass:
                count = self.prefilter_group(scan, group, n_rows, indices, count, upper, lower)
            if scan.prefilter:
                scan.prefilter.n_unpruned += count
            scan_foreign_group(scan, group, indices, count, best_centers, upper, lower)

    cdef inline Py_ssize_t prefilter_group(self, GroupScan scan, Py_ssize_t group, Py_ssize_t n_rows, int32_t* indices,
                                           Py_ssize_t count, float[::1] upper, float[:, ::1] lower) noexcept nogil:
        """Try to prune a group more cheaply than by a full scan, and return the count of rows left in `indices`."""
        cdef Py_ssize_t size = get_group_size(scan.groups, group)
        cdef Py_ssize_t n_moved = round_up(self.n_moved[group], F32_LANES if scan.prefilter else 2)
        cdef float drift = self.group_drift[group]
        if scan.prefilter:
            scan.prefilter.n_tested += count
        # A partly recomputed bound soon fails again. So scan the moved centers alone only if the fraction of rows that
        # are listed exceeds the fraction of centers that have moved by at least a quarter.
        if n_moved and (4 * n_moved + size) * n_rows <= 4 * size * count and drift < INFINITY:
            count = tighten_group_bounds(scan, group, n_moved, drift * (1 - 4 * UNIT_ROUNDOFF), indices, count,
                                         upper, lower)
        if scan.prefilter:
            count = tighten_group_bounds(scan, group, size, INFINITY, indices, count, upper, lower)
        return count
