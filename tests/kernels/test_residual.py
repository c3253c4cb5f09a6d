from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels import cells_reference
from kernels.cells_reference import AWKWARD, LAYOUTS, LOSSES, TOLERANCE, Cells, Shape, shapes, unwritten

pytestmark = pytest.mark.parametrize("kind", LAYOUTS)


def check_derivatives(cells, rank, threads):
    layout, data = cells.layout, cells.data
    dtype = data[1].dtype
    assert_close = partial(cells_reference.assert_close, tolerance=TOLERANCE[dtype.type])
    (U, V), (A, B), (L, R) = (cells.factors(each, dtype) for each in (rank, rank, abs(rank - 6)))
    values, G, H, _ = cells.terms(U.astype(float) @ V.T)
    K = A @ V.T + U @ B.T

    assert_close(layout.value_gradient(data, U, V, None, None, None, threads), values.sum())
    for z in (None, np.full(layout.cells, np.nan, dtype)):
        left, right = unwritten(U, V)
        assert_close(layout.value_gradient(data, U, V, left, right, z, threads), values.sum())
        assert_close(left, G @ V)
        assert_close(right, G.T @ U)
    assert_close(z, G[cells.mask])

    left, right = unwritten(U, V)
    layout.hessian_vector(data, U, V, A, B, left, right, threads)
    assert_close(left, G @ B + H * K @ V)
    assert_close(right, G.T @ A + (H * K).T @ U)

    left, right = unwritten(U, V)
    layout.hessian_diagonal(data, U, V, left, right, threads)
    assert_close(left, H @ V**2)
    assert_close(right, H.T @ U**2)

    form = 2 * np.sum(G * (A @ B.T)) + np.sum(H * K**2)
    assert_close(layout.hessian_form(data, U, V, A, B, threads), form)
    assert_close(layout.curvature(data, U, V, L, R, threads), np.sum(H * (L @ R.T) ** 2))


@pytest.mark.parametrize(("loss", "weighted"), [("squared", False), ("squared", True), ("logcosh", True)])
def test_awkward_sizes(kernels, kind, loss, weighted, threads):
    for shape in AWKWARD:
        check_derivatives(Cells.random(kernels, kind, shape, loss, weighted), shape.rank, threads)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(kernels, kind, loss):
    check_derivatives(Cells.random(kernels, kind, Shape(23, 11, 3), loss), 3, 1)


@given(shape=shapes, loss=st.sampled_from(LOSSES), weighted=st.booleans())
def test_any_size(kernels, kind, shape, loss, weighted):
    check_derivatives(Cells.random(kernels, kind, shape, loss, weighted), shape.rank, 2)


@pytest.mark.parametrize("loss", LOSSES)
def test_single_precision(kernels, kind, loss):
    # Huber's second derivative jumps, so it gets only the shape on which no cell is within rounding of that.
    for shape in [Shape(7, 13, 5), Shape(9, 1301, 4, 0.9), Shape(331, 67, 90)][: 1 if loss == "huber" else 3]:
        cells = Cells.random(kernels, kind, shape, loss, True, np.float32)
        check_derivatives(cells, shape.rank, 3)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_squared_loss_has_its_own_kernels(kernels, kind, dtype):
    """Strips take dense matrices up to rank 32, and fused rows take ranks that nearly fill cache lines."""
    for rank, weighted in (1, True), (8, False), (13, True), (23, True), (32, False), (47, False), (64, True):
        cells = Cells.random(kernels, kind, Shape(203, 197, rank), "squared", weighted, dtype)
        check_derivatives(cells, rank, 3)


def test_the_same_threads_give_the_same_bits(kernels, kind):
    cells = Cells.random(kernels, kind, Shape(900, 90, 40))
    U, V = cells.factors(40)

    def gradient(threads):
        left, right = unwritten(U, V)
        value = cells.layout.value_gradient(cells.data, U, V, left, right, None, threads)
        return value, left.tobytes(), right.tobytes()

    assert len({gradient(3) for _ in range(5)}) == 1
    # The sums are grouped by thread, so this shows that the tests' large shapes really are split.
    assert gradient(3) != gradient(1)
