"""Hessian kernels

This case applies the Hessian of the PSD program through the public `point.hessian_vector` and
`point.hessian_form`, in float64 and in float32. The matrix is symmetric, 2,000 x 2,000, with a symmetric
weight on each cell, and the factor has rank 10.

NumPy works in the same precision. It keeps its weighted residual from one call to the next, which bmfast
does not. On whole rows, it uses the symmetry to make one product where the general formula has two. On the
lower triangle, it also skips the mirrored cells, as bmfast does. Each way is timed with its best height of
block.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import bmfast as bm

from ..harness import Trial

ORDER = 81
_RANK = 10
_HEIGHTS = (32, 128, 512, 2000)


class _Block(NamedTuple):
    """Some rows of the weights W and of the weighted residual G, over the first `end` columns."""

    rows: slice
    end: int
    W: np.ndarray
    G: np.ndarray


def _blocks(W: np.ndarray, G: np.ndarray, height: int, triangle: bool) -> list[_Block]:
    """In the triangle each cell stands for two, so the square on the diagonal gets half its weight."""
    blocks = []
    for first in range(0, len(W), height):
        rows = slice(first, min(first + height, len(W)))
        end = rows.stop if triangle else len(W)
        block = _Block(rows, end, W[rows, :end].copy(), G[rows, :end].copy())
        if triangle:
            block.W[:, rows] /= 2
            block.G[:, rows] /= 2
        blocks.append(block)
    return blocks


def _product(blocks: list[_Block], triangle: bool, U: np.ndarray, D: np.ndarray) -> np.ndarray:
    left, right, out = np.hstack([U, D]), np.hstack([D, U]), np.zeros_like(U)
    for rows, end, W, G in blocks:
        K = left[rows] @ right[:end].T
        K *= W
        out[rows] += G @ D[:end] + K @ U[:end]
        if triangle:
            out[:end] += G.T @ D[rows] + K.T @ U[rows]
    return 2 * out


def _form(blocks: list[_Block], triangle: bool, U: np.ndarray, D: np.ndarray) -> float:
    left, right, total = np.hstack([U, D]), np.hstack([D, U]), 0.0
    for rows, end, W, G in blocks:
        K = left[rows] @ right[:end].T
        K *= K
        total += float(np.vdot(W, K) + 2 * np.vdot(D[rows], G @ D[:end]))
    return 2 * total if triangle else total


def _compare(trial: Trial, Y: np.ndarray, W: np.ndarray, U: np.ndarray, D: np.ndarray) -> None:
    f = bm.Objective(bm.operators.Identity(Y.shape), Y, weights=W, dtype=Y.dtype)
    point, G = bm.PSDProblem(f).at(U), W * (U @ U.T - Y)
    kernels: Any = ("product", point.hessian_vector, _product), ("form", point.hessian_form, _form)
    for name, kernel, reference in kernels:
        ours = trial.time(partial(kernel, D), repeats=21, budget=0.5)
        for peer, triangle in ("NumPy, on whole rows", False), ("NumPy, on the triangle", True):
            calls = [
                partial(reference, _blocks(W, G, height, triangle), triangle, U, D) for height in _HEIGHTS
            ]
            best = min(calls, key=lambda call: trial.time(call, repeats=3).seconds)
            theirs = trial.time(best, repeats=21, budget=0.5)
            np.testing.assert_allclose(ours.value, theirs.value, atol=1e-3 * np.abs(theirs.value).max())
            trial.compare(f"Hessian {name}, {Y.dtype}", ours, peer, theirs, target=None if triangle else 2)


def run(trial: Trial) -> None:
    rng, size = np.random.default_rng(0), trial.size(2000, tiny=40)
    Y, W = (M + M.T for M in (rng.standard_normal((size, size)), rng.random((size, size))))
    U, D = rng.standard_normal((2, size, _RANK))
    for dtype in (np.float64, np.float32):
        _compare(trial, *(array.astype(dtype) for array in (Y, W, U, D)))
