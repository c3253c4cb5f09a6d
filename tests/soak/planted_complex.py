"""Seeded complex problems, sums and Hermitian programs with a known optimum, in plain NumPy."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

import bmfast as bm
from complex_cases import COMPLEX_KINDS, HERMITIAN_KINDS, complex_operator, measured, normal
from soak.planted import LOSSES, Planted, pick
from soak.planted_jobs import PlantedJob, slack_for


def plant_complex(seed):
    """The optimum lies on the gradient's top vectors. A linear part levels several, or lam just one."""
    rng = np.random.default_rng([seed, 3])
    kind, (n, m) = pick(rng, COMPLEX_KINDS + HERMITIAN_KINDS), map(int, rng.integers(2, 7, size=2))
    is_real = kind in HERMITIAN_KINDS
    psd, loss = is_real or rng.random() < 0.3, pick(rng, ["squared", "huber"]) if is_real else "squared"
    m = n if psd else m
    operator, stack = complex_operator(rng, kind, n, m, max(2, int(n * m * rng.uniform(0.5, 3))))
    weights, unit = rng.lognormal(0, pick(rng, [0, 1]), len(stack)), 10 ** rng.uniform(-6, 6)
    z = unit * (rng.standard_normal(len(stack)) if is_real else normal(rng, len(stack)))
    G = np.tensordot(z, stack, 1)
    if psd:
        values, P = np.linalg.eigh((G + G.conj().T) / 2)
        z, values, P = (z, -values, P) if values[0] < 0 else (-z, values[::-1], P[:, ::-1])
        Q = P
    else:
        P, values, Q = np.linalg.svd(-G, full_matrices=False)
        Q = Q.conj().T
    terms = pick(rng, ["plain", "plain", "linear", "custom", "constraints"])
    rank = int(rng.integers(2, min(n, m) + 1)) if terms == "linear" else 1
    lam, P, Q = values[0], P[:, :rank], Q[:, :rank]
    C, sizes = P * (values[:rank] - lam) @ Q.conj().T, unit * 10 ** rng.uniform(-2, 1, rank)
    factor = (P if psd else np.vstack([P, Q])) * np.sqrt(sizes)
    x = measured(stack, P * sizes @ Q.conj().T)
    x, scale = x.real if is_real else x, 2 * np.abs(z / weights).max()
    y = x - z / weights

    def misfit(X):
        t = np.abs(measured(stack, X) - y)
        return float(weights @ LOSSES[loss][0](t, 0, scale))

    def objective(W):
        X = W[:n] @ W[-m:].conj().T
        return misfit(X) + np.vdot(C, X).real + lam * np.linalg.norm(X, "nuc")

    def gradient(X):
        t = measured(stack, X) - y
        return np.tensordot(weights * (LOSSES[loss][1](t.real, 0, scale) if is_real else t), stack, 1)

    named = bm.losses.Huber(scale) if loss == "huber" else loss
    if terms == "custom":
        f = bm.CustomObjective((n, m), misfit, gradient, infimum=0.0, dtype=complex)
    else:
        f = bm.Objective(operator, y, loss=named, weights=weights, dtype=complex)
    problem = (bm.PSDProblem if psd else bm.NuclearProblem)(f + bm.LinearObjective(C) if rank > 1 else f, lam)
    if terms == "constraints":  # they hold at the optimum, with multipliers of 0
        held = normal(rng, 2, n, m)
        problem = bm.ConstrainedProblem(
            problem, bm.operators.Sensing(held), measured(held, P * sizes @ Q.conj().T)
        )
    traits = {
        "program": "Hermitian" if psd else "complex nuclear",
        "operator": kind,
        "loss": loss,
        "terms": terms,
    }
    return Planted(problem, factor, objective, 1e-13 * objective(0 * factor), traits)


def plant_hermitian(seed):
    rng = np.random.default_rng([seed, 4])
    shape = pick(rng, ["diagonal", "trace", "blocks"])
    blocks = [int(rng.integers(2, 7)), *([2, -2] if shape == "blocks" else [])]
    factors = [normal(rng, size, rng.integers(1, size // 2 + 1)) for size in blocks if size > 0]
    X = block_diag(*(U @ U.conj().T for U in factors), *([np.diag([1.0, 0])] if shape == "blocks" else []))
    S = block_diag(*(slack_for(rng, U) for U in factors), *([np.diag([0, 1.0])] if shape == "blocks" else []))
    inside = block_diag(*(np.ones((size, size)) if size > 0 else np.eye(-size) for size in blocks))
    n, unit = len(X), 10 ** rng.uniform(-4, 4)
    stack = np.eye(n)[:, None] * np.eye(n)[:, :, None] if shape == "diagonal" else np.eye(n)[None]
    if shape != "diagonal":
        stack = np.concatenate([stack, inside * normal(rng, rng.integers(1, n + 1), n, n)])
    y = rng.standard_normal(len(stack))
    cost = unit * (S + np.tensordot(y, stack, 1))
    inequalities = (y < 0) & (rng.random(len(y)) < 0.5 * (shape != "diagonal"))
    rhs, optimum = measured(stack, X).real, np.vdot(cost, X).real
    solve = partial(
        bm.sdp, cost, stack, rhs, inequalities=inequalities, blocks=blocks if shape == "blocks" else None
    )
    noise = 1e-11 * float(np.vdot(np.abs(cost), np.abs(X)))
    traits = {"job": "Hermitian sdp", "constraints": shape}
    return PlantedJob(solve, optimum, lambda fit: np.vdot(cost, fit.U @ fit.U.conj().T).real, noise, traits)
