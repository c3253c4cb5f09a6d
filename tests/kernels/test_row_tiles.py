"""The squared loss on sparse cells at high ranks, where the columns' gradient is gathered tile by tile."""

import numpy as np
import pytest
import scipy.sparse

from kernels.cells_reference import TOLERANCE, assert_close, unwritten

ROWS, COLS, COUNT = 5000, 601, 30_000


def cells(rng):
    """With repeats and empty columns. Tiles end at their most cells, then at their most rows."""
    i, j = ((size * rng.random(COUNT) ** 2).astype(np.int32) for size in (ROWS // 4, COLS - 5))
    i = np.concatenate([i, np.full(10_001, 77), rng.integers(ROWS - 3, size=2000)]).astype(np.int32)
    j = np.resize(j, len(i))  # row 77 is longer than a tile would otherwise be
    order = np.lexsort((j, i))
    return i[order], j[order]


@pytest.mark.parametrize(
    ("dtype", "rank", "weighted", "threads"),
    [
        (np.float64, 64, False, 1),
        (np.float64, 57, True, 3),
        (np.float64, 67, True, 1),
        (np.float64, 81, False, 16),
        (np.float32, 128, True, 1),
        (np.float32, 131, False, 2),
    ],
)
def test_tiles_are_right_and_repeatable(kernels, dtype, rank, weighted, threads):
    rng = np.random.default_rng(rank)
    i, j = cells(rng)
    y, w = rng.random((2, len(i)), dtype) if weighted else (rng.random(len(i), dtype), None)
    U, V = (rng.standard_normal((size, rank), dtype) for size in (ROWS, COLS))
    layout = kernels.cells.Sparse(ROWS, COLS, i, j, np.empty_like(i))
    residuals = (U.astype(float) @ V.T)[i, j] - y
    z = residuals * w if weighted else residuals
    G = scipy.sparse.csr_array((z, (i, j)), (ROWS, COLS))

    def call():
        out = unwritten(U, V)
        data = (("squared", 1.0, 1.0), y, w, None)
        return layout.value_gradient(data, U, V, *out, None, threads), *out

    for found, again, expected in zip(call(), call(), (z @ residuals / 2, G @ V, G.T @ U), strict=True):
        assert_close(found, expected, TOLERANCE[dtype])
        assert np.array_equal(found, again)
