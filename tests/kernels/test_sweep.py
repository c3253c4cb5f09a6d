import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.cells_reference import AWKWARD, LAYOUTS, LOSSES, Cells, Shape, assert_close, shapes, unwritten

pytestmark = [
    pytest.mark.parametrize("kind", LAYOUTS),
    pytest.mark.parametrize("dtype", ["float32", "float64"]),
]
TOLERANCE = {"float32": 2e-4, "float64": 1e-11}
MOMENTUM = 0.25


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def updated_rows(cells, start, V, per_row, per_column, reach, centre=0.0):
    """One diagonally preconditioned step with a line search, for each row."""
    shrunk, offset, profile = per_column.astype(float)
    penalty = np.outer(per_row[0], shrunk) + np.outer(per_row[1], offset)
    _, G, _, H = cells.terms(start @ V.T)
    gradient, mass = G @ V + penalty * (start - centre), H.sum(axis=1)
    step = ratio(gradient, (shrunk + offset) * (np.outer(mass, profile) + penalty))
    change = step @ V.T * cells.mask
    slope = np.sum(gradient * step, axis=1)
    length = ratio(slope, np.sum(H * change**2, axis=1) + np.sum(penalty * step**2, axis=1))
    with np.errstate(divide="ignore"):
        moved = start - np.minimum(length, reach / abs(change).max(axis=1))[:, None] * step
    return moved, mass, np.sum(penalty * (moved - centre) ** 2) / 2, length @ slope


def check_sweep(kernels, kind, shape, loss, weighted, dtype, threads, centred=False):
    cells, tolerance = Cells.random(kernels, kind, shape, loss, weighted, dtype), TOLERANCE[dtype]
    layout, data, rng = cells.layout, cells.data, cells.rng
    lanes = kernels.vector_bytes // np.dtype(dtype).itemsize
    width = (shape.rank // lanes + 1) * lanes
    (U, V), (before, D) = cells.factors(width, dtype), cells.factors(width, dtype)
    per_row = rng.uniform(0.5, 2, (2, shape.rows)).astype(dtype)
    role = np.arange(width) % 7  # 1 is an offset, 2 is held fixed, and the rest are shrunk
    per_column = np.array([(role != 1) & (role != 2), role == 1, rng.uniform(0.1, 1, width)], dtype)

    centre = cells.factors(width, dtype)[0] if centred else None

    start = U + MOMENTUM * (U.astype(float) - before)
    moved, mass, penalty, decrement = updated_rows(
        cells, start, V, per_row, per_column, kernels.losses.reach(data[0]), centre if centred else 0.0
    )
    values, G, _, H = cells.terms(moved @ V.T)
    change = moved @ D.T * cells.mask

    for kept in [None] if loss == "squared" else [None, np.full(layout.cells, np.nan, dtype)]:
        rows, (GtU, masses) = before.copy(), unwritten(V, per_row[0])
        totals = layout.update_rows(
            data, per_row, per_column, MOMENTUM, U, rows, V, GtU, masses, kept, threads, centre=centre
        )
        assert_close(rows, moved, tolerance)
        assert_close(GtU, G.T @ moved, tolerance)
        assert_close(masses, mass, tolerance)
        for found, expected in zip(totals, (values.sum(), penalty, decrement), strict=True):
            assert_close(found, expected, tolerance)
        if kept is not None:
            assert_close(kept, H[cells.mask], tolerance)

        out = np.full((3, shape.cols), np.nan, dtype)
        layout.column_curvature(data, rows, V, D, kept, out, threads)
        assert_close(out[0], np.sum(H * change**2, axis=0), tolerance)
        terms = np.full(width, np.nan)
        layout.term_curvature(data, rows, V, kept, terms, threads)
        assert_close(terms, np.sum(H @ V**2 * moved**2, axis=0), tolerance)
        if loss != "squared":
            assert_close(out[1], H.sum(axis=0), tolerance)
        if np.isfinite(kernels.losses.reach(data[0])):
            assert_close(out[2], abs(change).max(axis=0, initial=0), tolerance)


@pytest.mark.parametrize(("loss", "weighted"), [("squared", False), ("squared", True), ("logistic", False)])
def test_awkward_sizes(kernels, kind, dtype, loss, weighted, threads):
    for shape in AWKWARD:
        check_sweep(kernels, kind, shape, loss, weighted, dtype, threads)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(kernels, kind, dtype, loss):
    check_sweep(kernels, kind, Shape(23, 11, 3), loss, True, dtype, 1)


def test_rows_are_drawn_to_their_centres(kernels, kind, dtype, threads):
    check_sweep(kernels, kind, Shape(331, 67, 70), "squared", False, dtype, threads, centred=True)


@given(shape=shapes, loss=st.sampled_from(LOSSES), weighted=st.booleans(), centred=st.booleans())
def test_any_size(kernels, kind, dtype, shape, loss, weighted, centred):
    check_sweep(kernels, kind, shape, loss, weighted, dtype, 2, centred)
