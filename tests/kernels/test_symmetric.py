import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernels.cells_reference import TOLERANCE, assert_close, unwritten

SQUARED = ("squared", 1.0, 1.0)


@pytest.mark.parametrize("dtype", TOLERANCE)
@given(size=st.integers(1, 80), rank=st.integers(0, 12), weighted=st.booleans())
@example(size=403, rank=10, weighted=True)  # large enough for three threads
def test_the_triangle_gives_the_whole_gradient_and_hessian(kernels, dtype, size, rank, weighted):
    rng = np.random.default_rng([size, rank])
    Y, W = ((each + each.T).astype(dtype) for each in rng.random((2, size, size)))
    U, D = rng.standard_normal((2, size, rank)).astype(dtype)
    W = W * (W > 0.5) if weighted else np.ones_like(W)
    G, K = W * (U @ U.T.astype(float) - Y), D @ U.T.astype(float) + U @ D.T
    layout, data = (
        kernels.cells.Dense(size, size),
        (SQUARED, Y.ravel(), W.ravel() if weighted else None, None),
    )

    out, gradient = unwritten(U, U)
    value = layout.symmetric_value_gradient(data, U, gradient, 3)
    assert_close(value, np.sum(G * (U @ U.T.astype(float) - Y)) / 2, TOLERANCE[dtype])
    assert_close(gradient, G @ U, TOLERANCE[dtype])
    layout.symmetric_hessian_vector(data, U, D, out, 3)
    assert_close(out, G @ D + W * K @ U, TOLERANCE[dtype])
    form = 2 * np.sum(G * (D @ D.T)) + np.sum(W * K**2)
    assert_close(layout.symmetric_hessian_form(data, U, D, 3), form, TOLERANCE[dtype])


@pytest.mark.parametrize(("shape", "loss"), [((3, 2), "squared"), ((3, 3), "huber")])
def test_other_problems_are_refused(kernels, shape, loss):
    U, data = np.ones((3, 1)), ((loss, 1.0, 1.0), np.ones(shape).ravel(), None, None)
    with pytest.raises(ValueError, match="square matrix with the squared loss"):
        kernels.cells.Dense(*shape).symmetric_hessian_form(data, U, U, 1)
