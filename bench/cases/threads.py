"""Threads

The plain nuclear-norm program is solved to a certificate on two threads, and on one. Skewed 10M is 70,000 x
10,000. The dense matrix is 4,000 x 2,000, with a signal of rank 20 and a weight on each cell. In the rows
with a busy core, another process keeps one core busy while the solve runs, first on its default number of
threads and then on one.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Missing, Trial
from ._ratings import skewed

ORDER = 71
THREADS = ("all",)


def _sparse(trial: Trial, n: int, m: int, draws: int) -> Callable[..., Any]:
    n, m, draws = trial.size((n, m, draws), tiny=(60, 30, 3000))
    lam = 45 * (n / 20_000) ** 0.5
    return partial(bm.complete, skewed(n, m, draws).matrix(), lam=lam, offsets=False, count_weighting=0)


def _dense(trial: Trial) -> Callable[..., Any]:
    rng, (n, m) = np.random.default_rng(0), trial.size((4000, 2000), tiny=(40, 20))
    Y = rng.standard_normal((n, 20)) @ rng.standard_normal((20, m)) + rng.standard_normal((n, m))
    weights = rng.random((n, m))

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


def run(trial: Trial) -> None:
    if trial.threads < 2:
        raise Missing("this machine has one core")
    for work, solve in (("Skewed 10M", _sparse(trial, 70_000, 10_000, 10_000_000)), ("Dense", _dense(trial))):
        two, one = (trial.time(partial(solve, threads=count), repeats=3, budget=20) for count in (2, 1))
        trial.compare(work, two, "one thread", one, target=1.7, holds=two.value.certified)
    for work, size in (("Skewed 100k", (4_500, 1_100, 100_000)), ("Skewed 2M", (20_000, 5_000, 2_000_000))):
        solve = _sparse(trial, *size)
        with _busy_core():
            default, one = (trial.time(partial(solve, threads=count), budget=6) for count in (None, 1))
        slowdown = default.seconds / one.seconds
        trial.figure(f"{work}, one core busy", "time over that of one thread", slowdown, at_most=1.5)
