"""Held-out error against time

Both solvers train on four fifths of the skewed 10M ratings (70,000 x 10,000), in float32, and are scored on
the other fifth. Each point on the plot is a fresh fit, stopped after a set number of sweeps or epochs, so
neither solver proves anything here.

Each is given the penalty and the rank that did best on the held-out cells in a small search. For bmfast those
are lam 5 and rank 10, without offsets. For LIBMF (R's recosystem, as conda-forge builds it) they are 16
dimensions, penalties of 0.02 and a learning rate of 0.1. The goal is the lowest error on LIBMF's curve.
bmfast's time is that of its first fit to reach the goal, and LIBMF's is that of its first fit to come within
0.0001 of it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

import bmfast as bm

from ..harness import Timing, Trial
from ._r import run_r
from ._ratings import skewed

ORDER = 12
_WORK = "Skewed 10M"
_SWEEPS = [3, 4, 5, 6, 7, 8, 10, 15]
_EPOCHS = [3, 10, 20, 30]
_LIBMF = [16, 0.02, 0.02, 0.1]
_SLACK = 1e-4


def run(trial: Trial) -> None:
    train, test = skewed(*trial.size((70_000, 10_000, 10_000_000), tiny=(60, 30, 3000))).split()
    matrix = replace(train, values=train.values.astype(np.float32)).matrix()
    curve = partial(trial.curve, _WORK, measure="held-out RMSE", log=False)

    def fit(sweeps: int, repeats: int) -> Timing:
        solver = bm.solvers.Alternating(max_iterations=sweeps)
        timing = trial.time(
            partial(bm.complete, matrix, lam=5, max_rank=10, offsets=False, solver=solver), repeats=repeats
        )
        return replace(timing, value=test.rmse(test.products(timing.value.U, timing.value.V)))

    fits = {sweeps: fit(sweeps, 1) for sweeps in trial.size(_SWEEPS, tiny=[6])}
    curve("bmfast", [each.seconds for each in fits.values()], [each.value for each in fits.values()])

    epochs = trial.size(_EPOCHS, tiny=[1])
    seconds, errors = run_r(trial, "recosystem", [train, test], trial.threads, *_LIBMF, *epochs).T
    curve("LIBMF", seconds, errors)
    goal = errors.min()
    theirs = Timing(seconds[errors <= goal + _SLACK][0])
    sweeps = next((count for count, each in fits.items() if each.value <= goal), max(fits))
    ours = fit(sweeps, 3)
    note = f"RMSE {ours.value:.4f} after {sweeps} sweeps, against {goal:.4f}"
    trial.compare(_WORK, replace(ours, more_than=ours.value > goal), "LIBMF", theirs, target=1, note=note)
