import numpy as np
import pytest
from bench.cases._convex import objectives, project, shrink

import bmfast as bm
from bmfast.solvers import LBFGS, GradientDescent, NoisyGradientDescent, TrustRegion
from sensing_cases import CONVEX, make_operator, observe

PROGRAMS = [bm.PSDProblem, bm.NuclearProblem]
each_solver = pytest.mark.parametrize("solver", [GradientDescent, NoisyGradientDescent, LBFGS, TrustRegion])


def error(fit, X):
    return np.linalg.norm(fit.U @ fit.V.T - X) / np.linalg.norm(X)


def sensing(seed=0, unit=1.0):
    U = np.random.default_rng(seed).standard_normal((30, 2)) * unit**0.5
    operator = bm.operators.Sensing.gaussian((30, 30), 300, seed=seed)
    return bm.Objective(operator, operator.forward(U)), U @ U.T


@each_solver
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("seed", "unit"), [(0, 1.0), (1, 1e-12), (2, 1e12)])
def test_recovery_from_a_random_start_with_the_rank_not_given(solver, program, seed, unit):
    f, X = sensing(seed, unit)
    problem = program(f, 0.0)
    start = np.random.default_rng(9).standard_normal((problem.size, 1)) * unit**0.5
    for init in (None, start):
        fit = bm.solve(problem, solver=solver(), init=init, seed=seed)
        assert fit.certified and fit.rank == 2 and error(fit, X) < 1e-4
        assert "proves fit, not recovery" in fit.message


def test_recovery_of_a_large_matrix_through_the_fast_operator():
    U = np.random.default_rng(0).standard_normal((1024, 5))
    operator = bm.operators.FastSensing((1024, 1024), 6 * 1024 * 5)
    fit = bm.solve(bm.PSDProblem(bm.Objective(operator, operator.forward(U))))
    assert fit.certified and fit.rank == 5 and error(fit, U @ U.T) < 1e-4


def test_spare_terms_of_an_exact_fit_are_dropped():
    f, X = sensing()
    fit = bm.solve(bm.PSDProblem(f), init=np.random.default_rng(1).standard_normal((30, 6)))
    assert fit.rank == 2 and error(fit, X) < 1e-5


@each_solver
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_every_solver_certifies_every_convex_loss(solver, program, loss):
    rng = np.random.default_rng(0)
    operator, _ = make_operator("identity" if loss.name == "bernoulli" else "dense", (4, 4), 40, rng)
    y = observe(loss, operator.forward(rng.standard_normal((4, 2))), rng)
    problem = program(bm.Objective(operator, y, loss=loss), 0.5)
    fit = bm.solve(problem, solver=solver(), tol=1e-3)
    assert fit.certified and fit.objective == pytest.approx(bm.solve(problem).objective, rel=1e-3)


@each_solver
def test_a_fixed_rank_without_a_penalty_is_balanced_and_claims_only_what_is_proven(solver):
    f, X = sensing()
    exact = bm.solve(bm.NuclearProblem(f, 0.0), rank=2, solver=solver())
    assert exact.certified and error(exact, X) < 1e-4
    U, V = exact.factor[:30], exact.factor[30:]
    assert np.linalg.norm(exact.problem.at((3 * U, V / 3)).gradient) > 1  # only the regulariser pulls here
    short = bm.solve(bm.NuclearProblem(f, 0.0), rank=1, solver=solver())
    assert short.status == "rank_limit" and short.lower_bound == 0 < short.objective


@pytest.mark.parametrize(
    ("solver", "found"), [(GradientDescent, 1), (NoisyGradientDescent, 4), (TrustRegion, 4)]
)
def test_who_leaves_an_exact_saddle(solver, found):
    problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), np.diag([4.0, 1.0])))
    fit = bm.solve(problem, rank=1, init=[0.0, 1.0], solver=solver())
    assert fit.singular_values == pytest.approx([found])


def test_a_fixed_step_is_the_textbook_iteration():
    problem = bm.PSDProblem(sensing()[0])
    W = start = bm.solve(problem).U + 0.1 * np.random.default_rng(1).standard_normal((30, 2))
    for _ in range(5):
        W = W - 1e-3 * problem.at(W).gradient
    fit = bm.solve(problem, rank=2, init=start, solver=GradientDescent(step=1e-3, max_iterations=5))
    assert fit.status == "iteration_limit" and error(fit, W @ W.T) < 1e-12
    assert bm.solve(problem, solver=GradientDescent(step=1e3)).certified


@each_solver
def test_the_seed_fixes_the_bits(solver):
    first, second = (bm.solve(bm.PSDProblem(sensing()[0], 1.0), solver=solver(), seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.U, second.U)


@pytest.mark.parametrize(("program", "prox"), [(bm.PSDProblem, project), (bm.NuclearProblem, shrink)])
def test_the_convex_baselines_reach_the_same_optimum(program, prox):
    f, _ = sensing()
    values = objectives(f.operator, f.observed, 1.0, prox)
    least = min(next(values) for _ in range(150))
    assert least == pytest.approx(bm.solve(program(f, 1.0), tol=1e-7).objective, rel=1e-6)


@pytest.mark.parametrize(
    ("solver", "setting"),
    [
        (GradientDescent, {"step": 0}),
        (NoisyGradientDescent, {"noise": 2}),
        (LBFGS, {"memory": 0}),
        (TrustRegion, {"max_inner": 0}),
        (TrustRegion, {"max_iterations": 0}),
    ],
)
def test_bad_settings_are_refused(solver, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        solver(**setting)
