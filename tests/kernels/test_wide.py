"""Many threads on data with few cells a column, where they share one copy of the columns' results."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from kernels.cells_reference import assert_close, unwritten

ROWS, COLS, COUNT, RANK = 30_000, 20_000, 150_000, 16
SQUARED = ("squared", 1.0, 1.0)


@pytest.fixture(scope="module")
def cells():
    """Skewed, with repeats, and with one row that is longer than a mailbox."""
    rng = np.random.default_rng(0)
    i, j = ((size * rng.random(COUNT) ** 2).astype(np.int32) for size in (ROWS, COLS))
    i[:10_000] = 77
    order = np.lexsort((j, i))
    return i[order], j[order], rng.standard_normal(COUNT)


@pytest.mark.parametrize("threads", [12, 64])
def test_shared_results_are_right_and_repeatable(kernels, cells, threads):
    i, j, y = cells
    layout, data = kernels.cells.Sparse(ROWS, COLS, i, j, np.empty_like(i)), (SQUARED, y, None, None)
    rng = np.random.default_rng(1)
    (U, A), (V, B) = rng.random((2, ROWS, RANK - 3)), rng.random((2, COLS, RANK - 3))

    def matrix(values):
        return scipy.sparse.coo_array((values, (i, j)), (ROWS, COLS))

    G = matrix(np.sum(U[i] * V[j], axis=1) - y)
    K = matrix(np.sum(A[i] * V[j] + U[i] * B[j], axis=1))
    for call, expected in (
        (lambda *out: layout.value_gradient(data, U, V, *out, None, threads), (G @ V, G.T @ U)),
        (lambda *out: layout.multiply(G.data, U, V, *out, threads), (G @ V, G.T @ U)),
        (
            lambda *out: layout.hessian_vector(data, U, V, A, B, *out, threads),
            (G @ B + K @ V, G.T @ A + K.T @ U),
        ),
    ):
        first, again = unwritten(U, V), unwritten(U, V)
        call(*first)
        call(*again)
        for found, repeated, right in zip(first, again, expected, strict=True):
            assert_close(found, right)
            assert np.array_equal(found, repeated)


def test_a_sweep_on_64_threads_is_that_on_one(kernels, cells):
    i, j, y = cells
    layout, data = kernels.cells.Sparse(ROWS, COLS, i, j, np.empty_like(i)), (SQUARED, y, None, None)

    def sweep(threads):
        rng = np.random.default_rng(1)
        (U, moved), (V, GtU) = rng.random((2, ROWS, RANK)), rng.random((2, COLS, RANK))
        model = np.ones((2, ROWS)), np.ones((3, RANK)), 0.5
        totals = layout.update_rows(data, *model, U, moved, V, GtU, np.empty(ROWS), None, threads)
        return totals, moved, GtU

    for found, expected in zip(sweep(64), sweep(1), strict=True):
        assert_close(found, expected)


# One copy of the columns' results takes 26 MB, and there are cells enough to repay 15 of them.
PEAK = """
import resource, sys
import numpy as np
from bmfast._native import kernels

size, count, rank = 50_000, 1_500_000, 64
i, j = np.random.default_rng(0).integers(size, size=(2, count), dtype=np.int32)
layout, z = kernels.cells.Sparse(size, size, i, j, np.empty_like(i)), np.ones(count)
U, out = np.ones((2, size, rank))
for threads in (2, 64):
    layout.multiply(z, U, None, None, out, threads)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, out.sum() / count / rank)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
def test_64_threads_need_no_more_copies_than_two():
    printed = subprocess.run([sys.executable, "-c", PEAK], capture_output=True, text=True, check=True).stdout
    two, first_total, many, second_total = map(float, printed.split())
    assert first_total == second_total == 1
    assert many - two < 64 * 2**20
