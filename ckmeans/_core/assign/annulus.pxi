# Hamerly's bounds with an annular search.
#
# Since ‖x − c‖ ≥ |‖x‖ − ‖c‖|, a row is scanned only against the centers of similar norm (top2_scan.pxi). That needs no
# earlier assignment, so it also prunes in `predict`, and where the centers drift too far for bounds to last.

import numpy as np
cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport SQUARED_NORM
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.simd cimport F32_LANES, word_t
from ckmeans._core.simd.sizes cimport MAX_CHUNK
# Uses approximate/center_panels.pxi: NORM_BLOCK, NormRange, PANEL_SQUARED_NORMS, ScanContext
# Uses approximate/packed_rows.pxi: PackedRows
# Uses approximate/score_microkernels.pxi: get_center_metadata
# Uses approximate/top2_scan.pxi: NORM_ROUNDING
# Uses assign/hamerly.pxi: HamerlyAssigner
# Uses exact/centers.pxi: Centers
# Uses exact/reference_distance.pxi: compute_distance
# Uses update/labeling.pxi: Labeling


cdef enum:
    N_NORM_BUCKETS = 1024
    NORM_BUCKET_SHIFT = 18  # keeps 5 bits of a float32's significand, so that each power of two has 32 buckets
    FIRST_NORM_BUCKET = (127 - 12) << 5  # that of 2^-12; a typical normalized row has a squared norm above 1/4


def compute_center_norms(PackedRows packed, Centers centers):
    """The Euclidean distance of each center from the origin of the normalized coordinates."""
    cdef Py_ssize_t c
    norms = np.empty(centers.k)
    cdef double[::1] out = norms
    for c in range(centers.k):
        out[c] = sqrt(compute_distance(&centers.values[c, 0], packed.format.normalization.origin, centers.numeric_width,
                                       2))
    return norms


cdef inline float get_packed_norm(const ScanContext* context, Py_ssize_t center) noexcept nogil:
    return sqrt(get_center_metadata(context, center)[PANEL_SQUARED_NORMS * F32_LANES].f32)


cdef inline Py_ssize_t get_norm_bucket(const word_t* packed_rows, Py_ssize_t row_words, int32_t row) noexcept nogil:
    cdef int32_t bits = packed_rows[(row + 1) * row_words + SQUARED_NORM].i32
    return min(max((bits >> NORM_BUCKET_SHIFT) - FIRST_NORM_BUCKET, 0), N_NORM_BUCKETS - 1)


@cython.final
cdef class AnnulusAssigner(HamerlyAssigner):
    """For INT16 rows without missing values. The orders of the centers and the rows change no result."""

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool):
        HamerlyAssigner.__init__(self, packed, k, labeling, pool)
        self.panels.context.norm_ranges = <NormRange*>self.arena.allocate(ceil_div(k, NORM_BLOCK), sizeof(NormRange))

    cdef int pack_centers(self, Centers centers) except -1:
        """The order of the exact norms may differ from that of the packed ones, so each range is a running extreme."""
        cdef const Py_ssize_t[::1] permutation = compute_center_norms(self.reader.packed, centers).argsort()
        cdef ScanContext* context = &self.panels.context
        cdef float low = INFINITY, high = 0
        cdef Py_ssize_t i
        for i in range(centers.k):
            self.panels.permutation[i] = permutation[i]
        self.panels.pack_centers(centers)
        for i in range(centers.k):
            high = max(high, get_packed_norm(context, i))
            context.norm_ranges[i // NORM_BLOCK].high = high * (1 + NORM_ROUNDING)
        for i in reversed(range(centers.k)):
            low = min(low, get_packed_norm(context, i))
            context.norm_ranges[i // NORM_BLOCK].low = low * (1 - NORM_ROUNDING)
        return 0

    cdef void order_rows(self, const word_t* packed_rows, int32_t* indices, Py_ssize_t count) noexcept nogil:
        """A counting sort by norm, since a tile is scanned for as long as any of its rows needs it."""
        cdef int32_t offsets[N_NORM_BUCKETS + 1]
        cdef int32_t unsorted[MAX_CHUNK]
        cdef uint16_t buckets[MAX_CHUNK]
        cdef Py_ssize_t i
        memset(offsets, 0, sizeof(offsets))
        for i in range(count):
            unsorted[i] = indices[i]
            buckets[i] = get_norm_bucket(packed_rows, self.reader.format.row_words, indices[i])
            offsets[buckets[i] + 1] += 1
        for i in range(N_NORM_BUCKETS):
            offsets[i + 1] += offsets[i]
        for i in range(count):
            indices[offsets[buckets[i]]] = unsorted[i]
            offsets[buckets[i]] += 1
