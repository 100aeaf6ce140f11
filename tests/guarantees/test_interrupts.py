"""KeyboardInterrupt stops any call, leaks no thread and leaves the model unchanged.

`python -m bench interrupt` measures the latency.
"""

import gc
import itertools
import signal
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

from ckmeans import KMeans, KMeansConstrained, MiniBatchKMeans, MinkovDM, kmeans_plusplus, minkowski, sweep
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.processes import read_process_status, requires_linux, wait_for_thread_count
from helpers.public_calls import FIT_VARIANTS, make_variant_inputs
from helpers.sparse_data import make_documents

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")


@contextmanager
def interrupt_after(cpu_seconds):
    """Raise KeyboardInterrupt after `cpu_seconds` of process CPU time, which is independent of machine load."""
    previous_handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    gc.disable()  # Python ignores an exception that is raised in a finalizer of an earlier test's garbage
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
        gc.enable()


def make_sliding_rows(n, d):
    """Return n distinct rows as overlapping views of one buffer, which needs O(n + d) memory."""
    return np.lib.stride_tricks.sliding_window_view(adversarial_data.PortableRandom(0).uniform(n + d - 1), d)


def make_mixed_table(n):
    return make_variant_inputs("mixed", make_sliding_rows(n, 4))[0]


# Each value builds a call that would run for between many seconds and hours.
LONG_CALLS = {
    "seeding": lambda: partial(kmeans_plusplus, make_sliding_rows(200_000, 8), 100_000),
    "search": lambda: partial(KMeans(20_000).fit, make_sliding_rows(2_000_000, 64)),
    "one column": lambda: partial(sweep, make_sliding_rows(300_000, 1), range(2, 2000)),
    "partial_fit": lambda: partial(MiniBatchKMeans(20_000).partial_fit, make_sliding_rows(300_000, 32)),
    "shortest paths": lambda: partial(
        KMeansConstrained(3000, init=make_sliding_rows(3000, 2) / 4, tol=0).fit, make_sliding_rows(12_000, 2)
    ),
    "refine": lambda: partial(KMeans(2000, refine=True).fit, make_sliding_rows(200_000, 8)),
    "k-means||": lambda: partial(KMeans(100_000, init="k-means||").fit, make_sliding_rows(200_000, 8)),
    "assignment": lambda: partial(KMeans(50_000, init=make_sliding_rows(50_000, 8)).fit, make_sliding_rows(500_000, 8)),
    "steps": lambda: partial(list, KMeans(50_000, p=1).steps(make_sliding_rows(200_000, 8))),
    "mixed": lambda: partial(KMeans(100, n_init=10_000).fit, make_mixed_table(5000)),
    "predict": lambda: partial(
        KMeans.from_centers(make_sliding_rows(50_000, 16)).predict, make_sliding_rows(5_000_000, 16)
    ),
    "k-d tree": lambda: partial(
        KMeans.from_centers(1e7 + make_sliding_rows(200_000, 4), p=2.7).predict, make_sliding_rows(200_000, 4)
    ),
    "score": lambda: partial(
        KMeans.from_centers(make_sliding_rows(1000, 16), p=2.7).score, make_sliding_rows(2_000_000, 16)
    ),
    "transform": lambda: partial(
        KMeans.from_centers(make_sliding_rows(500, 1000), p=2.7).transform, make_sliding_rows(100_000, 1000)
    ),
    "minkowski": lambda: partial(minkowski, make_sliding_rows(5000, 2000), p=2.7),
    "MinkovDM": lambda: partial(
        MinkovDM(2.7).fit(make_mixed_table(8000), np.arange(8000) % 300).pairwise, make_mixed_table(8000)
    ),
    "sweep": lambda: partial(sweep, make_sliding_rows(50_000, 8), range(2, 2000)),
    "sparse search": lambda: partial(KMeans(10_000, refine=True).fit, make_documents(20_000, 500, mean_length=50)),
    "sparse seeding": lambda: partial(kmeans_plusplus, make_documents(60_000, 500), 30_000),
    "sparse predict": lambda: partial(
        KMeans.from_centers(make_documents(50_000, 20)).predict, make_documents(200_000, 20)
    ),
}


@requires_linux
@pytest.mark.parametrize("name", LONG_CALLS)
def test_interrupt_stops_a_long_call_and_leaks_no_thread(name):
    call = LONG_CALLS[name]()
    initial_thread_count = read_process_status("Threads")
    with pytest.raises(KeyboardInterrupt) as exc_info, interrupt_after(0.1):
        call()
    # Threads must exit even though exc_info keeps the call's objects alive.
    assert wait_for_thread_count(initial_thread_count), exc_info


def run_with_interrupt(call_index, function):
    """Run `function`, and raise KeyboardInterrupt in ckmeans call number `call_index`. Return whether it was raised."""
    counter = itertools.count()

    def trace(frame, event, argument):
        if "ckmeans" in frame.f_globals.get("__name__", "") and next(counter) == call_index:
            raise KeyboardInterrupt

    previous_trace = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous_trace)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # raised in generator cleanup
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_interrupted_refit_leaves_the_model_unchanged(variant):
    X, parameters = make_variant_inputs(variant, adversarial_data.make_rows("blobs", 100, 3))
    other_X, _ = make_variant_inputs(variant, adversarial_data.make_rows("uniform", 60, 5))
    model, expected = (KMeans(3, max_iter=2, **parameters).fit(X) for _ in range(2))
    state = dict(vars(model))
    call_index = 0
    while run_with_interrupt(call_index, partial(model.fit, other_X)):
        assert vars(model).keys() == state.keys()
        assert all(vars(model)[name] is value for name, value in state.items())
        if call_index % 8 == 0:
            assert_same_fit(model, expected)
            assert_same_bits(model.predict(X), expected.labels_)
        call_index += 1 + call_index // 12
    assert call_index > 50
