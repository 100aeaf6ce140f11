"""Equal values, parameters and seed give bit-identical results for any layout, dtype, kernel and thread count."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import problems

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

P_VALUES = st.sampled_from([2, 2, 1])


def make_strided(X):
    buffer = np.full((2 * len(X), 3 * X.shape[1]), 99, X.dtype)
    buffer[::2, ::3] = X
    return buffer[::2, ::3]


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": make_strided,
    "strided fortran": lambda X: make_strided(X.T).T,
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned and read-only": make_unaligned,
    "float64": lambda X: X.astype(np.float64),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("n", "d", "k", "weighting", "parameters"),
    [
        (30_011, 3, 21, "none", {}),
        (9001, 35, 50, "fractions", {}),
        (9001, 9, 6, "counts", {"p": 1, "init": "random", "n_init": 2}),
    ],
)
def test_results_are_independent_of_thread_count_and_kernel(distribution, n, d, k, weighting, parameters):
    X = adversarial_data.make_rows(distribution, n, d)
    weights = adversarial_data.make_weights(weighting, n)

    def fit_model(n_threads):
        return KMeans(k, max_iter=6, n_threads=n_threads, **parameters).fit(X, sample_weight=weights)

    expected = fit_model(1)
    for n_threads, kernel_name in zip((2, 3, 7), KERNELS * 3, strict=False):
        with use_kernel(kernel_name):
            model = fit_model(n_threads)
            assert_same_fit(model, expected)
            assert_same_bits(model.predict(X), expected.labels_)
            assert model.score(X, sample_weight=weights) == -expected.inertia_


def test_threads_sharing_one_cluster_sum_buffer():
    X = adversarial_data.make_rows("uniform", 1500, 600)
    expected, actual = (KMeans(250, init=X[:250], max_iter=2, n_threads=n).fit(X) for n in (1, 7))
    assert_same_fit(actual, expected)


@given(problems(), st.sampled_from([{"p": 1.5}, {"p": 2.7}, {"p": 3}, {"metric": "cosine"}]))
def test_kernels_agree_on_every_metric(problem, parameters):
    X = adversarial_data.make_rows("blobs", problem.n, problem.d, problem.seed)
    results = []
    for kernel_name in KERNELS:
        with use_kernel(kernel_name):
            model = KMeans(problem.k, max_iter=3, **parameters).fit(X, sample_weight=problem.weights)
            results.append((model, model.transform(X)))
    for model, distances in results:
        assert_same_fit(model, results[0][0])
        assert_same_bits(distances, results[0][1])


@given(problems(), P_VALUES, st.sampled_from(KERNELS))
def test_results_are_independent_of_memory_layout(problem, p, kernel_name):
    X, weights = problem.X, problem.weights
    expected = KMeans(problem.k, p=p, max_iter=5).fit(X, sample_weight=weights)
    distances = expected.transform(X)
    with use_kernel(kernel_name):
        for layout in LAYOUTS.values():
            converted = layout(X)
            model = KMeans(problem.k, p=p, max_iter=5).fit(converted, sample_weight=weights)
            assert_same_fit(model, expected)
            assert_same_bits(model.predict(converted), expected.labels_)
            assert_same_bits(model.transform(converted), distances)
            assert_same_bits(converted, X)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", ">i4", ">f2"])
@pytest.mark.parametrize("d", [3, 19])
def test_results_are_independent_of_dtype(dtype, d, kernel):
    X = adversarial_data.PortableRandom(0).integers(2 if dtype == "?" else 100, 2001, d)
    assert_same_fit(KMeans(6, max_iter=5).fit(X.astype(dtype)), KMeans(6, max_iter=5).fit(X.astype(np.float64)))


@given(problems(), P_VALUES, st.booleans())
def test_results_from_given_centers_are_independent_of_row_order(problem, p, reverse):
    X = problem.X
    weights = problem.weights
    model = KMeans(problem.k, init=problem.initial_centers, p=p, max_iter=10)
    permutation = (
        np.arange(problem.n)[::-1]
        if reverse
        else np.argsort(adversarial_data.PortableRandom(problem.seed).uniform(problem.n))
    )
    expected = KMeans(problem.k, init=problem.initial_centers, p=p, max_iter=10).fit(X, sample_weight=weights)
    model.fit(X[permutation], sample_weight=None if weights is None else weights[permutation])
    assert_same_fit(model, expected, np.argsort(permutation))
