"""Profiles have as few coordinates as their distances need."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans.preprocessing.vdm_profiles import reduce_profiles
from helpers.mixed_data import make_noise_column


def compute_distances(points, p):
    return (np.abs(points[:, None] - points) ** p).sum(axis=2)


@given(st.integers(1, 12), st.integers(1, 40), st.sampled_from([1, 1.5, 2, 3]), st.integers(0, 99))
def test_reduced_profiles_have_the_same_distances(n_levels, k, p, seed):
    rng = np.random.default_rng(seed)
    profiles = rng.random((n_levels, 8))[rng.integers(n_levels, size=n_levels)][:, rng.integers(8, size=k)]
    reduced = reduce_profiles(profiles, p)
    np.testing.assert_allclose(compute_distances(reduced, p), compute_distances(profiles, p), rtol=1e-10)
    assert reduced.shape[1] <= min(k, 8, max(1, n_levels - 1) if p == 2 else k)


@pytest.mark.resources
@pytest.mark.parametrize("p", [1, 2])
def test_2500_clusters_stay_within_the_memory_bound(p):
    table = pd.DataFrame({f"t{j}": make_noise_column(8, 3000, j) for j in range(5)})
    tracemalloc.start()
    try:
        model = KMeans(2500, p=p, n_init=1).fit(table)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    points = model._get_predictor().points
    assert points.shape[1] <= (5 * 7 if p == 2 else 5 * 100)
    assert peak_bytes < 2**25 + 2 * points.nbytes
