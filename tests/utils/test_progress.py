"""The progress bar that verbose=True prints."""

import os
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans, sweep
from ckmeans.datasets.base import Dataset
from ckmeans.utils import progress
from helpers.assertions import assert_same_fit
from helpers.blobs import make_blobs, make_mixed_blobs
from helpers.sparse_data import make_documents

X = np.random.default_rng(0).standard_normal((400, 2))


@pytest.fixture
def read_updates(monkeypatch, capsys):
    """Disable throttling, and return a function that lists the progress bar updates printed so far."""
    monkeypatch.setattr(progress, "MIN_UPDATE_SECONDS", 0)
    monkeypatch.setattr(progress, "THROTTLE_FACTOR", 0)

    def read_stderr():
        out, err = capsys.readouterr()
        assert out == ""
        return [update.strip() for update in re.split("[\r\n]", err) if update.strip()]

    return read_stderr


@pytest.mark.parametrize("X", [X, make_documents(400, 50)], ids=["dense", "sparse"])
def test_each_iteration_reports_loss_and_reassigned_rows(read_updates, X):
    KMeans(4, verbose=True).fit(X)
    actual = re.findall(r"iteration (\d+) .* loss (\S+), (\d+) moved", "\n".join(read_updates()))
    assert actual == [(str(step.iteration), f"{step.inertia:.6g}", str(step.moved)) for step in KMeans(4).steps(X)]


def test_seeding_restarts_and_refinement_are_reported(read_updates):
    model = KMeans(4, init="k-means++", n_init=2, refine=True, verbose=1).fit(X)
    text = "\n".join(read_updates())
    phases = ["run 1/2, seeding 2/4", "run 1/2, iteration 0", "run 2/2, seeding 4/4", "refining", "done in"]
    assert re.search(".*".join(phases), text, re.DOTALL)
    assert text.endswith(f"loss {model.inertia_:.6g}")


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_search_and_momentum_are_reported(read_updates, convert):
    KMeans(12, verbose=True).fit(convert(np.random.default_rng(0).random((20_000, 4))))
    assert re.search("searching.*pass 1 over all rows.*iteration 0.*done in", "\n".join(read_updates()), re.DOTALL)


@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_progress_is_monotonic(read_updates, init):
    KMeans(5, init=init, n_init=3, verbose=True).fit(X)
    bars = [update.split("|")[1] for update in read_updates()]
    unfilled_fractions = [bar.count(" ") / len(bar) for bar in bars]
    assert (unfilled_fractions[0], unfilled_fractions[-1]) == (1, 0)
    assert len(set(unfilled_fractions)) > 5
    assert np.diff(unfilled_fractions).max() < 0.05  # the bar's width depends on the adjacent text


def test_mixed_table_reports_both_stages(read_updates):
    KMeans(3, verbose=True).fit(make_mixed_blobs(3)[0])
    assert re.search(r"^iteration.*^stage 2, searching", "\n".join(read_updates()), re.DOTALL | re.M)


def test_sweep_reports_each_k(read_updates):
    sweep(make_blobs(3)[0], [2, 3], verbose=True)
    assert {update[:9] for update in read_updates() if "done" in update} == {"k=2, done", "k=3, done"}


@pytest.mark.parametrize("data", [X, make_mixed_blobs(3)[0]], ids=["numeric", "mixed"])
def test_verbose_changes_no_result_and_leaks_no_thread(read_updates, data):
    threads = set(threading.enumerate())
    verbose_model, silent_model = (
        KMeans(6, n_init=2, refine=True, verbose=verbose).fit(data) for verbose in (True, False)
    )
    assert_same_fit(verbose_model, silent_model)
    assert set(threading.enumerate()) <= threads


def test_failed_fit_ends_the_output_with_a_newline(capsys):
    with pytest.raises(ValueError, match="NaN"):
        KMeans(2, verbose=True).fit([[0], [1], [np.nan]])
    assert capsys.readouterr().err.endswith("\n")


def test_silent_fit_computes_the_loss_once(monkeypatch, capsys):
    original_losses = Dataset.compute_cluster_losses
    calls = []

    def record_call(*arguments):
        calls.append(1)
        return original_losses(*arguments)

    monkeypatch.setattr(Dataset, "compute_cluster_losses", record_call)
    assert KMeans(4, init="k-means++").fit(X).n_iter_ > len(calls) == 1
    assert capsys.readouterr() == ("", "")


def test_silent_fit_does_not_import_tqdm():
    code = "import sys, ckmeans; ckmeans.KMeans(1).fit([[0]]); sys.exit('tqdm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_terminal_output_is_one_line_within_the_terminal_width(encoding):
    termios = pytest.importorskip("termios")
    controller_fd, terminal_fd = os.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 60))
    code = "import ckmeans; ckmeans.KMeans(3, verbose=True).fit([[i] for i in range(50)])"
    subprocess.run([sys.executable, "-c", code], stderr=terminal_fd, env=os.environ | {"PYTHONIOENCODING": encoding})
    text = os.read(controller_fd, 4096).decode(encoding)
    os.close(controller_fd)
    os.close(terminal_fd)
    assert text.count("\n") == 1
    assert "done in" in text
    assert 50 < max(map(len, text.split("\r"))) <= 60
