"""Compare ckmeans with baseline libraries. Prints Markdown; the exit status is 1 if a target is missed."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path
from types import ModuleType

from bench import processes, quality, resources, speed

SUITE_GROUPS = (speed, quality, resources)


def import_suites(group: ModuleType) -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(group.__path__)]
    return {name: importlib.import_module(f"{group.__name__}.{name}") for name in names}


def format_suite_list() -> str:
    lines = []
    for group in SUITE_GROUPS:
        lines.append(f"\n{group.__name__.removeprefix('bench.')} suites:")
        lines += [f"  {name:16} {suite.__doc__}" for name, suite in import_suites(group).items()]
    return "\n".join(lines)


def create_parser(suites: dict[str, ModuleType]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=format_suite_list(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", default=["lloyd"], metavar="suite", help="names, or all (default: lloyd)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="cases to run; `fashion` selects every `fashion/...`")
    parser.add_argument("--skip", nargs="+", default=[], metavar="LIBRARY", help="libraries to exclude")
    parser.add_argument(
        "--simd", choices=["avx2", "baseline"], help="limit ckmeans to this kernel, and other libraries to AVX2"
    )
    parser.add_argument("--reuse-baselines", action="store_true", help="for tuning: reuse the saved baseline results")
    parser.add_argument(
        "--out", dest="output_directory", type=Path, default=Path(__file__).parent / "results", help="for the results"
    )
    for suite in suites.values():
        if hasattr(suite, "add_options"):
            suite.add_options(parser)
    return parser


def try_run_suite(suite: ModuleType, options: argparse.Namespace) -> bool:
    try:
        return suite.run_suite(options)
    except Exception:  # an exception in one suite must not abort the remaining suites
        traceback.print_exc()
        return False


def main() -> int:
    suites = {name: suite for group in SUITE_GROUPS for name, suite in import_suites(group).items()}
    parser = create_parser(suites)
    options = parser.parse_args()
    all_names = [*sorted(suites.keys() - {"chart"}), "chart"]  # chart reads the results of the other suites
    selected_names = all_names if options.suites == ["all"] else options.suites
    if unknown_names := set(selected_names) - set(all_names):
        parser.error(f"unknown suite {', '.join(sorted(unknown_names))}; choose from {', '.join(all_names)}")

    options.output_directory /= options.simd or "native"
    processes.prepare_environment(options.simd)
    failed_names = [name for name in selected_names if not try_run_suite(suites[name], options)]
    if failed_names:
        print(f"\nSuites that missed a target or failed: {', '.join(failed_names)}")
    return 1 if failed_names else 0


if __name__ == "__main__":
    sys.exit(main())
