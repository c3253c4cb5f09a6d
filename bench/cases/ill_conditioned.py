"""Ill-conditioned programs

Exact recovery is of a planted matrix of rank 5, from 5 cells or Gaussian measurements for each degree of
freedom. bmfast's time is that of the whole of `solve` at lam = 0, which is not told the rank. ScaledGD,
Gauss-Newton and ridge ALS are the NumPy versions in `paper/methods.py`. They are given the true rank, and are
timed, with their spectral start, for just the iterations that they need to reach a relative error of 1e-5.

A small lam is 1e-5 of the largest useful one, and is compared with 1e-2 of it. From 4 cells for each degree
of freedom, its optimum is not the planted matrix: it has many more terms, which are tiny. Regression is on
correlated features whose scales are 1e4 apart, at 1e-6 of the largest useful lam. Its peer takes exact
alternating steps on the Gram matrices, until the same duality gap of 1e-4.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from paper.methods import METHODS, Factors, Planted, iterations_to
from scipy.sparse.linalg import svds

import bmfast as bm

from ..harness import Timing, Trial

ORDER = 63
THREADS = ("one",)
JOB = "General programs"
_RANK, _GOAL = 5, 1e-5
_MOST_ITERATIONS = {"ScaledGD": 400, "Gauss-Newton": 30, "ridge ALS": 150}


def _iterate(method: Callable[[Planted], Iterator[Factors]], planted: Planted, count: int) -> None:
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        deque(itertools.islice(method(planted), count), 0)


def _solve(planted: Planted, lam: float) -> bm.Solution:
    return bm.solve(planted.problem(lam))


def _exact_recovery(trial: Trial, kind: str, size: int) -> None:
    for condition in (1, 100, 10_000):
        planted = Planted.of(kind, size, _RANK, condition, 5, seed=0)
        ours = trial.time(partial(_solve, planted, 0.0), budget=1)
        holds = ours.value.certified and planted.error(ours.value.U, ours.value.V) <= _GOAL
        for name, method in METHODS.items():
            if kind == "completion" or name != "ridge ALS":
                most = trial.size(_MOST_ITERATIONS[name], tiny=5)
                count = iterations_to(_GOAL, planted, method(planted), most)
                seconds = trial.time(partial(_iterate, method, planted, count or most), budget=0.5).seconds
                work = f"Exact {kind}, {size} x {size}, condition number {condition:,}"
                theirs, note = (
                    Timing(seconds, more_than=count is None),
                    "" if count else "it did not get there",
                )
                trial.compare(work, ours, name, theirs, holds=holds, note=note)


def _small_lam(trial: Trial, kind: str, size: int, oversampling: int) -> None:
    planted = Planted.of(kind, size, _RANK, 10, oversampling, seed=0)
    largest = svds(planted.A.spread(planted.y), 1, random_state=0)[1][0]
    usual, small = (trial.time(partial(_solve, planted, share * largest), budget=1) for share in (1e-2, 1e-5))
    work = f"Planted {kind}, {size} x {size}, {oversampling} measurements a degree of freedom"
    ratio = small.seconds / usual.seconds
    trial.figure(work, "time at a small lam, over the usual", ratio, at_most=4, holds=small.value.certified)


def _alternating_regression(D: np.ndarray, Y: np.ndarray, lam: float) -> float:
    """The objective. All the work is in the eigenbasis of D'D."""
    curvatures, basis = np.linalg.eigh(D.T @ D)
    B, at_zero, V = basis.T @ (D.T @ Y), np.vdot(Y, Y) / 2, np.eye(Y.shape[1])
    while True:
        U = B @ V / (np.outer(curvatures, np.sum(V * V, axis=0)) + lam)  # V has orthogonal columns
        X = U @ np.linalg.solve(U.T @ (curvatures[:, None] * U) + lam * np.eye(U.shape[1]), U.T @ B)
        _, values, right = np.linalg.svd(X, full_matrices=False)
        V, G = right.T * np.sqrt(values), curvatures[:, None] * X - B
        misfit, share = at_zero + np.vdot(X, G - B) / 2, min(1, lam / np.linalg.norm(G, 2))
        objective = misfit + lam * values.sum()
        if share * ((2 - share) * misfit - np.vdot(G, X)) >= (1 - 1e-4) * objective:
            return float(objective)


def _regression(trial: Trial, samples: int, features: int, tasks: int) -> None:
    rng, places = np.random.default_rng(0), np.arange(features)
    D = rng.standard_normal((samples, features)) @ np.linalg.cholesky(0.95 ** abs(places[:, None] - places)).T
    Y = D @ rng.standard_normal((features, 4)) @ rng.standard_normal((4, tasks)) / features**0.5
    D, Y = D * np.geomspace(1, 1e4, features), Y + 0.3 * rng.standard_normal(Y.shape)
    lam = 1e-6 * np.linalg.norm(D.T @ Y, 2)
    ours = trial.time(
        lambda: bm.solve(bm.NuclearProblem(bm.Objective(bm.operators.Design(D), Y), lam)), budget=1
    )
    theirs = trial.time(lambda: _alternating_regression(D, Y, lam), budget=1)
    holds = ours.value.certified and abs(ours.value.objective / theirs.value - 1) < 2e-4
    work = f"Regression, {samples:,} samples, {features} features, {tasks} responses"
    trial.compare(work, ours, "exact alternating steps", theirs, target=1 / 3, holds=holds)


def run(trial: Trial) -> None:
    for kind, size in ("completion", trial.size(1000, tiny=90)), ("sensing", trial.size(60, tiny=14)):
        _exact_recovery(trial, kind, size)
        for oversampling in (8, 4) if kind == "completion" else (4,):
            _small_lam(trial, kind, size, oversampling)
    _regression(trial, trial.size(600, tiny=50), 20, 10)
    _regression(trial, *trial.size((5000, 200, 50), tiny=(60, 12, 5)))
