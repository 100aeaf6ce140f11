"""Seeded results never change, and CKMEANS_SIMD selects the kernel."""

import json
import os
import subprocess
import sys

import pytest

import known_answers
from ckmeans._core import list_kernels

EXPECTED_ANSWERS = json.loads(known_answers.ANSWERS_PATH.read_text())


@pytest.mark.parametrize("name", known_answers.CASES)
def test_known_answer(name, kernel):
    assert known_answers.compute_answer(name) == EXPECTED_ANSWERS[name]


def import_with_simd_limit(simd_limit):
    code = "import ckmeans; print(ckmeans.simd(), ckmeans._core.kernel.Centers.__module__)"
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"CKMEANS_SIMD": simd_limit}, capture_output=True, text=True
    )


@pytest.mark.parametrize(("simd_limit", "index"), [("baseline", 0), (" AVX2", 1), ("avx512", 2), ("", 2)])
def test_ckmeans_simd_limits_the_kernel(simd_limit, index):
    name = list_kernels()[: index + 1][-1]
    assert import_with_simd_limit(simd_limit).stdout.split() == [name, f"ckmeans._core.targets.{name}"]


def test_unknown_ckmeans_simd_value_raises():
    assert "CKMEANS_SIMD is 'sse9'. Set it to one of baseline, avx2, avx512" in import_with_simd_limit("sse9").stderr
