"""The medians of one column, selected from the histograms of the partitions."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans.datasets import distinct_values
from ckmeans.datasets.dask import medians
from ckmeans.seeding import optimal_1d
from helpers import oracle
from helpers.assertions import assert_same_bits, assert_same_fit

DISTRIBUTIONS = {
    "signed": lambda rng: rng.standard_normal(400),
    "ties": lambda rng: rng.integers(-20, 20, 400) / 4,
    "offset": lambda rng: 1e12 + rng.random(400),
    "magnitudes": lambda rng: rng.standard_normal(400) * 10.0 ** rng.integers(-90, 90, 400),
}


@settings(max_examples=40)
@given(
    st.sampled_from(list(DISTRIBUTIONS)),
    st.sampled_from([[1], [0, 1, 2], [0.1], [0.1, 0.2, 0.3, 1e-30]]),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([1, 4096]),
    st.integers(0, 1000),
)
def test_each_update_from_a_sample_gives_the_exact_medians(distribution, weight_values, k, n_bins, seed):
    rng = np.random.default_rng(seed)
    rows, weights = DISTRIBUTIONS[distribution](rng)[:, None], rng.choice(weight_values, 400)
    model = KMeans(k, p=1, tol=0, random_state=seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distinct_values, "MAX_DISTINCT_VALUES", 20)
        patch.setattr(optimal_1d, "MIN_SAMPLE_DRAWS", 30)
        patch.setattr(medians, "TOTAL_BINS", n_bins)
        patch.setattr(medians, "BLOCK_ROWS", 128)
        model.fit(da.from_array(rows, ((150, 1, 249), 1)), sample_weight=weights)
        assert_same_fit(model, KMeans(k, p=1, tol=0, random_state=seed).fit(rows, sample_weight=weights))
    labels = model.predict(rows)
    expected = [oracle.compute_median(rows[labels == label], weights[labels == label]) for label in range(k)]
    assert_same_bits(model.cluster_centers_, np.array(expected))
