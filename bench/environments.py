"""Virtual environments for the baselines that cannot be installed beside ckmeans."""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

import numpy as np

from bench import data


def create_environment(name: str, *requirements: str) -> Path:
    """Install `requirements` in the cached environment `name`, and return its interpreter."""
    directory = data.CACHE_DIRECTORY / name
    python = directory / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not directory.exists():
        venv.create(directory, with_pip=True)
    subprocess.run([python, "-I", "-m", "pip", "install", "-qq", *requirements], check=True)
    return python


def run_script(python: Path, script: Path, X: np.ndarray, *arguments: int) -> Any:
    """Pass `script` the path of a file with X, and parse its JSON output. With -I it cannot import this checkout."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "X.npy")
        np.save(path, X)
        return json.loads(subprocess.check_output([python, "-I", script, path, *map(str, arguments)]))
