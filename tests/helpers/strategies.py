"""Hypothesis strategies for complete clustering problems."""

from typing import NamedTuple

from hypothesis import strategies as st

from helpers import adversarial_data

# Sizes just below and above multiples of the vector, tile, batch and chunk sizes.
ROW_COUNTS = st.sampled_from([1, 2, 7, 15, 16, 17, 33, 63, 65, 129, 255, 257, 600, 1025]) | st.integers(1, 300)
COLUMN_COUNTS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65])
CLUSTER_COUNTS = st.sampled_from([1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 33, 70])
SEEDS = st.integers(0, 2**32)


class Problem(NamedTuple):
    """A clustering problem. The fields determine the data, so the repr is enough to reproduce a failure."""

    distribution: str
    n: int
    d: int
    k: int
    weighting: str = "none"
    seed: int = 0

    @property
    def X(self):
        return adversarial_data.make_rows(self.distribution, self.n, self.d, self.seed)

    @property
    def weights(self):
        return adversarial_data.make_weights(self.weighting, self.n, self.seed)

    @property
    def initial_centers(self):
        return adversarial_data.make_initial_centers(self.X, self.k, self.seed)


@st.composite
def problems(draw, weightings=("none", *adversarial_data.WEIGHTINGS)):
    distribution = draw(st.sampled_from(list(adversarial_data.DISTRIBUTIONS)))
    n = draw(ROW_COUNTS)
    # The product of a subnormal and a fractional weight is not exactly representable in float64.
    valid_weightings = [name for name in weightings if distribution != "subnormal values" or name in ("none", "counts")]
    d = draw(COLUMN_COUNTS)
    k = min(n, draw(CLUSTER_COUNTS))
    return Problem(distribution, n, d, k, draw(st.sampled_from(valid_weightings)), draw(SEEDS))
