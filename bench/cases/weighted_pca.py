"""Weighted PCA

A fixed rank, no penalty, and a mean for each column. The peer is alternating least squares in NumPy, in
float64, with batched normal equations, from a truncated SVD. It makes one start, and is stopped as soon as
its chi squared is within 1e-6 of ours, or once it has converged. bmfast makes 1 to 16 starts, which may find
a lower minimum. It sweeps in float32 while that resolves its steps, and then in float64.

With `lam=0`, bmfast solves the peer's problem. By default it also looks for wild cells, and keeps the
spectra's gaps from exploding. That raises its chi squared a little, so the peer is stopped sooner.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.linalg import svds

import bmfast as bm

from ..harness import Trial

JOB = "Weighted PCA"
ORDER = 45
_EPA = {"Baltimore": ("Baltimore_{}.txt", "\t"), "St. Louis": ("StLouis-{}.csv", ",")}
_AS_GOOD, _CONVERGED = 1e-6, 1e-9


def _coefficients(weights: np.ndarray, design: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """One weighted regression for each row of the weights."""
    size = design.shape[1]
    products = np.einsum("ja,jb->jab", design, design).reshape(-1, size * size)
    normal = weights @ products
    normal[:, :: size + 1] *= 1 + 1e-13
    return np.linalg.solve(normal.reshape(-1, size, size), right_sides[:, :, None])[:, :, 0]


def alternating_least_squares(data: np.ndarray, weights: np.ndarray, rank: int, goal: float = 0.0) -> float:
    """Chi squared, once it reaches the goal or has converged."""
    mean = np.average(data, axis=0, weights=weights)
    centred = (data - mean) * (weights > 0)
    weighted, V = weights * centred, svds(centred, rank, tol=1e-3, random_state=0)[2].T
    total, shift, last = np.vdot(weighted, centred), np.zeros_like(mean), np.inf
    while True:
        basis = np.linalg.qr(V)[0]
        scores = _coefficients(weights, basis, weighted @ basis - weights @ (basis * shift[:, None]))
        design = np.column_stack([np.linalg.qr(scores - scores.mean(axis=0))[0], np.ones(len(data))])
        right_sides = weighted.T @ design
        columns = _coefficients(weights.T, design, right_sides)
        V, shift, misfit = columns[:, :-1], columns[:, -1], float(total - np.vdot(columns, right_sides))
        if misfit <= goal or misfit > last * (1 - _CONVERGED):
            return misfit
        last = misfit


def _table(trial: Trial, name: str) -> tuple[np.ndarray, np.ndarray]:
    if trial.size(False, tiny=True):
        rng = np.random.default_rng(0)
        signal = rng.normal(size=(40, 8)) @ rng.normal(size=(8, 20))
        return signal + 0.1 * rng.normal(size=signal.shape), rng.uniform(1, 2, signal.shape)
    if name not in _EPA:
        arrays = np.load(trial.data("sdss-spectra/spectra.npz"))
        return arrays["flux"].astype(float), arrays["ivar"].astype(float)
    pattern, separator = _EPA[name]
    paths = (trial.data(f"epa-pmf-uncertainty/Dataset-{pattern.format(kind)}") for kind in ("con", "unc"))
    data, sigma = (pd.read_csv(path, sep=separator, index_col=0).dropna(how="all") for path in paths)
    return data.to_numpy(), sigma.to_numpy() ** -2.0


def run(trial: Trial) -> None:
    warnings.filterwarnings("ignore", "The fit explodes")
    for name in ("SDSS spectra", *_EPA):
        with trial.part(name):
            data, weights = _table(trial, name)
            for label, lam in (("lam=0", 0), ("defaults", None)):
                ours = trial.time(partial(bm.weighted_pca, data, weights=weights, rank=8, lam=lam), budget=3)
                goal = (1 + _AS_GOOD) * ours.value.chi_squared
                theirs = trial.time(partial(alternating_least_squares, data, weights, 8, goal), budget=3)
                note = f"chi squared is {ours.value.chi_squared / theirs.value:.6f} of the peer's"
                target = None if name in _EPA else 2
                trial.compare(f"{name}, rank 8, {label}", ours, "NumPy ALS", theirs, target=target, note=note)
