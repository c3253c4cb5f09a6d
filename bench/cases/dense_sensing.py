"""Dense Gaussian sensing

A matrix of rank 5, whose singular values fall by a factor of 3, is measured without noise by a stack of
Gaussian matrices. The PSD matrix is 100 x 100, with 2,500 measurements (200 MB). The rectangular one is
120 x 80, with 3,000 (230 MB).

bmfast is not given the rank, and is timed until it has certified its fit. That includes making its 16-bit
copy of the stack. The peer is Gauss-Newton in NumPy, with conjugate gradients on the tangent space and a
spectral start. It is given the rank, and is stopped as soon as its error is as small as bmfast's.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import bmfast as bm

from ..harness import Timing, Trial

JOB = "General programs"
ORDER = 61
THREADS = ("one",)
_INNER_STEPS, _INNER_GAIN, _MOST_STEPS = 30, 0.1, 25


def _gauss_newton(stack: np.ndarray, y: np.ndarray, rank: int, psd: bool) -> Iterator[np.ndarray]:
    """Each step fits the measurements on the tangent space at X, and truncates the result to the rank."""
    rows = stack.reshape(len(y), -1)

    def adjoint(z: np.ndarray) -> np.ndarray:
        G = (z @ rows).reshape(stack.shape[1:])
        return (G + G.T) / 2 if psd else G

    def tangent(G: np.ndarray, P: np.ndarray, Qt: np.ndarray) -> np.ndarray:
        within = P @ (P.T @ G)
        return within + (G - within) @ Qt.T @ Qt

    X = adjoint(y)
    while True:
        P, values, Qt = np.linalg.svd(X, full_matrices=False)
        P, Qt = P[:, :rank], Qt[:rank]
        yield (X := P * values[:rank] @ Qt)
        direction = residual = tangent(adjoint(y - rows @ X.ravel()), P, Qt)
        first = square = np.vdot(residual, residual)
        for _ in range(_INNER_STEPS):
            image = rows @ direction.ravel()
            length = square / (image @ image)
            X, residual = X + length * direction, residual - length * tangent(adjoint(image), P, Qt)
            square, before = np.vdot(residual, residual), square
            if square < _INNER_GAIN**2 * first:
                break
            direction = residual + square / before * direction


def _time_to_reach(
    stack: np.ndarray, y: np.ndarray, truth: np.ndarray, rank: int, psd: bool, error: float
) -> Timing:
    start = time.perf_counter()
    for step, X in enumerate(_gauss_newton(stack, y, rank, psd)):
        if (reached := np.linalg.norm(X - truth) <= error) or step == _MOST_STEPS:
            break
    return Timing(time.perf_counter() - start, more_than=not reached)


def _race(trial: Trial, shape: tuple[int, int], count: int, rank: int, psd: bool) -> None:
    rng = np.random.default_rng(0)
    P, Q = (np.linalg.qr(rng.standard_normal((side, rank)))[0] for side in shape)
    truth = P * np.geomspace(3, 1, rank) @ (P if psd else Q).T
    stack = rng.standard_normal((count, *shape)) / np.sqrt(count)
    y = np.tensordot(stack, truth)
    f, kind = bm.Objective(bm.operators.Sensing(stack), y), bm.PSDProblem if psd else bm.NuclearProblem
    ours = trial.time(lambda: bm.solve(kind(f, 0.0)), budget=4)
    error = float(np.linalg.norm(ours.value.U @ ours.value.V.T - truth))
    theirs = trial.repeat(partial(_time_to_reach, stack, y, truth, rank, psd, error), budget=6)
    holds = ours.value.certified and ours.value.rank == rank
    trial.compare(
        "PSD" if psd else "Rectangular", ours, "Gauss-Newton", theirs, target=2 if psd else None, holds=holds
    )


def run(trial: Trial) -> None:
    _race(trial, *trial.size(((100, 100), 2500, 5), tiny=((12, 12), 200, 2)), psd=True)
    _race(trial, *trial.size(((120, 80), 3000, 5), tiny=((12, 8), 200, 2)), psd=False)
