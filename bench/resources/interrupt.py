"""The maximum latency of Ctrl-C at any point of a large call, against the documented limit of 0.2 s."""

import signal
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

import ckmeans
from bench.report import Report, is_selected
from bench.synthetic import make_hashed_documents

MAX_LATENCY_SECONDS = 0.2
TIMEOUT_SECONDS = 6
SIGNAL_INTERVAL_SECONDS = 0.005
METHOD = (
    f"{__doc__} A timer sends a signal every {SIGNAL_INTERVAL_SECONDS * 1000:g} ms, and the latency is the longest "
    "interval between two calls of its handler, in CPU time of the calling thread. A call is interrupted after "
    f"{TIMEOUT_SECONDS} s, and its stack unwinding is included."
)


def make_rows(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).random((n, d), np.float32)


def make_frame(n: int, dtype: str) -> pd.DataFrame:
    codes = np.random.default_rng(0).integers(1000, size=n)
    text = pd.Series(pd.Categorical.from_codes(codes, [f"level {code}" for code in range(1000)])).astype(dtype)
    return pd.DataFrame({"x": codes + make_rows(n, 1)[:, 0], "text": text})


def prepare_fit(X: object, k: int, weights: np.ndarray | None = None, **params: object) -> Callable:
    return partial(ckmeans.KMeans(k, max_iter=2, n_init=1, **params).fit, X, sample_weight=weights)


def prepare_constrained_fit(X: object, k: int, weights: np.ndarray | None = None) -> Callable:
    return partial(ckmeans.KMeansConstrained(k, init="random", max_iter=2, n_init=1).fit, X, sample_weight=weights)


def prepare_inference(method: str, n: int, d: int, k: int, p: float = 2) -> Callable:
    return partial(getattr(ckmeans.KMeans.from_centers(make_rows(k, d), p=p), method), make_rows(n, d))


def prepare_sparse_inference(method: str, n: int, k: int) -> Callable:
    X = make_hashed_documents(n, 2**20, 50, 100_000)
    return partial(getattr(ckmeans.KMeans.from_centers(X[:k]), method), X)


CASES: dict[str, Callable[[], Callable]] = {
    "fit/long": lambda: prepare_fit(make_rows(50_000_000, 2), 4),
    "fit/weighted": lambda: prepare_fit(make_rows(50_000_000, 1), 4, np.ones(50_000_000)),
    "fit/wide": lambda: prepare_fit(make_rows(200, 1_000_000), 20),
    "fit/large-k": lambda: prepare_fit(make_rows(1_000_000, 32), 100_000),
    "k-means++/long": lambda: prepare_fit(make_rows(50_000_000, 2), 4, init="k-means++"),
    "k-means++/weighted": lambda: prepare_fit(make_rows(50_000_000, 1), 4, np.ones(50_000_000), init="k-means++"),
    "k-means++/wide": lambda: prepare_fit(make_rows(200, 1_000_000), 20, init="k-means++"),
    "k-means++/large-k": lambda: prepare_fit(make_rows(1_000_000, 32), 100_000, init="k-means++"),
    "fit/many-clusters": lambda: prepare_fit(make_rows(400_000, 32), 200_000, init=make_rows(200_000, 32)),
    "fit/large-model": lambda: prepare_fit(make_rows(20_000, 2000), 10_000, init="random"),
    "fit/empty-clusters": lambda: prepare_fit(make_rows(200_000, 8), 50_000, init=np.zeros((50_000, 8))),
    "fit/k-means||": lambda: prepare_fit(make_rows(500_000, 8), 20_000, init="k-means||"),
    "fit/p=1": lambda: prepare_fit(make_rows(30_000_000, 1), 2, p=1),
    "fit/p=2.7": lambda: prepare_fit(make_rows(20_000_000, 1), 2, p=2.7),
    "fit/refine": lambda: prepare_fit(make_rows(5_000_000, 8), 50, refine=True),
    "fit/scaled": lambda: prepare_fit(make_rows(20_000_000, 4), 4, scale=True),
    "fit/categorical": lambda: prepare_fit(make_frame(20_000_000, "category"), 4),
    "fit/text": lambda: prepare_fit(make_frame(10_000_000, "object"), 4),
    "partial_fit/long": lambda: partial(ckmeans.MiniBatchKMeans(100).partial_fit, make_rows(20_000_000, 4)),
    "partial_fit/frame": lambda: partial(ckmeans.MiniBatchKMeans(20).partial_fit, make_frame(10_000_000, "object")),
    "constrained/long": lambda: prepare_constrained_fit(make_rows(10_000_000, 2), 4),
    "constrained/weighted": lambda: prepare_constrained_fit(make_rows(40_000, 2), 4000, 1 + make_rows(40_000, 1)[:, 0]),
    "sparse/long": lambda: prepare_fit(make_hashed_documents(10_000_000, 2**20, 3, 1000), 10),
    "sparse/large-k": lambda: prepare_fit(make_hashed_documents(200_000, 2**20, 50, 100_000), 5000),
    "sparse/wide": lambda: prepare_fit(make_hashed_documents(2000, 2**24, 5000, 2**22), 20, init="random"),
    "sparse/scaled": lambda: prepare_fit(make_hashed_documents(200_000, 2**20, 50, 100_000), 10, scale=True),
    "sparse/empty-clusters": lambda: prepare_fit(
        make_hashed_documents(5_000_000, 1000, 3, 1000).sign(), 1000, init=np.zeros((1000, 1000))
    ),
    "sparse/predict": lambda: prepare_sparse_inference("predict", 400_000, 50_000),
    "sparse/transform": lambda: prepare_sparse_inference("transform", 20_000, 5000),
    "predict/many-clusters": lambda: prepare_inference("predict", 100_000, 32, 1_000_000),
    "predict/wide": lambda: prepare_inference("predict", 100, 1_000_000, 50),
    "predict/p=2.7": lambda: prepare_inference("predict", 10_000, 1000, 20_000, 2.7),
    "predict/trees": lambda: partial(
        ckmeans.KMeans.from_centers(1e4 + make_rows(1_000_000, 4), p=2.7).predict, make_rows(200_000, 4)
    ),
    "transform": lambda: prepare_inference("transform", 10_000, 1000, 10_000),
    "minkowski/wide": lambda: partial(ckmeans.minkowski, make_rows(200, 1_000_000), p=2.7),
    "minkowski/long": lambda: partial(ckmeans.minkowski, make_rows(15_000, 3), p=2.7),
    "MinkovDM": lambda: partial(
        ckmeans.MinkovDM().fit(make_frame(10_000, "category"), np.arange(10_000) % 500).pairwise,
        make_frame(10_000, "category"),
    ),
    "sweep": lambda: partial(ckmeans.sweep, make_rows(100_000, 20), [2, 3], sample_size=20_000, max_iter=2),
}


def measure_max_latency(call: Callable) -> tuple[float, str]:
    """Return the longest interval between signal checks in seconds, and the function in which it ended."""
    start_time = time.thread_time()
    last_check_time = start_time
    longest_interval = (0.0, "")
    is_interrupted = False

    def record_interval(function_name: str) -> None:
        nonlocal last_check_time, longest_interval
        now = time.thread_time()
        seconds = now - last_check_time
        last_check_time = now
        longest_interval = max(longest_interval, (seconds, function_name))

    def handle_signal(signal_number: int, frame: object) -> None:
        nonlocal is_interrupted
        record_interval(frame.f_code.co_qualname)
        if not is_interrupted and last_check_time - start_time > TIMEOUT_SECONDS:
            is_interrupted = True
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handle_signal)
    signal.setitimer(signal.ITIMER_REAL, SIGNAL_INTERVAL_SECONDS, SIGNAL_INTERVAL_SECONDS)
    with suppress(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    record_interval("(end of call)")
    return longest_interval


def run_suite(options: Namespace) -> bool:
    report = Report(options, "interrupt", METHOD, ["seconds", "function"])
    for name, prepare_call in CASES.items():
        if is_selected(options, name):
            seconds, function_name = measure_max_latency(prepare_call())
            report.add_row(name, [f"{seconds:.3f}", function_name], seconds <= MAX_LATENCY_SECONDS, seconds=seconds)
    return report.all_targets_met
