"""The shortcuts for the squared loss on a whole matrix, and for RankOne at high ranks, against NumPy."""

import numpy as np
import pytest

import bmfast as bm
from bmfast._native import using_threads


def check(problem, factor, D, value, gradient, product):
    with using_threads(3):
        point = problem.at(factor)
        assert point.value == pytest.approx(value, rel=1e-11)
        np.testing.assert_allclose(point.gradient, gradient, atol=1e-11 * np.abs(gradient).max())
        np.testing.assert_allclose(point.hessian_vector(D), product, atol=1e-11 * np.abs(product).max())
        assert point.hessian_form(D) == pytest.approx(np.vdot(D, product), rel=1e-10)


@pytest.mark.parametrize("rank", [3, 100])
@pytest.mark.parametrize(
    ("weighted", "broken"),
    [(True, None), (True, "observed"), (True, "weights"), (False, None), (False, "observed")],
)
def test_psd_derivatives_are_right_whether_or_not_the_data_is_symmetric(weighted, broken, rank):
    rng = np.random.default_rng(0)
    Y, W = (each + each.T for each in rng.random((2, 300, 300)))
    Y[3, 290] += broken == "observed"
    W[299, 0] += broken == "weights"
    W = W if weighted else 1
    U, D = rng.standard_normal((2, 300, rank))
    f = bm.Objective(bm.operators.Identity(Y.shape), Y, weights=W if weighted else None)
    G, HK = W * (U @ U.T - Y), W * (U @ D.T + D @ U.T)
    check(bm.PSDProblem(f), U, D, np.vdot(G, U @ U.T - Y) / 2, (G + G.T) @ U, (G + G.T) @ D + (HK + HK.T) @ U)
    np.testing.assert_allclose(f.operator.forward(U), np.einsum("ir,jr->ij", U, U).ravel(), atol=1e-11)
    assert f.on_cells.symmetric == (broken is None)


@pytest.mark.parametrize("rank", [3, 100])
@pytest.mark.parametrize("shape", [(310, 290), (290, 310), (300, 300)])
def test_unweighted_rectangular_derivatives(shape, rank):
    rng = np.random.default_rng(0)
    Y, (factor, D) = rng.random(shape), rng.standard_normal((2, sum(shape), rank))
    (U, V), (A, B) = np.split(factor, shape[:1]), np.split(D, shape[:1])
    f, G, K = bm.Objective(bm.operators.Identity(shape), Y), U @ V.T - Y, A @ V.T + U @ B.T
    expected = np.vdot(G, G) / 2, np.vstack([G @ V, G.T @ U]), np.vstack([G @ B + K @ V, G.T @ A + K.T @ U])
    check(bm.NuclearProblem(f, 0.0, balance=0.0), factor, D, *expected)
    np.testing.assert_allclose(f.operator.forward(U, V), (G + Y).ravel(), atol=1e-11)


@pytest.mark.parametrize("rank", [12, 64])
@pytest.mark.parametrize("kind", ["quadratic", "psd", "nuclear"])
def test_rank_one_at_high_ranks_agrees_with_the_same_matrices_written_out(kind, rank):
    rng = np.random.default_rng(0)
    (left, right), (y, weights) = rng.standard_normal((2, 50, 9)), rng.random((2, 50))
    right = left if kind == "quadratic" else right
    ours, plain = (
        (bm.NuclearProblem if kind == "nuclear" else bm.PSDProblem)(
            bm.Objective(operator, y, weights=weights), 0.5
        )
        for operator in (
            bm.operators.RankOne(left, right),
            bm.operators.Sensing(left[:, :, None] * right[:, None]),
        )
    )
    factor, D = rng.standard_normal((2, 18 if kind == "nuclear" else 9, rank))
    expected = plain.at(factor)
    check(ours, factor, D, expected.value, expected.gradient, expected.hessian_vector(D))
