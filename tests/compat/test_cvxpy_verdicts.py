"""A status is about the value and the point that the user gets back."""

import contextlib

import cvxpy as cp
import numpy as np
import pytest

from bmfast.compat.cvxpy import BMFAST

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
METHODS = pytest.mark.parametrize("options", [{}, {"max_rank": 30}], ids=["auto", "factored"])
PROMISE = {"optimal": 1e-4, "optimal_inaccurate": 1e-2}


def solved(objective, constraints=(), **options):
    problem = cp.Problem(objective, list(constraints))
    problem.solve(solver=BMFAST(), **options)
    return problem


def assert_true_verdict(problem, optimum):
    if problem.status in PROMISE:
        assert problem.value == pytest.approx(optimum, rel=2 * PROMISE[problem.status])
    else:
        assert problem.status == "user_limit"


@METHODS
@pytest.mark.parametrize("seed", range(3))
def test_an_atom_that_inverts_the_matrix(seed, options):
    y, X = np.random.default_rng(seed).normal(size=4), cp.Variable((4, 4), symmetric=True)
    problem = solved(cp.Minimize(cp.matrix_frac(y, X)), [cp.trace(X) == 1], **options)
    assert_true_verdict(problem, y @ y)
    assert options or problem.status == "optimal"


@METHODS
def test_such_an_atom_in_a_constraint(options):
    y, X = np.array([1.0, -2.0, 0.5]), cp.Variable((3, 3), symmetric=True)
    limit = cp.matrix_frac(y, X) <= 2
    problem = solved(cp.Minimize(cp.trace(X)), [limit], **options)
    assert_true_verdict(problem, y @ y / 2)
    assert problem.status == "user_limit" or limit.violation() < 3e-3


@METHODS
@pytest.mark.parametrize("seed", range(2))
def test_an_exact_penalty(seed, options):
    C, X = np.random.default_rng(seed).normal(size=(5, 5)), cp.Variable((5, 5), PSD=True)
    gain = -cp.trace((C + C.T) @ X) - 1e4 * cp.pos(cp.trace(X) - 1)
    problem = solved(cp.Maximize(gain), max_time=2, **options)
    assert_true_verdict(problem, -np.linalg.eigvalsh(C + C.T)[0])
    assert options or problem.status == "optimal"


def test_the_steps_of_a_solve_may_be_taken_one_by_one():
    C, X = np.diag([-1.0, 2, 3]) + 0.5, cp.Variable((3, 3), PSD=True)
    problem = cp.Problem(cp.Minimize(cp.trace(C @ X) + 1e4 * cp.pos(cp.trace(X) - 1)))
    data, chain, inverse = problem.get_problem_data(BMFAST())
    problem.unpack_results(chain.solve_via_data(problem, data, solver_opts={"max_rank": 5}), chain, inverse)
    assert_true_verdict(problem, np.linalg.eigvalsh(C)[0])


def test_no_verdict_is_given_where_the_written_problem_cannot_be_found():
    X = cp.Variable((2, 2), symmetric=True)
    problem = cp.Problem(cp.Minimize(cp.matrix_frac(np.ones(2), X)), [cp.trace(X) == 1])
    with pytest.raises(cp.SolverError, match="cannot find that problem"):
        BMFAST().solve_via_data(problem.get_problem_data(BMFAST())[0], False, False, {})


def lyapunov(n, margin):
    A = np.random.default_rng(0).standard_normal((n, n)) / n**0.5
    A -= (np.linalg.eigvals(A).real.max() + margin) * np.eye(n)
    P = cp.Variable((n, n), symmetric=True)
    return P, [P >> np.eye(n), -np.eye(n) >> A.T @ P + P @ A]


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize("weight", [0, 1])
def test_an_unstable_system_has_no_lyapunov_matrix(n, weight):
    P, constraints = lyapunov(n, -0.05)
    assert solved(cp.Minimize(weight * cp.trace(P)), constraints).status.startswith("infeasible")


def test_nor_is_one_found_by_factoring():
    P, constraints = lyapunov(4, -0.05)
    assert solved(cp.Minimize(cp.trace(P)), constraints, max_rank=8, max_time=1).status not in PROMISE


def test_a_barely_stable_system_has_one():
    P, constraints = lyapunov(10, 0.001)
    problem = solved(cp.Minimize(cp.trace(P)), constraints)
    assert (problem.status, problem.value) == ("optimal", pytest.approx(1610.9106, rel=1e-4))
    assert max(each.violation() for each in constraints) < 1e-3


@pytest.mark.parametrize("step", [1e-5, 1e-8])
@pytest.mark.parametrize("psd", [False, True])
def test_nearly_dependent_constraints(step, psd):
    X = cp.Variable((3, 3), PSD=psd)
    second = 0.9 if psd else 5
    constraints = [X[0, 0] + X[1, 1] == 1, X[0, 0] + (1 + step) * X[1, 1] == 1 + second * step]
    objective, optimum = (X[0, 0] + 3 * X[1, 1], 2.8) if psd else (cp.normNuc(X), 9)
    with contextlib.suppress(cp.SolverError):
        assert_true_verdict(solved(cp.Minimize(objective), constraints, max_time=1), optimum)


@pytest.mark.parametrize("hermitian", [False, True])
@pytest.mark.parametrize("units", [1e-15, 1e-30])
def test_a_tiny_equality_holds(units, hermitian):
    X = cp.Variable((2, 2), hermitian=hermitian, symmetric=not hermitian)
    entry = cp.real(X[0, 1]) if hermitian else X[0, 1]
    problem = solved(cp.Minimize(entry), [X >> 0, cp.trace(X) == 1, units * (X[0, 0] - 99 * X[1, 1]) == 0])
    assert (problem.status, problem.value) == ("optimal", pytest.approx(-(0.0099**0.5), rel=2e-4))


def test_a_contradiction_in_tiny_units_is_one():
    X, t = cp.Variable((2, 2), PSD=True), cp.Variable()
    constraints = [cp.trace(X) == 1, 1e-15 * t == 0, 1e-15 * t == 1e-15]
    assert solved(cp.Minimize(X[0, 1]), constraints).status == "infeasible"


@pytest.mark.parametrize("sense", [1, -1])
def test_the_bound_is_in_the_objectives_own_sign(sense):
    X = cp.Variable((2, 2), PSD=True)
    problem = solved(sense * cp.Minimize(X[0, 1] + 3), [cp.diag(X) == 1])
    bound = sense * problem.solver_stats.extra_stats["bound"]
    assert 2 - 1e-3 < bound <= 2 + 1e-12
