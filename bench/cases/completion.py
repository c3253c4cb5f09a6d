"""Completion to the optimum

All three solvers minimise the plain nuclear-norm program with lam given: 20 on MovieLens (100,836 ratings,
centred) and 45 on skewed 2M. Skewed ratings are synthetic. Rows and columns have log-normal popularity (sigma
1 and 1.2), the signal has rank 10 (standard normal factors, component k scaled by 0.5 x 0.8^k), the noise is
0.5, and a cell that is drawn twice is kept once. Skewed 2M is 2 million draws from 20,000 x 5,000.

bmfast finds the rank and proves its answer. All its sweeps here are in float32, and only its objective and
certificate are in float64. softImpute works in float64, and so does cmfrec except in a row that says float32.

The peers are given the rank and prove nothing. They are timed until their objective is within 1e-6 of the
optimum, as bmfast's must be. cmfrec is told how many iterations it needs. It runs alternating least squares
with two conjugate-gradient steps, which on MovieLens was faster than one or three steps, with or without its
preconditioner, and than Cholesky. softImpute runs its `als` method, and its time leaves out starting R and
building the matrix.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Timing, Trial
from ._r import run_r
from ._ratings import Ratings, movielens, skewed

JOB = "Completion"
ORDER = 11
PEERS = ["cmfrec"]
_ERROR = 1e-6


def _cmfrec(
    trial: Trial, ratings: Ratings, best: Any, iterations: int, repeats: int, single: bool = False
) -> Timing:
    """Its value is the objective's relative error."""
    model = trial.peer("cmfrec").CMF(
        k=best.rank, lambda_=best.lam, niter=iterations, max_cg_steps=2, finalize_chol=False,
        user_bias=False, item_bias=False, center=False, precompute_for_predictions=False,
        use_float=single, nthreads=trial.threads,
    )  # fmt: skip
    timing = trial.time(partial(model.fit, ratings.matrix()), repeats=repeats, budget=15)
    U, V = model.A_.astype(float), model.B_.astype(float)
    squares = np.sum((ratings.products(U, V) - ratings.values) ** 2) + best.lam * (
        np.sum(U**2) + np.sum(V**2)
    )
    error = squares / 2 / best.objective - 1
    return replace(timing, value=error, more_than=error > _ERROR)


def _compare(
    trial: Trial, work: str, ratings: Ratings, lam: float, cmfrec_iterations: int, target: float = 10
) -> None:
    complete = partial(bm.complete, ratings.matrix(), lam=lam, offsets=False, count_weighting=0)
    best = complete(tol=1e-8)
    ours = trial.time(complete)
    fit = ours.value
    errors = [each.objective / best.objective - 1 for each in fit.history]
    stretch = ours.seconds / fit.history[-1].seconds  # the last run's rounds, to end at the median time
    trial.curve(work, "bmfast", [stretch * each.seconds for each in fit.history], errors)
    holds = best.certified and fit.certified and errors[-1] <= _ERROR
    note = f"rank {fit.rank}, {fit.status}, error {errors[-1]:.0e}"

    with trial.part(f"{work}, against cmfrec"):
        runs = [_cmfrec(trial, ratings, best, cmfrec_iterations // share, 1) for share in (16, 4)]
        runs.append(_cmfrec(trial, ratings, best, cmfrec_iterations, 5))
        trial.curve(work, "cmfrec", [run.seconds for run in runs], [run.value for run in runs])
        errors_note = f"{note}; its error {runs[-1].value:.1e}"
        trial.compare(work, ours, "cmfrec", runs[-1], target=target, holds=holds, note=errors_note)
        single = _cmfrec(trial, ratings, best, cmfrec_iterations, 3, single=True)
        errors_note = f"its error {single.value:.1e}"
        trial.compare(work, ours, "cmfrec, float32", single, target=10, holds=holds, note=errors_note)

    with trial.part(f"{work}, against softImpute"):
        goal, most_seconds = best.objective * (1 + _ERROR), trial.size(max(30, 35 * ours.seconds), tiny=0)
        seconds, objectives = run_r(trial, "softImpute", [ratings], best.rank, lam, goal, most_seconds).T
        left = objectives / best.objective - 1
        trial.curve(work, "softImpute", seconds, left)
        theirs = Timing(seconds[-1], more_than=objectives[-1] > goal)
        trial.compare(
            work, ours, "softImpute", theirs, target=30, holds=holds, note=f"its error {left[-1]:.1e}"
        )


def run(trial: Trial) -> None:
    if trial.tiny:
        return _compare(trial, "Skewed", skewed(60, 30, 3000), 3, 32)
    # cmfrec's iterations just bring it within _ERROR; the note beside its time shows by how much.
    with trial.part("MovieLens"):
        ratings = movielens(trial)
        centred = replace(ratings, values=ratings.values - ratings.values.mean())
        _compare(trial, "MovieLens, lam given", centred, 20, 80, target=48)
    _compare(trial, "Skewed 2M, lam given", skewed(20_000, 5_000, 2_000_000), 45, 82)
