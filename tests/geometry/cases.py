"""Problems whose critical points are known."""

import numpy as np
from hypothesis import strategies as st

import bmfast as bm

seeds = st.integers(0, 2**32 - 1)
norm = np.linalg.norm


def cells(Y, **options):
    return bm.Objective(bm.operators.Identity(np.shape(Y)), Y, **options)


def claim_1(a, unit=1.0, weight=1.0):
    return bm.PSDProblem(cells(unit * np.ones((2, 2)), weights=weight * (1 + a * np.eye(2))))


def off_diagonal_point(a):
    return np.sqrt(a / (a + 2)) * np.array([1.0, -1.0])


def hessian(point):
    units = np.eye(point.factor.size).reshape(-1, *point.factor.shape)
    return np.array([point.hessian_vector(unit).ravel() for unit in units])


def orthogonal(rng, size):
    return np.linalg.qr(rng.standard_normal((size, size)))[0]


def weighted_saddles(seed, nuclear, spare):
    """A problem with weights from 1 to 1.5, its weights, a factor of its optimum, and its saddles."""
    rng, (n, m), rank = np.random.default_rng(seed), (4, 3) if nuclear else (4, 4), 2
    P, Q = orthogonal(rng, n)[:, :rank], orthogonal(rng, m)[:, :rank]
    roots = np.sqrt([rng.uniform(3, 4), rng.uniform(1, 1.5)])
    weights, lam = rng.uniform(1, 1.5, (n, m)), 0.3
    if nuclear:  # the gradient at the optimum is then -lam P Q'
        best = np.vstack([P, Q]) * roots
        problem = bm.NuclearProblem(cells(P * roots**2 @ Q.T + lam * P @ Q.T / weights, weights=weights), lam)
    else:
        best, weights = P * roots, (weights + weights.T) / 2
        problem = bm.PSDProblem(cells(best @ best.T, weights=weights))
    saddles = [np.zeros((problem.size, rank + spare))]
    for column in best.T:
        W = column[:, None]
        for _ in range(20):
            point = problem.at(W)
            W = W - np.linalg.solve(hessian(point), point.gradient)
        assert norm(problem.at(W).gradient) < 1e-10
        saddles.append(np.pad(W, ((0, 0), (0, rank + spare - 1))) @ orthogonal(rng, rank + spare))
    return problem, weights, np.pad(best, ((0, 0), (0, spare))), saddles
