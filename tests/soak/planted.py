"""Seeded problems with a known optimum, built backwards from the optimality conditions in plain NumPy.

First come multipliers z whose adjoint has its top k singular values (or eigenvalues) level. Any X on those
vectors is then optimal, once the observations are chosen so that the losses' derivatives at X are z.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, xlogy

import bmfast as bm
from bmfast import ConstrainedProblem
from bmfast._program import Pair, Program, Side, as_problem
from bmfast._program._squared_zeros import SquaredZeros

OPERATORS = ["identity", "entries", "entries", "blocks", "dense", "sparse", "rank_one", "fast", "custom"]
DESIGN_SHARE = 16  # one seed in this many has a design matrix
# The value and the derivative at a prediction x, for an observation y and a scale s.
LOSSES = {
    "squared": (lambda x, y, s: (x - y) ** 2 / 2, lambda x, y, s: x - y),
    "huber": (
        lambda x, y, s: np.where(abs(x - y) <= s, (x - y) ** 2 / 2, s * (abs(x - y) - s / 2)),
        lambda x, y, s: np.clip(x - y, -s, s),
    ),
    "logcosh": (lambda x, y, s: s * log_cosh((x - y) / s), lambda x, y, s: np.tanh((x - y) / s)),
    "logistic": (
        lambda x, y, s: np.logaddexp(0, x) - y * x + xlogy(y, y) + xlogy(1 - y, 1 - y),
        lambda x, y, s: expit(x) - y,
    ),
    "poisson": (lambda x, y, s: np.exp(x) - y * x - y + xlogy(y, y), lambda x, y, s: np.exp(x) - y),
}


def log_cosh(t):
    near = np.log1p(2 * np.sinh(np.clip(t, -1, 1) / 2) ** 2)
    return np.where(abs(t) < 1, near, np.logaddexp(t, -t) - np.log(2))


@dataclass
class Planted:
    problem: object
    factor: np.ndarray  # of an optimum
    objective: Callable[[np.ndarray], float]  # at a factor, without bmfast
    noise: float  # the rounding error of an objective near 0
    traits: dict


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def measurements(rng, kind, n, m):
    """An operator, and its matrix on X flattened row by row."""
    ops, count = bm.operators, max(2, int(n * m * rng.uniform(0.3, 1.5)))
    if kind == "identity":
        return ops.Identity((n, m)), sp.eye_array(n * m, format="csr")
    if kind in ("entries", "blocks"):
        rows, cols = rng.integers(n, size=count), rng.integers(m, size=count)
        if kind == "blocks":  # two parts that share no row or column
            cols = np.minimum(cols // 2 * 2 + rows % 2, m - 1)
        matrix = sp.csr_array((np.ones(count), (np.arange(count), rows * m + cols)), (count, n * m))
        return ops.Entries(rows, cols, (n, m)), matrix
    if kind == "rank_one":
        left, right = rng.standard_normal((count, n)), rng.standard_normal((count, m))
        return ops.RankOne(left, right), (left[:, :, None] * right[:, None]).reshape(count, -1)
    if kind == "design":
        left, right = (
            rng.standard_normal((rng.integers(1, 2 * side + 2), side)) * rng.lognormal(0, 1.5, side)
            for side in (n, m)
        )
        return ops.Design(left, right), np.kron(left, right)
    if kind == "fast":
        operator = ops.FastSensing((n, m), min(count, n * m), seed=int(rng.integers(1000)))
        return operator, np.array([operator.forward(a, b) for a in np.eye(n) for b in np.eye(m)]).T
    matrix = rng.standard_normal((count, n * m)) * (
        rng.random((count, n * m)) < (0.3 if kind == "sparse" else 1)
    )
    return ops.Sensing(sp.csr_array(matrix) if kind == "sparse" else matrix, (n, m)), matrix


def level(A, z, live, rank, roots, psd, height):
    """Move z until -A'z, scaled by `roots`, has at least `rank` values at `height` and none above."""
    n, m = map(len, roots)
    for _ in range(25):
        G = -roots[0].T @ (A.T @ z).reshape(n, m) @ roots[1]
        if psd:
            values, P = np.linalg.eigh((G + G.T) / 2)
            values, P, Q = values[::-1], P[:, ::-1], P[:, ::-1]
        else:
            P, values, Qt = np.linalg.svd(G, full_matrices=False)
            Q = Qt.T
        k = max(rank, np.count_nonzero(values > height))
        P, Q = roots[0] @ P[:, :k], roots[1] @ Q[:, :k]
        if np.abs(values[:k] - height).max(initial=0) <= 1e-14 * np.abs(values).max():
            return z, P[:, :rank], Q[:, :rank]
        slopes = (A @ np.kron(P, Q)).reshape(len(z), k, k) * live[:, None, None]
        slopes = (slopes + slopes.transpose(0, 2, 1)).reshape(len(z), -1) / 2
        z = z + np.linalg.lstsq(slopes.T, np.diag(values[:k] - height).ravel(), rcond=1e-9)[0]
    return None


def multipliers(rng, A, live, roots, psd, height):
    """z, and the optimum's left and right vectors. If no such z turns up, the fit is exact and lam is 0."""
    n, m = map(len, roots)
    for rank in range(rng.integers(min(n, m, 6) + 1), -1, -1):
        z = rng.standard_normal(len(live)) * live
        values = np.linalg.svd(roots[0].T @ (A.T @ z).reshape(n, m) @ roots[1], compute_uv=False)
        z /= (values[rank - 1] if rank else values[0] * rng.uniform(0.9, 2)) or 1
        found = level(A, z, live, rank, roots, psd, height) if height or psd else None
        if found and 1e-3 < np.abs(found[0]).max() < 1e3:
            return *found, height
    P, Q = (rng.standard_normal((side, min(n, m, 2))) for side in (n, m))
    return np.zeros(len(live)), P, P if psd else Q, 0.0


def observations(rng, loss, x, z, scale, weights):
    """A share c, observations y and weights w, with w * loss'(x, y) = c z."""
    mean = expit(x) if loss == "logistic" else np.exp(x) if loss == "poisson" else x
    if weights is None:  # bits, counts and outliers come first, and the weights follow
        y = x - np.sign(z) * scale * rng.lognormal(0, 1, len(x))
        if loss == "logistic":
            y = (z < 0).astype(float)
        if loss == "poisson":
            y = np.where(z < 0, np.floor(mean) + 2, np.floor(mean * rng.uniform(0, 0.7, len(x))))
        return 1.0, y, abs(z / np.where(z != 0, LOSSES[loss][1](x, y, scale), 1))
    slopes = z / np.where(weights > 0, weights, 1)
    room = {"logistic": np.minimum(mean, 1 - mean), "poisson": mean, "logcosh": 1.0}.get(loss, scale)
    share = 10 ** rng.uniform(-2, -0.01) / (np.abs(slopes / room).max() or 1)
    return (
        share,
        mean - (scale * np.arctanh(share * slopes) if loss == "logcosh" else share * slopes),
        weights,
    )


def among_zeros(rng):
    """Unlisted zeros leave no freedom to choose the multipliers, so proximal steps find this optimum."""
    n, m = map(int, rng.integers(2, 14, size=2))
    listed, unit = rng.random((n, m)) < rng.uniform(0.1, 0.5), 10 ** rng.uniform(-6, 6)
    listed[0, 0] = True
    y = unit * listed * pick(rng, [np.ones((n, m)), rng.normal(size=(n, m))])
    weights = np.where(listed, rng.choice([0, 0.3, 1, 4, 8], (n, m)), 1.0)
    weights[0, 0], penalties = 2.0, rng.lognormal(0, pick(rng, [0, 0.3]), n + m)
    roots = np.sqrt(np.outer(penalties[:n], penalties[n:]))
    lam = np.linalg.norm(weights * y / roots, 2) * rng.uniform(0.1, 1.05)
    step, Z = 1 / (weights / roots**2).max(), np.zeros((n, m))
    for _ in range(20_000):
        P, sizes, Qt = np.linalg.svd(Z - step * weights * (Z / roots - y) / roots, full_matrices=False)
        sizes, before = np.maximum(sizes - step * lam, 0), Z
        Z = P * sizes @ Qt
        if np.abs(Z - before).max() <= 1e-13 * unit:
            break
    factor = (np.vstack([P, Qt.T]) * np.sqrt(sizes / penalties[:, None]))[:, sizes > 0]

    def objective(W):
        X = W[:n] @ W[n:].T
        return np.sum(weights * (X - y) ** 2) / 2 + lam * np.linalg.norm(roots * X, "nuc")

    f = SquaredZeros(bm.operators.Entries(*np.nonzero(listed), (n, m)), y[listed], weights[listed])
    problem = as_problem(Program(f, Pair(Side(n, penalties[:n]), Side(m, penalties[n:])), lam))
    kinds = "nuclear", "unlisted zeros", "squared", "some_zero", "penalties"
    traits = dict(zip(("program", "operator", "loss", "weights", "terms"), kinds, strict=True))
    return Planted(problem, factor, objective, 1e-13 * objective(0 * factor), traits)


def plant(seed):
    rng = np.random.default_rng(seed)
    if seed % 16 == 15:
        return among_zeros(rng)
    kind, loss, psd = pick(rng, OPERATORS), pick(rng, ["squared", *LOSSES]), rng.random() < 0.4
    kind = "design" if seed % DESIGN_SHARE == 2 else kind
    on_cells = kind in ("identity", "entries", "blocks")
    n, m = map(int, rng.integers(*((15, 45) if on_cells and rng.random() < 0.1 else (1, 9)), size=2))
    m = n if psd else m
    operator, A = measurements(rng, kind, n, m)
    count, weighting = A.shape[0], pick(rng, ["none", "none", "uneven", "some_zero", "fitted"])
    live = (rng.random(count) < 0.8) | (weighting != "some_zero")
    extra = pick(rng, ["", "penalties", "offsets", "both", "features"]) if on_cells and not psd else ""
    penalties = rng.lognormal(0, 0.7, n + m) if extra in ("penalties", "both", "features") else np.ones(n + m)
    features = [None, None]
    if extra == "features":
        features = [rng.lognormal(-1, 1) * rng.standard_normal((side, rng.integers(4))) for side in (n, m)]
    # The penalty is the nuclear norm of Z, where X = roots[0] Z roots[1]'.
    roots = [
        np.linalg.cholesky(np.diag(1 / d) + (0 if F is None else F @ F.T))
        for d, F in zip(np.split(penalties, [n]), features, strict=True)
    ]
    z, P, Q, lam = multipliers(rng, A, live, roots, psd, float(rng.random() < 0.85))
    weighting = "none" if weighting == "fitted" and not z.any() else weighting

    linked = loss in ("logistic", "poisson")
    unit = 1.0 if linked or rng.random() < 0.5 else 10 ** rng.uniform(-8, 8)
    sizes = 10 ** rng.uniform(-pick(rng, [0.5, 1, 3]), 0, P.shape[1])
    sizes *= unit * rng.uniform(0.3, 3) / (np.abs(A @ (P * sizes @ Q.T).ravel()).max() or 1)
    factor = (P if psd else np.vstack([P, Q])) * np.sqrt(sizes)
    X, ridge, pull, center = P * sizes @ Q.T, None, np.inf, 0.0
    if extra in ("offsets", "both") and lam:
        G = (A.T @ z).reshape(n, m)
        sums, center = np.r_[G.sum(axis=1), G.sum(axis=0)], unit * rng.uniform(-1, 1)
        ridge = rng.uniform(1, 3, n + m) * (np.abs(sums).max() + 0.1) / unit
        pull = pick(rng, [np.inf, (abs(G.sum()) + 0.01) / unit])
        column = -sums / ridge
        carrier = slice(n) if n < m else slice(n, None)
        column[carrier] += center - G.sum() / pull
        X, factor = X + column[:n, None] + column[n:], np.column_stack([factor, column])

    x, scale = A @ X.ravel(), unit * 10 ** rng.uniform(-1, 0.5)
    uneven = live * rng.lognormal(0, 1, count) * pick(rng, [1, 10 ** rng.uniform(-6, 6)])
    weights = {"none": np.ones(count), "fitted": None}.get(weighting, uneven)
    share, y, weights = observations(rng, loss, x, z, scale, weights)
    lam *= share
    held = np.zeros(count, bool)  # measurements that are constraints instead, with the same multipliers
    if not extra and kind != "custom" and rng.random() < 0.08:
        held = live & (rng.random(count) < 0.2)
        weights = weights * ~held

    def misfit(X):
        return float(weights @ np.where(weights > 0, LOSSES[loss][0](A @ X.ravel(), y, scale), 0))

    def gradient(X):
        return (A.T @ np.where(weights > 0, weights * LOSSES[loss][1](A @ X.ravel(), y, scale), 0)).reshape(
            n, m
        )

    def objective(W):
        terms = W if ridge is None else W[:, :-1]
        X = terms[:n] @ terms[-m:].T
        total = lam * np.linalg.norm(np.linalg.solve(roots[1], np.linalg.solve(roots[0], X).T), "nuc")
        if ridge is None:
            return total + misfit(X)
        own, carried = W[:, -1].copy(), ridge[carrier]
        shift = carried @ (own[carrier] - center) / (carried.sum() + pull)
        own[carrier] -= center + shift
        total += share * (ridge @ own**2 + (pull * shift**2 if shift else 0)) / 2
        return total + misfit(X + W[:n, -1:] + W[n:, -1])

    if kind == "custom":
        f = bm.CustomObjective((n, m), misfit, gradient, infimum=0.0)
    else:
        named = {"huber": bm.losses.Huber(scale), "logcosh": bm.losses.LogCosh(scale)}.get(loss, loss)
        f = bm.Objective(operator, y, loss=named, weights=None if (weights == 1).all() else weights)
    trace = float(np.sum(factor**2)) / (1 if psd else 2)
    bound = trace * rng.uniform(1, 3) if lam == 0 and z.any() else None
    problem = (bm.PSDProblem if psd else bm.NuclearProblem)(f, lam, trace_bound=bound)
    if extra:
        ridges = (None, None) if ridge is None else np.split(share * ridge, [n])
        sides = (Side(*each) for each in zip((n, m), np.split(penalties, [n]), features, ridges, strict=True))
        intercept = {} if ridge is None else {"intercept_ridge": share * pull, "center": center}
        problem = as_problem(Program(f, Pair(*sides, **intercept), lam, trace_bound=bound))
    if held.any():
        rows = bm.operators.Sensing(A[np.flatnonzero(held)], (n, m))
        problem = ConstrainedProblem(
            problem, rows, x[held], inequalities=(z[held] > 0) & (rng.random() < 0.5)
        )
    origin = np.zeros((len(factor), int(ridge is not None)))
    if ridge is not None:
        origin[carrier] = center
    traits = {
        "program": ("psd" if psd else "nuclear") + ("" if lam else ", lam 0"),
        "operator": kind,
        "loss": loss,
        "weights": weighting,
        "terms": "constraints" if held.any() else extra or "plain",
    }
    # The linked losses are differences of terms near 1, here as in the package.
    noise = 1e-13 * objective(origin) + linked * 1e-15 * weights @ (1 + y)
    return Planted(problem, factor, objective, noise, traits)
