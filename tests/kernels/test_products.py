import numpy as np
import pytest
from hypothesis import given

from kernels.cells_reference import AWKWARD, TOLERANCE, Cells, Shape, assert_close, shapes, unwritten

pytestmark = pytest.mark.parametrize("kind", ["sparse", "dense"])


def check_products(kernels, kind, shape, threads):
    cells = Cells.random(kernels, kind, shape)
    layout, (U, V), z, Z = cells.layout, cells.factors(shape.rank), cells.data[1], cells.Y * cells.mask
    assert (layout.rows, layout.cols, layout.cells) == (*shape[:2], cells.mask.sum())

    (x,) = unwritten(z)
    layout.products(U, V, x, threads)
    assert_close(x, (U @ V.T)[cells.mask])

    ZV, ZtU, ZV_alone, ZtU_alone = unwritten(U, V, U, V)
    layout.multiply(z, U, V, ZV, ZtU, threads)
    layout.multiply(z, None, V, ZV_alone, None, threads)
    layout.multiply(z, U, None, None, ZtU_alone, threads)
    assert_close([ZV, ZV_alone], [Z @ V] * 2)
    assert_close([ZtU, ZtU_alone], [Z.T @ U] * 2)

    scale = cells.rng.random(shape.rows)
    (block,) = unwritten(V)
    layout.gram_product(z, scale, V, block, threads)
    assert_close(block, Z.T * scale @ (Z @ V))
    if kind == "sparse" and shape.cols < 1000:
        whole = np.full((shape.cols, shape.cols), np.nan)
        layout.gram_matrix(z, scale, whole, threads)
        assert_close(whole, Z.T * scale @ Z)


def test_awkward_sizes(kernels, kind, threads):
    for shape in AWKWARD:
        check_products(kernels, kind, shape, threads)


@given(shape=shapes)
def test_any_size(kernels, kind, shape):
    check_products(kernels, kind, shape, 2)


def test_single_precision(kernels, kind):
    for shape in AWKWARD:
        cells = Cells.random(kernels, kind, shape, dtype=np.float32)
        (U, V), z, Z = cells.factors(shape.rank, np.float32), cells.data[1], cells.Y * cells.mask
        x, ZV, ZtU = unwritten(z, U, V)
        cells.layout.products(U, V, x, 3)
        cells.layout.multiply(z, U, V, ZV, ZtU, 3)
        for found, expected in (x, (U @ V.T)[cells.mask]), (ZV, Z @ V), (ZtU, Z.T @ U):
            assert_close(found, expected, TOLERANCE[np.float32])


def test_every_rank_up_to_three_register_blocks(kernels, kind):
    for rank in range(125):
        check_products(kernels, kind, Shape(7, 13, rank), 1)


def test_a_row_that_is_not_finite_stays_in_its_own_cells(kernels, kind):
    """Vectors run on past the end of a row, and what they read there must not reach the results."""
    cells = Cells.random(kernels, kind, Shape(35, 25, 5))
    U, V = cells.factors(5)
    U[3], V[4] = np.nan, np.nan
    x = np.zeros(cells.layout.cells)
    cells.layout.products(U, V, x, 1)
    np.testing.assert_allclose(x, (U @ V.T)[cells.mask], atol=1e-12)


@pytest.mark.parametrize("used", [0, 1, 5, 11])
def test_a_factor_may_end_in_columns_of_zeros(kernels, kind, used):
    cells = Cells.random(kernels, kind, Shape(30, 29, 11))
    (U, V), (x,) = cells.factors(11), unwritten(cells.data[1])
    V[:-1, used // 2 :] = V[-1, used:] = 0
    cells.layout.products(U, V, x, 1)
    assert_close(x, (U @ V.T)[cells.mask])
