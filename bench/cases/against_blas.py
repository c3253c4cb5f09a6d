"""Dense kernels against BLAS

Each peer is a few lines of NumPy that spend their time in BLAS, in float64.

- **Unweighted Hessian products** are of a 2,000 x 2,000 symmetric matrix and of a 3,000 x 1,000 one. The peer
  multiplies the data by the direction, and takes the rest from the factors' Gram matrices.
- **The symmetric gradient**, with its value, has a weight on each cell. The peer forms U U' by `syrk`, and
  then works in place.
- **`RankOne`** has 4,000 quadratic measurements of a 500 x 500 matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Trial

JOB = "Kernels"
ORDER = 82
THREADS = ("one",)


def _compare(
    trial: Trial, work: str, call: Callable[[], Any], peer: str, reference: Callable[[], Any]
) -> None:
    ours, theirs = (trial.time(each, repeats=11, budget=0.7) for each in (call, reference))
    np.testing.assert_allclose(
        ours.value.ravel(), theirs.value.ravel(), atol=1e-9 * np.abs(theirs.value).max()
    )
    trial.compare(work, ours, peer, theirs, target=1)


def _symmetric(trial: Trial, rng: np.random.Generator, Y: np.ndarray, W: np.ndarray, rank: int) -> None:
    U, D = rng.standard_normal((2, len(Y), rank))
    cells, UU = bm.operators.Identity(Y.shape), U.T @ U
    point = bm.PSDProblem(bm.Objective(cells, Y)).at(U)

    def hessian() -> np.ndarray:
        cross = U.T @ D
        return 2 * (U @ (cross + cross.T) + D @ UU - Y @ D)

    def gradient() -> np.ndarray:
        residuals = U @ U.T
        residuals -= Y
        G = W * residuals
        np.vdot(G, residuals)
        return 2 * (G @ U)

    _compare(
        trial,
        f"Symmetric Hessian product, rank {rank}",
        lambda: point.hessian_vector(D),
        "Gram matrices",
        hessian,
    )
    weighted = bm.PSDProblem(bm.Objective(cells, Y, weights=W))
    _compare(trial, f"Symmetric gradient, rank {rank}", lambda: weighted.at(U).gradient, "BLAS", gradient)
    _compare(trial, f"U U', rank {rank}", lambda: cells.forward(U), "BLAS", lambda: U @ U.T)


def _rectangular(trial: Trial, rng: np.random.Generator, Y: np.ndarray, rank: int) -> None:
    factor, D = rng.standard_normal((2, sum(Y.shape), rank))
    (U, V), (A, B) = np.split(factor, [len(Y)]), np.split(D, [len(Y)])
    point = bm.NuclearProblem(bm.Objective(bm.operators.Identity(Y.shape), Y), 0.0, balance=0.0).at(factor)
    UU, VV = U.T @ U, V.T @ V

    def hessian() -> np.ndarray:
        UA, VB = U.T @ A, V.T @ B
        return np.vstack([U @ (VB + VB.T) + A @ VV - Y @ B, V @ (UA + UA.T) + B @ UU - Y.T @ A])

    _compare(
        trial,
        f"Rectangular Hessian product, rank {rank}",
        lambda: point.hessian_vector(D),
        "Gram matrices",
        hessian,
    )


def _rank_one(trial: Trial, rng: np.random.Generator, vectors: np.ndarray, rank: int) -> None:
    U, y = rng.standard_normal((vectors.shape[1], rank)), rng.random(len(vectors))
    problem = bm.PSDProblem(bm.Objective(bm.operators.RankOne(vectors), y))

    def gradient() -> np.ndarray:
        P = vectors @ U
        P *= (np.einsum("ij,ij->i", P, P) - y)[:, None]
        return 2 * (vectors.T @ P)

    _compare(trial, f"`RankOne` gradient, rank {rank}", lambda: problem.at(U).gradient, "BLAS", gradient)


def run(trial: Trial) -> None:
    rng, size = np.random.default_rng(0), trial.size(2000, tiny=40)
    Y, W = (M + M.T for M in (rng.standard_normal((size, size)), rng.random((size, size))))
    tall, vectors = (
        rng.standard_normal((3 * size // 2, size // 2)),
        rng.standard_normal((2 * size, size // 4)),
    )
    for rank in trial.size((10, 64, 128), tiny=(2, 64)):
        _symmetric(trial, rng, Y, W, rank)
        _rectangular(trial, rng, tall, rank)
        _rank_one(trial, rng, vectors, rank)
