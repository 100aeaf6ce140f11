"""Bit-exact comparisons of arrays, fitted models and oracle runs."""

import numpy as np


def assert_same_bits(actual, expected):
    """Assert equal shapes and values. Unlike ==, this distinguishes −0 from +0."""
    actual = np.asarray(actual)
    expected = np.asarray(expected)
    np.testing.assert_array_equal(actual, expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


def assert_same_fit(actual, expected, rows=slice(None)):
    """Compare two fitted models. `rows` selects the labels of `actual` that correspond to those of `expected`."""
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)
    assert_same_bits(actual.labels_[rows], expected.labels_)
    assert actual.inertia_ == expected.inertia_
    assert actual.n_iter_ == expected.n_iter_
    assert actual.converged_ == expected.converged_


def assert_matches_oracle(model, oracle_run):
    """Compare a fitted model with the final state of an oracle.RunResult."""
    last_step = oracle_run.steps[-1]
    assert_same_bits(model.cluster_centers_, last_step.centers)
    assert_same_bits(model.labels_, last_step.labels)
    assert model.inertia_ == last_step.inertia
    assert model.n_iter_ == oracle_run.n_iter
    assert model.converged_ == oracle_run.converged


def assert_steps_match_oracle(steps, oracle_run):
    """Compare the output of KMeans.steps() with every step of an oracle.RunResult."""
    for iteration, (actual, expected) in enumerate(zip(steps, oracle_run.steps, strict=True)):
        assert_same_bits(actual.centers, expected.centers)
        assert_same_bits(actual.labels, expected.labels)
        assert (actual.iteration, actual.inertia, actual.moved) == (iteration, expected.inertia, expected.moved)
