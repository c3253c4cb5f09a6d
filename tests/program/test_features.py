"""Features on either side: X = B_r Z B_c', with the nuclear norm on Z."""

import functools

import cvxpy as cp
import numpy as np
import pytest

import bmfast as bm
from bmfast._certificate._review import ProofLimits, Review
from bmfast._program import Pair, Program, Side, as_problem

LAM, RIDGE, INTERCEPT_RIDGE, CENTER = 2.0, 0.8, 0.3, 0.5
CASES = [
    ((9, 6), (3, 0), "squared"),
    ((9, 6), (0, 2), "squared"),
    ((5, 8), (7, 2), "squared"),
    ((8, 7), (2, 3), "logistic"),
]


@functools.cache
def featured(shape, counts, loss):
    """A problem, its optimum by cvxpy, and each side's features."""
    rng = np.random.default_rng(sum(counts))
    seen = rng.random(shape) < 0.7
    seen[0] = False
    rows, cols = seen.nonzero()
    y = (rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) + rng.normal(size=shape))[seen]
    y = 1.0 * (y > 0) if loss == "logistic" else y
    weights = [rng.uniform(0.4, 2, size) for size in shape]
    features = [rng.normal(size=(size, count)) for size, count in zip(shape, counts, strict=True)]
    sides = [Side(len(d), d, F if F.size else None, RIDGE) for d, F in zip(weights, features, strict=True)]
    f = bm.Objective(bm.operators.Entries(rows, cols, shape), y, loss=loss)
    problem = as_problem(Program(f, Pair(*sides, intercept_ridge=INTERCEPT_RIDGE, center=CENTER), LAM))

    left, right = (np.hstack([np.diag(d**-0.5), F]) for d, F in zip(weights, features, strict=True))
    Z, c = cp.Variable((left.shape[1], right.shape[1])), cp.Variable()
    a, b = (cp.Variable(B.shape[1]) for B in (left, right))
    offsets = [np.hstack([np.eye(len(F)), F]) @ own for F, own in zip(features, (a, b), strict=True)]
    x = (left @ Z @ right.T)[rows, cols] + offsets[0][rows] + offsets[1][cols] + c
    misfit = cp.sum_squares(x - y) / 2 if loss == "squared" else cp.sum(cp.logistic(x)) - y @ x
    ridges = RIDGE * (cp.sum_squares(a) + cp.sum_squares(b)) + INTERCEPT_RIDGE * cp.square(c - CENTER)
    optimum = cp.Problem(cp.Minimize(misfit + LAM * cp.normNuc(Z) + ridges / 2)).solve(solver=cp.CLARABEL)
    return problem, optimum, features


@pytest.mark.parametrize("solver", [bm.solvers.Alternating(), bm.solvers.LBFGS()], ids=["sweeps", "lbfgs"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_optimum_is_that_of_cvxpy(case, solver):
    problem, optimum, _ = featured(*case)
    fit = bm.solve(problem, tol=1e-6, solver=solver)
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=2e-6)
    assert fit.lower_bound <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("largest_decomposed", [160, 0])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_point_has_a_bound_above_the_optimum(case, largest_decomposed, monkeypatch):
    problem, optimum, _ = featured(*case)
    W, rng = bm.solve(problem, tol=1e-6).factor, np.random.default_rng(0)
    monkeypatch.setattr(Review, "limits", ProofLimits(eigendecomposition=largest_decomposed, cholesky=0))
    assert bm.certify(problem, W, tol=1e-3).certified
    for factor in (W[:, 1:], W[:, -1:], *(W + size * rng.normal(size=W.shape) for size in (1e-4, 1e-2, 1))):
        certificate = bm.certify(problem, factor)
        assert certificate.lower_bound <= optimum * (1 + 1e-7) <= certificate.objective * (1 + 2e-7)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_derivatives(case):
    assert bm.check_derivatives(featured(*case)[0]).hessian > 2.5


def test_a_row_with_no_observation_is_what_its_features_predict():
    problem, _, (features, _) = featured(*CASES[0])
    W, sides = bm.solve(problem, tol=1e-9).factor, problem.program.variable
    (A, a), parts = sides.coefficients(W, 0), sides.parts(W)
    np.testing.assert_allclose(parts.U[0], features[0] @ A, atol=1e-4)
    assert parts.row_offsets[0] == pytest.approx(features[0] @ a, abs=1e-4)
