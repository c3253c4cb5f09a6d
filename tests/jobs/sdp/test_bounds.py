"""Bounds without a promise, anyone's multipliers, and stopping early."""

import csv

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import bmfast as bm
from bmfast._certificate._review import ProofLimits, Review


def clarabel(cost, A, rhs, at_most):
    """The optimum, a factor and the multipliers."""
    X = cp.Variable(cost.shape, PSD=True)
    residual = A.reshape(len(A), -1) @ cp.vec(X, order="C") - rhs
    constraints = [residual[~at_most] == 0, residual[at_most] <= 0]
    optimum = cp.Problem(cp.Minimize(cp.trace(cost @ X)), constraints).solve("CLARABEL")
    y, (values, vectors) = np.zeros(len(rhs)), np.linalg.eigh(X.value)
    y[~at_most], y[at_most] = (-each.dual_value for each in constraints)
    return optimum, vectors[:, values > 1e-6] * np.sqrt(values[values > 1e-6]), y


def random_program(seed, *, bounded, n=6, count=7):
    """Both it and its dual are strictly feasible. The last three constraints are inequalities."""
    rng = np.random.default_rng(seed)
    A, B, at_most = rng.normal(size=(count, n, n)), rng.normal(size=(n, n)), np.arange(count) >= count - 3
    A += A.transpose(0, 2, 1)
    A[0] = np.eye(n) if bounded else A[0]
    cost = 0.1 * B @ B.T - np.tensordot(rng.random(count), A, 1)
    return cost, A, np.einsum("kii->k", A) + at_most * [0, 0, 0, 0, 0.1, 1, 1e3], at_most


def as_problem(cost, A, rhs, at_most):
    free = bm.PSDProblem(bm.LinearObjective(cost))
    return bm.ConstrainedProblem(free, bm.operators.Sensing(A), rhs, inequalities=at_most)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "proof", [ProofLimits(), ProofLimits(eigendecomposition=0), ProofLimits(eigendecomposition=0, cholesky=0)]
)
def test_a_definite_slack_needs_no_trace_bound(monkeypatch, seed, proof):
    monkeypatch.setattr(Review, "limits", proof)
    cost, A, rhs, at_most = program = random_program(seed, bounded=False)
    optimum, fit = clarabel(*program)[0], bm.sdp(cost, A, rhs, inequalities=at_most, method="factored")
    assert fit.certified and fit.trace_bound is None and fit.objective == pytest.approx(optimum, rel=2e-4)
    assert max(each.lower_bound for each in fit.history) == fit.lower_bound <= optimum
    assert np.linalg.eigvalsh(cost - np.tensordot(fit.multipliers, A, 1))[0] > 0
    assert fit.lower_bound == pytest.approx(rhs @ fit.multipliers)
    assert bm.certify(as_problem(*program), fit.U, multipliers=fit.multipliers).certified


def test_the_sum_of_squares_bound_on_a_quartic():
    """The least value of x^4 - 3 x^2 is -9/4, by moments and by a Gram matrix of 1, x and x^2."""
    power = [np.equal(np.add.outer(range(3), range(3)), k) * 1.0 for k in range(5)]
    gram = bm.sdp(power[0], power[1:], [0, -3, 0, 1])
    moments = bm.sdp(np.diag([0, -3, 1]), [power[0], power[2] - 3 * np.diag([0, 1, 0])], [1, 0])
    for fit, optimum in (gram, 2.25), (moments, -2.25):
        assert fit.certified and fit.lower_bound <= optimum == pytest.approx(fit.objective, rel=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_another_solvers_optimum_is_certified_and_no_multipliers_give_a_false_bound(seed):
    program, rng = random_program(seed, bounded=True), np.random.default_rng(seed)
    (optimum, U, y), problem = clarabel(*program), as_problem(*program)
    given, estimated = bm.certify(problem, U, multipliers=y), bm.certify(problem, U, tol=1e-3)
    assert given.certified and estimated.certified and given.infeasibility < 1e-5
    np.testing.assert_allclose(estimated.multipliers, y, atol=1e-3)
    for noise in 1e-3, 0.1, 10:
        moved, guess = (each + noise * rng.normal(size=each.shape) for each in (U, y))
        for W, multipliers in (U, guess), (moved, guess), (moved, None):
            certificate = bm.certify(problem, W, multipliers=multipliers)
            assert certificate.lower_bound <= optimum + 1e-6 and not certificate.certified


def test_multipliers_are_estimated_for_the_nuclear_program_too():
    norm = bm.NuclearProblem(bm.LinearObjective(np.zeros((2, 2))), 1.0)
    problem = bm.ConstrainedProblem(norm, bm.operators.Entries([0, 0, 1], [0, 1, 0], (2, 2)), [4.0, 2.0, 2.0])
    certificate = bm.certify(problem, ([[2.0], [1.0]], [[2.0], [1.0]]), tol=1e-10)
    assert certificate.certified and certificate.lower_bound == pytest.approx(5)
    np.testing.assert_allclose(certificate.multipliers, [0.75, 0.5, 0.5])


def test_multipliers_of_a_cut_are_judged_as_given():
    fit = bm.maxcut(1 - np.eye(3), tol=1e-8)
    assert bm.certify(fit.problem, fit.factor, multipliers=[-0.75] * 3).certified
    assert bm.certify(fit.problem, fit.factor, multipliers=[-1] * 3).lower_bound == pytest.approx(-3)


def test_multipliers_are_checked():
    problem, U = as_problem(*random_program(0, bounded=True)), np.eye(6)
    for multipliers, message in ([1.0], "multipliers must have shape"), ([np.nan] * 7, r"multipliers\[0\]"):
        with pytest.raises(ValueError, match=message):
            bm.certify(problem, U, multipliers=multipliers)
    with pytest.raises(ValueError, match="enforces none"):
        bm.certify(bm.PSDProblem(bm.LinearObjective(U)), U, multipliers=[1.0])


def bisection(n=200):
    """The sides differ a little, so no manifold keeps that constraint."""
    edges = sp.random(n, n, 4 / n, random_state=np.random.default_rng(0)).toarray() > 0
    edges = 1.0 * (edges | edges.T)
    A = sp.vstack([sp.csr_array(np.ones((1, n * n))), sp.eye_array(n * n, format="csr")[:: n + 1]])
    return np.diag(edges.sum(axis=1)) - edges, A, np.append(n / 10, np.ones(n))


@pytest.mark.parametrize("stop", ["callback", "time"])
def test_an_early_stop_proves_all_that_its_multipliers_do(monkeypatch, stop):
    cost, A, rhs = bisection()
    rounds = []
    if stop == "time":  # the time runs out in the ninth round, and leaves none for Lanczos steps
        monkeypatch.setattr("time.perf_counter", lambda: 10.0 * (len(rounds) > 8))
    fit = bm.sdp(
        cost,
        A,
        rhs,
        method="factored",
        max_time=9,
        callback=lambda each: rounds.append(each) or (stop == "callback" and len(rounds) > 8),
    )
    slack = cost - (A.T @ fit.multipliers).reshape(cost.shape)
    proven = rhs @ fit.multipliers + len(cost) * min(np.linalg.eigvalsh(slack)[0], 0)
    assert (
        not fit.certified
        and fit.lower_bound >= proven - 0.03 * abs(fit.objective - proven) - 1e-4 * proven > 0
    )


def test_the_best_bound_of_any_round_is_kept():
    cost, A, rhs, at_most = random_program(0, bounded=True)
    bounds = []
    for count in range(2, 12):
        rounds = iter(range(count))
        bounds += [
            bm.sdp(
                cost,
                A,
                rhs,
                inequalities=at_most,
                method="factored",
                callback=lambda _, left=rounds: next(left, None) is None,
            ).lower_bound
        ]
    assert (np.diff(bounds) >= -1e-9).all() and bounds[-1] > bounds[0]


def test_a_result_resumes_with_its_multipliers(tmp_path):
    program = bisection(40)
    whole = bm.sdp(*program, method="factored")
    assert bm.sdp(*program, init=whole).history[-1].iterations <= 2
    whole.save(tmp_path / "fit")
    loaded, afresh = (bm.sdp(*program, init=start) for start in (bm.load(tmp_path / "fit"), whole.U))
    assert loaded.certified and len(loaded.history) < len(afresh.history)
    other_units = bm.sdp(1e-12 * program[0], *program[1:], init=whole)
    assert other_units.certified and other_units.objective == pytest.approx(1e-12 * whole.objective, rel=3e-4)


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
def test_a_small_hard_program_is_left_to_an_interior_point_solver(data_dir):
    rows = csv.DictReader((data_dir / "sdplib/optimal_values.csv").read_text().splitlines())
    optimum = float(next(row["optimal_value"] for row in rows if row["problem"] == "control1"))
    fit = bm.sdp(data_dir / "sdplib/control1.dat-s", solver=bm.solvers.LBFGS(max_iterations=5000))
    assert fit.status == "iteration_limit" and fit.upper_bound >= optimum and "interior-point" in fit.message
