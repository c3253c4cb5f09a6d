"""Threads

Each work is solved to a certificate on two threads and on one, in turns. Skewed 10M is 70,000 x 10,000, with
its cells shuffled. The table is 4,000 x 1,000, with a signal of rank 20 and a tenth of its cells missing.
`complete` fits both, with its defaults and as the plain nuclear-norm program with a given lam. The dense
matrix is 4,000 x 2,000, with a weight on each cell, and goes through `solve`.

In the rows with a busy core, another process keeps one core busy while the solve runs, first on its default
number of threads and then on one.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Missing, Timing, Trial
from ._ratings import shuffled

ORDER = 71
THREADS = ("all",)


def _plain(data: Any, lam: float | None = None) -> Callable[..., Any]:
    lam = lam or 45 * (data.shape[0] / 20_000) ** 0.5
    return partial(bm.complete, data, lam=lam, offsets=False, count_weighting=0)


def _noisy(rng: np.random.Generator, n: int, m: int) -> np.ndarray:
    return rng.standard_normal((n, 20)) @ rng.standard_normal((20, m)) + rng.standard_normal((n, m))


def _table(trial: Trial) -> np.ndarray:
    rng, shape = np.random.default_rng(0), trial.size((4000, 1000), tiny=(40, 20))
    return np.where(rng.random(shape) < 0.1, np.nan, _noisy(rng, *shape))


def _dense(trial: Trial) -> Callable[..., Any]:
    rng, (n, m) = np.random.default_rng(0), trial.size((4000, 2000), tiny=(40, 20))
    Y, weights = _noisy(rng, n, m), rng.random((n, m))

    def solve(threads: int) -> Any:
        f = bm.Objective(bm.operators.Identity((n, m)), Y, weights=weights)
        return bm.solve(bm.NuclearProblem(f, lam=n**0.5 + m**0.5), threads=threads)

    return solve


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def _compare(trial: Trial, work: str, solve: Callable[..., Any], repeats: int = 7) -> None:
    """The two counts take turns, so that a change in the machine's speed falls on both."""
    turns = [
        [trial.time(partial(solve, threads=count), repeats=1) for count in (2, 1)]
        for _ in range(trial.size(repeats, tiny=1))
    ]
    two, one = (
        Timing(statistics.median(each.seconds for each in own), len(own), own[-1].value)
        for own in zip(*turns, strict=True)
    )
    trial.compare(work, two, "one thread", one, target=1.75, holds=two.value.certified)


def run(trial: Trial) -> None:
    if trial.threads < 2:
        raise Missing("this machine has one core")
    ratings, table = shuffled(trial, 70_000, 10_000, 10_000_000), _table(trial)
    _compare(trial, "Skewed 10M, given lam", _plain(ratings))
    _compare(trial, "Skewed 10M, defaults", partial(bm.complete, ratings), 3)
    _compare(trial, "Table, given lam", _plain(table, sum(side**0.5 for side in table.shape)))
    _compare(trial, "Table, defaults", partial(bm.complete, table), 5)
    _compare(trial, "Dense, given lam", _dense(trial))
    for work, size in (("Skewed 100k", (4_500, 1_100, 100_000)), ("Skewed 2M", (20_000, 5_000, 2_000_000))):
        solve = _plain(shuffled(trial, *size))
        with _busy_core():
            default, one = (trial.time(partial(solve, threads=count), budget=3) for count in (None, 1))
        slowdown = default.seconds / one.seconds
        trial.figure(f"{work}, one core busy", "time over that of one thread", slowdown, at_most=1.5)
