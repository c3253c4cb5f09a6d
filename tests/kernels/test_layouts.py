import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.cells_reference import assert_close

ROWS, COLS = 7, 40
cell_lists = st.lists(st.tuples(st.integers(0, ROWS - 1), st.integers(0, COLS - 1)), max_size=300)


def sparse(kernels, cells):
    i, j = np.array(cells, np.int32).reshape(-1, 2).T.copy()
    order = np.full_like(i, -1)
    return kernels.cells.Sparse(ROWS, COLS, i, j, order), i, j, order


@given(cells=cell_lists)
def test_cells_are_sorted_stably_and_repeats_are_found(kernels, cells):
    layout, i, j, order = sparse(kernels, cells)
    np.testing.assert_array_equal(order, np.lexsort((j, i)))
    np.testing.assert_array_equal(layout.columns, j[order])
    np.testing.assert_array_equal(layout.starts, np.searchsorted(i[order], np.arange(ROWS + 1)))
    repeats = np.flatnonzero(np.diff((i * COLS + j)[order]) == 0) + 1
    assert layout.first_repeat() == [*repeats, -1][0]


@given(cells=cell_lists, rank=st.integers(1, 9))
def test_repeated_cells_add_up(kernels, cells, rank):
    layout, i, j, order = sparse(kernels, cells + cells[:3])
    rng = np.random.default_rng(0)
    z, U, V, scale = (rng.random(shape) for shape in (len(i), (ROWS, rank), (COLS, rank), ROWS))
    Z = np.zeros((ROWS, COLS))
    np.add.at(Z, (i, j), z)
    ZV, ZtU, block, gram = np.empty_like(U), np.empty_like(V), np.empty_like(V), np.empty((COLS, COLS))
    layout.multiply(z[order], U, V, ZV, ZtU, 1)
    layout.gram_product(z[order], scale, V, block, 1)
    layout.gram_matrix(z[order], scale, gram, 1)
    assert_close(ZV, Z @ V)
    assert_close(ZtU, Z.T @ U)
    assert_close(block, Z.T * scale @ Z @ V)
    assert_close(gram, Z.T * scale @ Z)


@given(cells=cell_lists, axis=st.integers(0, 1), index=st.integers(-(2**31), -1) | st.integers(0, 2**30))
def test_a_cell_outside_the_shape_is_refused(kernels, cells, axis, index):
    outside = [0, 0]
    outside[axis] = index if index < 0 else (ROWS, COLS)[axis] + index
    with pytest.raises(ValueError, match="outside the shape"):
        sparse(kernels, [*cells[::2], outside, *cells[1::2]])


@pytest.mark.parametrize("shape", [(-1, 1), (1, 0), (2**31, 1), (1, 2**31)])
def test_a_shape_out_of_range_is_refused(kernels, shape):
    none = np.empty(0, np.int32)
    with pytest.raises(ValueError, match="out of range"):
        kernels.cells.Dense(*shape)
    with pytest.raises(ValueError, match="out of range"):
        kernels.cells.Sparse(*shape, none, none, none)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("bad", [np.zeros(3, np.int64), np.zeros(2, np.int32), np.zeros(6, np.int32)[::2]])
def test_indices_are_checked(kernels, place, bad):
    arrays = [bad if k == place else np.zeros(3, np.int32) for k in range(3)]
    with pytest.raises((TypeError, ValueError), match=r"int32|wrong length"):
        kernels.cells.Sparse(2, 2, *arrays)


def test_the_indices_cannot_be_changed_and_outlive_the_layout(kernels):
    layout = sparse(kernels, [(1, 5), (0, 2)])[0]
    starts, columns = layout.starts, layout.columns
    del layout
    gc.collect()
    assert (starts[:3].tolist(), columns.tolist()) == ([0, 1, 2], [2, 5])
    for view in (starts, columns):
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True


@pytest.mark.parametrize("shape", [(3, 2**31 - 1), (5000, 300), (3_000_000, 7)])
@pytest.mark.parametrize("ordered", [False, True])
def test_many_cells_are_sorted_alike_on_any_threads(kernels, shape, ordered):
    rng = np.random.default_rng(0)
    i, j = ((size * rng.random(60_000) ** 3).astype(np.int32) for size in shape)
    if ordered:
        i, j = (index[np.lexsort((j, i))] for index in (i, j))
    expected = np.lexsort((j, i))
    repeats = np.flatnonzero((np.diff(i[expected]) == 0) & (np.diff(j[expected]) == 0)) + 1
    for threads in (1, 3, 64):
        order = np.full_like(i, -1)
        layout = kernels.cells.Sparse(*shape, i, j, order, threads)
        assert np.array_equal(order, expected)
        assert np.array_equal(layout.columns, j[order])
        assert np.array_equal(np.diff(layout.starts), np.bincount(i, minlength=shape[0]))
        assert layout.first_repeat(threads) == [*repeats[:1], -1][0]


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_subset_is_the_layout_of_its_cells(kernels, threads, share):
    rng = np.random.default_rng(0)
    i, j = rng.integers(900, size=(2, 60_000), dtype=np.int32)
    order, keep = np.empty_like(i), rng.random(len(i)) < share
    subset = kernels.cells.Sparse(1000, 900, i, j, order).subset(keep, threads)
    np.testing.assert_array_equal(subset.columns, j[order][keep])
    np.testing.assert_array_equal(subset.starts, np.searchsorted(i[order][keep], np.arange(1001)))


def test_positions_are_tallied(kernels, threads):
    positions, counts = np.random.default_rng(0).integers(90, size=60_000, dtype=np.int32), np.full(100, -1)
    kernels.cells.tally(positions, counts, threads)
    np.testing.assert_array_equal(counts, np.bincount(positions, minlength=100))
    for positions[-1] in (-1, 100):
        with pytest.raises(ValueError, match="out of range"):
            kernels.cells.tally(positions, counts, threads)
