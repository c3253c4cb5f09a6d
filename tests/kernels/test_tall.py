import numpy as np
import pytest

from kernels.cells_reference import TOLERANCE, assert_close

SHAPES = [(0, 3, 2), (5, 0, 3), (4, 3, 0), (1, 1, 1), (53, 131, 7), (2501, 29, 41)]


def framed(rng, rows, cols, dtype):
    """Columns in the middle of a wider array, whose others would spoil any result that read them."""
    whole = np.full((rows, cols + 3), np.nan, dtype)
    whole[:, 1:-2] = rng.standard_normal((rows, cols))
    return whole[:, 1:-2]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("rows", "depth", "cols"), SHAPES)
def test_combinations_and_copies(kernels, threads, dtype, rows, depth, cols):
    rng, close = np.random.default_rng(0), TOLERANCE[dtype]
    A, B, out = (framed(rng, rows, cols, dtype) for _ in range(3))
    F, M = framed(rng, rows, depth, dtype), framed(rng, depth, cols, dtype)
    r, c = rng.random(rows, dtype), rng.random(cols, dtype)

    kernels.tall.combine(None, None, None, 0, F, M, None, out, threads)
    assert_close(out, F @ M, close)
    expected = r[:, None] * (A * c - 2 * B + F @ M)
    kernels.tall.combine(A, c, B, -2, F, M, r, A, threads)
    assert_close(A, expected, close)

    other = framed(rng, rows, cols, np.float32)
    kernels.tall.copy(A[::-1], other, threads)
    np.testing.assert_array_equal(other, A[::-1].astype(np.float32))
    assert all(np.isnan(each.base[:, [0, -2, -1]]).all() for each in (A, out, other))


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("rows", "depth", "cols"), SHAPES)
def test_sums_over_the_rows(kernels, threads, dtype, rows, depth, cols):
    rng, close = np.random.default_rng(0), TOLERANCE[dtype]
    F, G, H = (framed(rng, rows, width, dtype) for width in (depth, cols, cols))
    for weights in (None, rng.random(rows, dtype)):
        each = 1 if weights is None else weights[:, None]
        for right in (F, G):
            out = np.full((depth, right.shape[1]), np.nan)
            kernels.tall.gram(F, right, weights, out, threads)
            assert_close(out, F.T @ (each * right), close)
        out = np.full(cols, np.nan)
        kernels.tall.column_products(G, H, weights, out, threads)
        assert_close(out, np.sum(each * G * H, axis=0), close)


def test_paired_rows(kernels, threads):
    rng = np.random.default_rng(0)
    U, V, out = framed(rng, 9, 5, float), framed(rng, 7, 5, float), np.empty(20_000)
    rows, cols = (rng.integers(-1, size, len(out), np.int32) for size in (9, 7))
    a, b = rng.random(9), rng.random(7)
    kernels.tall.paired_rows(U, V, a, b, rows, cols, out, threads)
    whole = np.pad(U @ V.T, (0, 1)) + np.append(a, 0)[:, None] + np.append(b, 0)
    assert_close(out, whole[rows, cols], TOLERANCE[np.float64])
    cols[-1] = 7
    with pytest.raises(IndexError, match="out of range"):
        kernels.tall.paired_rows(U, V, a, b, rows, cols, out, threads)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (np.ones((3, 4), order="F"), "gaps in its rows"),
        (np.ones((3, 4), int), "right precision"),
        (np.ones((4, 4)), "number of rows"),
        (np.ones(12), "dimensions"),
        ([[1.0]], "not an array"),
    ],
)
def test_an_unsuitable_array_is_refused(kernels, source, complaint):
    with pytest.raises(ValueError, match=complaint):
        kernels.tall.copy(source, np.empty((3, 4)), 1)
