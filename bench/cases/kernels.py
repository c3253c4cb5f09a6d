"""Kernels

One call gives the weighted squared loss of U V' and its gradient in both factors, in float64.

The sparse cells are the skewed 2M ratings. The peer takes U V' at the cells by the fastest NumPy
expression at each rank (rows gathered in chunks that fit in cache, or dense blocks from BLAS), then makes
two SciPy sparse products. The dense matrix is 4,000 x 2,000, with a weight on each cell, and NumPy works
on it in place, whole or in blocks of rows, whichever is faster.

The dense limit is the longer of two times: reading the data and the weights at the measured memory
bandwidth, and the three matrix products at the measured rate of a large `dgemm`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from bmfast._native import kernels

from ..harness import Timing, Trial
from ._ratings import Ratings, skewed

JOB = "Kernels"
ORDER = 80
Result = tuple[float, np.ndarray, np.ndarray]


def _ours(
    layout: Any, y: np.ndarray, w: np.ndarray | None, U: np.ndarray, V: np.ndarray, threads: int
) -> Result:
    GV, GtU = np.empty_like(U), np.empty_like(V)
    return layout.value_gradient((("squared", 1.0, 1.0), y, w, None), U, V, GV, GtU, None, threads), GV, GtU


def _gathered(ratings: Ratings, U: np.ndarray, V: np.ndarray, chunk: int) -> np.ndarray:
    x = np.empty(len(ratings))
    for start in range(0, len(x), chunk):
        k = slice(start, start + chunk)
        np.einsum("ij,ij->i", U.take(ratings.rows[k], axis=0), V.take(ratings.cols[k], axis=0), out=x[k])
    return x


def _blocked(starts: np.ndarray, places: np.ndarray, U: np.ndarray, V: np.ndarray, height: int) -> np.ndarray:
    x = np.empty(len(places))
    for row in range(0, len(U), height):
        k = slice(starts[row], starts[min(row + height, len(U))])
        x[k] = (U[row : row + height] @ V.T).take(places[k])
    return x


def _scipy(G: Any, y: np.ndarray, U: np.ndarray, V: np.ndarray, products: Callable[[], np.ndarray]) -> Result:
    G.data = products()
    G.data -= y
    return G.data @ G.data / 2, G @ V, G.T @ U


def _numpy(Y: np.ndarray, W: np.ndarray, U: np.ndarray, V: np.ndarray, height: int) -> Result:
    value, GV, GtU = 0.0, np.empty_like(U), np.zeros_like(V)
    for row in range(0, len(U), height):
        k = slice(row, row + height)
        residual = U[k] @ V.T
        residual -= Y[k]
        G = residual * W[k]
        value += np.vdot(G, residual) / 2
        np.matmul(G, V, out=GV[k])
        GtU += G.T @ U[k]
    return value, GV, GtU


def _fastest(trial: Trial, ours: Timing, calls: list[Callable[[], Result]]) -> Timing:
    best = min(calls, key=lambda call: trial.time(call, repeats=1).seconds)
    theirs = trial.time(best, budget=2.5)
    for found, expected in zip(ours.value, theirs.value, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9 * np.abs(expected).max())
    return theirs


def _sparse(trial: Trial, rng: np.random.Generator) -> None:
    ratings = skewed(*trial.size((20_000, 5_000, 2_000_000), tiny=(200, 50, 2_000)))
    (n, m), y = ratings.shape, ratings.values
    layout = kernels.cells.Sparse(n, m, ratings.rows, ratings.cols, np.empty(len(y), np.int32))
    G = scipy.sparse.csr_array(ratings.matrix())
    height = 128
    places = (ratings.rows % height).astype(np.intp) * m + ratings.cols
    for rank in (8, 16, 32, 64, 128, 256):
        U, V = rng.standard_normal((n, rank)), rng.standard_normal((m, rank))
        ours = trial.time(partial(_ours, layout, y, None, U, V, trial.threads), repeats=21, budget=1)
        ways = [partial(_gathered, ratings, U, V, entries // rank) for entries in (1 << 14, 1 << 17)]
        ways.append(partial(_blocked, G.indptr, places, U, V, height))
        theirs = _fastest(trial, ours, [partial(_scipy, G, y, U, V, way) for way in ways])
        trial.compare(f"Sparse, rank {rank}", ours, "NumPy and SciPy", theirs, target=6 if rank >= 32 else 12)
        if rank == 16:
            plain = partial(_scipy, G, y, U, V, partial(_gathered, ratings, U, V, len(y)))
            trial.compare(
                f"Sparse, rank {rank}", ours, "the same, not in chunks", _fastest(trial, ours, [plain])
            )


def _limits(trial: Trial) -> tuple[float, float]:
    """Bytes and multiply-adds a second."""
    a, b = np.ones((2, trial.size(1 << 25, tiny=1 << 10)))
    bandwidth = 2 * a.nbytes / trial.time(lambda: a @ b, repeats=9).seconds
    square = np.ones(trial.size((2000, 2000), tiny=(50, 50)))
    other = square.copy()
    rate = len(square) ** 3 / trial.time(lambda: square @ other).seconds
    trial.figure("The machine", "memory bandwidth, GB/s", bandwidth / 1e9)
    trial.figure("The machine", "`dgemm`, GFLOP/s", 2 * rate / 1e9)
    return bandwidth, rate


def _dense(trial: Trial, rng: np.random.Generator) -> None:
    bandwidth, rate = _limits(trial)
    n, m = trial.size((4000, 2000), tiny=(40, 20))
    Y, W, layout = rng.standard_normal((n, m)), rng.random((n, m)), kernels.cells.Dense(n, m)
    for rank in (8, 16, 32, 64, 128):
        U, V = rng.standard_normal((n, rank)), rng.standard_normal((m, rank))
        call = partial(_ours, layout, Y.ravel(), W.ravel(), U, V, trial.threads)
        ours = trial.time(call, repeats=21, budget=1.5)
        theirs = _fastest(trial, ours, [partial(_numpy, Y, W, U, V, height) for height in (32, 256, n)])
        work = f"Dense, rank {rank}"
        trial.compare(work, ours, "NumPy", theirs, target=2 if rank == 16 else None)
        limit = max(2 * Y.nbytes / bandwidth, 3 * Y.size * rank / rate)
        trial.figure(work, "share of the limit, %", 100 * limit / ours.seconds, at_least=65)


def run(trial: Trial) -> None:
    rng = np.random.default_rng(0)
    _sparse(trial, rng)
    _dense(trial, rng)
