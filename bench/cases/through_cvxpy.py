"""Through CVXPY

Each time is that of `problem.solve` on a newly built problem, so it includes CVXPY's compilation, and for
bmfast the elimination and the proof. Both solvers work in float64, and bmfast runs at its defaults.

An answer's error is the larger of the objective's relative error and the linear constraints' relative
violation. Both solvers must bring it below 1e-4. For each program, SCS gets the loosest `eps` among 1e-2,
3e-3, 1e-3, 3e-4 and 1e-4 that does so, which was found by trying them, and it is stopped after 20 seconds.
Where it has not reached the error even at 1e-4, its time is given as "more than".

These programs have optima of low rank. The reference is bmfast's value at a `tol` of 1e-6.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..harness import Timing, Trial

JOB = "Through CVXPY"
ORDER = 62
THREADS = ("one",)
PEERS = ["cvxpy"]
_ERROR = 1e-4
_SECONDS = 20
_DEGREE = 10


def _edges(n: int) -> tuple[np.ndarray, ...]:
    return np.nonzero(np.triu(np.random.default_rng(0).random((n, n)) < _DEGREE / n, 1))


def _max_cut(cp: Any, n: int) -> Any:
    X = cp.Variable((n, n), PSD=True)
    return cp.Problem(cp.Maximize(cp.sum(1 - X[_edges(n)]) / 2), [cp.diag(X) == 1])


def _theta(cp: Any, n: int) -> Any:
    X = cp.Variable((n, n), PSD=True)
    return cp.Problem(cp.Maximize(cp.sum(X)), [cp.trace(X) == 1, X[_edges(n)] == 0])


def _completion(cp: Any, n: int, noise: float) -> Any:
    rng = np.random.default_rng(0)
    Y = rng.standard_normal((n, 5)) @ rng.standard_normal((5, n)) + noise * rng.standard_normal((n, n))
    X, seen = cp.Variable((n, n)), np.nonzero(rng.random((n, n)) < 0.3)
    if not noise:
        return cp.Problem(cp.Minimize(cp.normNuc(X)), [X[seen] == Y[seen]])
    return cp.Problem(
        cp.Minimize(cp.sum_squares(X[seen] - Y[seen]) / 2 + 1.2 * noise * n**0.5 * cp.normNuc(X))
    )


class _Program(NamedTuple):
    name: str
    build: Callable[..., Any]
    size: int
    eps: float


_PROGRAMS = [
    _Program("Max-cut, {} vertices", _max_cut, 300, 3e-4),
    _Program("Theta, {} vertices", _theta, 300, 1e-4),
    _Program("Noisy completion, {0} x {0}", partial(_completion, noise=0.5), 300, 3e-4),
    _Program("Exact completion, {0} x {0}", partial(_completion, noise=0.0), 300, 1e-4),
]


def timed_solve(build: Callable[[], Any], **options: Any) -> Timing:
    problem, start = build(), time.perf_counter()
    problem.solve(**options)
    return Timing(time.perf_counter() - start, value=problem)


def _error(problem: Any, optimum: float) -> float:
    """SCS's matrix is PSD only to its tolerance, which is not counted against it."""
    residuals = [np.ravel(each.residual) for each in problem.constraints]
    sides = [np.ravel(np.broadcast_to(each.args[1].value, each.shape)) for each in problem.constraints]
    violation = np.linalg.norm(np.hstack(residuals)) / np.linalg.norm(np.hstack(sides)) if sides else 0.0
    return max(abs(problem.value / optimum - 1), float(violation))


def _compare(trial: Trial, cp: Any, program: _Program) -> None:
    from bmfast.compat.cvxpy import BMFAST

    size = trial.size(program.size, tiny=4)
    solve = partial(timed_solve, partial(program.build, cp, size))
    reference = solve(solver=BMFAST(), tol=1e-6)
    ours = trial.repeat(partial(solve, solver=BMFAST(), max_time=_SECONDS), budget=3)
    theirs = trial.repeat(partial(solve, solver="SCS", eps=program.eps, time_limit_secs=_SECONDS), budget=3)
    our_error, their_error = (_error(each.value, reference.value.value) for each in (ours, theirs))
    status, rank = ours.value.status, ours.value.solver_stats.extra_stats["rank"]
    trial.compare(
        program.name.format(size),
        ours,
        "SCS",
        replace(theirs, more_than=their_error > _ERROR),
        target=10,
        holds=status == "optimal" and our_error <= _ERROR,
        note=f"{status}, rank {rank}, error {our_error:.1e}; SCS's error {their_error:.1e}",
    )


def run(trial: Trial) -> None:
    with trial.part("Through CVXPY"), warnings.catch_warnings(action="ignore"):
        cp = trial.peer("cvxpy")
        trial.peer("scs")
        for program in _PROGRAMS:
            _compare(trial, cp, program)
