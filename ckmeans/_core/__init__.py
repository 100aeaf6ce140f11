"""Internal: the compiled core, and the one dispatch point for its builds.

`kernel` is a namespace that holds the names of the selected build. At import that is the fastest build that this
processor supports and CKMEANS_SIMD allows.
"""

import copyreg
import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .instruction_sets import INSTRUCTION_SETS
from .platform.cpu_features import detect_cpu_features
from .platform.thread_pool import ThreadPool

__all__ = ["ThreadPool", "kernel", "list_kernels", "select_kernel", "simd"]

if TYPE_CHECKING:
    from .targets import baseline as kernel
else:
    kernel = ModuleType(f"{__name__}.kernel")
_selected_name: str


def select_kernel(name: str) -> None:
    """Point `kernel` at the build `name`, for all modules. Objects of one build cannot be passed to another."""
    global _selected_name
    build = import_module(f".targets.{name}", __name__)
    vars(kernel).update({key: value for key, value in vars(build).items() if not key.startswith("_")})
    for picklable_class in build.Centers, build.SparseCenters, build.SumLayout:
        copyreg.pickle(picklable_class, _reduce_kernel_object)
    _selected_name = name


def _reduce_kernel_object(instance: Any) -> tuple[Any, ...]:
    """Pickle the class by its name in `kernel`, because the reading process may have selected another build."""
    kernel_class, arguments = instance.__reduce__()
    return _create_kernel_object, (kernel_class.__name__, *arguments)


def _create_kernel_object(class_name: str, *arguments: Any) -> Any:
    return getattr(kernel, class_name)(*arguments)


def list_kernels() -> list[str]:
    """Return the builds that exist, that the processor supports and that CKMEANS_SIMD allows, slowest first."""
    names = list(INSTRUCTION_SETS)
    cap = os.environ.get("CKMEANS_SIMD", "").strip().lower() or names[-1]
    if cap not in names:
        raise ValueError(f"CKMEANS_SIMD is {cap!r}. Set it to one of {', '.join(names)}, or unset it.")
    cpu_features = detect_cpu_features()
    allowed = [name for name in names[: names.index(cap) + 1] if cpu_features.issuperset(INSTRUCTION_SETS[name])]
    built = [name for name in allowed if find_spec(f".targets.{name}", __name__)]
    if not built:
        raise ImportError(f"None of the kernels {allowed} is compiled. Reinstall ckmeans without CKMEANS_KERNELS.")
    return built


select_kernel(list_kernels()[-1])


def simd() -> str:
    """Return the name of the kernel in use. Every kernel gives the same results.

    Returns
    -------
    {"baseline", "avx2", "avx512"}
        The fastest that the processor supports, capped by the environment variable ``CKMEANS_SIMD`` at import.
    """
    return _selected_name
