"""Stores entries in an .npz file: one member for each array, and one JSON header for all other entries."""

from __future__ import annotations

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from .atomic_files import open_atomic, retry_while_locked
from .entries import FORMAT_KEY, Entries, check_format_version

HEADER_KEY = "header"
FORMAT_MEMBER = f"{FORMAT_KEY}.npy"
ZIP_SIGNATURE = b"PK\x03\x04"
ZIP_NAME_OFFSET = 30  # of the name of the first member
HINT_BY_SIGNATURE = {
    b"\x80": "It looks like a pickle, which pickle.load opens",
    b"\x1f\x8b": "It is compressed with gzip, so pass gzip.open(path)",
}
NPY_VERSION = (1, 0)  # NumPy writes a later version only for structured types
MAX_NPY_HEADER_BYTES = 256  # those of a model have 118; a long one can exhaust Python's parser
# What zipfile, NumPy and json raise, depending on which byte is corrupt.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def write_archive(entries: Entries, path: Any) -> None:
    members: Entries = {
        name: value for name, value in entries.items() if isinstance(value, np.ndarray) or name == FORMAT_KEY
    }
    # No \u escapes: a JSON parser would combine two escaped surrogates into one character, which is another level.
    header = json.dumps({name: value for name, value in entries.items() if name not in members}, ensure_ascii=False)
    members[HEADER_KEY] = np.array(header.encode(errors="surrogatepass"))
    buffer = io.BytesIO()  # zipfile seeks backward, which a gzip stream or a file in append mode does not support
    np.savez(buffer, **members)
    if hasattr(path, "write"):
        path.write(buffer.getvalue())
    else:
        with open_atomic(os.fsdecode(path)) as file:
            file.write(buffer.getvalue())


def read_archive(path: Any) -> tuple[Entries, str]:
    """Return the entries, and the name of their source for error messages."""
    if hasattr(path, "read"):
        source = "The file"
        return read_entries(io.BytesIO(path.read()), source), source
    source = repr(os.fsdecode(path))
    with retry_while_locked(lambda: open(path, "rb")) as file:
        return read_entries(file if file.seekable() else io.BytesIO(file.read()), source), source


def read_entries(file: IO[bytes], source: str) -> Entries:
    prefix = file.read(ZIP_NAME_OFFSET + len(FORMAT_MEMBER))
    signature, first_name = prefix[: len(ZIP_SIGNATURE)], prefix[ZIP_NAME_OFFSET:]
    has_model_prefix = ZIP_SIGNATURE.startswith(signature) and FORMAT_MEMBER.encode().startswith(first_name)
    size = file.seek(0, os.SEEK_END)
    with translate_archive_errors(source):
        is_zip_file = zipfile.is_zipfile(file)
    if not is_zip_file:
        if has_model_prefix:
            raise ValueError(f"{source} is truncated: it ends after {size:,} bytes. Copy or save the model again.")
        hints = (hint for signature, hint in HINT_BY_SIGNATURE.items() if prefix.startswith(signature))
        hint = next(hints, "It is not an .npz archive")
        raise ValueError(f"{source} is not a ckmeans model. {hint}; ckmeans.load opens files written by KMeans.save.")
    with translate_archive_errors(source):
        archive = zipfile.ZipFile(file)
    if FORMAT_MEMBER not in archive.namelist() and not has_model_prefix:
        raise ValueError(
            f"{source} is not a ckmeans model: the archive has no {FORMAT_KEY} entry. If it holds centers, pass them "
            "to KMeans.from_centers."
        )
    with translate_archive_errors(source):
        check_member_sizes(archive.infolist(), size)
        version = read_member(archive, FORMAT_MEMBER)
    check_format_version(version, source)  # before any other entry, whose encoding a later format may change
    with translate_archive_errors(source):
        entries = {name.removesuffix(".npy"): read_member(archive, name) for name in archive.namelist()}
        header = json.loads(entries.pop(HEADER_KEY).item())
        return header | entries


def check_member_sizes(members: list[zipfile.ZipInfo], archive_size: int) -> None:
    """Ensure that reading all members allocates at most `archive_size` bytes."""
    for member in members:
        if member.compress_type != zipfile.ZIP_STORED or member.compress_size != member.file_size:
            raise ValueError(f"{member.filename} is compressed, but save writes no compressed member")
    if len({member.filename for member in members}) < len(members):
        raise ValueError("two members have the same name")
    declared_size = sum(member.file_size for member in members)
    if declared_size > archive_size:
        raise ValueError(f"its members declare {declared_size:,} bytes, but it has {archive_size:,}")


def read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Return a read-only view of the member's bytes. `np.load` would allocate the declared shape without a check."""
    content = archive.read(name)  # verifies the checksum
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != NPY_VERSION:
        raise ValueError(f"{name} does not have the .npy version {NPY_VERSION}")
    shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(stream, MAX_NPY_HEADER_BYTES)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects")
    data_size = len(content) - stream.tell()
    if math.prod(shape) * dtype.itemsize != data_size:
        raise ValueError(f"{name} declares the shape {shape} and the type {dtype}, but has {data_size:,} bytes")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if is_fortran_order else "C")


@contextmanager
def translate_archive_errors(source: str) -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        raise ValueError(f"{source} is damaged ({error}). Copy or save the model again.") from error
