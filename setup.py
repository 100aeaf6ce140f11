"""Compiles the core. Everything else about the package is in pyproject.toml.

CKMEANS_KERNELS=avx2 builds only the named kernels, for development. CKMEANS_SANITIZE=1 is for scripts/sanitize.
scripts/wheels cross-compiles: CKMEANS_TARGET is a platform tag, and CKMEANS_TARGET_PYTHON the prefix of its Python.
"""

import os
import runpy
import subprocess
import sys
import sysconfig
from glob import glob
from importlib.util import find_spec
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = "ckmeans/_core"
INSTRUCTION_SETS = runpy.run_path(f"{CORE}/instruction_sets.py")["INSTRUCTION_SETS"]
SANITIZE = os.environ.get("CKMEANS_SANITIZE") == "1"
CROSS_TARGET = os.environ.get("CKMEANS_TARGET")
PLATFORM = CROSS_TARGET or sysconfig.get_platform().replace("-", "_")
IS_WINDOWS = PLATFORM.startswith("win")
IS_MACOS = PLATFORM.startswith("macosx")
ZIG_TARGETS = {
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "musllinux_1_2_x86_64": "x86_64-linux-musl",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
}
MUSL_LIBRARY = "libc.musl-x86_64.so.1"

# A typed memoryview is passed by value, as a struct with three arrays of this length. The default is 8.
Options.buffer_max_dims = 4
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": SANITIZE,
    "auto_pickle": False,
}

# These follow the user's CFLAGS, so that nothing there can change a result.
ARITHMETIC_FLAGS = ["-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"]
# CFLAGS also reach the linker, where -Ofast or -ffast-math would add code that flushes subnormals in the whole process.
LINK_FLAGS = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
if SANITIZE:
    OPTIMIZATION_FLAGS = ["-O1", "-g1"]
    SHARED_FLAGS = ["-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
else:
    # Forced inlining lets constant arguments specialize the hot loops.
    OPTIMIZATION_FLAGS = ["-O3", "-g0", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
    SHARED_FLAGS = [] if IS_WINDOWS else ["-pthread"]


def select_kernels() -> list[str]:
    is_x86 = PLATFORM.endswith(("x86_64", "amd64", "universal2"))
    available = [name for name, features in INSTRUCTION_SETS.items() if is_x86 or not features]
    if IS_MACOS:  # before 12.2 it corrupts the mask registers when it delivers a signal
        available = [name for name in available if "avx512f" not in INSTRUCTION_SETS[name]]
    requested = os.environ.get("CKMEANS_KERNELS", "").replace(",", " ").split()
    if not set(requested) <= set(available):
        sys.exit(f"CKMEANS_KERNELS must name kernels among {available}, got {requested}.")
    return requested or available


def get_feature_flags(features: tuple[str, ...]) -> list[str]:
    # On macOS one command may also compile for ARM, which must not see these flags.
    prefix = ["-Xarch_x86_64"] if IS_MACOS and not CROSS_TARGET else []
    return [flag for feature in features for flag in (*prefix, f"-m{feature}")]


def create_extension(path: str, flags: list[str]) -> Extension:
    return Extension(
        f"{CORE}/{path}".replace("/", "."),
        [f"{CORE}/{path}.pyx"],
        include_dirs=[CORE],
        depends=glob(f"{CORE}/*/*.h"),
        extra_compile_args=[
            "-DPy_LIMITED_API=0x030B0000",
            *OPTIMIZATION_FLAGS,
            *ARITHMETIC_FLAGS,
            *SHARED_FLAGS,
            *flags,
        ],
        extra_link_args=LINK_FLAGS + SHARED_FLAGS,
        py_limited_api=True,
    )


def create_extensions() -> list[Extension]:
    modules = [f"{path.parent.name}/{path.stem}" for path in sorted(Path(CORE).glob("*/*.pyx"))]
    return [
        *(create_extension(f"targets/{name}", get_feature_flags(INSTRUCTION_SETS[name])) for name in select_kernels()),
        *(create_extension(module, []) for module in modules if not module.startswith("targets/")),
    ]


class BuildCore(build_ext):
    """Builds with the system's compiler. The C files in build/ are the same for every platform."""

    def build_extensions(self) -> None:
        n_processes = min(os.cpu_count() or 1, len(INSTRUCTION_SETS))
        translated = cythonize(
            self.extensions, build_dir="build", nthreads=n_processes, compiler_directives=CYTHON_DIRECTIVES
        )
        for extension, translated_extension in zip(self.extensions, translated, strict=True):
            extension.sources = translated_extension.sources
        super().build_extensions()


class BuildCoreWithZig(BuildCore):
    """Builds with Zig's Clang, which includes the C library headers and a linker for every target.

    On Windows, MSVC lacks the vector extensions, and GCC spills AVX registers to misaligned stack addresses.
    """

    def run(self) -> None:
        if PLATFORM not in ZIG_TARGETS:
            sys.exit(f"ckmeans cannot be built for {PLATFORM}. On Windows, install a Python for x86-64 (AMD64).")
        if not find_spec("ziglang"):
            sys.exit("This build of ckmeans needs the compiler in the package ziglang: run `pip install ziglang`.")
        super().run()

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + (".pyd" if IS_WINDOWS else ".abi3.so")

    def build_extension(self, extension: Extension) -> None:
        """Compile and link separately, or Zig would build its runtime libraries again for each instruction set."""
        output_path = Path(self.get_ext_fullpath(extension.name))
        object_path = Path(self.build_temp, f"{extension.name}.obj")
        for path in output_path, object_path:
            path.parent.mkdir(parents=True, exist_ok=True)
        python_prefix = Path(os.environ.get("CKMEANS_TARGET_PYTHON", sys.base_prefix))
        python_header = next(python_prefix.glob("include/**/Python.h"))
        compile_flags = [f"-I{python_header.parent}", f"-I{CORE}", "-DNDEBUG", "-fPIC", *extension.extra_compile_args]
        compile_flags += ["-Xclang", "-O3"]  # Zig replaces a plain -O3 with -O2
        link_flags = ["-shared", "-s", *extension.extra_link_args]
        if IS_WINDOWS:
            compile_flags.append("-DMS_WIN64")  # which pyconfig.h defines only for MSVC
            link_flags += [f"{python_prefix}/libs/python3.lib", f"-Wl,--out-implib,{object_path.with_suffix('.lib')}"]
        if IS_MACOS:
            link_flags += ["-Wl,-undefined,dynamic_lookup", f"-Wl,-install_name,@rpath/{output_path.name}"]
        else:  # Apple's ABI requires frame pointers
            compile_flags.append("-fomit-frame-pointer")
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGETS[PLATFORM]]
        subprocess.run([*compiler, *compile_flags, "-c", *extension.sources, "-o", object_path], check=True)
        subprocess.run([*compiler, object_path, *link_flags, "-o", output_path], check=True)
        if PLATFORM.startswith("musllinux"):  # the tag's policy requires Alpine's name for the C library
            subprocess.run(["patchelf", "--replace-needed", "libc.so", MUSL_LIBRARY, output_path], check=True)


if __name__ == "__main__":  # the processes that translate in parallel may import this file
    options = {"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}}
    if CROSS_TARGET:
        options["bdist_wheel"]["plat_name"] = CROSS_TARGET
        options["build"] = {"build_base": f"build/{CROSS_TARGET}"}
    setup(
        ext_modules=create_extensions(),
        cmdclass={"build_ext": BuildCoreWithZig if CROSS_TARGET or IS_WINDOWS else BuildCore},
        options=options,
    )
