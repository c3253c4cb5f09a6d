import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bmfast as bm
from bmfast._engine import Settings, open_session, run
from bmfast._program import Pair, Program, Side
from bmfast._program._smoothness import Smoothness


def covariance(times, span):
    return np.exp(-np.abs(times[:, None] - times) / span) / (1 - np.exp(-2 / span))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.floats(0.2, 300), st.integers(0, 99))
def test_the_metric_inverts_an_ornstein_uhlenbeck_covariance(size, span, seed):
    rng = np.random.default_rng(seed)
    times, U = rng.permutation(np.cumsum(rng.uniform(0.1, 4, size))), rng.normal(size=(size, 3))
    metric, K = Smoothness(times, span), covariance(times, span)
    Q, root = np.linalg.inv(K), metric.root()
    assert_allclose(metric.solve(U), K @ U, atol=1e-8 * K.max())
    assert_allclose(metric.apply(U), Q @ U, atol=1e-7)
    assert_allclose(metric.gram(U), U.T @ Q @ U, atol=1e-6)
    assert_allclose(metric.weights, Q.diagonal(), atol=1e-7)
    assert_allclose(root.times(root.solve(U)), U, atol=1e-9)
    assert metric.largest >= np.linalg.eigvalsh(Q)[-1] * (1 - 1e-7)
    assert root.magnification >= np.linalg.cond(Q) * (1 - 1e-6)


@pytest.mark.parametrize(
    ("length", "side", "loss", "solver"),
    [
        (14, 0, "squared", None),
        (14, 1, "squared", None),
        (5, 0, "squared", None),
        (5, 1, "squared", None),
        (14, 0, "squared", bm.solvers.LBFGS()),
        (14, 0, "logistic", None),
        (5, 1, "logistic", None),
    ],
)
def test_the_optimum_and_every_bound_agree_with_cvxpy(length, side, loss, solver):
    cp = pytest.importorskip("cvxpy")
    rng, count, lam, ridge = np.random.default_rng(length), 7, 0.8, 0.3
    times = rng.permutation(np.cumsum(rng.uniform(0.5, 2, length)))
    Y = np.sin(times[:, None] / 3 + rng.normal(size=count)) + 0.3 * rng.normal(size=(length, count))
    Y = (Y > 0) * 1.0 if loss == "logistic" else Y + 2
    W = rng.uniform(0.5, 2, Y.shape) * (rng.random(Y.shape) < 0.8) * (np.arange(length) != 2)[:, None]
    penalties, F = rng.uniform(0.5, 2, count), rng.normal(size=(count, 2))

    Z, b = cp.Variable(Y.shape), cp.Variable((1, count))
    left = np.linalg.cholesky(covariance(times, 5.0))
    right = np.linalg.cholesky(np.diag(1 / penalties) + F @ F.T)
    offsets = np.linalg.cholesky((np.eye(count) + F @ F.T + 1) / ridge)
    X = left @ Z @ right.T + np.ones((length, 1)) @ b @ offsets.T
    losses = cp.logistic(X) - cp.multiply(Y, X) if loss == "logistic" else cp.square(X - Y) / 2
    total = cp.sum(cp.multiply(W, losses)) + lam * cp.normNuc(Z) + cp.sum_squares(b) / 2
    optimum = cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")

    sides = [Side(length, metric=Smoothness(times, 5.0)), Side(count, penalties, F, ridge)]
    Y, W, sides = (Y.T, W.T, sides[::-1]) if side else (Y, W, sides)
    rows, cols = np.nonzero(W)
    entries = bm.operators.Entries(rows, cols, Y.shape)
    f = bm.Objective(entries, Y[rows, cols], loss=loss, weights=W[rows, cols])
    program = Program(f, Pair(*sides, intercept_ridge=ridge), lam)
    with open_session(Settings(tol=1e-7, solver=solver)) as session:
        fit = run(program, session, session.plan())
        early = [run(program, session, session.plan(solver=None, iterations=k)) for k in (2, 5)]
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=2e-6)
    assert all(0 < each.lower_bound <= optimum * (1 + 1e-6) for each in (fit, *early))
    assert early[0].objective > optimum * 1.001
