"""Checks a wheel without running it, and fails with a list of the problems.

python scripts/audit_wheel.py WHEEL
"""

import hashlib
import json
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pefile
from elftools.elf.elffile import ELFFile
from macholib import mach_o
from macholib.MachO import MachO

CORE = Path(__file__).resolve().parents[1] / "ckmeans/_core"
SOURCE_SUFFIXES = {".c", ".h", ".pyx", ".pxd", ".pxi", ".lib", ".pdb"}
# Windows 10 and later include the Universal C Runtime.
WINDOWS_LIBRARIES = re.compile(r"(python3|kernel32|api-ms-win-crt-[a-z]+-l1-1-0)\.dll", re.IGNORECASE)
LINUX_LIBRARIES = {"manylinux": {"libc.so.6", "libm.so.6", "libpthread.so.0"}, "musllinux": {"libc.musl-x86_64.so.1"}}
CODE_DIRECTORY_MAGIC = 0xFADE0C02
SHA256_HASH_TYPE = 2


def get_expected_kernels(platform: str) -> set[str]:
    if platform.endswith(("aarch64", "arm64")):
        return {"baseline"}
    return {"baseline", "avx2"} if platform.startswith("macosx") else {"baseline", "avx2", "avx512"}


def find_content_problems(paths: list[Path], modules: list[Path], platform: str) -> Iterator[str]:
    expected_names = get_expected_kernels(platform)
    expected_names |= {path.stem for path in CORE.glob("*/*.pyx") if path.parent.name != "targets"}
    suffix = ".pyd" if platform.startswith("win") else ".abi3.so"
    if differences := {name + suffix for name in expected_names} ^ {module.name for module in modules}:
        yield f"missing or unexpected modules: {sorted(differences)}"
    yield from (f"{path.name} is a source or build file" for path in paths if path.suffix in SOURCE_SUFFIXES)


def find_elf_problems(module: Path, platform: str) -> Iterator[str]:
    with module.open("rb") as file:
        elf = ELFFile(file)
        if not platform.endswith(elf["e_machine"].removeprefix("EM_").lower()):
            yield f"is for {elf['e_machine']}"
        for tag in elf.get_section_by_name(".dynamic").iter_tags():
            if tag["d_tag"] in ("DT_RPATH", "DT_RUNPATH"):
                yield "has a library search path"
            if tag["d_tag"] == "DT_NEEDED" and tag.needed not in LINUX_LIBRARIES[platform.split("_")[0]]:
                yield f"needs {tag.needed}"


def find_pe_problems(module: Path, platform: str) -> Iterator[str]:
    image = pefile.PE(data=module.read_bytes())
    if pefile.MACHINE_TYPE[image.FILE_HEADER.Machine] != "IMAGE_FILE_MACHINE_AMD64":
        yield f"is not for {platform}"
    libraries = [entry.dll.decode() for entry in image.DIRECTORY_ENTRY_IMPORT]
    yield from (f"needs {library}" for library in libraries if not WINDOWS_LIBRARIES.fullmatch(library))


def is_signature_valid(content: bytes, signature_offset: int) -> bool:
    """Whether the code directory holds the SHA-256 of every page before the signature, as the kernel requires."""
    signature = content[signature_offset:]
    (directory_offset,) = struct.unpack_from(">I", signature, 16)  # of the first blob
    directory = signature[directory_offset:]
    magic, hash_offset, code_size, hash_type, page_bits = struct.unpack_from(">I12xI12xIxBxB", directory)
    code, page_size = content[:code_size], 1 << page_bits
    hashes = b"".join(hashlib.sha256(code[i : i + page_size]).digest() for i in range(0, code_size, page_size))
    has_expected_header = (magic, hash_type, code_size) == (CODE_DIRECTORY_MAGIC, SHA256_HASH_TYPE, signature_offset)
    return has_expected_header and directory.startswith(hashes, hash_offset)


def find_mach_o_problems(module: Path, platform: str) -> Iterator[str]:
    _, major, minor, architecture = platform.split("_", 3)
    (image,) = MachO(module).headers
    commands = {header.cmd: command for header, command, _ in image.commands}
    if mach_o.CPU_TYPE_NAMES[image.header.cputype].lower() != architecture:
        yield f"is not for {architecture}"
    if (min_version := commands[mach_o.LC_BUILD_VERSION].minos) != int(major) << 16 | int(minor) << 8:
        yield f"needs macOS {min_version >> 16}.{min_version >> 8 & 255}"
    yield from (f"needs {name}" for _, _, name in image.walkRelocatables() if name != "/usr/lib/libSystem.B.dylib")
    signature = commands.get(mach_o.LC_CODE_SIGNATURE)
    if architecture == "arm64" and not (signature and is_signature_valid(module.read_bytes(), signature.dataoff)):
        yield "has no valid signature, which macOS requires on ARM"


def find_policy_problems(wheel: Path, platform: str) -> Iterator[str]:
    if subprocess.run([sys.executable, "-m", "abi3audit", "--strict", wheel]).returncode:
        yield "abi3audit failed"
    if "linux" in platform:
        report = json.loads(subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel]))
        if report["overall_tag"] != platform:
            yield f"auditwheel finds it consistent with {report['overall_tag']}"


def find_problems(wheel: Path) -> Iterator[str]:
    platform = wheel.stem.split("-")[-1]
    find_module_problems = {"macosx": find_mach_o_problems, "win": find_pe_problems}.get(
        platform.split("_")[0], find_elf_problems
    )
    with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory)
        paths = sorted(Path(directory).rglob("*"))
        modules = [path for path in paths if path.suffix in (".so", ".pyd")]
        yield from find_content_problems(paths, modules, platform)
        for module in modules:
            yield from (f"{module.name} {problem}" for problem in find_module_problems(module, platform))
    yield from find_policy_problems(wheel, platform)


if __name__ == "__main__":
    sys.exit("\n".join(find_problems(Path(sys.argv[1]))) or None)
