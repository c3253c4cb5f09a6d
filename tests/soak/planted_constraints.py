"""Seeded programs whose constraints are nearly dependent, or tiny, and whose optimum is known.

The optimum is that of well-conditioned constraints. Mixing them by an invertible matrix leaves it as it is.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import bmfast as bm


def plant_constraints(seed):
    """The problem, its optimum, its objective at a result without bmfast, and its traits."""
    rng = np.random.default_rng([seed, 2])
    psd, (n, m) = bool(rng.integers(2)), map(int, rng.integers(2, 6, size=2))
    m, count = n if psd else m, int(rng.integers(2, 4))
    A = rng.standard_normal((count, n, m))
    A = (A + A.transpose(0, 2, 1)) / 2 if psd else A
    # The optimum of |X - Y|^2 / 2 + lam * trace is X, with multipliers y, if X - Y - A'y is -lam P Q'.
    P, Q = (np.linalg.qr(rng.standard_normal((side, 1)))[0] for side in (n, m))
    Q, lam = P if psd else Q, rng.uniform(0.1, 1)
    X, y = rng.uniform(1, 3) * P @ Q.T, rng.standard_normal(count)
    y[0] *= 10 ** rng.uniform(-2, 0)  # how much the constraint that is about to be hidden matters
    Y, rows = X - np.tensordot(y, A, 1) + lam * P @ Q.T, A.reshape(count, -1)
    mixing, kind = np.eye(count), rng.choice(["nearly dependent", "tiny", "both"])
    if kind != "tiny":
        mixing[0], mixing[0, 0] = np.r_[0, rng.uniform(0.5, 2, count - 1)], 10 ** rng.uniform(-10, -1)
    if kind != "nearly dependent":
        mixing[rng.integers(count)] *= 10 ** rng.uniform(-100, -8)
    rows, form = mixing @ rows, rng.choice(["dense", "sparse", "matrix-free"])
    given = {"dense": np.asarray, "sparse": sp.csr_array, "matrix-free": aslinearoperator}[form](rows)
    free = (bm.PSDProblem if psd else bm.NuclearProblem)(bm.Objective(bm.operators.Identity((n, m)), Y), lam)
    problem = bm.ConstrainedProblem(free, bm.operators.Sensing(given, (n, m)), rows @ X.ravel())

    def objective(Z):
        return np.sum((Z - Y) ** 2) / 2 + lam * np.linalg.norm(Z, "nuc")

    traits = {"program": "psd" if psd else "nuclear", "constraints": str(kind), "operator": str(form)}
    return problem, objective(X), lambda fit: objective(fit.U @ fit.V.T), traits
