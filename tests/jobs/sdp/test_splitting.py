"""The splitting method, and when it is chosen."""

import cvxpy as cp
import numpy as np
import pytest

import bmfast as bm
from bmfast._jobs.sdp import _method
from bmfast._jobs.sdp._dense import _splitting
from bmfast.compat.cvxpy import BMFAST
from jobs.sdp.test_interior import theta_of_a_cycle, with_free_variables

N = 12
DATA = np.random.default_rng(0).standard_normal((N, N))
S = DATA.T @ DATA / N
ENTRYWISE = {
    "penalty": lambda X: (cp.Maximize(cp.trace(S @ X) - 0.2 * cp.sum(cp.abs(X))), [cp.trace(X) == 1]),
    "budget": lambda X: (cp.Maximize(cp.trace(S @ X)), [cp.trace(X) == 1, cp.sum(cp.abs(X)) <= 2]),
    "squares": lambda X: (cp.Minimize(cp.sum_squares(X - S) + 0.2 * cp.sum(cp.abs(X))), []),
    "largest": lambda X: (cp.Minimize(cp.max(cp.abs(X - S + np.eye(N)))), []),
}


def methods_used(monkeypatch):
    used, solve = [], _method.Chooser.solve

    def noting(self, method):
        used.append((found := solve(self, method))[1])
        return found

    monkeypatch.setattr(_method.Chooser, "solve", noting)
    return used


@pytest.mark.parametrize("form", ENTRYWISE)
def test_an_entrywise_norm_goes_to_splitting_where_the_interior_method_is_dear(monkeypatch, form):
    monkeypatch.setattr(_method, "_LONGEST", 0)
    monkeypatch.setattr(_splitting, "_MOST_PAIRS", 20)  # so that a variable in every constraint is kept apart
    used, problem = methods_used(monkeypatch), cp.Problem(*ENTRYWISE[form](cp.Variable((N, N), PSD=True)))
    optimum, duals = problem.solve("CLARABEL"), [each.dual_value for each in problem.constraints]
    assert problem.solve(solver=BMFAST()) == pytest.approx(optimum, rel=1e-4)
    assert problem.status == "optimal" and set(used) == {"splitting"}
    assert [each.dual_value for each in problem.constraints] == pytest.approx(duals, rel=1e-2)
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    assert sign * (problem.solver_stats.extra_stats["bound"] - optimum) <= 1e-7


def test_it_reaches_a_fine_tol_and_resumes_from_a_result():
    program, cosine = theta_of_a_cycle(31), np.cos(np.pi / 31)
    fit = bm.sdp(*program, method="splitting", tol=1e-8)
    assert fit.certified and -fit.objective == pytest.approx(31 * cosine / (1 + cosine), rel=2e-8)
    again = bm.sdp(*program, method="splitting", init=fit)
    assert again.certified and again.history[-1].iterations == 10


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
def test_it_ends_on_an_infeasible_program_and_the_next_method_says_why(monkeypatch):
    program = np.diag([1, 2]), [np.eye(2), np.diag([1, 0])], [1, 2]
    assert bm.sdp(*program, method="splitting").status == "stationary"
    monkeypatch.setattr(_method, "_FEWEST_SPLITTING_STEPS", 0)
    fit = bm.sdp(*program)
    assert fit.status == "diverged" and "are infeasible" in fit.message


def test_free_variables_are_refused():
    program, options, _ = with_free_variables(0)
    with pytest.raises(ValueError, match="no free variables"):
        bm.sdp(*program, **options, method="splitting")


def test_the_closed_form_for_blocks_of_side_two():
    blocks = np.random.default_rng(0).integers(-1, 2, (100, 2, 2)) * 1.0
    values, vectors = _splitting._eigh_of_pairs(blocks := blocks + blocks.swapaxes(1, 2))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(blocks), atol=1e-14)
    np.testing.assert_allclose(vectors * values[:, None] @ vectors.swapaxes(1, 2), blocks, atol=1e-14)
