"""The convex baselines: accelerated proximal gradient on X itself, with a decomposition in every step."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

import bmfast as bm

from ..harness import Timing

# The factors of a proximal step's result, and their trace or nuclear norm.
Shrunk = tuple[np.ndarray, np.ndarray, float]


def project(X: np.ndarray, threshold: float) -> Shrunk:
    """Lower the eigenvalues and project on the PSD cone. Only those that survive are computed."""
    values, vectors = scipy.linalg.eigh(
        (X + X.T) / 2, subset_by_value=(threshold, np.inf), check_finite=False
    )
    U = vectors * np.sqrt(values - threshold)
    return U, U, float(np.vdot(U, U))


def shrink(X: np.ndarray, threshold: float) -> Shrunk:
    """Lower the singular values. Those that survive come from X'X, which is faster than an SVD."""
    squares, V = scipy.linalg.eigh(X.T @ X, subset_by_value=(threshold**2, np.inf), check_finite=False)
    values = np.sqrt(squares)
    return X @ V * (1 - threshold / values), V, float(np.sum(values - threshold))


def objectives(
    operator: bm.operators.Operator, y: np.ndarray, lam: float, prox: Callable[[np.ndarray, float], Shrunk]
) -> Iterator[float]:
    """The objective after each step on the squared loss, with an adaptive step and restarts."""
    X = before = np.zeros(operator.shape)
    residual = residual_before = -y
    step, streak, last = 1.0, 0, math.inf
    while True:
        momentum = streak / (streak + 3)
        ahead, miss = X + momentum * (X - before), residual + momentum * (residual - residual_before)
        G = operator.adjoint(miss).toarray()
        while True:
            U, V, norm = prox(ahead - step * G, step * lam)
            trial, trial_residual = U @ V.T, operator.forward(U, V) - y
            bend, moved = np.sum((trial_residual - miss) ** 2), np.sum((trial - ahead) ** 2)
            if step * bend <= moved or not moved:
                break
            step = min(0.7 * step, moved / bend)
        before, X, residual_before, residual = X, trial, residual, trial_residual
        value = float(residual @ residual) / 2 + lam * norm
        streak, last = 0 if value > last else streak + 1, value
        step *= 1.2 if 2 * step * bend < moved else 1
        yield value


def time_to_reach(values: Iterator[float], target: float, limit: float) -> Timing:
    start = time.perf_counter()
    while next(values) > target:
        if time.perf_counter() - start > limit:
            return Timing(limit, more_than=True)
    return Timing(time.perf_counter() - start)
