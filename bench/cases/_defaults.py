"""One timed call of `bm.complete` with its defaults, for the large cases."""

import time
from typing import Any

import bmfast as bm

from ..harness import Trial
from ._ratings import skewed


def outcome(fit: bm.Completion) -> str:
    return f"rank {fit.rank}, {fit.status}, features: {fit.summary().get('features', 'none')}"


def timed_fit(data: Any, **options: Any) -> tuple[bm.Completion, float, str]:
    start = time.process_time()
    fit = bm.complete(data, **options)
    return fit, time.process_time() - start, outcome(fit)


def measure_skewed(trial: Trial, size: tuple[int, int, int]) -> tuple[int, float]:
    train, test = skewed(*size).split(0.1)
    fit, seconds, note = timed_fit(train.matrix())
    work = f"{len(train) / 1e6:.3g} million, {size[0]:,} x {size[1]:,}"
    trial.figure(work, "seconds", seconds, holds=fit.certified, note=note)
    trial.figure(work, "RMSE", test.rmse(fit.predict(test.rows, test.cols)))
    return len(train), seconds
