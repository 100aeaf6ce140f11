"""Mutation testing: checks that the tests fail when a filter's error bound is reduced or a bound update is skipped.

    python scripts/mutants.py [WORD...]     the mutants whose names contain one of the words; all by default

The baseline kernel is built once, in build/mutants, with all mutants in it. The variable MUTANT selects one.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD_DIRECTORY = ROOT / "build/mutants"
TEST_NAMES = ("pricing_bounds", "sparse_bounds", "error_bounds", "integer_scan", "filters", "annulus", "medians")
TESTS = [f"tests/core/test_{name}.py" for name in TEST_NAMES]

# file: {name: (the text before an expression, the expression, its replacement)}, where {} is the expression.
HALF, HALF_VECTOR = "0.5 * ({})", "splat_f32(0.5) * ({})"
MUTANTS = {
    "approximate/error_bounds.pxi": {
        "int16 row error halved": ("multiply_add(error_bound, splat_f32(", "1.01", HALF),
        "center error halved": ("model.kappa = ", "1.02 * kappa", HALF),
        "shared-scale center error omitted": ("model.center_error = ", "1.01 * center_error", "0"),
        "integer tag bits omitted": ("model.min_score_error = ", "2.02", "0"),
        "float row error halved": ("multiply_add(error_bound, splat_f32(", "2.2", HALF),
        "float row error omitted": ("multiply_add(error_bound, splat_f32(", "2.2", "0"),
        "score error halved": ("score_error_factor = ", "3.1 * dot_error", HALF),
        "score error omitted": ("score_error_factor = ", "3.1 * dot_error", "0"),
        "index bits omitted": ("format.n_categorical + 4 + ", "(2 << index_bits)", "0"),
        "underflow omitted": ("pow(", "2.0 ** -90", "0"),
        "no maximum valid score": ("max_valid_score = ", "min(pow(MAX_NORM, p), MAX_SCORE / 2.0)", "INFINITY"),
        "abs_error of the lower bound halved": ("splat_f32(model.lower_factor) - ", "error.abs_error", HALF_VECTOR),
        "abs_error of the upper bound halved": ("splat_f32(model.upper_factor) + ", "error.abs_error", HALF_VECTOR),
        "abs_error of the score limit halved": ("(radius + ", "error.abs_error", HALF_VECTOR),
    },
    "approximate/packed_format.pxd": {
        "out-of-range float rows get bounds": ("(format, norm), norm, ", "MAX_NORM", "INFINITY"),
    },
    "approximate/quantize_int16.pxi": {
        "int32 dot products overflow": ("splat_f32(1 / ", "MAX_QUANTIZED_NORM", "47000"),
        "integer scores overflow": ("norm / splat_f32(", "MAX_SHARED_NORM", "47000"),
        "out-of-range int16 rows get bounds": ("set_inf_where_greater(error, norm, ", "MAX_NORM", "INFINITY"),
    },
    "approximate/quantize_int8.pxi": {
        "int8 error halved": ("(load_f32(error_bounds) + ", "added_error", HALF_VECTOR),
    },
    "approximate/center_panels.pxi": {
        "prefilter center error halved": ("PANEL_ERRORS * F32_LANES + lane].f32 = ", "2.01", HALF),
        "prefilter row error halved": ("[PANEL_NORMS * F32_LANES + lane].f32 = ", "2.01", HALF),
    },
    "approximate/row_tiles.pxi": {
        "center error of incomplete rows omitted": ("splat_f32(0), splat_f32(", "tile.context.max_center_error", "0"),
    },
    "approximate/top2_scan.pxi": {
        "centers outside the annulus skipped": ("= ", "min_f32(top.second[v], min_scores[v])", "top.second[v]"),
        "norm gap doubled": ("min_scores[v] = ", "gap", "splat_f32(4) * {}"),
    },
    "update/median_bracket.pxi": {
        "median outside the bracket accepted": ("if ", "max(sums[0], sums[2])", "sums[0]"),
        "bracket weight error omitted": ("return ", "make_weight_total(total_weight, n_rows, are_integers).error", "0"),
    },
    "assign/hamerly.pxi": {
        "other drift halved": ("drift[c] + ", "(second_largest if drift[c] == largest else largest)", HALF),
        "second largest drift skipped": ("", "max(second_largest, min(largest, drift[c]))", "0"),
    },
    "assign/full_scan.pxi": {
        "upper bound of the gap halved": ("second_lower + v) - ", "load_f32(result.best_upper + v)", HALF_VECTOR),
    },
    "assign/yinyang_bounds.pxi": {
        "center drift halved": ("splat_f32(1 + 4 * UNIT_ROUNDOFF), ", "drift", HALF_VECTOR),
        "group drift halved": ("splat_f32(-", "group_drift[group]", HALF),
        "last group skipped": ("for group in range(1, ", "lower.shape[0]", "{} - 1"),
    },
    "assign/yinyang_scan.pxi": {
        "replaced center skipped": ("", "min(lower[old_group, row], scan.best_lower[row])", "lower[old_group, row]"),
    },
    "assign/yinyang.pxi": {
        "moved center skipped": ("self.n_moved[group] = ", "n_moved", "n_moved // 2"),
        "drift undone twice": ("n_moved, drift * ", "(1 - 4 * UNIT_ROUNDOFF)", "2"),
    },
    "assign/kdtree_filter.pxi": {
        "no pruning margin": ("return ", "splat_f32(2)", "splat_f32(0)"),
        "node error omitted": ("splat_f32(0), splat_f32(", "node.error_bound", "0"),
    },
    "assign/resolve_exact.pxi": {
        "bound of the farther center skipped": (
            "min(lower[group, row], ",
            "radius * (1 - 8 * UNIT_ROUNDOFF)",
            "INFINITY",
        ),
        "bound of the nearest center halved": ("upper[indices[i]] = ", "batch.best_radii[i]", HALF),
        "bound of a duplicate center skipped": ("count_trailing_zeros(tied_mask)]] = ", "0", "INFINITY"),
        "highest index wins a tie": ("and ", "other < best_centers[row]", "not {}"),
    },
    "seeding/candidate_scan.pxi": {
        "half distance 1% too large": ("", "0.5 - 4 * UNIT_ROUNDOFF", "0.505"),
    },
    "seeding/gain_bounds.pxi": {
        "gain error halved": ("(1 - GAIN_ROUNDING) - ", "shared_error", HALF),
        "int8 gain error halved": ("min_f32(excess + ", "thresholds[v].error", HALF_VECTOR),
    },
    "constrained/pricing.pxi": {
        "pricing drift halved": ("lower -= 2 * ", "self.max_drift", HALF),
    },
    "sparse/scan.pxi": {
        # For the row that reaches it, ‖x‖ ‖c‖ is far below ‖c‖², so half of the bound suffices.
        "sparse score error quartered": ("multiply_add(term_counts, splat_f32(", "1.02", "0.25"),
        "sparse center norm omitted": ("center_norm = min_f32(splat_f32(", "3", "0"),
        "sparse row norm omitted": ("splat_f32(2) * center_norm + ", "row_norm", "splat_f32(0)"),
        "sparse underflow omitted": ("splat_f32(1)) * splat_f32(", "TERM_UNDERFLOW", "0"),
        "sparse absolute gap error omitted": ("abs_error = splat_f32(", "6", "0"),
        "sparse relative gap error omitted": ("rel_error = splat_f32(", "5", "0"),
        "sparse second score in the block skipped": ("second_minima + i, ", "needs_gaps", "False"),
    },
    "sparse/assigner.pxi": {
        "sparse drift halved": ("self.gap_decrease[c] = ", "drift", HALF),
        "sparse gaps kept in another scale": ("and ", "self.index.scale == old_index.scale", "True"),
        "sparse gap of a tie kept": ("group.gaps[i] = ", "0", "group.gaps[i]"),
        "sparse scores overflow": ("is_in_range = ", "group.squared_norms[i] < MAX_SCANNED_SQUARED_NORM", "True"),
    },
    "sparse/centers.pxi": {
        "sparse cancellation ignored": ("if ", "MAX_CANCELLATION * distance < norm_sum", "False"),
    },
    "sparse/candidate_scan.pxi": {
        "sparse lower gain error omitted": ("(1 - ", "GAIN_SUM_ERROR", "0"),
        "sparse upper gain error omitted": ("(1 + ", "GAIN_SUM_ERROR", "0"),
    },
}
NAMES = [name for mutants in MUTANTS.values() for name in mutants]
# This bound is proven for the worst rounding in every step at once, and is over twice what any known input needs.
MAY_SURVIVE = {"score error halved"}
SWITCH_DECLARATION = 'cdef extern from *:\n    const int MUTANT "selected_mutant"\n'
SWITCH_DEFINITION = """
#include <stdlib.h>
static int selected_mutant;
__attribute__((constructor)) static void select_mutant(void) { selected_mutant = atoi(getenv("MUTANT")); }
"""


def replace_once(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    if text.count(old) != 1:
        sys.exit(f"{path.name} contains {old!r} {text.count(old)} times. Update {Path(__file__).name}.")
    path.write_text(text.replace(old, new))


def insert_mutants(core: Path) -> None:
    header = core / "simd/simd.h"
    header.write_text(header.read_text() + SWITCH_DEFINITION)
    for file_name, mutants in MUTANTS.items():
        path = core / file_name
        replacements = {}
        for name, (prefix, expression, mutant) in mutants.items():
            default = replacements.get((prefix, expression), expression)
            mutated = mutant.format(expression)
            replacements[prefix, expression] = f"({mutated} if MUTANT == {NAMES.index(name)} else {default})"
        for (prefix, expression), replacement in replacements.items():
            replace_once(path, prefix + expression, prefix + replacement)
        if path.suffix == ".pxd":
            path.write_text("from libc.math cimport INFINITY\n" + SWITCH_DECLARATION + path.read_text())
    kernel = core / "kernel.pxi"
    kernel.write_text(SWITCH_DECLARATION + kernel.read_text())


def build_mutants() -> None:
    shutil.rmtree(BUILD_DIRECTORY, ignore_errors=True)
    shutil.copytree(ROOT / "ckmeans", BUILD_DIRECTORY / "ckmeans", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in "setup.py", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, BUILD_DIRECTORY)
    replace_once(BUILD_DIRECTORY / "setup.py", '"-O3", "-g0"', '"-O1", "-g0"')
    insert_mutants(BUILD_DIRECTORY / "ckmeans/_core")
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", BUILD_DIRECTORY / "site"]
    subprocess.run([*command, BUILD_DIRECTORY], env=os.environ | {"CKMEANS_KERNELS": "baseline"}, check=True)


def is_build_outdated() -> bool:
    site = BUILD_DIRECTORY / "site"
    sources = [Path(__file__), *(ROOT / "ckmeans").rglob("*.p*[dixy]"), *(ROOT / "ckmeans").rglob("*.h")]
    return not site.exists() or max(path.stat().st_mtime for path in sources) > site.stat().st_mtime


def run_tests(mutant_index: int) -> bool:
    """Return whether they pass."""
    variables = {"MUTANT": str(mutant_index), "CKMEANS_SIMD": "baseline", "PYTHONPATH": str(BUILD_DIRECTORY / "site")}
    command = [sys.executable, "-P", "-m", "pytest", "-x", "--tb=no", "--hypothesis-profile=unshrunk", *TESTS]
    status = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True).returncode
    if status not in (0, 1, -signal.SIGSEGV):  # a NaN score can make a mutant read out of bounds
        sys.exit(f"pytest exited with status {status} on mutant {mutant_index}.")
    return status == 0


def main() -> int:
    if is_build_outdated():
        build_mutants()
    if not run_tests(-1):
        sys.exit("The tests fail without a mutant.")
    exit_status = 0
    for index, name in enumerate(NAMES):
        if not any(word in name for word in sys.argv[1:] or [""]):
            continue
        if not run_tests(index):
            print(f"{name}: killed", flush=True)
        elif name in MAY_SURVIVE:
            print(f"{name}: survived, which is allowed", flush=True)
        else:
            print(f"{name}: SURVIVED", flush=True)
            exit_status = 1
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
