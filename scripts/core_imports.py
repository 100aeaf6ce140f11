"""Writes the import block of each .pxd and .pxi file of the core, from the names that the file uses.

    python scripts/core_imports.py [--check]     with --check it changes nothing, and fails if a block is outdated

All .pxi files share one namespace, so the compiler would accept a missing cimport or a use of a later part.
"""

import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE = ROOT / "ckmeans/_core"
LINE_LENGTH = 120
CYTHON_LIBRARY = {
    "cpython.buffer": "PyBUF_STRIDES PyBuffer_Release PyObject_GetBuffer",
    "cpython.exc": "PyErr_CheckSignals",
    "libc.math": "INFINITY NAN ceil fabs frexp isnan ldexp nextafter pow sqrt",
    "libc.stdint": "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t",
    "libc.stdlib": "qsort",
    "libc.string": "memcmp memcpy memmove memset",
}
OTHER_IMPORTS = {"IntEnum": "from enum import IntEnum", "np": "import numpy as np", "cython": "cimport cython"}
# A file is its leading comment, the import block, and its body.
FILE_PARTS = re.compile(r"((?:#.*\n)+)\n(?:(?:(?:from |c?import |# Uses |#     |    ).*\n|\)\n)+\n+(?=\S))?((?s:.*))")


def strip_comments(body: str) -> str:
    return re.sub(r'(?s:""".*?""")|"[^"\n]*"|#.*', "", body)


def find_definitions(body: str) -> set[str]:
    """The module-level names, including the members of enums and of extern blocks."""
    names = set()
    lists_members = False
    for line in strip_comments(body).splitlines():
        if line[:1].strip():
            lists_members = bool(re.match(r"cp?def (enum|extern)", line))
        elif not lists_members:
            continue
        line = re.sub(r"inline \(.*?\)|\[.*?\]", " ", line)
        if re.match(r"\s*(cdef extern|(cdef )?enum:|pass|@)| {8}\w+ \w", line):
            continue
        names.update(re.findall(r"^[^(=:]*?(\w+)\s*(?:[(=:]|$)", line))
    return names


def format_import(module: str, names: list[str]) -> str:
    line = f"from {module} cimport {', '.join(names)}"
    if len(line) <= LINE_LENGTH:
        return line
    wrapped = textwrap.fill(", ".join(names) + ",", LINE_LENGTH, initial_indent="    ", subsequent_indent="    ")
    return f"from {module} cimport (\n{wrapped}\n)"


def format_block(used: set[str], modules: dict[str, str], parts: dict[str, str]) -> str:
    """`modules` and `parts` map a name to the module or the .pxi file that defines it."""
    by_module, by_part = defaultdict(list), defaultdict(list)
    for name in sorted(used):
        if name in modules:
            by_module[modules[name]].append(name)
        elif name in parts:
            by_part[parts[name]].append(name)
    lines = [statement for name, statement in OTHER_IMPORTS.items() if name in used]
    for module in sorted(by_module, key=lambda module: (module.startswith("ckmeans"), module)):
        lines.append(format_import(module, by_module[module]))
    for part, names in sorted(by_part.items()):
        lines.append(textwrap.fill(f"# Uses {part}: {', '.join(names)}", LINE_LENGTH, subsequent_indent="#     "))
    return "\n".join(lines) + "\n\n\n" if lines else ""


def main() -> int:
    included = [CORE / name for name in re.findall(r'include "(.*)"', (CORE / "kernel.pxi").read_text())]
    headers = [path for path in sorted(CORE.rglob("*.pxd")) if path.stem != "__init__"]
    comments, bodies = {}, {}
    for path in headers + included:
        comments[path], bodies[path] = FILE_PARTS.fullmatch(path.read_text()).groups()
    definitions = {path: find_definitions(body) for path, body in bodies.items()}
    modules = {name: module for module, names in CYTHON_LIBRARY.items() for name in names.split()}
    for path in headers:
        modules |= dict.fromkeys(definitions[path], ".".join(path.relative_to(ROOT).with_suffix("").parts))
    parts = {name: path.relative_to(CORE).as_posix() for path in included for name in definitions[path]}

    errors = []
    for path, body in bodies.items():
        code = re.sub(r"\w+\(self[,)]", "(", strip_comments(body))  # a method may have the name of a function
        used = set(re.findall(r"(?<![.\w])[A-Za-z_]\w*", code)) - definitions[path]
        later_parts = included[included.index(path) :] if path in included else included
        errors += [f"{path} uses {name} of {later}" for later in later_parts for name in used & definitions[later]]
        text = f"{comments[path]}\n{format_block(used, modules, parts)}{body}"
        if "--check" not in sys.argv and text != path.read_text():
            path.write_text(text)
        if text != path.read_text():
            errors.append(f"{path} has an outdated import block. Run scripts/core_imports.py.")
    print(*errors, sep="\n", end="\n" if errors else "")
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
