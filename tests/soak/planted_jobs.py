"""Seeded semidefinite programs, cuts and states with a known optimum, in plain NumPy.

First come an X and a positive semidefinite slack S with S X = 0. The data is then chosen so that S is the
slack at X, which makes X optimal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

import bmfast as bm
from pauli_reference import effect, pauli, words
from soak.planted import pick


@dataclass
class PlantedJob:
    solve: Callable  # takes the solver's options
    optimum: float  # inf if nothing is feasible
    objective: Callable  # of a result, without bmfast
    noise: float  # the rounding error of the optimum
    traits: dict
    contradiction: float = (
        0.0  # by how much the constraints of an infeasible program disagree, in their own units
    )
    judge: Callable | None = None  # takes a generator and tol, and certifies a point near the optimum


def slack_for(rng, U):
    """A positive semidefinite matrix whose null space is the span of U."""
    rest = np.linalg.svd(U)[0][:, np.linalg.matrix_rank(U) :]
    return rest * rng.uniform(0.1, 2, rest.shape[1]) @ rest.conj().T


def symmetric(rng, n, density):
    A = rng.standard_normal((n, n)) * (rng.random((n, n)) < density)
    A[rng.integers(n), rng.integers(n)] = 1
    return A + A.T


def sdp_block(rng, bounded):
    """A factor, a slack, and constraints as (matrix, multiplier, room), where an equality's room is None."""
    n = int(rng.integers(2, 7))
    U = rng.standard_normal((n, rng.integers(1, (n + 3) // 2)))
    first = np.eye(n) if bounded else symmetric(rng, n, 0.5)
    constraints = [(first, -rng.uniform(0.5, 2), pick(rng, [None, None, 0.0]))]
    for _ in range(rng.integers(5)):
        A = symmetric(rng, n, pick(rng, [0, 0.3, 1]))
        kind = pick(rng, ["equal", "zero", "null", "active", "inactive"])
        if kind == "null":
            outside = np.linalg.svd(U)[0][:, U.shape[1] :]
            A = np.outer(*[outside @ rng.standard_normal(outside.shape[1])] * 2)
        if kind == "zero":
            A -= np.vdot(A, U @ U.T) / np.vdot(U, U) * np.eye(n)
        room = {"active": 0.0, "inactive": 10 ** rng.uniform(-1, pick(rng, [1, 4, 20]))}.get(kind)
        constraints.append((A, 0.0 if room else -rng.random(), room))
    return U, slack_for(rng, U), constraints


def semidefinite(rng):
    scales = pick(rng, ["even", "even", "mixed", "one large"])
    trace = pick(rng, ["implied", "implied", "promised", "unknown"])
    parts = [sdp_block(rng, trace == "implied") for _ in range(rng.integers(1 + (scales != "even"), 4))]
    sizes, prices = np.ones(len(parts)), np.ones(len(parts))
    if scales == "mixed":  # each block matters as much to the objective
        sizes = 10 ** rng.uniform(-5, 5, len(parts))
        prices = 1 / sizes
    if scales == "one large":  # and adds nothing to the objective
        sizes[-1], prices[-1] = 10 ** rng.uniform(3, 14), 0
    sizes, prices = sizes * 10 ** rng.uniform(-6, 6), prices * 10 ** rng.uniform(-6, 6)
    blocks = [len(U) for U, _, _ in parts]

    def placed(k, matrix):
        return block_diag(*(matrix if j == k else np.zeros((n, n)) for j, n in enumerate(blocks)))

    factor = block_diag(*(U * np.sqrt(size) for (U, _, _), size in zip(parts, sizes, strict=True)))
    X, cost, rows = factor @ factor.T, 0, []
    for k, (_, S, constraints) in enumerate(parts):
        cost = cost + prices[k] * placed(k, S + sum(y * A for A, y, _ in constraints))
        for A, y, room in constraints:
            value, unit = np.vdot(placed(k, A), X), 10 ** rng.uniform(-3, 3)
            value = value * (abs(value) > 1e-12 * sizes[k]) + (room or 0) * sizes[k]
            rows.append((unit * placed(k, A), unit * value, room is not None, prices[k] * y / unit))
    contradiction = 10 ** rng.uniform(-2.5, 0) * (rng.random() < 0.2)
    if contradiction:  # a cell larger than its two diagonal cells allow
        first, second = np.eye(len(X))[:2]
        rows += [(np.outer(e, e), e @ X @ e, bool(rng.integers(2)), 0) for e in (first, second)]
        rows.append((np.outer(first, second), (1 + contradiction) * np.sqrt(X[0, 0] * X[1, 1]), False, 0))
    A, rhs, at_most, y = map(np.array, zip(*rows, strict=True))
    options = {"inequalities": at_most, "blocks": pick(rng, [blocks, blocks, None])}
    bound = np.trace(X) * rng.uniform(1, 3) if trace == "promised" else None

    def judge(rng, tol):
        free = bm.PSDProblem(bm.LinearObjective(cost), trace_bound=bound)
        problem = bm.ConstrainedProblem(free, bm.operators.Sensing(A), rhs, inequalities=at_most)
        W, guess = (
            each * (1 + pick(rng, [0, 1e-7, 1e-3, 1]) * rng.standard_normal(each.shape))
            for each in (factor, y)
        )
        return bm.certify(problem, W, multipliers=pick(rng, [guess, None]), tol=tol), np.vdot(cost, W @ W.T)

    return PlantedJob(
        partial(bm.sdp, cost, A, rhs, trace_bound=bound, **options),
        np.inf if contradiction else np.vdot(cost, X),
        lambda fit: np.vdot(cost, fit.U @ fit.U.T),
        1e-12 * np.vdot(abs(cost), abs(X)),
        {"job": "sdp", "scales": scales, "trace": trace, "feasible": not contradiction},
        contradiction,
        judge,
    )


def orthonormal_blocks(rng, count, side, rank):
    return np.linalg.qr(rng.standard_normal((count, rank, side)))[0].mT.reshape(-1, rank)


def maxcut(rng):
    parts, kind = [], pick(rng, ["one part", "mixed", "one large"])
    for _ in range(1 if kind == "one part" else 2):
        n = int(rng.integers(3, 25))
        U = orthonormal_blocks(rng, n, 1, rng.integers(1, min(n, 5)))
        parts.append((U, slack_for(rng, U) * 10 ** rng.uniform(-6, 6)))
    if kind == "one large":  # its edges are negative, so it is best left uncut
        parts[1] = (
            np.ones((3, 1)),
            (3 * np.eye(3) - 1) * 2.0 ** np.round(np.log2(parts[0][1].max()) + rng.uniform(10, 45)),
        )
    U, S = (block_diag(*each) for each in zip(*parts, strict=True))
    weights = S - np.diag(S.diagonal())

    def objective(U):
        return -np.vdot(weights, np.sum((U[:, None] - U) ** 2, axis=2)) / 8

    traits = {"job": "maxcut", "scales": kind}
    return PlantedJob(
        partial(bm.maxcut, weights),
        objective(U),
        lambda fit: objective(fit.U),
        1e-14 * abs(weights).sum(),
        traits,
    )


def identity_blocks(rng):
    side, count, kind = int(rng.integers(2, 5)), int(rng.integers(3, 12)), pick(rng, ["dense", "graph"])
    U = orthonormal_blocks(rng, count, side, side + (kind == "dense") * rng.integers(3))
    S = slack_for(rng, U)
    if kind == "graph":  # the connection Laplacian of exact measurements, on a graph that may fall apart
        weights = np.triu(rng.lognormal(0, 2, (count, count)) * (rng.random((count, count)) < 0.3), 1)
        weights += weights.T
        S = np.kron(np.diag(weights.sum(axis=1)) - weights, np.ones((side, side))) * (U @ U.T)
    cost = (S + block_diag(*(symmetric(rng, side, 1) for _ in range(count)))) * 10 ** rng.uniform(-6, 6)
    cells, size = (
        np.argwhere(np.triu(np.kron(np.eye(count), np.ones((side, side))))),
        10 ** rng.uniform(-3, 3),
    )
    cells, units, basis = rng.permutation(cells), rng.uniform(-2, 2, len(cells)), np.eye(len(U))
    A = [unit * np.outer(basis[i], basis[j]) for (i, j), unit in zip(cells, units, strict=True)]
    return PlantedJob(
        partial(bm.sdp, cost, A, size * units * (cells[:, 0] == cells[:, 1])),
        size * np.vdot(cost, U @ U.T),
        lambda fit: np.vdot(cost, fit.U @ fit.U.T),
        1e-13 * size * abs(cost).sum(),
        {"job": "identity blocks", "cost": kind},
    )


def tomography(rng):
    qubits, kind = int(rng.integers(1, 4)), pick(rng, ["counts", "expectations"])
    U = rng.standard_normal((2**qubits, 2 * rng.integers(1, 2**qubits))).view(complex)
    U = U * 10 ** rng.uniform(-pick(rng, [0, 2]), 0, U.shape[1])
    rho, S = U @ U.conj().T / np.vdot(U, U).real, slack_for(rng, U)
    if kind == "counts":
        bases, outcomes = words("XYZ", qubits), words("01", qubits)
        A = np.array([effect(basis, bits).conj().ravel() for basis in bases for bits in outcomes])
        s = np.linalg.lstsq(A.conj().T, S.ravel())[0].real
        counts = (A @ rho.ravel()).real * (1 - s * 10 ** rng.uniform(-2, -0.01) / abs(s).max()) * 1000
        table = counts.reshape(len(bases), -1)
        data = {
            "counts": {b: dict(zip(outcomes, row, strict=True)) for b, row in zip(bases, table, strict=True)}
        }
        frequencies = (table / table.sum(axis=1, keepdims=True)).ravel()

        def misfit(x):
            return counts @ np.log(frequencies / x) / counts.sum()
    else:
        strings = words("IXYZ", qubits)[1:]
        A = np.array([pauli(string).conj().ravel() for string in strings])
        sigma = rng.lognormal(-3, pick(rng, [0, 1]), len(A))
        shift = (A @ S.ravel()).real * sigma**2
        values = (A @ rho.ravel()).real - shift * 10 ** rng.uniform(-3, -1) / abs(shift).max()
        data = {
            "expectations": dict(zip(strings, values, strict=True)),
            "sigma": dict(zip(strings, sigma, strict=True)),
        }

        def misfit(x):
            return np.sum(((x - values) / sigma) ** 2) / 2

    optimum = misfit((A @ rho.ravel()).real)
    return PlantedJob(
        partial(bm.tomography, **data),
        optimum,
        lambda fit: misfit((A @ fit.density_matrix().ravel()).real),
        1e-14 + 1e-10 * optimum,
        {"job": "tomography", "data": kind},
    )


def plant_job(seed):
    rng = np.random.default_rng([seed, 2])
    return pick(rng, [semidefinite] * 4 + [maxcut, maxcut, tomography, tomography, identity_blocks])(rng)
