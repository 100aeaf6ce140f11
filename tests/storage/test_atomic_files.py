"""Saving over a file that Windows has locked. The lock is simulated, so these tests run everywhere."""

import errno
import os

import pytest

import ckmeans
from ckmeans.storage import atomic_files

MODEL = ckmeans.KMeans.from_centers([[0.0], [1.0]])


def deny_replacement(monkeypatch, n_denials):
    original_replace = os.replace
    denials = iter(range(n_denials))

    def replace(source, destination):
        if next(denials, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        original_replace(source, destination)

    monkeypatch.setattr(os, "replace", replace)


def test_save_waits_until_the_file_is_unlocked(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_files, "LOCK_TIMEOUT_SECONDS", 60)
    deny_replacement(monkeypatch, 3)
    MODEL.save(tmp_path / "model")
    assert ckmeans.load(tmp_path / "model").cluster_centers_.tolist() == [[0], [1]]


def test_save_raises_after_the_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_files, "LOCK_TIMEOUT_SECONDS", 0.02)
    deny_replacement(monkeypatch, 1000)
    (tmp_path / "model").write_text("old")
    with pytest.raises(PermissionError, match="model"):
        MODEL.save(tmp_path / "model")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}
