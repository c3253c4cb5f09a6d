"""The 16-bit copy of a dense sensing operator, and the passes that read float32 rows in float64."""

import numpy as np
import pytest


def quantised(kernels, rows, side, threads):
    """The words and the scales, and the matrix that the words stand for."""
    count = side * (side + 1) // 2 if side else rows.shape[1]
    words, scales = np.empty((len(rows), -(-count // 32) * 16), np.int32), np.empty(len(rows))
    kernels.sensing.quantise(rows, side, words, scales, threads)
    return words, scales, np.hstack([words << 16, words]).astype(float)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("count", "side"), [(1, 1), (7, 9), (403, 47)])
def test_each_row_is_kept_to_16_bits_and_passes_use_it(kernels, threads, dtype, symmetric, count, side):
    rng = np.random.default_rng(count)
    stack = (rng.standard_normal((count, side, side)) * 10.0 ** rng.integers(-20, 20, (count, 1, 1))).astype(
        dtype
    )
    stack[count // 2] *= count == 1
    rows, exact = stack.reshape(count, -1), stack.astype(float)
    words, scales, Q = quantised(kernels, rows, side * symmetric, threads)
    exact = ((exact + exact.mT) / 2)[:, *np.tril_indices(side)] if symmetric else exact.reshape(count, -1)
    exact = np.pad(exact, [(0, 0), (0, Q.shape[1] - exact.shape[1])])
    assert (np.abs(scales[:, None] * Q - exact).max(axis=1) <= 1.01 / 32767 * np.abs(exact).max(axis=1)).all()

    x, weights = rng.standard_normal(Q.shape[1], np.float32), rng.random(count, np.float32)
    products, alone, g = np.empty(count, np.float32), np.empty(count, np.float32), np.empty_like(x)
    kernels.sensing.quantised_normal(words, x, weights, products, g, threads)
    kernels.sensing.quantised_normal(words, x, weights, alone, None, threads)
    for found, expected in (products, Q @ x), (alone, Q @ x), (g, Q.T @ (weights * (Q @ x))):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("side", "width"), [(5, 16), (-6, 16), (2**32, 16), (0, 16), (6, 8), (6, 0)])
def test_sizes_that_do_not_match_are_refused(kernels, side, width):
    with pytest.raises(ValueError, match=r"side|words"):
        kernels.sensing.quantise(np.ones((2, 36)), side, np.empty((2, width), np.int32), np.empty(2), 1)


@pytest.mark.parametrize("shape", [(3, 1), (301, 2003)])
def test_float32_rows_serve_a_float64_pass_without_rounding(kernels, threads, shape):
    rng = np.random.default_rng(0)
    rows, x, weights = (
        rng.standard_normal(shape, np.float32),
        rng.standard_normal(shape[1]),
        rng.random(shape[0]),
    )
    terms, g = np.empty((1, shape[0])), np.empty_like(x)
    kernels.sensing.dense(rows, x, (None, None, weights, terms), g, threads)
    np.testing.assert_allclose(terms[0], rows @ x, atol=1e-10)
    np.testing.assert_allclose(g, rows.T @ (weights * (rows @ x)), atol=1e-9)
    kernels.sensing.dense(rows, None, (None, None, weights, None), g, threads)
    np.testing.assert_allclose(g, rows.T @ weights, atol=1e-10)


def test_coefficients_are_the_weighted_derivatives(kernels):
    x, y, weights = np.random.default_rng(0).random((3, 131))
    terms, z = np.vstack([x, np.empty((3, len(x)))]), np.empty_like(x)
    kernels.sensing.coefficients((("squared", 1.0, 1.0), y, weights, terms), z)
    np.testing.assert_allclose(
        [*terms, z], [x, weights * (x - y) ** 2 / 2, weights * (x - y), weights, weights * (x - y)]
    )
