"""The types that mypy gives the public interface in a user's program."""

import subprocess
import sys
from pathlib import Path

import pytest

import ckmeans
from ckmeans.utils.annotations import KMeansParams


def test_mypy_reports_exactly_the_marked_errors():
    pytest.importorskip("mypy")
    program = Path(__file__).with_name("typed_usage.py")
    command = [sys.executable, "-m", "mypy", "--warn-unused-ignores", "--follow-imports=silent", str(program)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(ckmeans.__file__).parents[1])
    assert result.returncode == 0, result.stdout + result.stderr


def test_keyword_parameters_match_the_constructor():
    assert list(KMeansParams.__annotations__) == list(ckmeans.KMeans().get_params())[1:]
