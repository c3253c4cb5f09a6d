import numpy as np
import pytest

import bmfast as bm
from bmfast.operators import Entries, Identity, Sensing
from complex_cases import normal

SIDE = 5


def parts(is_complex, count=60):
    """Objectives, each with the same function for cvxpy."""
    cp, rng = pytest.importorskip("cvxpy"), np.random.default_rng(count)
    A, y, C, Y = (
        normal(rng, *shape) if is_complex else rng.standard_normal(shape)
        for shape in ((count, SIDE, SIDE), (count,), (SIDE, SIDE), (SIDE, SIDE))
    )
    A, each, diagonal = A / np.sqrt(count), np.arange(SIDE), rng.uniform(1, 2, SIDE)

    def rough(X):
        return np.diff(X - Y, axis=0)

    def on_diagonal(loss):
        return bm.Objective(Entries(each, each, Y.shape), diagonal, loss=loss)

    def gradient(X):
        return -np.diff(rough(X), axis=0, prepend=0, append=0)

    return {
        "sensing": (
            bm.Objective(Sensing(A), y),
            lambda X: cp.sum_squares(A.reshape(count, -1).conj() @ cp.vec(X, order="C") - y) / 2,
        ),
        "real cells": (on_diagonal("squared"), lambda X: cp.sum_squares(cp.diag(X) - diagonal) / 2),
        "kinked": (on_diagonal("laplace"), lambda X: cp.norm1(cp.diag(X) - diagonal)),
        "linear": (bm.LinearObjective(C), lambda X: cp.real(cp.sum(cp.multiply(C.conj() + 0j, X)))),
        "custom": (
            bm.CustomObjective(Y.shape, lambda X: np.linalg.norm(rough(X)) ** 2 / 2, gradient, infimum=0.0),
            lambda X: cp.sum_squares(cp.diff(X - Y, axis=0)) / 2,
        ),
    }


def both(weights, lam, *, psd, is_complex, count=60):
    """The problem, and its optimum by cvxpy."""
    cp, known = pytest.importorskip("cvxpy"), parts(is_complex, count)
    kind = ("hermitian" if is_complex else "symmetric") if psd else "complex" if is_complex else None
    X = cp.Variable((SIDE, SIDE), **({kind: True} if kind else {}))
    total = sum(weight * known[name][1](X) for name, weight in weights.items())
    size = (cp.real(cp.trace(X)) if is_complex else cp.trace(X)) if psd else cp.normNuc(X)
    optimum = cp.Problem(cp.Minimize(total + lam * size), [X >> 0] if psd else []).solve(cp.SCS, eps=1e-9)
    f = sum(weight * known[name][0] for name, weight in weights.items())
    return (bm.PSDProblem if psd else bm.NuclearProblem)(f, lam), optimum


@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize(
    ("weights", "is_complex"),
    [
        ({"sensing": 2, "real cells": 0.5, "custom": 3}, True),
        ({"sensing": 0.5, "kinked": 2, "custom": 1}, False),
        ({"sensing": 1, "linear": 2}, False),  # only the growth of the squares holds X back
        pytest.param({"sensing": 1, "linear": 2}, True, marks=pytest.mark.slow),
        ({"custom": 1, "kinked": 1, "linear": 0.05}, False),
        ({"custom": 4, "linear": 0.05}, True),
        ({"custom": 0.3}, False),
        pytest.param({"sensing": 7}, True, marks=pytest.mark.slow),
    ],
)
def test_a_sum_is_certified_at_the_optimum(weights, is_complex, psd):
    problem, optimum = both(weights, 0.5, psd=psd, is_complex=is_complex)
    fit = bm.solve(problem)
    assert fit.certified and fit.lower_bound <= optimum + 1e-7 * abs(optimum)
    assert fit.objective == pytest.approx(optimum, rel=1.1e-4)
    assert bm.certify(fit.problem, fit.factor, tol=2e-4).certified


@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize("is_complex", [True, False])
def test_a_penalty_that_outweighs_the_linear_part_bounds_every_point(psd, is_complex):
    problem, optimum = both({"sensing": 9, "linear": 0.1}, 0.5, psd=psd, is_complex=is_complex, count=10)
    W, rng = bm.solve(problem).factor, np.random.default_rng(0)
    for size in np.geomspace(1e-6, 1, 20):
        bound = bm.certify(problem, W + size * rng.standard_normal(W.shape)).lower_bound
        assert -np.inf < bound <= optimum + 1e-7 * abs(optimum)
    assert -np.inf < bm.certify(problem, W[:, :0]).lower_bound <= optimum


def test_a_definite_cost_is_a_penalty_of_its_own():
    f = bm.Objective(Entries([0, 0], [0, 1], (2, 2)), [3.0, 0.0]) + bm.LinearObjective(np.diag([1.0, 2.0]))
    assert bm.certify(bm.PSDProblem(f), [1.0, 1.0]).lower_bound > -np.inf
    fit = bm.solve(bm.PSDProblem(f))
    assert fit.certified and fit.objective == pytest.approx(2.5, rel=1e-4) and fit.lower_bound <= 2.5


@pytest.mark.parametrize("kind", [bm.PSDProblem, bm.NuclearProblem])
def test_a_linear_part_that_nothing_holds_back_is_unbounded(kind):
    f = bm.Objective(Entries([0], [0], (2, 2)), [1.0]) + bm.LinearObjective(np.diag([0.0, -1.0]))
    with pytest.warns(bm.ConvergenceWarning, match="unbounded"):
        assert bm.solve(kind(f, 0.5)).lower_bound == -np.inf


def test_a_part_that_is_not_convex_forbids_a_certificate():
    Y = np.diag([3.0, 2.0])
    f = bm.Objective(Identity((2, 2)), Y) + 0.1 * bm.Objective(Identity((2, 2)), Y, loss="cauchy")
    with pytest.warns(bm.ConvergenceWarning, match="not convex"):
        assert bm.solve(bm.NuclearProblem(f, 1.0)).lower_bound == -np.inf


def test_a_multiple_keeps_its_solver_and_leaves_the_original_alone():
    f = bm.Objective(Identity((2, 2)), np.diag([3.0, 2.0]))
    for twice in 2 * f, f * 2, np.float64(2) * f, f / 0.5:
        fit = bm.solve(bm.NuclearProblem(twice, 2.0), solver=bm.solvers.Alternating())
        assert fit.objective == pytest.approx(8, rel=1e-4)
    assert bm.solve(bm.NuclearProblem(f, 1.0)).objective == pytest.approx(4, rel=1e-4)


def test_what_is_no_convex_sum_is_refused():
    f, g = bm.LinearObjective(np.eye(2)), bm.LinearObjective(np.eye(3))
    with pytest.raises(ValueError, match=r"\(2, 2\) and \(3, 3\)"):
        f + g
    for weight in 0, -1, np.inf, np.nan:
        with pytest.raises(ValueError, match="multiplier must be finite and above 0"):
            weight * f
    for wrong in (
        (lambda: f * f),
        (lambda: 1j * f),
        (lambda: np.ones(2) * f),
        (lambda: f + 1),
        (lambda: f - f),
    ):
        with pytest.raises(TypeError):
            wrong()
