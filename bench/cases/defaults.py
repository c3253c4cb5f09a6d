"""Completion with all defaults

`bm.complete` chooses lam, refits and certifies, on four fifths of MovieLens. cmfrec, with its own defaults
(rank 40, biases, ten iterations, float32), tries 7 lambdas on a tenth that it holds out, and refits with
the best. The error is on the last fifth, with predictions clipped to the range of the ratings.
"""

from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Trial
from ._ratings import Ratings, movielens, skewed

ORDER = 11
PEERS = ["cmfrec"]
_LAMBDAS = np.geomspace(5, 40, 7)


def _fit_cmfrec(trial: Trial, train: Ratings, lam: float) -> Any:
    model = trial.peer("cmfrec").CMF(lambda_=lam, precompute_for_predictions=False, nthreads=trial.threads)
    model.fit(train.matrix())
    # It leaves the factors of rows and columns that it never saw at their random start.
    for factor, bias, seen in (
        (model.A_, model.user_bias_, train.rows),
        (model.B_, model.item_bias_, train.cols),
    ):
        unseen = np.bincount(seen, minlength=len(bias)) == 0
        factor[unseen], bias[unseen] = 0, 0
    return model


def _predict(model: Any, test: Ratings) -> Any:
    offsets = model.glob_mean_ + model.user_bias_[test.rows] + model.item_bias_[test.cols]
    return offsets + test.products(model.A_, model.B_)


def _tune_cmfrec(trial: Trial, train: Ratings) -> Any:
    inner, held = train.split(share=0.1, seed=1)
    best = min(_LAMBDAS, key=lambda lam: held.rmse(_predict(_fit_cmfrec(trial, inner, lam), held)))
    return _fit_cmfrec(trial, train, best)


def run(trial: Trial) -> None:
    work = trial.size("MovieLens", tiny="Skewed")
    train, test = (skewed(60, 30, 3000) if trial.tiny else movielens(trial)).split()
    matrix, bounds = train.matrix(), (train.values.min(), train.values.max())
    ours = trial.time(lambda: bm.complete(matrix))
    fit = ours.value
    error = test.rmse(fit.predict(test.rows, test.cols).clip(*bounds))
    trial.figure(work, "RMSE of bmfast", error, note=f"lam {fit.lam:.3g}, rank {fit.rank}, {fit.status}")
    with trial.part(f"{work}, against cmfrec"):
        theirs = trial.time(lambda: _tune_cmfrec(trial, train), budget=15)
        their_error = test.rmse(_predict(theirs.value, test).clip(*bounds))
        trial.figure(work, "RMSE of cmfrec", their_error, note=f"lambda {theirs.value.lambda_:.3g}")
        holds = fit.certified and error <= their_error
        trial.compare(work, ours, "cmfrec", theirs, target=3, holds=holds, note="the RMSE must be no worse")
