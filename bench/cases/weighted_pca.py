"""Weighted PCA

A fixed rank, no penalty, and a mean for each column. The peer is alternating least squares in NumPy, with
batched normal equations, from the SVD of the centred data until a sweep gains less than 1e-9. It makes one
start. bmfast is timed with one start, and with its default of 3 to 16, which may find a lower minimum.
The peer works in float64. bmfast sweeps in float32 while that resolves its steps, and then in float64.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import bmfast as bm

from ..harness import Trial

ORDER = 45
_EPA = {"Baltimore": ("Baltimore_{}.txt", "\t"), "St. Louis": ("StLouis-{}.csv", ",")}


def alternating_least_squares(data: np.ndarray, weights: np.ndarray, rank: int) -> float:
    """Chi squared at convergence."""

    def regress(targets: np.ndarray, weights: np.ndarray, design: np.ndarray) -> np.ndarray:
        normal = np.tensordot(weights, design[:, :, None] * design[:, None, :], 1)
        np.einsum("ikk->ik", normal)[:] *= 1 + 1e-13
        return np.linalg.solve(normal, (weights * targets @ design)[..., None])[..., 0]

    mean, last = np.average(data, axis=0, weights=weights), np.inf
    V = np.linalg.svd((data - mean) * (weights > 0), full_matrices=False)[2][:rank].T
    while True:
        scores = regress(data - mean, weights, np.linalg.qr(V)[0])
        design = np.column_stack([np.linalg.qr(scores - scores.mean(axis=0))[0], np.ones(len(data))])
        columns = regress(data.T, weights.T, design)
        V, mean = columns[:, :-1], columns[:, -1]
        misfit = float(np.sum(weights * (design @ columns.T - data) ** 2))
        if misfit > last * (1 - 1e-9):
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
            theirs = trial.time(partial(alternating_least_squares, data, weights, 8), budget=3)
            for label, starts in (("one start", 1), ("defaults", None)):
                call = partial(bm.weighted_pca, data, weights=weights, rank=8, starts=starts)
                ours = trial.time(call, budget=3)
                note = f"chi squared is {ours.value.chi_squared / theirs.value:.6f} of the peer's"
                trial.compare(
                    f"{name}, rank 8, {label}",
                    ours,
                    "NumPy ALS",
                    theirs,
                    target=3 if starts else 1,
                    note=note,
                )
