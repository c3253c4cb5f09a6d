"""The row update for a squared loss on every cell, from the listed cells and a Gram matrix."""

import numpy as np
import pytest

from kernels.cells_reference import AWKWARD, Cells, assert_close, unwritten


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-11)])
def test_each_row_takes_the_exact_step_of_the_whole_matrix(kernels, threads, dtype, tolerance):
    for shape in AWKWARD:
        cells = Cells.random(kernels, "sparse", shape, weighted=True)
        lanes, listed = kernels.vector_bytes // np.dtype(dtype).itemsize, cells.mask
        width = (shape.rank // lanes + 1) * lanes
        U, V = cells.factors(width, dtype)
        W, Y = np.where(listed, 3 * cells.W, 1), cells.Y * listed  # weights on both sides of 1, and gaps
        data = ("parabola", 1, 1), (W * Y)[listed].astype(dtype), (W - 1)[listed].astype(dtype), None
        per_row = cells.rng.uniform(0.5, 2, (2, shape.rows)).astype(dtype)
        per_column = np.array([np.ones(width), np.zeros(width), np.full(width, 0.5)], dtype)

        gram, penalty = V.T.astype(float) @ V, per_row[0][:, None]
        gradient = W * (U.astype(float) @ V.T - Y) @ V + penalty * U
        step = gradient / (0.5 * np.maximum((W - 1).sum(1, keepdims=True), 0) + gram.diagonal() + penalty)
        bend = np.sum(W * (step @ V.T) ** 2, axis=1) + np.sum(penalty * step**2, axis=1)
        moved = U - (np.sum(gradient * step, axis=1) / bend)[:, None] * step
        X = moved @ V.T

        rows, (GtU, mass) = U.copy(), unwritten(V, per_row[0])
        loss, _, _ = cells.layout.update_rows(
            data, per_row, per_column, 0.0, U, rows, V, GtU, mass, None, threads, gram=gram.astype(dtype)
        )
        assert_close(rows, moved, tolerance)
        assert_close(GtU + V @ (moved.T @ moved), (W * (X - Y)).T @ moved, tolerance)
        assert_close(loss + np.sum(X**2 + W * Y**2) / 2, np.sum(W * (X - Y) ** 2) / 2, tolerance)
