from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose


def symmetric(count, side, density, seed=0):
    rng = np.random.default_rng(seed)
    linked = np.kron(rng.random((count, count)) < density, np.ones((side, side)))
    A = linked * rng.normal(size=linked.shape)
    return A + A.T


def factorise(kernels, A, side, shift, most=np.inf):
    blocks = sp.bsr_array(A, blocksize=(side, side))
    pattern = kernels.sparse_cholesky.analyse(blocks.indptr.astype(np.int64), blocks.indices, most)
    return pattern and pattern.factorise(blocks.data, shift)


@pytest.mark.parametrize("side", [1, 2, 3])
@pytest.mark.parametrize(("count", "density"), [(1, 1), (7, 0), (9, 1), (60, 0.01), (60, 0.05)])
def test_a_factor_exists_just_above_the_lowest_eigenvalue_and_solves(kernels, side, count, density):
    A = symmetric(count, side, density)
    lowest = np.linalg.eigvalsh(A)[0]
    assert factorise(kernels, A, side, -lowest - 1e-9) is None
    assert factorise(kernels, A, side, -lowest + 1e-9) is not None
    factor = factorise(kernels, A, side, 1 - lowest)
    for width in (0, 1, 3, 7):
        B = np.random.default_rng(1).normal(size=(len(A), width))
        factor.solve(X := B.copy())
        assert_allclose(A @ X + (1 - lowest) * X, B, atol=1e-11)


@pytest.mark.parametrize("side", [1, 2, 3])
def test_the_rounding_covers_a_matrix_that_only_seems_definite(kernels, side):
    """In exact arithmetic, a matrix that was factorised is definite once the rounding is added."""

    def definite(A, extra):
        M = np.vectorize(Fraction)(A) + np.diag([Fraction(each) for each in extra])
        while len(M) and M[0, 0] > 0:
            M = M[1:, 1:] - np.outer(M[1:, 0], M[0, 1:]) / M[0, 0]
        return not len(M)

    deceived = 0
    for seed in range(60):
        B = np.random.default_rng(seed).normal(size=(6, 5))
        if factor := factorise(kernels, A := B @ B.T, side, 0.0):
            factor.rounding(rounding := np.empty(6))
            assert definite(A, rounding) and rounding.max() < 1e-13 * A.max()
            deceived += not definite(A, np.zeros(6))
    assert deceived


def test_a_graph_that_fills_in_is_declined(kernels):
    path = sp.diags_array([np.ones(299), np.ones(299)], offsets=[-1, 1]).toarray()
    mixed = np.random.default_rng(0).permutation(300)
    assert factorise(kernels, path[mixed][:, mixed], 1, 3.0, most=300)
    assert factorise(kernels, symmetric(300, 1, 0.02), 1, 100.0, most=1e5) is None


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_numbers_that_are_not_finite_give_no_factor(kernels, value):
    assert factorise(kernels, np.array([[1, value], [value, 1]]), 1, 0.0) is None


def test_arguments_are_checked(kernels):
    analyse, starts = kernels.sparse_cholesky.analyse, np.array([0, 1, 2])
    with pytest.raises(ValueError, match="neighbours is out of range"):
        analyse(starts, np.array([0, 2], np.int32), 9)
    with pytest.raises(ValueError, match="starts must rise"):
        analyse(starts, np.array([0], np.int32), 9)
    pattern = analyse(starts, np.array([0, 1], np.int32), 9)
    for shape in (3, 1, 1), (2, 4, 4), (2, 1, 2):
        with pytest.raises(ValueError, match="blocks"):
            pattern.factorise(np.ones(shape), 0.0)
    with pytest.raises(ValueError, match="X has the wrong number of rows"):
        pattern.factorise(np.ones((2, 1, 1)), 0.0).solve(np.ones((3, 1)))
