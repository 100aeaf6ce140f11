"""Forked processes, joblib workers and threads get identical results, with no deadlock or oversubscription."""

import _thread
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import joblib
import numpy as np
import pytest

from ckmeans import KMeans, minkowski
from ckmeans.utils import threads
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.processes import (
    read_process_status,
    requires_linux,
    requires_posix,
    run_in_subprocess,
    wait_for_thread_count,
)
from helpers.public_calls import make_variant_inputs

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning", "ignore:.*fork:DeprecationWarning")

ROWS = adversarial_data.make_rows("blobs", 12_000, 12)
VARIANTS = ["default", "p=1", "cosine", "mixed"]


def fit_variant(variant):
    X, parameters = make_variant_inputs(variant, ROWS)
    return KMeans(10, tol=1, n_threads=3, **parameters).fit(X)


@pytest.fixture(scope="module")
def expected_models():
    return list(map(fit_variant, VARIANTS))


@contextmanager
def repeat_in_background(function):
    """Call `function` in a loop on another thread until the context exits."""
    stop_event = threading.Event()

    def repeat():
        while not stop_event.is_set():
            function()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


@requires_posix
def test_workers_forked_during_a_fit(expected_models):
    with repeat_in_background(lambda: fit_variant("default")), multiprocessing.get_context("fork").Pool(3) as pool:
        actual = pool.map_async(fit_variant, VARIANTS, chunksize=1).get(timeout=120)
    for pair in zip(actual, expected_models, strict=True):
        assert_same_fit(*pair)


@requires_posix
def test_steps_continue_in_parent_and_child_after_fork():
    steps = KMeans(10, n_threads=3, max_iter=5).steps(ROWS)
    next(steps)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send([step.inertia for step in steps]), daemon=True)
    child.start()
    assert receiver.poll(120)
    assert receiver.recv() == [step.inertia for step in steps]
    child.join()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers(backend, expected_models):
    with joblib.Parallel(2, backend=backend, timeout=120) as parallel:
        jobs = [
            (KMeans(**model.get_params()), make_variant_inputs(variant, ROWS)[0])
            for model, variant in zip(expected_models, VARIANTS, strict=True)
        ]
        for pair in zip(parallel(joblib.delayed(model.fit)(X) for model, X in jobs), expected_models, strict=True):
            assert_same_fit(*pair)
        if backend == "loky":
            assert parallel([joblib.delayed(threads.get_cpu_count)()])[0] <= max(1, os.cpu_count() // 2)
            joblib.externals.loky.get_reusable_executor().shutdown()


def check_no_oversubscription():
    """With four CPUs a fit starts three worker threads, but none while another call occupies all four."""
    threads.get_cpu_count = lambda: 4
    X = adversarial_data.make_rows("uniform", 30_000, 16)
    idle_thread_count = read_process_status("Threads")

    def count_started_threads():
        counts = []
        initial_count = read_process_status("Threads")

        def sample_thread_count():
            counts.append(read_process_status("Threads") - 1)  # excludes the sampling thread
            time.sleep(0.0005)

        with repeat_in_background(sample_thread_count):
            KMeans(60, tol=0.01).fit(X)
        return max(counts) - initial_count

    def count_threads_during_long_call():
        try:
            while read_process_status("Threads") < idle_thread_count + 1 + 3:
                time.sleep(0.01)
            return count_started_threads()
        finally:
            _thread.interrupt_main()

    assert count_started_threads() == 3
    assert wait_for_thread_count(idle_thread_count)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = KMeans.from_centers(adversarial_data.make_rows("uniform", 500, 16), p=2.7)
    with ThreadPoolExecutor(1) as pool, suppress(KeyboardInterrupt):
        future = pool.submit(count_threads_during_long_call)
        model.predict(np.broadcast_to(X[0], (50_000_000, 16)))
    assert future.result() == 0


@requires_linux
def test_concurrent_calls_avoid_oversubscription():
    run_in_subprocess(check_no_oversubscription)


@pytest.mark.parametrize("variant", VARIANTS)
def test_concurrent_predictions_on_one_model(variant, expected_models):
    X, _ = make_variant_inputs(variant, ROWS)
    fitted = expected_models[VARIANTS.index(variant)]
    model = pickle.loads(pickle.dumps(fitted))  # the copy has empty caches
    distances = fitted.transform(X)

    def check_predictions(index):
        rows = slice(index, index + [1, 7, 300, 6000][index % 4])
        assert_same_bits(model.predict(X[rows]), fitted.labels_[rows])
        assert_same_bits(model.transform(X[rows]), distances[rows])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check_predictions, range(40)))


@pytest.mark.parametrize("variant", VARIANTS)
def test_assigned_centers_apply_immediately_during_concurrent_predictions(variant, expected_models):
    X, _ = make_variant_inputs(variant, ROWS)
    model = pickle.loads(pickle.dumps(expected_models[VARIANTS.index(variant)]))
    X = X[:200]
    centers = model.cluster_centers_.copy()
    labels = model.labels_[:200]

    def predict():
        assert model.predict(X).tolist() in (labels.tolist(), (9 - labels).tolist())

    with repeat_in_background(predict):
        for _ in range(4):
            model.cluster_centers_ = centers[::-1]
            assert_same_bits(model.predict(X), 9 - labels)
            model.cluster_centers_ = centers
            assert_same_bits(model.predict(X), labels)


def test_concurrent_writes_to_the_input_do_not_crash():
    """The results are unspecified, but a fit must raise ValueError or return labels in range."""
    X = ROWS[:4000].copy()
    rng = adversarial_data.PortableRandom(0)

    def overwrite():
        X[rng.integers(len(X), 50)] = rng.choice(1e90, -3.0, 1e-200, 0.5)

    with repeat_in_background(overwrite):
        for p in 1, 2, 2:
            with suppress(ValueError):  # two passes may disagree on how many rows are distinct
                assert set(np.unique(KMeans(20, p=p, max_iter=3).fit_predict(X))) <= set(range(20))
        assert minkowski(X, X[:9]).shape == (4000, 9)
