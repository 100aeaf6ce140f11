# The kernel: the source that each module in targets/ compiles for its instruction set.
#
# It is one translation unit, so that the parts inline into each other. Each part starts with the names that it cimports
# from .pxd files and those that it uses from the parts above it; scripts/core_imports.py writes these lists.
#
# Conventions:
# - A function that is `inline` and receives constants is specialized by the C compiler. Hence the chains of branches
#   that call one function with different literals.
# - Loops with a named step use `for … from … by`, since Cython compiles `range` to a C loop only for a literal step.
# - Float constants are external C literals, since the C compiler would fold no arithmetic on a module variable.
# - Python owns arrays as typed memoryviews; the innermost loops take pointers.
from ckmeans._core.simd.simd cimport F32_LANES, FAST_INT8_DOT, FAST_INT16_DOT, INT8_LIMIT

VECTOR_LANES = F32_LANES
HAS_FAST_INT16 = bool(FAST_INT16_DOT)
HAS_FAST_INT8 = bool(FAST_INT8_DOT)
HAS_FULL_INT8_RANGE = INT8_LIMIT == 127

include "simd/bitmap.pxi"
include "rows/index_lists.pxi"

# Reading rows, and the exact arithmetic that decides every result.
include "exact/power.pxi"
include "exact/reference_distance.pxi"
include "rows/strided_read.pxi"
include "rows/reader.pxi"
include "rows/dense.pxi"
include "rows/batch_job.pxi"
include "rows/value_range.pxi"
include "rows/missing_values.pxi"
include "exact/centers.pxi"
include "exact/exact_sums.pxi"
include "sparse/reader.pxi"
include "sparse/centers.pxi"
include "sparse/distances.pxi"
include "exact/distance_microkernels.pxi"
include "exact/pairwise_distances.pxi"
include "exact/loss.pxi"
include "exact/row_distances.pxi"
include "exact/farthest_rows.pxi"

# The update step.
include "update/cluster_sums.pxi"
include "sparse/means.pxi"
include "update/means.pxi"
include "update/weighted_median.pxi"
include "update/median_selection.pxi"
include "update/median_bracket.pxi"
include "update/lp_center.pxi"
include "update/lp_update.pxi"
include "update/categorical.pxi"
include "update/column_stats.pxi"
include "update/labeling.pxi"
include "update/given_labels.pxi"
include "update/sub_clusters.pxi"

# Approximate distances with proven error bounds, which only prune.
include "approximate/choose_normalization.pxi"
include "approximate/quantize_int16.pxi"
include "approximate/pack_rows.pxi"
include "approximate/quantize_int8.pxi"
include "approximate/packed_rows.pxi"
include "approximate/validate_and_pack.pxi"
include "approximate/error_bounds.pxi"
include "approximate/observed_norms.pxi"
include "approximate/center_panels.pxi"
include "approximate/row_tiles.pxi"
include "approximate/score_microkernels.pxi"
include "approximate/kernel_variant.pxi"
include "approximate/integer_top2.pxi"
include "approximate/top2_scan.pxi"
include "approximate/int8_prefilter.pxi"

# The assignment step.
include "assign/resolve_exact.pxi"
include "assign/assigner.pxi"
include "assign/full_scan.pxi"
include "assign/hamerly.pxi"
include "assign/annulus.pxi"
include "assign/yinyang_bounds.pxi"
include "assign/yinyang_scan.pxi"
include "assign/yinyang.pxi"
include "assign/kdtree_build.pxi"
include "assign/kdtree_filter.pxi"
include "assign/kdtree.pxi"
include "assign/binary_search.pxi"
include "assign/relocate_to_empty.pxi"
include "assign/nearest_centers.pxi"

# The assignment under size bounds. The rest of constrained/ is compiled once.
include "constrained/pricing.pxi"
# The assignment and the sums of sparse rows.
include "sparse/row_passes.pxi"
include "sparse/cluster_sums.pxi"
include "sparse/center_index.pxi"
include "sparse/dense_terms.pxi"
include "sparse/scan.pxi"
include "sparse/assigner.pxi"
include "sparse/neighbors.pxi"

# k-means++.
include "seeding/d2_sampling.pxi"
include "seeding/nearest_seeds.pxi"
include "seeding/transposed_cache.pxi"
include "seeding/gain_bounds.pxi"
include "seeding/candidate_scan.pxi"
include "seeding/potential_update.pxi"
include "sparse/candidate_scan.pxi"
include "seeding/state.pxi"

# The local search of init="auto".
include "search/distinct_rows.pxi"
include "search/stratified_sampling.pxi"
include "search/projection.pxi"
include "search/sample.pxi"
include "search/partition.pxi"
include "search/neighbors.pxi"
include "search/hartigan.pxi"
include "search/neighbor_scan.pxi"
include "search/shortlist_scan.pxi"
include "search/split_planning.pxi"
include "search/bisection.pxi"
include "search/split_merge.pxi"
include "search/local_search.pxi"

# The arithmetic of the local search for sparse points.
include "sparse/search_partition.pxi"
include "sparse/search_moves.pxi"
include "sparse/search_splits.pxi"
include "sparse/local_search.pxi"
