"""The core's row reader converts input buffers to float64 exactly as NumPy does."""

import numpy as np
import pytest

from helpers import adversarial_data
from helpers.assertions import assert_same_bits

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def read_all_rows(rows):
    return rows.gather_rows(np.arange(rows.n_rows, dtype=np.int32))


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", DTYPES)
def test_arbitrary_bit_patterns_in_every_dtype_and_layout(dtype, byte_order, kernel):
    buffer = b"\0" + adversarial_data.PortableRandom(0).bit_generator.random_raw(300 * 40).tobytes()
    values = np.frombuffer(buffer, byte_order + dtype, 300 * 40, offset=1).reshape(300, 40)
    row_indices = adversarial_data.PortableRandom(1).integers(40, 300).astype(np.int32)
    narrow_views = [values[:, :width] for width in (1, 2, 3, 7, 8, 9, 17)]
    for X in (
        *narrow_views,
        values,
        values.T,
        values[::-2, ::-3],
        values[:, ::9],
        np.broadcast_to(values[0], (50, 40)),
    ):
        with np.errstate(invalid="ignore"):
            expected = X.astype(np.float64)
        np.testing.assert_array_equal(read_all_rows(kernel.DenseRowReader([X])), expected)
        np.testing.assert_array_equal(kernel.DenseRowReader([X]).gather_rows(row_indices), expected[row_indices])


def test_all_float16_values(kernel):
    X = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 4)
    assert_same_bits(read_all_rows(kernel.DenseRowReader([X])), X.astype(np.float64))


@pytest.mark.parametrize("widths", [(1, 1), (3, 2, 1), (7, 9), (8, 8), (9, 3, 13)])
def test_numeric_blocks_and_codes_are_concatenated(widths, kernel):
    rng = adversarial_data.PortableRandom(0)
    blocks = [(100 * rng.uniform(300, width)).astype(dtype) for width, dtype in zip(widths, "fdB", strict=False)]
    codes = [rng.integers(3, 300).astype(np.int8), rng.integers(500, 300)]
    shift = rng.normal(sum(widths))
    factor = 1 + rng.uniform(sum(widths))
    expected = np.column_stack([(np.hstack(blocks) - shift) * factor, codes[0], 3 + codes[1]])
    assert_same_bits(read_all_rows(kernel.DenseRowReader(blocks, codes, [3, 500], None, shift, factor)), expected)


@pytest.mark.parametrize("magnitude", [1e-320, 1e-170, 1, 1e170, 1e307])
def test_rows_of_any_magnitude_are_normalized(magnitude, kernel):
    np.testing.assert_allclose(
        read_all_rows(kernel.DenseRowReader([np.array([[3, 0, -4]]) * magnitude], normalize=True)), [[0.6, 0, -0.8]]
    )
