import numpy as np
import pytest
from numpy.testing import assert_allclose


def systems(size, count, cells):
    rng = np.random.default_rng(0)
    designs = rng.normal(size=(count, cells, size))
    H = designs.mT @ designs
    pulls = np.einsum("ick,ic->ki", designs, rng.normal(size=(count, cells))).copy()
    return H, H[:, *np.tril_indices(size)].T.copy(), pulls, rng.normal(size=(size, count))


@pytest.mark.parametrize(("size", "count"), [(1, 1), (3, 0), (2, 7), (5, 8), (17, 1001)])
def test_steps_match_numpy(kernels, threads, size, count):
    H, packed, pulls, x = systems(size, count, size + 2)
    shared = np.eye(size) + 0.5
    H = H + shared
    descent = pulls.T - np.einsum("ikl,li->ik", H, x)
    damped = H + 0.01 * np.einsum("ikk->i", H)[:, None, None] / size * np.eye(size)
    step = np.linalg.solve(damped, descent[..., None])[..., 0]
    expected = x + step.T
    decrement = kernels.cholesky.newton_steps(packed, shared[np.tril_indices(size)], pulls, 0.01, x, threads)
    assert_allclose(x, expected, atol=1e-10)
    assert decrement == pytest.approx(np.vdot(step, descent))


@pytest.mark.parametrize("cells", [0, 2])
def test_singular_systems_get_the_least_solution(kernels, cells):
    H, packed, pulls, x = systems(4, 9, cells)
    x[:] = 0
    kernels.cholesky.newton_steps(packed, np.zeros(10), pulls, 1e-11, x, 1)
    assert_allclose(x.T, (np.linalg.pinv(H, 1e-10) @ pulls.T[..., None])[..., 0], atol=1e-3)


def test_shapes_are_checked(kernels):
    _, packed, pulls, x = systems(3, 5, 4)
    with pytest.raises(ValueError, match="packed has the wrong number of rows"):
        kernels.cholesky.newton_steps(packed[:5], np.zeros(6), pulls, 0.0, x, 1)
