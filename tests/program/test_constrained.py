import numpy as np
import pytest
import scipy.sparse as sp

import bmfast as bm
from bmfast import ConstrainedProblem
from bmfast._program._linear import LinearObjective
from bmfast.operators import Entries, Identity


def nearest(Y, program=bm.PSDProblem, lam=0.0, **options):
    return program(bm.Objective(Identity(np.shape(Y)), Y, **options), lam)


def diagonal(n):
    return Entries(np.arange(n), np.arange(n), (n, n))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_exact_completion_recovers_the_matrix_in_any_units(unit):
    rng = np.random.default_rng(0)
    truth = unit * rng.normal(size=(40, 2)) @ rng.normal(size=(2, 30))
    seen = np.nonzero(rng.random(truth.shape) < 0.6)
    norm = bm.NuclearProblem(LinearObjective(sp.csr_array(truth.shape)), 1.0)
    fit = bm.solve(ConstrainedProblem(norm, Entries(*seen, truth.shape), truth[seen]), tol=1e-6)
    assert fit.certified and fit.lower_bound <= np.linalg.norm(truth, "nuc")
    np.testing.assert_allclose(fit.U @ fit.V.T, truth, atol=1e-3 * unit)


def test_a_penalty_is_not_the_constraint():
    exact = bm.solve(ConstrainedProblem(nearest([[0.0]]), diagonal(1), [1.0]), tol=1e-8)
    penalised = bm.solve(ConstrainedProblem(nearest([[0.0]]), diagonal(1), [1.0], penalty=3), tol=1e-8)
    assert exact.certified and penalised.certified
    assert (exact.singular_values[0], exact.objective) == pytest.approx((1, 1 / 2))
    assert (penalised.singular_values[0], penalised.objective) == pytest.approx((3 / 4, 3 / 8), rel=1e-4)
    assert exact.problem.at(exact.factor).multipliers == pytest.approx([1], rel=1e-3)


@pytest.mark.parametrize("penalty", [None, 2.0])
@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize("loss", ["squared", "logistic", "laplace", "poisson"])
def test_every_bound_is_below_cvxpys_optimum(loss, psd, penalty):
    cp = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(1)
    Y, rhs, at_most = (rng.random((5, 5)) < 0.5) * 1.0, np.array([1, 2, 0.1, 0.2, 9]), np.arange(5) >= 2
    X = cp.Variable((5, 5), PSD=psd)
    f = {
        "squared": cp.sum_squares(X - Y) / 2,
        "logistic": cp.sum(cp.logistic(X) - cp.multiply(Y, X)),
        "laplace": cp.sum(cp.abs(X - Y)),
        "poisson": cp.sum(cp.exp(X) - cp.multiply(Y, X) - Y),
    }[loss]
    f, r = f + 0.3 * (cp.trace(X) if psd else cp.normNuc(X)), cp.diag(X) - rhs
    if penalty:
        optimum = cp.Problem(cp.Minimize(f + cp.sum_squares(r[:2]) + cp.sum_squares(cp.pos(r[2:])))).solve(
            "CLARABEL"
        )
    else:
        optimum = cp.Problem(cp.Minimize(f), [r[:2] == 0, r[2:] <= 0]).solve("CLARABEL")
    free = nearest(Y, bm.PSDProblem if psd else bm.NuclearProblem, 0.3, loss=loss)
    fit = bm.solve(ConstrainedProblem(free, diagonal(5), rhs, inequalities=at_most, penalty=penalty))
    assert fit.certified and fit.objective == pytest.approx(optimum, rel=2e-4)
    for noise in (0, 1e-3, 0.1, 1):
        moved = fit.factor + noise * rng.normal(size=fit.factor.shape)
        assert bm.certify(fit.problem, moved).lower_bound <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
def test_derivatives(program):
    rng = np.random.default_rng(0)
    free = program(LinearObjective(rng.normal(size=(4, 4))), 0.5)
    problem = ConstrainedProblem(free, diagonal(4), [1, 2, -9, 99], inequalities=np.arange(4) > 1)
    W, D = rng.normal(size=(2, problem.size, 2))
    behind, here, ahead = (problem.at(W + step * D) for step in (-1e-5, 0, 1e-5))
    assert (ahead.value - behind.value) / 2e-5 == pytest.approx(np.vdot(here.gradient, D))
    np.testing.assert_allclose((ahead.gradient - behind.gradient) / 2e-5, here.hessian_vector(D), rtol=1e-5)


def test_an_infeasible_point_is_not_certified():
    problem = ConstrainedProblem(nearest(np.eye(2)), diagonal(2), [2.0, 2.0])
    assert not bm.certify(problem, np.eye(2)).certified
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        assert bm.solve(ConstrainedProblem(nearest(np.eye(2)), diagonal(2), [1, -1])).status == "diverged"


@pytest.mark.parametrize(
    ("size", "rhs", "options", "message"),
    [
        (3, [1, 1, 1], {}, "operator takes"),
        (2, [1], {}, "rhs must have shape"),
        (2, [1, np.nan], {}, r"rhs\[1\]"),
        (2, [1, 1], {"inequalities": [0, 1]}, "inequalities"),
        (2, [1, 1], {"penalty": 0}, "penalty"),
    ],
)
def test_bad_arguments(size, rhs, options, message):
    with pytest.raises(ValueError, match=message):
        ConstrainedProblem(nearest(np.eye(2)), diagonal(size), rhs, **options)


def test_a_small_row_is_completed_on_its_own_scale():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(8, 2)) @ rng.normal(size=(2, 11))
    truth[0] /= 1000
    seen = np.nonzero(rng.random(truth.shape) < 0.7)
    norm = bm.NuclearProblem(LinearObjective(sp.csr_array(truth.shape)), 1.0)
    fit = bm.solve(ConstrainedProblem(norm, Entries(*seen, truth.shape), truth[seen]))
    errors = np.abs(fit.U @ fit.V.T - truth) / np.linalg.norm(truth, axis=1, keepdims=True)
    assert fit.certified and errors[seen].max() < 1e-3 and fit.history[-1].iterations < 1500


def test_a_jobs_own_constraints_are_not_silently_mixed_with_more():
    cut = bm.maxcut([[0, 1], [1, 0]]).problem
    with pytest.raises(ValueError, match="constraints of its own"):
        bm.ConstrainedProblem(cut, bm.operators.Entries([0], [1], (2, 2)), [0.0])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.linalg.aslinearoperator])
@pytest.mark.parametrize("apart", [1e-5, 1e-9])
def test_nearly_dependent_constraints_do_not_certify_a_nuclear_program(form, apart):
    """The optimum is 9, at diag(-4, 5). Both constraints nearly hold at a matrix of norm 1."""
    rows = bm.operators.Sensing(form(np.array([[1, 0, 0, 1], [1, 0, 0, 1 + apart]])), (2, 2))
    norm = bm.NuclearProblem(LinearObjective(np.zeros((2, 2))), 1.0)
    with pytest.warns(bm.ConvergenceWarning, match="nearly dependent"):
        fit = bm.solve(ConstrainedProblem(norm, rows, [1, 1 + 5 * apart]))
    assert not fit.certified and fit.lower_bound <= 9


def test_mildly_dependent_constraints_reach_the_optimum_of_their_orthogonal_form():
    rng = np.random.default_rng(1)
    truth, apart = np.cov(rng.normal(size=(6, 4))), rng.normal(size=(4, 6, 6))
    near = np.concatenate([apart[:3], apart[:1] + 2e-2 * apart[3:]])
    free = nearest(truth + rng.normal(size=(6, 6)), lam=0.1)
    hard, easy = (
        bm.solve(ConstrainedProblem(free, bm.operators.Sensing(rows), np.tensordot(rows, truth)))
        for rows in (near, apart)
    )
    assert hard.certified and hard.objective == pytest.approx(easy.objective, rel=1e-3)


def test_rounds_that_leave_the_infeasibility_as_it_was_ask_for_more_accuracy():
    program, W = ConstrainedProblem(nearest(np.eye(2)), diagonal(2), [2.0, 3.0]).program, np.eye(2)
    accuracies = [(program := program.at(W).next_program(0.0, 1e-4)).constraints.accuracy for _ in range(4)]
    assert accuracies[-1] <= accuracies[0] / 7


def test_the_dependence_is_seen_through_a_wide_operator_that_is_not_stored():
    left, right = np.eye(300)[[0, 0]], np.eye(300)[[0, 0]] + np.eye(300)[[1, 1]] * [[0], [1e-6]]
    norm = bm.NuclearProblem(LinearObjective(sp.csr_array((300, 300))), 1.0)
    problem = ConstrainedProblem(norm, bm.operators.RankOne(left, right), [1, 1 + 5e-6])
    corner = np.eye(300, 1)
    judged = bm.certify(problem, (corner, corner), multipliers=[1.0, 0.0])
    assert abs(judged.gap) < 1e-4 and judged.infeasibility < 1e-4 and not judged.certified


def test_a_constraint_too_tiny_to_square_is_refused():
    with pytest.raises(ValueError, match=r"Constraint 1 .* Rescale it"):
        ConstrainedProblem(
            nearest(np.eye(2)), bm.operators.Sensing(np.eye(2, 4) * [[1], [1e-200]], (2, 2)), [1, 0]
        )
