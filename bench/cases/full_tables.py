"""Nearly full tables, and a tiny one

The table is 2,000 x 500, of rank 10 plus noise. With lam given, the peer is a page of NumPy: soft-impute in
float32 with one subspace iteration a step. It is given a width above the rank, and is stopped as soon as its
objective is as close to our proven bound as `tol` asks. Only its steps are timed. Our time includes reading
the table, finding the rank and the proof.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import bmfast as bm

from ..harness import Timing, Trial

JOB = "Completion"
ORDER = 12
THREADS = ("one",)
_WIDTH, _TOL, _MOST_STEPS = 16, 1e-4, 500


def _table(shape: tuple[int, int], rank: int, noise: float, full: float, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    left = rng.standard_normal((shape[0], rank)) * 0.8 ** np.arange(rank)
    table = left @ rng.standard_normal((rank, shape[1])) + noise * rng.standard_normal(shape)
    return np.where(rng.random(shape) < full, table, np.nan)


def _soft_impute(table: np.ndarray, lam: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step's fit and its singular values."""
    gaps, filled = np.flatnonzero(np.isnan(table)), np.nan_to_num(table).astype(np.float32)
    right = np.random.default_rng(0).standard_normal((table.shape[1], _WIDTH), np.float32)
    while True:
        basis = np.linalg.qr(filled @ right).Q
        right, values, rotation = np.linalg.svd(filled.T @ basis, full_matrices=False)
        values = (values - np.float32(lam)).clip(0)
        fit = (basis @ rotation.T * values) @ right.T
        filled.ravel()[gaps] = fit.ravel()[gaps]
        yield fit, values


def _time_to_reach(table: np.ndarray, lam: float, objective: float) -> Timing:
    steps, seconds = _soft_impute(table, lam), 0.0
    for _ in range(_MOST_STEPS):
        began = time.perf_counter()
        fit, values = next(steps)
        seconds += time.perf_counter() - began
        if np.nansum((fit - table) ** 2) / 2 + lam * values.sum(dtype=float) <= objective:
            return Timing(seconds)
    return Timing(seconds, more_than=True)


def run(trial: Trial) -> None:
    shape = trial.size(2000, tiny=200), trial.size(500, tiny=50)
    lam = 0.6 * float(np.sqrt(shape).sum())  # just above the spectral norm of the noise
    for full in (0.9, 0.85):
        table, work = _table(shape, 10, 0.5, full), f"A table that is {full:.0%} full"
        ours = trial.time(partial(bm.complete, table, lam=lam, offsets=False, count_weighting=0))
        theirs = trial.repeat(partial(_time_to_reach, table, lam, ours.value.lower_bound / (1 - _TOL)))
        trial.compare(
            f"{work}, lam given", ours, "soft-impute in NumPy", theirs, target=0.3, holds=ours.value.certified
        )
    default = trial.time(partial(bm.complete, table), repeats=3)
    trial.figure(f"{work}, all defaults", "seconds", default.seconds, holds=default.value.certified)

    tables = [_table((10, 10), 2, 0.1, 0.8, seed) for seed in range(trial.size(10, tiny=1))]
    tiny = trial.time(lambda: [bm.complete(table) for table in tables], repeats=3)
    trial.figure("A 10 x 10 table, all defaults", "seconds", tiny.seconds / len(tables))
