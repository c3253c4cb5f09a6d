import numpy as np
import pytest

from kernels.cells_reference import TOLERANCE, assert_close, unwritten


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("count", "width", "centred"), [(0, 8, False), (5, 8, True), (3301, 24, False)])
def test_a_step_on_the_columns(kernels, threads, dtype, count, width, centred):
    rng, steps, close = np.random.default_rng(0), kernels.column_steps, TOLERANCE[dtype]
    V, before, GtU, centre = rng.standard_normal((4, count, width)).astype(dtype)
    per_row, per_column = (
        rng.uniform(1, 2, (3, count)).astype(dtype),
        rng.uniform(1, 2, (4, width)).astype(dtype),
    )
    per_column[0, -3:] = per_column[1, :-3] = per_column[1, -2:] = per_column[:, -1] = 0
    (lam, ridge, mass), (shrunk, offset, profile, level) = per_row, per_column

    ahead, gradient, step, squares, sums = unwritten(V, V, V, profile, per_row[:2])
    steps.extrapolate(V, before, 0.25, mass, ahead, squares, threads)
    assert_close(ahead, 1.25 * V - 0.25 * before, close)
    assert_close(squares, mass @ ahead**2, close)

    penalty = steps.directions(
        per_row, per_column, centre if centred else None, ahead, GtU, gradient, step, sums, threads
    )
    P, away = np.outer(lam, shrunk) + np.outer(ridge, offset), ahead - centred * centre
    assert_close(penalty, np.sum(P * away**2) / 2, close)
    assert_close(gradient, (GtU + P * away) * (P > 0), close)
    assert_close(step, gradient / np.maximum(np.outer(mass, profile) + level + P, 1e-9), close)
    assert_close(sums, [np.sum(gradient * step, axis=1), np.sum(P * step**2, axis=1)], close)

    moved = ahead - lam[:, None] * step
    assert_close(steps.move(V, ahead, gradient, lam, step, threads), np.sum(gradient * (moved - V)), close)
    assert_close(step, moved, close)


def test_shapes_are_checked(kernels):
    V, length = np.ones((3, 8)), np.ones(3)
    with pytest.raises(ValueError, match="step has the wrong number of rows"):
        kernels.column_steps.move(V, V, V, length, V[:2].copy(), 1)
    with pytest.raises(ValueError, match="not padded"):
        kernels.column_steps.move(*np.ones((3, 3, 7)), length, np.ones((3, 7)), 1)
