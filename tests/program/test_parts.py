"""A sum of functions, and a metric that is not a ridge, against plain NumPy."""

import numpy as np
import pytest

import bmfast as bm
from bmfast._program import Metric, Pair, Program, Root, Side, as_problem, weighted_sum
from bmfast._program._metrics import Ridge
from bmfast.operators import Identity

RNG = np.random.default_rng(0)
Y, Z = RNG.normal(size=(2, 7, 5))


def shrunk_objective(Y, lam):
    values = np.linalg.svd(Y, compute_uv=False)
    return np.sum(np.minimum(values, lam) ** 2) / 2 + lam * np.maximum(values - lam, 0).sum()


def test_a_sum_of_squares_has_the_optimum_of_their_mean():
    f = weighted_sum([(1.0, bm.Objective(Identity(Y.shape), Y)), (3.0, bm.Objective(Identity(Z.shape), Z))])
    fit = bm.solve(bm.NuclearProblem(f, 4.0), tol=1e-8)
    assert f.facts.strong_convexity == 4 and bm.check_derivatives(f).hessian > 2.6
    optimum = 4 * shrunk_objective((Y + 3 * Z) / 4, 1.0) + 3 / 8 * np.sum((Y - Z) ** 2)
    assert fit.certified and fit.lower_bound <= optimum <= fit.objective * (1 + 1e-12)


def test_a_kink_inside_a_sum_is_smoothed():
    kinked, squares = (bm.Objective(Identity(Y.shape), Y, loss=loss) for loss in ("laplace", "squared"))
    fit = bm.solve(bm.NuclearProblem(weighted_sum([(0.5, kinked), (1.0, squares)]), 3.0), tol=1e-3)
    X = fit.U @ fit.V.T
    expected = np.sum(abs(X - Y) + (X - Y) ** 2) / 2 + 3 * np.linalg.norm(X, "nuc")
    assert fit.certified and fit.objective == pytest.approx(expected)


class Dense(Metric):
    def __init__(self, Q):
        self.Q, self.R = Q, np.linalg.cholesky(np.linalg.inv(Q))
        self.weights, self.largest = Q.diagonal(), np.linalg.norm(Q, 2)

    def apply(self, U):
        return self.Q @ U

    def solve(self, Z):
        return np.linalg.solve(self.Q, Z)

    def root(self):
        return DenseRoot(self.R)


class DenseRoot(Root):
    def __init__(self, R):
        self.R = R

    def times(self, block):
        return self.R @ block

    def transpose_times(self, block):
        return self.R.T @ block

    def solve(self, block):
        return np.linalg.solve(self.R, block)


@pytest.mark.parametrize("data", [Y, Y.T])
def test_any_metric_gives_the_optimum_of_the_ridge_that_it_equals(data):
    rows, cols = data.shape
    weights, features = np.linspace(0.5, 2, rows), np.random.default_rng(1).normal(size=(rows, 2))
    K = np.diag(1 / weights) + features @ features.T
    np.testing.assert_allclose(Ridge(weights, features).solve(data), K @ data)
    f = bm.Objective(Identity(data.shape), data)
    ridge, dense = (
        bm.solve(as_problem(Program(f, Pair(side, Side(cols)), 2.0)), tol=1e-7)
        for side in (Side(rows, weights, features), Side(rows, metric=Dense(np.linalg.inv(K))))
    )
    assert ridge.certified and dense.certified and dense.objective == pytest.approx(ridge.objective, rel=1e-6)
