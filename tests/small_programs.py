"""Small seeded completion problems, each with its optimum from cvxpy."""

import functools

import cvxpy as cp
import numpy as np

import bmfast as bm
from bmfast._program import Pair, Program, Side, as_problem


@functools.cache
def completion(seed, *, weights=False, terms=False, disconnected=False, psd=False):
    """A problem and its optimal value. `terms` adds offsets, an intercept and a weighted penalty."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(5, 11))
    m = n if psd else int(rng.integers(5, 11))
    U = rng.standard_normal((n, 3))
    X = U @ (U if psd else rng.standard_normal((m, 3))).T + 0.3 * rng.standard_normal((n, m)) + 2 * terms
    seen = rng.random((n, m)) < 0.8
    if disconnected:
        seen &= (np.arange(n) < n // 2)[:, None] == (np.arange(m) < m // 2)
    rows, cols = seen.nonzero()
    w = rng.lognormal(size=len(rows)) if weights else np.ones(len(rows))
    lam = float(rng.uniform(0.3, 2))
    f = bm.Objective(bm.operators.Entries(rows, cols, (n, m)), X[seen], weights=w if weights else None)

    Z = cp.Variable((n, m), PSD=psd)
    predicted = Z[rows, cols]
    if psd:
        problem, penalty = bm.PSDProblem(f, lam), lam * cp.trace(Z)
    elif not terms:
        problem, penalty = bm.NuclearProblem(f, lam), lam * cp.normNuc(Z)
    else:
        p = rng.uniform(0.3, 3, n + m)
        sides = Pair(Side(n, p[:n], ridge=0.7), Side(m, p[n:], ridge=1.5), intercept_ridge=0.2, center=1.0)
        problem = as_problem(Program(f, sides, lam))
        a, b, c = cp.Variable(n), cp.Variable(m), cp.Variable()
        predicted = predicted + a[rows] + b[cols] + c
        penalty = lam * cp.normNuc(cp.multiply(np.sqrt(np.outer(p[:n], p[n:])), Z))
        penalty += (0.7 * cp.sum_squares(a) + 1.5 * cp.sum_squares(b) + 0.2 * cp.square(c - 1)) / 2
    convex = cp.Problem(cp.Minimize(w @ cp.square(predicted - X[seen]) / 2 + penalty))
    return problem, convex.solve(solver=cp.CLARABEL)


KINDS = [
    {},
    {"weights": True},
    {"terms": True},
    {"weights": True, "terms": True, "disconnected": True},
    {"disconnected": True},
    {"psd": True},
    {"psd": True, "weights": True, "disconnected": True},
]


def ratings(n=300, m=200, seed=0, lam=6.0, scale=1.0):
    """A problem that takes some tens of sweeps, and is too large for the dense proof."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4)) @ rng.standard_normal((4, m)) + rng.standard_normal((n, m))
    seen = rng.random((n, m)) < 0.15
    return bm.NuclearProblem(
        bm.Objective(bm.operators.Entries(*seen.nonzero(), (n, m)), scale * X[seen]), scale * lam
    )
