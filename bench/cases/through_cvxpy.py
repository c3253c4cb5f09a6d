"""Through CVXPY

Each time is that of `problem.solve` on a newly built problem, so it includes CVXPY's compilation, and for
bmfast the elimination and the proof. bmfast runs at its defaults. An answer's error is the larger of two:
the objective's relative error, and the constraints' violation relative to the size of their sides. The
reference is bmfast's certified value at a tol of 1e-6. SCS runs at the loosest `eps` of 1e-2, 3e-3, 1e-3
and so on whose error is at most 1e-4, which it could not know beforehand. bmfast must meet the same error.
Both work in float64.

The last rows are programs that do not suit a low-rank method: a small one, one whose optimum has high
rank, and one with an absolute value for every cell.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..harness import Timing, Trial

ORDER = 62
THREADS = ("one",)
PEERS = ["cvxpy"]
_ERROR = 1e-4
_TOLERANCES = 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6
_SECONDS = 20


def _edges(n: int, degree: int) -> tuple[np.ndarray, ...]:
    return np.nonzero(np.triu(np.random.default_rng(0).random((n, n)) < degree / n, 1))


def _max_cut(cp: Any, n: int) -> Any:
    X = cp.Variable((n, n), PSD=True)
    return cp.Problem(cp.Maximize(cp.sum(1 - X[_edges(n, 10)]) / 2), [cp.diag(X) == 1])


def _theta(cp: Any, n: int, degree: int = 10) -> Any:
    X = cp.Variable((n, n), PSD=True)
    return cp.Problem(cp.Maximize(cp.sum(X)), [cp.trace(X) == 1, X[_edges(n, degree)] == 0])


def _completion(cp: Any, n: int, noise: float) -> Any:
    rng = np.random.default_rng(0)
    Y = rng.standard_normal((n, 5)) @ rng.standard_normal((5, n)) + noise * rng.standard_normal((n, n))
    X, seen = cp.Variable((n, n)), np.nonzero(rng.random((n, n)) < 0.3)
    if not noise:
        return cp.Problem(cp.Minimize(cp.normNuc(X)), [X[seen] == Y[seen]])
    return cp.Problem(
        cp.Minimize(cp.sum_squares(X[seen] - Y[seen]) / 2 + 1.2 * noise * n**0.5 * cp.normNuc(X))
    )


def _nearest_correlation(cp: Any, n: int) -> Any:
    X, A = cp.Variable((n, n), PSD=True), np.random.default_rng(0).uniform(-0.1, 0.1, (n, n))
    return cp.Problem(cp.Minimize(cp.sum_squares(X - np.eye(n) - A - A.T)), [cp.diag(X) == 1])


def _sparse_component(cp: Any, n: int) -> Any:
    X, A = cp.Variable((n, n), PSD=True), np.random.default_rng(0).standard_normal((n, n))
    return cp.Problem(cp.Maximize(cp.trace(A.T @ A / n @ X) - 0.1 * cp.sum(cp.abs(X))), [cp.trace(X) == 1])


# The name, the builder, the size and the target.
_PROGRAMS: list[tuple[str, Callable[..., Any], int, float | None]] = [
    ("Max-cut, {} vertices", _max_cut, 300, 10),
    ("Theta, {} vertices", _theta, 300, 10),
    ("Noisy completion, {0} x {0}", partial(_completion, noise=0.5), 300, 10),
    ("Exact completion, {0} x {0}", partial(_completion, noise=0.0), 300, 10),
    ("Theta, {} vertices", _theta, 30, None),
    ("Nearest correlation matrix, {} rows", _nearest_correlation, 200, None),
    ("Sparse principal component, {} rows", _sparse_component, 50, None),
]


def _timed(build: Callable[[], Any], **options: Any) -> Timing:
    problem, start = build(), time.perf_counter()
    problem.solve(**options)
    return Timing(time.perf_counter() - start, value=problem)


def _error(problem: Any, optimum: float) -> float:
    """SCS's matrix is PSD only to its tolerance, which is not counted against it."""
    if problem.status != "optimal":
        return np.inf
    residuals = [np.ravel(each.residual) for each in problem.constraints]
    sides = [np.ravel(np.broadcast_to(each.args[1].value, each.shape)) for each in problem.constraints]
    violation = np.linalg.norm(np.hstack(residuals)) / np.linalg.norm(np.hstack(sides)) if sides else 0.0
    return max(abs(problem.value / optimum - 1), float(violation))


def _compare(trial: Trial, work: str, build: Callable[[], Any], target: float | None) -> None:
    from bmfast.compat.cvxpy import BMFAST

    optimum = _timed(build, solver=BMFAST(), tol=trial.size(1e-6, tiny=_ERROR), max_time=_SECONDS).value.value
    ours = trial.repeat(partial(_timed, build, solver=BMFAST(), max_time=_SECONDS), budget=2)
    for eps in _TOLERANCES:
        theirs = trial.repeat(
            partial(_timed, build, solver="SCS", eps=eps, time_limit_secs=_SECONDS), repeats=3, budget=1
        )
        if theirs.seconds > _SECONDS or _error(theirs.value, optimum) <= _ERROR:
            break
    if _error(theirs.value, optimum) > _ERROR:
        theirs = Timing(theirs.seconds, value=theirs.value, more_than=True)
    error, rank = _error(ours.value, optimum), ours.value.solver_stats.extra_stats["rank"]
    note = f"rank {rank}, error {error:.0e}; SCS at eps {eps:g}, error {_error(theirs.value, optimum):.0e}"
    trial.compare(work, ours, "SCS", theirs, target=target, holds=error <= _ERROR, note=note)


def run(trial: Trial) -> None:
    with trial.part("Through CVXPY"), warnings.catch_warnings(action="ignore"):
        cp = trial.peer("cvxpy")
        trial.peer("scs")
        for work, build, n, target in _PROGRAMS:
            size = trial.size(n, tiny=4)
            _compare(trial, work.format(size), partial(build, cp, size), target)
