"""Feeds tables to `MiniBatchKMeans` in batches, and shrinks its summary so that small streams overflow it."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from ckmeans import MiniBatchKMeans
from ckmeans.streaming import sampling


def split_rows(X, batch_size):
    return [X[start : start + batch_size] for start in range(0, X.shape[0], batch_size)]


def fit_stream(X, k, batch_size, weights=None, **params):
    model = MiniBatchKMeans(k, **params)
    for start in range(0, X.shape[0], batch_size):
        rows = slice(start, start + batch_size)
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    return model


@contextmanager
def shrink_summary(n_rows=200):
    with mock.patch.multiple(sampling, ROWS_PER_CENTER=1, MIN_ROWS_PER_CENTER=1, MIN_SAMPLE_ROWS=n_rows):
        yield


def compute_loss(X, centers):
    """Return the sum of squared distances to the nearest center, in plain NumPy."""
    return np.square(X[:, None] - centers).sum(axis=2).min(axis=1).sum()
