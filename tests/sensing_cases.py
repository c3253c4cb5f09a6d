"""Small operators of every kind with their matrices written out, and data for every loss."""

import numpy as np
import scipy.sparse
from scipy.linalg import hadamard
from scipy.sparse.linalg import aslinearoperator

from bmfast import losses, operators

KINDS = ["identity", "entries", "dense", "sparse", "linear", "rank one", "fast"]
CONVEX = [
    losses.Squared(),
    losses.LogCosh(0.5),
    losses.Huber(0.7),
    losses.Logistic(),
    losses.Poisson(),
    losses.Laplace(2.0),
    losses.Bernoulli(),
    losses.Subbotin(3.0, 1.5),
    losses.Subbotin(1.5),
    losses.Weibull(3.0, 1.5),
    losses.Chernoff(2.0),
]


def make_operator(kind, shape, size, rng):
    """The operator, and its k x nm matrix."""
    n, m = shape
    if kind == "identity":
        return operators.Identity(shape), np.eye(n * m)
    if kind == "entries":
        cells = rng.integers(n * m, size=size)
        return operators.Entries(cells // m, cells % m, shape), np.eye(n * m)[cells]
    if kind == "rank one":
        a, b = rng.standard_normal((size, n)) / n**0.5, rng.standard_normal((size, m)) / m**0.5
        return operators.RankOne(a, b), np.einsum("ki,kj->kij", a, b).reshape(size, -1)
    if kind == "fast":
        length = 1 << (n * m - 1).bit_length()
        fast = operators.FastSensing(shape, min(size, length), seed=int(rng.integers(100)))
        return fast, hadamard(length)[fast._chosen, : n * m] * fast._signs / fast.size**0.5
    A = rng.standard_normal((size, n * m)) / (n * m) ** 0.5
    if kind == "dense":
        return operators.Sensing(A.reshape(size, n, m)), A
    if kind == "linear":
        return operators.Sensing(aslinearoperator(A), shape), A
    A *= 2 * (rng.random(A.shape) < 0.3)
    A[:, 0] += ~A.any(axis=1)
    return operators.Sensing(scipy.sparse.coo_array(A), shape), A


def observe(loss, x, rng):
    """Observations of x that the loss accepts."""
    if loss.name in ("logistic", "bernoulli"):
        return 1.0 * (rng.logistic(x) > 0)
    if loss.name == "poisson":
        return 1.0 * rng.poisson(np.exp(np.minimum(x, 3)))
    return x + (rng.weibull(3, len(x)) if loss.name == "weibull" else rng.laplace(0, 0.5, len(x)))
