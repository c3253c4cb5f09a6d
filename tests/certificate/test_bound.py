"""The lower bound is never above the optimum, wherever the point is and however the slack is examined."""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmfast as bm
from bmfast._certificate import _proof, _search
from bmfast._certificate._lanczos import Lanczos
from bmfast._certificate._review import ProofLimits, Review
from bmfast._program import Pair, Program, Side, as_problem
from small_programs import KINDS, completion, ratings

PATHS = {"eigendecomposition": (160, 2500), "Cholesky": (0, 2500), "Lanczos": (0, 0)}
CVXPY_ERROR = 1e-7


@contextlib.contextmanager
def proving_by(path):
    small, medium = PATHS[path]
    with (
        mock.patch.object(Review, "limits", ProofLimits(eigendecomposition=small, cholesky=medium)),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
        yield


def points(problem, where, rng):
    """Results with an objective, a lower bound and a verdict."""
    if where == "random":
        shape = problem.size, int(rng.integers(0, 5)) + problem.program.variable.extra_columns
        yield bm.certify(problem, 10 ** rng.uniform(-3, 1) * rng.standard_normal(shape))
    elif where == "early":
        yield bm.solve(problem, solver=bm.solvers.LBFGS(max_iterations=int(rng.integers(1, 30))))
        yield bm.solve(problem, callback=lambda each: each.rank > 0)
    elif where == "small rank":
        yield (fit := bm.solve(problem, max_rank=int(rng.integers(0, 3))))
        yield bm.certify(problem, np.hstack([np.zeros((problem.size, 2)), fit.factor]))  # a saddle
    else:
        yield (fit := bm.solve(problem))
        yield bm.certify(
            problem, fit.factor + 10 ** rng.uniform(-7, -2) * rng.standard_normal(fit.factor.shape)
        )
        yield bm.certify(problem, fit.factor[:, min(1, fit.rank) :])


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("where", ["random", "early", "small rank", "near"])
@settings(max_examples=30)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 2), draw=st.integers(0, 10**6))
def test_the_bound_is_never_above_the_optimum(path, where, kind, seed, draw):
    problem, optimum = completion(seed, **kind)
    with proving_by(path):
        for result in points(problem, where, np.random.default_rng(draw)):
            assert result.lower_bound <= optimum * (1 + CVXPY_ERROR)
            assert result.objective >= optimum * (1 - CVXPY_ERROR)
            assert not result.certified or result.objective - optimum <= 1.01e-4 * result.objective


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_proof_closes_the_gap_and_says_which_it_was(path, kind):
    problem, _ = completion(1, **kind)
    with proving_by(path):
        fit = bm.solve(problem)
        with_room = bm.certify(
            problem, fit.factor, tol=1e-3
        )  # at the edge of tol, Cholesky yields to Lanczos
    assert fit.certified and with_room.certified
    assert path in with_room.proof or fit.rank == min(problem.shape)


@pytest.mark.parametrize("path", PATHS)
def test_a_block_that_the_factor_never_touched_is_found(path):
    """A search that starts from the factor would stay in the first block, with a residual of 0."""
    Y = np.zeros((60, 60))
    Y[:30, :30], Y[59, 59] = 0.5, 1.05
    problem = bm.NuclearProblem(bm.Objective(bm.operators.Identity(Y.shape), Y), 1.0)
    first_block = np.append(np.full(30, (14 / 30) ** 0.5), np.zeros(30))
    optimum = 14 + 0.05 + 1
    with proving_by(path):
        certificate = bm.certify(problem, (first_block, first_block), tol=1e-5)
        assert not certificate.certified
        assert certificate.lower_bound <= optimum
        assert bm.solve(problem, init=(first_block, first_block), tol=1e-5).rank == 2


def test_wrong_offsets_are_not_certified_though_the_slack_is_positive():
    Y = np.add.outer(np.arange(5.0), np.arange(4.0))
    sides = Pair(*(Side(size, ridge=0.1) for size in Y.shape), intercept_ridge=0.1)
    problem = as_problem(Program(bm.Objective(bm.operators.Identity(Y.shape), Y), sides, 100.0))
    certificate = bm.certify(problem, sides.origin())
    assert not certificate.certified
    assert certificate.lower_bound <= bm.solve(problem, tol=1e-9).objective < certificate.objective / 10


def test_dead_columns_do_not_block_a_lanczos_proof():
    problem = ratings(lam=12)
    fit = bm.solve(problem, tol=1e-8)
    dead = 1e-6 * np.random.default_rng(0).standard_normal((problem.size, 5))
    with proving_by("Lanczos"):
        certificate = bm.certify(problem, np.hstack([fit.factor, dead]), tol=1e-6)
    assert certificate.certified
    assert "failure probability 1e-09" in certificate.proof


def test_an_unbalanced_pair_is_judged_by_its_product():
    problem, optimum = completion(0)
    fit = bm.solve(problem, tol=1e-7)
    certificate = bm.certify(problem, (1e3 * fit.U, fit.V / 1e3))
    assert certificate.certified
    assert certificate.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e200])
def test_a_point_that_is_not_finite_is_never_certified(entry):
    problem, _ = completion(0)
    assert not bm.certify(problem, np.full((problem.size, 1), entry)).certified


def test_without_a_bound_on_the_trace_a_stationary_point_is_not_certified():
    """Nothing measures the last diagonal cell."""
    cells = bm.operators.Entries([0, 1, 0], [0, 1, 1], (3, 3))
    f = bm.Objective(cells, [1.0, -1.0, 0.0])
    with pytest.warns(bm.ConvergenceWarning, match="trace_bound"):
        assert bm.solve(bm.PSDProblem(f)).status == "stationary"
    fit = bm.solve(bm.PSDProblem(f, trace_bound=10))
    assert fit.certified
    assert fit.lower_bound <= 0.5 <= fit.objective


@given(seed=st.integers(0, 10**6), steps=st.integers(1, 80), outlier=st.sampled_from([0, 1e-6, 1e-2, 1]))
def test_lanczos_gives_a_floor_after_any_number_of_steps(seed, steps, outlier):
    rng = np.random.default_rng(seed)
    values = np.append(-outlier, rng.random(499) ** 3)[:, None]
    run = Lanczos(lambda block: values * block, np.empty((500, 0)), rng.standard_normal((500, 1)), 0.0)
    run.advance(steps)
    assert run.floor() <= -outlier <= run.lowest_ritz() + 1e-12


@pytest.mark.parametrize("lowest", [-1e-3, -1e-2])
@pytest.mark.parametrize("tilt", [1e-4, 1e-3, 1e-2])
def test_a_measured_floor_is_tight_however_the_factor_is_coupled(lowest, tilt):
    """The factor leans from the lowest eigenvector to the highest, and the next lowest is just above 0."""
    values = np.append(lowest, np.linspace(1e-3, 1, 299))[:, None]
    factor = np.zeros((300, 1))
    factor[0], factor[-1] = 1, tilt
    slack = mock.Mock(apply=lambda block: values * block, basis=factor, magnitude=1.0)
    inside, rng = _search.along_factor(slack, None), np.random.default_rng(0)
    floor = _proof.by_lanczos(slack, *inside, -1e-6, rng, lambda: False, measure=True)
    assert 1.035 * lowest <= floor.value <= lowest


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("weight", [1e-200, 1e-90, 1e90, 1e150])
def test_a_gradient_whose_powers_leave_the_range_of_floats(path, weight):
    Y, cells = np.diag([5.0, 3.0, 0.5, 0.0]), bm.operators.Identity((4, 4))
    f = bm.Objective(cells, Y, weights=weight)
    with proving_by(path):
        for problem, optimum in (bm.NuclearProblem(f, weight), 7.125), (bm.NuclearProblem(f, 0.0), 0.0):
            origin = bm.certify(problem, np.zeros((8, 1)))
            assert not origin.certified and origin.lower_bound / weight <= optimum
        assert bm.certify(bm.PSDProblem(f, weight), np.zeros((4, 1))).lower_bound / weight <= 7.125
        if 1e-100 < weight < 1e100:
            fit = bm.solve(bm.NuclearProblem(f, weight))
            assert fit.certified and fit.objective / weight == pytest.approx(7.125, rel=1e-4)


def test_a_steep_loss_is_not_certified_by_its_floor():
    Y = 10 + np.random.default_rng(0).standard_normal((6, 4))
    f = bm.Objective(bm.operators.Identity(Y.shape), Y, loss=bm.losses.Subbotin(8, 0.1))
    problem = bm.NuclearProblem(f, 1e-3)
    assert not bm.certify(problem, (Y + 0.2, np.eye(4))).certified  # 768, where X = Y gives 0.06


@pytest.mark.parametrize("weight", [0.01, 1, 100])
def test_strong_convexity_is_measured_under_the_penalty_weights(weight):
    """The least of (x - 10)^2 / 2 + |x| is 9.5, whichever weights make up the 1."""
    sides = Pair(Side(1, np.array([weight], float)), Side(1, np.array([weight], float)))
    f = bm.Objective(bm.operators.Identity((1, 1)), [[10.0]])
    certificate = bm.certify(as_problem(Program(f, sides, 1 / weight)), sides.origin())
    assert 9.5 - 1e-9 <= certificate.lower_bound <= 9.5


def test_a_tiny_column_of_the_point_that_is_judged_counts():
    problem = bm.PSDProblem(bm.LinearObjective(np.diag([0.0, 1.0])), trace_bound=2e18)
    judged = bm.certify(problem, np.diag([1e9, 1.0]))
    assert judged.objective == pytest.approx(1)
