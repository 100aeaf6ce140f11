# The units in which rows are processed: a tile in registers, a batch in the L1 cache, a chunk in the L2 cache.

from ckmeans._core.simd.simd cimport F32_LANES, F64_LANES


cdef enum:
    TILE_VECTORS = 2
    TILE_ROWS = TILE_VECTORS * F32_LANES
    MAX_BATCH = 256  # rows that are staged as float64 at a time
    BATCH_VECTORS = MAX_BATCH // F64_LANES
    MAX_CHUNK = 4096  # rows in one task of the thread pool
    LIST_PADDING = 32  # spare entries, so that a list can be read and written in whole tiles
    MAX_PREFETCH_ROWS = 64  # spare entries at the end of a list of rows that are prefetched
    CACHE_LINE_WORDS = 16
