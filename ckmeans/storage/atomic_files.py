"""Replaces a file atomically, so that a reader sees either the old content or the new."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeVar

Result = TypeVar("Result")

# Windows denies the replacement of a file that a reader or a virus scanner has open, and the opening of a file that is
# being replaced.
LOCK_TIMEOUT_SECONDS = 2 if sys.platform == "win32" else 0
RETRY_INTERVAL_SECONDS = 0.005


def retry_while_locked(operation: Callable[[], Result]) -> Result:
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation()
        time.sleep(RETRY_INTERVAL_SECONDS)
    return operation()


@contextmanager
def open_atomic(path: str) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path`, with the same permissions, once it is complete and synced."""
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        # A device or a pipe must not be replaced. For a directory, `open` raises the error.
        with open(path, "wb") as file:
            yield file
        return
    target_path = os.path.realpath(path)
    temp_path = os.path.join(os.path.dirname(target_path), f".ckmeans-{os.urandom(8).hex()}.tmp")
    try:
        with open(temp_path, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target_path, temp_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        retry_while_locked(lambda: os.replace(temp_path, target_path))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None  # report the user's path, not `temp_path`
    finally:
        with suppress(OSError):
            os.chmod(temp_path, stat.S_IWRITE)  # Windows does not remove a read-only file
        with suppress(OSError):
            os.remove(temp_path)
