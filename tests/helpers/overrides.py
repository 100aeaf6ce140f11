"""Context managers that force a SIMD kernel or a filter configuration."""

from contextlib import contextmanager
from unittest import mock

from ckmeans import _core
from ckmeans.datasets import heuristics
from helpers.adversarial_data import PortableRandom

KERNELS = _core.list_kernels()


@contextmanager
def use_kernel(name):
    """Switch the package to kernel `name`, as if CKMEANS_SIMD had selected it at import. Yield its namespace."""
    original_name = _core.simd()
    _core.select_kernel(name)
    try:
        yield _core.kernel
    finally:
        _core.select_kernel(original_name)


def override_heuristics(encoding, cache_rows, panels_per_group, seeding_cache, int8_prefilter, leaf_size, annulus):
    """Replace the cost model's choices with fixed ones, wherever the data supports them.

    Parameters
    ----------
    encoding : str
        The number format of the packed rows.
    cache_rows : bool
        Whether packed rows are cached, or packed on demand.
    panels_per_group : int
        The size of a Yinyang group, in SIMD vectors of centers.
    seeding_cache : str
        The format of the transposed row cache that seeding uses.
    int8_prefilter : bool
        Whether the int8 prefilter precedes the int16 scan.
    leaf_size : int
        The number of rows in a k-d tree leaf. 0 disables the tree.
    annulus : bool
        Whether int16 rows use the annular search instead of groups.
    """

    def supports_int8(packed):
        return encoding == "INT16" and not packed.rows.n_categorical

    def choose_leaf_size(packed, *_):
        supports_tree = encoding == "FLOAT32_DIFF" and packed.n_words <= 4 and not packed.rows.n_categorical
        return leaf_size if supports_tree else 0

    def choose_group_size(*_):
        return panels_per_group * heuristics.kernel.VECTOR_LANES

    def choose_seeding_cache(packed, *_):
        if seeding_cache == "INT8_CACHE" and not supports_int8(packed):
            return heuristics.kernel.CacheFormat["PACKED_CACHE"]
        return heuristics.kernel.CacheFormat[seeding_cache]

    def uses_prefilter(packed, *_):
        return int8_prefilter and supports_int8(packed)

    return mock.patch.multiple(
        heuristics,
        choose_encoding=lambda *_, **__: heuristics.kernel.Encoding[encoding],
        should_cache_packed_rows=lambda *_, **__: cache_rows,
        choose_group_size=choose_group_size,
        are_groups_ineffective=lambda *_: False,
        choose_cache_format=choose_seeding_cache,
        choose_leaf_size=choose_leaf_size,
        should_use_annulus=lambda packed, *_: annulus and encoding == "INT16" and not packed.rows.has_missing,
        should_use_int8_prefilter=uses_prefilter,
        choose_single_pass_group_size=lambda packed, k: choose_group_size() if uses_prefilter(packed) else k,
    )


def run_with_all_filters(check_result, p=2, seed=0, **fixed_options):
    """Call `check_result` on every kernel, with every encoding that supports `p`.

    `fixed_options` are arguments of `override_heuristics`. The remaining arguments are sampled from `seed`.
    """
    rng = PortableRandom(seed)
    if "encoding" in fixed_options:
        encodings = [fixed_options["encoding"]]
    elif p == 2:
        encodings = [encoding.name for encoding in _core.kernel.Encoding]
    else:
        encodings = ["FLOAT32_DIFF"]
    for kernel_name in KERNELS:
        for encoding in encodings:
            options = {
                "encoding": encoding,
                "cache_rows": rng.choice(True, False),
                "panels_per_group": rng.choice(1, 1, 2, 3, 1000),
                "seeding_cache": rng.choice("NO_CACHE", "PACKED_CACHE", "INT8_CACHE"),
                "int8_prefilter": rng.choice(True, False),
                "leaf_size": rng.choice(0, 0, 12, 100),
                "annulus": rng.choice(False, False, False, True) and "int8_prefilter" not in fixed_options,
            } | fixed_options
            with use_kernel(kernel_name), override_heuristics(**options):
                try:
                    check_result()
                except AssertionError as error:
                    error.add_note(f"Kernel {kernel_name}, with override_heuristics(**{options})")
                    raise
