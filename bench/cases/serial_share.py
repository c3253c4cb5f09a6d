"""Serial share

`complete` fits skewed 10M, from shuffled cells, on 16 threads whatever the number of cores. The serial share
is the processor time by which the calling thread exceeds the mean of the other 15, over that of all 16. So it
includes work that is shared among only a few threads, and the cost of waking the others.
"""

import time
from typing import Any

import bmfast as bm

from ..harness import Trial
from ._ratings import shuffled

ORDER = 72
THREADS = ("all",)
_TEAM = 16


def run(trial: Trial) -> None:
    ratings = shuffled(trial, 70_000, 10_000, 10_000_000)
    plain = {"lam": 45 * (ratings.shape[0] / 20_000) ** 0.5, "offsets": False, "count_weighting": 0}
    bm.complete(shuffled(trial, 200, 50, 2000))  # the first call imports modules
    works: dict[str, Any] = {"given lam": plain, "defaults": {}}
    for work, options in works.items():
        own, every = time.thread_time(), time.process_time()
        fit = bm.complete(ratings, threads=_TEAM, **options)
        own, every = time.thread_time() - own, time.process_time() - every
        share = (own - (every - own) / (_TEAM - 1)) / every
        work = f"Skewed 10M, {work}, {_TEAM} threads"
        trial.figure(work, "serial share, %", 100 * share, at_most=5, holds=fit.certified)
