"""A small lam, exact recovery near the sampling limit, and what a callback sees."""

import numpy as np
import pytest
from scipy.sparse.linalg import svds

import bmfast as bm
from bmfast.operators import Entries, RankOne, Sensing


def planted(size, rank, condition, seed=0):
    rng = np.random.default_rng(seed)
    P, Q = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for _ in range(2))
    return P * np.geomspace(size, size / condition, rank) @ Q.T


def sampled(truth, rank, oversampling, seed=0):
    """The objective on random cells, of which every row and column has more than the rank."""
    rng, size = np.random.default_rng([seed, 1]), len(truth)
    seen, order = np.zeros(truth.shape, bool), rng.permutation(size)
    for shift in rng.choice(size, rank + 1, replace=False):
        seen[np.arange(size), np.roll(order, shift)] = True
    more = int(oversampling * rank * (2 * size - rank)) - seen.sum()
    seen.flat[rng.choice(np.flatnonzero(~seen), more, replace=False)] = True
    return bm.Objective(Entries(*np.nonzero(seen), truth.shape), truth[seen])


def sensed(truth, count):
    operator = Sensing.gaussian(truth.shape, count, seed=0)
    return bm.Objective(operator, operator.forward(truth, np.eye(len(truth))))


def error(fit, truth):
    return np.linalg.norm(fit.U @ fit.V.T - truth) / np.linalg.norm(truth)


def largest_lam(f):
    return svds(f.operator.adjoint(f.observed), 1, v0=np.ones(f.shape[0]))[1][0]


@pytest.mark.parametrize("condition", [1, 100])
@pytest.mark.parametrize("kind", ["cells", "sensing"])
def test_a_small_lam_takes_few_more_iterations_and_no_more_rank(kind, condition):
    truth = planted(200 if kind == "cells" else 24, 3, condition)
    f = sampled(truth, 3, 10) if kind == "cells" else sensed(truth, 450)
    usual, small = (bm.solve(bm.NuclearProblem(f, share * largest_lam(f))) for share in (1e-2, 1e-5))
    assert small.certified and error(small, truth) < 1e-3
    assert small.history[-1].iterations <= 5 * usual.history[-1].iterations
    assert max(each.rank for each in small.history) <= 16
    assert len({each.lam for each in usual.history}) == 1 < len({each.lam for each in small.history})


def test_a_small_lam_on_scarce_cells_ends_with_newton_steps():
    f = sampled(planted(150, 3, 10, seed=2), 3, 3, seed=2)
    fit = bm.solve(bm.NuclearProblem(f, 1e-5 * largest_lam(f)))
    assert fit.certified and fit.history[-1].iterations < 900  # diagonal steps alone take 1,300


def test_a_solve_that_is_stopped_in_a_stage_reports_on_the_stated_program():
    f = sensed(planted(12, 2, 1), 120)
    problem = bm.NuclearProblem(f, 1e-6 * largest_lam(f))
    fit = bm.solve(problem, callback=lambda each: each.rank > 0)
    assert (fit.status, fit.lam) == ("interrupted", problem.lam)
    assert fit.objective == pytest.approx(problem.at(fit.factor).objective)
    assert max(each.lower_bound for each in fit.history) <= bm.solve(problem).objective


@pytest.mark.parametrize("rank", [None, 3, 8])
@pytest.mark.parametrize("condition", [1, 100])
def test_few_cells_recover_the_truth_whatever_rank_is_given(condition, rank):
    truth = planted(120, 3, condition)
    fit = bm.solve(bm.NuclearProblem(sampled(truth, 3, 1.9), 0.0), rank=rank)
    assert fit.certified and fit.rank == 3 and error(fit, truth) < 1e-3
    assert "not determined" not in fit.message


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-10])
@pytest.mark.parametrize("condition", [1, 1e4])
def test_the_rank_of_an_exact_fit_does_not_depend_on_tol(condition, tol):
    truth = planted(16, 3, condition)
    fit = bm.solve(bm.NuclearProblem(sensed(truth, 200), 0.0), tol=tol)
    assert fit.certified and fit.rank == 3 and error(fit, truth) < 1e-4


def test_an_exact_fit_under_a_loss_that_is_not_convex_ends_at_once():
    truth = planted(20, 2, 3)
    cells = sampled(truth, 2, 4)
    with pytest.warns(bm.ConvergenceWarning, match="not convex"):
        fit = bm.solve(bm.NuclearProblem(bm.Objective(cells.operator, cells.observed, loss="cauchy"), 0.0))
    assert fit.status == "stationary" and len(fit.history) < 50 and error(fit, truth) < 1e-4


def test_an_exact_fit_to_noise_says_that_it_is_not_determined():
    noise = np.random.default_rng(0).normal(size=(12, 12))
    fit = bm.solve(bm.NuclearProblem(sampled(noise, 2, 1.3), 0.0))
    assert fit.certified and "not determined" in fit.message and "57 measurements" in fit.message


def test_a_named_solver_runs_on_the_stated_program_alone():
    problem = bm.NuclearProblem(sampled(planted(40, 2, 1), 2, 2), 0.0)
    fit = bm.solve(problem, rank=2, solver=bm.solvers.LBFGS(max_iterations=50))
    assert {each.lam for each in fit.history} == {0.0} and fit.history[0].rank == 2


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("kind", ["rank one", "gaussian"])
def test_a_noisy_psd_fit_is_certified_without_a_penalty(kind, loss):
    cp, rng = pytest.importorskip("cvxpy"), np.random.default_rng(0)
    vectors, stack, signal = rng.normal(size=(40, 6)), rng.normal(size=(40, 6, 6)), rng.normal(size=6)
    stack = vectors[:, :, None] * vectors[:, None] if kind == "rank one" else stack
    y = signal @ stack @ signal + 0.1 * rng.normal(size=40)
    problem = bm.PSDProblem(
        bm.Objective(RankOne(vectors) if kind == "rank one" else Sensing(stack), y, loss=loss)
    )
    fit, X = bm.solve(problem), cp.Variable((6, 6), PSD=True)
    residuals = stack.reshape(40, -1) @ cp.vec(X, order="C") - y
    misfit = cp.sum_squares(residuals) if loss == "squared" else cp.sum(cp.huber(residuals))
    optimum = cp.Problem(cp.Minimize(misfit / 2)).solve(solver=cp.CLARABEL)
    assert fit.certified and fit.lower_bound <= optimum * (1 + 1e-7)
    assert fit.objective == pytest.approx(optimum, rel=1e-4)
    assert bm.certify(problem, fit.U).certified


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("mixing", ["none", "scales", "correlations"])
def test_a_noisy_psd_fit_takes_few_iterations_in_any_coordinates(mixing, is_complex):
    """Without a penalty, the optimum does not depend on them."""
    rng, places = np.random.default_rng(0), np.arange(20)
    vectors, signal = (
        rng.normal(size=(*shape, 2)) @ [1, 1j if is_complex else 0] for shape in [(300, 20), (20,)]
    )
    y = np.abs(vectors.conj() @ signal) ** 2
    y += 0.01 * y.std() * rng.normal(size=300)
    change = {
        "none": np.eye(20),
        "scales": np.diag(np.geomspace(1, 100, 20)),
        "correlations": np.linalg.cholesky(0.99 ** abs(places[:, None] - places)).T,
    }[mixing]
    plain, fit = (bm.solve(bm.PSDProblem(bm.Objective(RankOne(A), y))) for A in (vectors, vectors @ change))
    assert fit.certified and fit.objective == pytest.approx(plain.objective, rel=2e-4)
    assert fit.history[-1].iterations < 400 and {each.lam for each in fit.history} == {0.0}


@pytest.mark.parametrize("count", [15, 600])
def test_two_sets_of_vectors_may_be_in_raw_units(count):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(count, side)) * np.geomspace(1, 100, side) for side in (20, 12))
    left[:, 3] = 0
    f = bm.Objective(RankOne(left, right), left[:, :2].sum(axis=1) * right[:, 0] + rng.normal(size=count))
    fit = bm.solve(bm.NuclearProblem(f, 1e-2 * np.linalg.norm(left.T * f.observed @ right, 2)))
    assert fit.certified and fit.history[-1].iterations < 400


@pytest.mark.parametrize("name", bm.solvers.__all__)
def test_a_callback_sees_every_iteration_of_a_named_solver_and_its_factor(name):
    problem, seen = bm.NuclearProblem(sampled(planted(15, 2, 3), 2, 3), 0.5), []
    solver = getattr(bm.solvers, name)(max_iterations=30)
    fit = bm.solve(problem, rank=2, solver=solver, callback=seen.append)
    assert {each.iterations for each in seen} >= set(range(1, fit.history[-1].iterations + 1))
    assert [problem.at(each.factor).objective for each in seen] == pytest.approx(
        [each.objective for each in seen]
    )
    assert not seen[0].factor.flags.writeable and not hasattr(fit.history[0], "factor")


def test_a_callback_stops_a_named_solver_within_its_round():
    problem = bm.NuclearProblem(sensed(planted(10, 2, 3), 80), 0.5)
    fit = bm.solve(
        problem, rank=2, solver=bm.solvers.GradientDescent(), callback=lambda each: each.iterations == 2
    )
    assert (fit.status, fit.history[-1].iterations) == ("interrupted", 2)
