"""plot.sweep, which draws loss and silhouette against k."""

import numpy as np
import pytest

from ckmeans import plot, sweep
from helpers.blobs import make_blobs, make_mixed_blobs


@pytest.mark.parametrize("X", [make_blobs(3)[0], make_mixed_blobs(3)[0]], ids=["numeric", "mixed"])
def test_both_curves_and_the_best_k_are_drawn(X):
    result = sweep(X, [1, 2, 3, 6])
    ax = plot.sweep(result)
    (silhouettes, best_k_line), (losses,) = ax.lines, ax.figure.axes[1].lines
    np.testing.assert_array_equal(silhouettes.get_data(), [result.ks, result.silhouettes])
    np.testing.assert_array_equal(losses.get_data(), [result.ks, result.losses])
    assert best_k_line.get_xdata()[0] == 3


def test_argument_that_is_not_a_sweep_raises():
    with pytest.raises(TypeError, match=r"the result of ckmeans\.sweep"):
        plot.sweep(make_blobs(3)[0])
