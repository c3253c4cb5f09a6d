"""Any operator with any loss, in both programs."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr, xlogy

import bmfast as bm
from bmfast._program._bound import Bound
from bmfast._program._objective import Smoothed
from sensing_cases import CONVEX, KINDS, make_operator, observe

PROGRAMS = [bm.PSDProblem, bm.NuclearProblem]


def example(program, kind, loss, seed, lam=0.5):
    """A problem, and its convex objective written out in NumPy."""
    rng, psd = np.random.default_rng(seed), program is bm.PSDProblem
    shape = (5, 5) if psd else (4, 6)
    # With few measurements, some matrix keeps them all inside a narrow domain.
    operator, A = make_operator(kind, shape, 4 if loss.name == "bernoulli" else 30, rng)
    U = rng.standard_normal((shape[0], 2))
    y = observe(loss, operator.forward(U, U if psd else rng.standard_normal((shape[1], 2))), rng)
    weights = rng.uniform(0.5, 2, len(y)) * (np.arange(len(y)) != 1)
    problem = program(bm.Objective(operator, y, loss=loss, weights=weights), lam)
    A, y, weights = A[weights > 0], y[weights > 0], weights[weights > 0]

    def objective(X):
        return weights @ loss.value(A @ X.ravel(), y) + lam * np.linalg.norm(X, "nuc")

    return problem, objective, (A, y, weights)


def cvxpy_terms(loss, x, y):
    t = (x - y) / getattr(loss, "scale", 1)
    match loss.name:
        case "squared":
            return cp.square(t) / 2
        case "logcosh":
            return loss.scale * (cp.logistic(2 * t) - t - np.log(2))
        case "huber":
            return cp.huber(x - y, loss.scale) / 2
        case "logistic":
            return cp.logistic(x) - cp.multiply(y, x)
        case "poisson":
            return cp.exp(x) - cp.multiply(y, x) - y + xlogy(y, y)
        case "laplace":
            return cp.abs(t)
        case "bernoulli":
            y = np.clip(y, 0.01, 0.99)
            return -cp.multiply(y, cp.log(x)) - cp.multiply(1 - y, cp.log(1 - x)) - entr(y) - entr(1 - y)
        case "subbotin":
            return cp.abs(t) ** loss.power / loss.power
        case "weibull":
            return cp.power(-t, 3) - 2 * cp.log(-t) - 2 / 3 * (1 - np.log(2 / 3))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("kind", ["entries", "dense"])
@pytest.mark.parametrize("loss", [loss for loss in CONVEX if loss.name != "chernoff"], ids=repr)
def test_the_optimum_matches_cvxpy(program, kind, loss):
    problem, _, (A, y, weights) = example(program, kind, loss, seed=1)
    X = cp.Variable(problem.shape, PSD=program is bm.PSDProblem)
    norm = cp.trace(X) if program is bm.PSDProblem else cp.normNuc(X)
    cost = weights @ cvxpy_terms(loss, A @ cp.vec(X, order="C"), y) + problem.lam * norm
    optimum = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    fit = bm.solve(problem, tol=1e-5)
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=1.1e-5)
    assert fit.lower_bound <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", CONVEX, ids=repr)
@settings(max_examples=3)
@given(program=st.sampled_from(PROGRAMS), seed=st.integers(0, 999), lam=st.sampled_from([0.2, 1.0, 5.0]))
def test_no_lower_bound_is_above_any_objective(kind, loss, program, seed, lam):
    problem, objective, _ = example(program, kind, loss, seed, lam)
    fit = bm.solve(problem)
    least = objective(fit.U @ fit.V.T)
    assert fit.certified and fit.objective == pytest.approx(least, rel=1e-9)
    rng, bounds = np.random.default_rng(seed), [record.lower_bound for record in fit.history]
    for size in (1e-4, 1e-2, 1.0):
        for factor in (fit.factor, fit.factor[:, :1], rng.standard_normal((problem.size, 3))):
            moved = factor + size * rng.standard_normal(factor.shape)
            bounds += [bm.certify(each, moved).lower_bound for each in {problem, fit.problem}]
    assert max(bounds) <= least * (1 + 1e-12)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", [bm.losses.LogCosh(), bm.losses.Poisson(), bm.losses.Cauchy()], ids=repr)
def test_derivatives(program, kind, loss):
    slopes = bm.check_derivatives(example(program, kind, loss, seed=0)[0])
    assert 1.8 < slopes.gradient < np.inf and 2.7 < slopes.hessian < np.inf


@pytest.mark.parametrize("kind", KINDS)
def test_a_users_loss_matches_the_compiled_one(kind):
    @dataclass(frozen=True)
    class Own(bm.losses.Loss):
        convex = True

        def terms(self, x, y):
            return np.logaddexp(x - y, y - x) - np.log(2), np.tanh(x - y), 1 - np.tanh(x - y) ** 2

    own, compiled = (
        bm.solve(example(PROGRAMS[1], kind, loss, 0)[0]) for loss in (Own(), bm.losses.LogCosh())
    )
    assert own.certified and own.objective == pytest.approx(compiled.objective, rel=1e-4)


def test_a_loss_that_is_not_convex_is_never_certified():
    with pytest.warns(bm.ConvergenceWarning, match="not convex"):
        fit = bm.solve(example(bm.NuclearProblem, "dense", bm.losses.Cauchy(), 0)[0])
    assert fit.status == "stationary" and fit.lower_bound == -np.inf


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize(("lam", "outliers"), [(0.0, 0), (3.0, 20)])
def test_the_laplace_loss_recovers_exactly_in_any_units(unit, lam, outliers):
    rng, operator = np.random.default_rng(0), bm.operators.Sensing.gaussian((20, 20), 300)
    U = rng.standard_normal((20, 2))
    y = operator.forward(U)
    y[:outliers] += 30 * rng.standard_normal(outliers)
    fit = bm.solve(
        bm.PSDProblem(bm.Objective(operator, unit * y, loss="laplace"), lam), tol=1e-6 if lam else 1e-4
    )
    assert fit.certified
    np.testing.assert_allclose(fit.U @ fit.V.T / unit, U @ U.T, atol=1e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_laplace_loss_needs_few_rounds_when_it_interpolates_much_of_the_noise(seed):
    rng, operator = np.random.default_rng(seed), bm.operators.Sensing.gaussian((30, 30), 300, seed=seed)
    y = operator.forward(rng.standard_normal((30, 2))) + 0.3 * rng.standard_normal(300)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(operator, y, loss="laplace"), 1.0))
    assert fit.certified and len(fit.history) < 30


def test_the_laplace_bound_is_the_dual_value_at_every_eigenvalue():
    """For one cell and lam = 1/2, the dual value of a slope z is -z y, and no bound may exceed it."""
    exact = bm.Objective(bm.operators.Identity((1, 1)), [[2.0]], loss="laplace")
    point = bm.NuclearProblem(Smoothed(exact, 1.0, -0.502), 0.5).program.at(np.full((2, 1), 2.0**0.5))
    assert Bound(point).given(0.5 - 0.502) == pytest.approx(1.0, abs=1e-12)


def test_an_empty_domain_is_named():
    f = bm.Objective(
        bm.operators.Identity((2, 2)), -np.ones((2, 2)), loss="weibull"
    )  # needs a negative diagonal
    with pytest.raises(ValueError, match="inside the loss's domain, so the problem may be infeasible"):
        bm.solve(bm.PSDProblem(f, 1.0))


@pytest.mark.parametrize("program", PROGRAMS)
class TestDivergence:
    @staticmethod
    def of_trace(value, slope, **options):
        return bm.CustomObjective(
            (4, 4), lambda X: value(np.trace(X)), lambda X: slope(np.trace(X)) * np.eye(4), **options
        )

    @staticmethod
    def check(problem, message, **options):
        with pytest.warns(bm.ConvergenceWarning, match=message):
            assert bm.solve(problem, **options).status == "diverged"

    def test_unbounded(self, program):
        self.check(program(self.of_trace(lambda t: -t, lambda t: -1), 0.5), "unbounded")
        self.check(program(self.of_trace(lambda t: -np.log1p(t), lambda t: -1 / (1 + t)), 0.0), "unbounded")
        partly = bm.CustomObjective(
            (2, 2), lambda X: (X[0, 0] - 1) ** 2 - X[1, 1], lambda X: np.diag([2 * X[0, 0] - 2, -1])
        )
        self.check(program(partly, 0.0), "unbounded")

    @pytest.mark.parametrize("infimum", [1.0, -np.inf])
    def test_an_infimum_that_is_not_attained(self, program, infimum):
        f = self.of_trace(lambda t: 1 + np.exp(-t), lambda t: -np.exp(-t), infimum=infimum)
        self.check(program(f, 0.0), "no minimiser")

    def test_bits_without_a_penalty(self, program):
        bits = np.random.default_rng(0).random((6, 6)) < 0.5
        f = bm.Objective(bm.operators.Identity((6, 6)), bits, loss="logistic")
        self.check(program(f, 0.0), "no minimiser")
        assert bm.solve(program(f, 0.1)).certified

    @pytest.mark.parametrize("seed", range(12))
    def test_the_last_bit_changes_no_verdict(self, program, seed):
        """Where U and V differ by rounding, the regulariser that balances them has a slope of either sign."""
        rng = np.random.default_rng(seed)
        U = rng.normal(size=(4, 1))
        U *= 1.5 / np.linalg.norm(U)
        start = U if program is bm.PSDProblem else (U, U * (1 + 2.3e-16 * rng.integers(-1, 2, U.shape)))
        flat = self.of_trace(lambda t: max(0, 1 - t) ** 2, lambda t: -2 * max(0, 1 - t), infimum=0.0)
        assert bm.solve(program(flat, 0.0), init=start).certified
        fading = self.of_trace(lambda t: 1 + np.exp(-t), lambda t: -np.exp(-t))
        self.check(program(fading, 0.0), "no minimiser", init=start)
        self.check(
            program(self.of_trace(lambda t: -np.log1p(t), lambda t: -1 / (1 + t)), 0.0),
            "unbounded",
            init=start,
        )
        level = program(self.of_trace(lambda t: -0.3 * t, lambda t: -0.3), 0.3)
        assert bm.solve(level, init=start, callback=lambda _: True).status != "diverged"

    def test_a_distant_minimum_is_attained(self, program):
        f = self.of_trace(lambda t: (1 - t / 1e15) ** 2, lambda t: -2e-15 * (1 - t / 1e15), infimum=0.0)
        assert bm.solve(program(f, 0.0)).certified

    def test_a_flat_minimum_is_attained(self, program):
        f = self.of_trace(lambda t: max(0, 1 - t) ** 2, lambda t: -2 * max(0, 1 - t), infimum=0.0)
        assert bm.solve(program(f, 0.0)).certified


@pytest.mark.parametrize("large", [1e5, 1e8])
@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
def test_an_exact_fit_of_a_large_block_does_not_hide_a_small_one(program, large):
    Y = np.zeros((5, 5))
    Y[:3, :3], Y[3:, 3:] = large, [[1, 2], [2, 4]]
    problem = program(bm.Objective(bm.operators.Identity(Y.shape), Y), 0.0)
    fit = bm.solve(problem)
    assert fit.certified
    np.testing.assert_allclose(fit.U[3:] @ fit.V[3:].T, Y[3:, 3:], atol=0.05)
    assert not bm.certify(problem, (fit.U[:, :1], fit.V[:, :1])).certified
