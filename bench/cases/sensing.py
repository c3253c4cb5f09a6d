"""Matrix sensing

An n x n matrix of rank r = 5 is measured by `FastSensing` with 1% noise. There are 6 n r measurements for the
PSD program, and 10 n r for the nuclear one. lam is given, as a tenth of the smallest value at which the
optimum is 0.

bmfast is not given the rank, and is timed until it has certified a gap of 1e-4. The convex solvers are
accelerated projected gradient and accelerated proximal gradient, with an adaptive step and restarts. They use
the same compiled operator as bmfast, and compute only the eigenvalues or singular values that survive each
step. They are stopped as soon as their objective is within 1e-4 of bmfast's, so they spend no time on a
certificate.

The dense stack holds 3,000 matrices of 100 x 100, which is 240 MB. A call's share of the memory bandwidth is
the time of a BLAS dot product over the same number of bytes, divided by the time of the call.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

import bmfast as bm

from ..harness import Trial
from ._convex import objectives, project, shrink, time_to_reach

ORDER = 60


def _against_convex(trial: Trial, n: int, psd: bool) -> None:
    rng, rank = np.random.default_rng(n), trial.size(5, tiny=2)
    U = rng.standard_normal((n, rank))
    operator = bm.operators.FastSensing((n, n), (6 if psd else 10) * n * rank)
    y = operator.forward(U, U if psd else rng.standard_normal((n, rank)))
    y += 0.01 * y.std() * rng.standard_normal(len(y))
    G = operator.adjoint(y).toarray()
    lam = 0.1 * float(np.linalg.eigvalsh((G + G.T) / 2)[-1] if psd else np.linalg.norm(G, 2))
    problem = (bm.PSDProblem if psd else bm.NuclearProblem)(bm.Objective(operator, y), lam)
    ours = trial.time(lambda: bm.solve(problem), budget=3)
    target, prox = ours.value.objective * (1 + 1e-4), project if psd else shrink
    theirs = trial.repeat(lambda: time_to_reach(objectives(operator, y, lam, prox), target, 25), budget=3)
    work, peer = ("PSD", "projected gradient") if psd else ("Nuclear", "proximal gradient")
    trial.compare(f"{work}, n = {n:,}", ours, peer, theirs, holds=ours.value.certified)


def _recovery(trial: Trial) -> None:
    n, rank = trial.size((1024, 5), tiny=(32, 2))
    U = np.random.default_rng(0).standard_normal((n, rank))
    operator = bm.operators.FastSensing((n, n), 6 * n * rank)
    timing = trial.time(
        lambda: bm.solve(bm.PSDProblem(bm.Objective(operator, operator.forward(U)))), budget=3
    )
    error = np.linalg.norm(timing.value.U @ timing.value.U.T - U @ U.T) / np.linalg.norm(U @ U.T)
    work = f"Noiseless PSD, n = {n:,}, lam = 0"
    trial.figure(work, "seconds", timing.seconds)
    trial.figure(work, "relative error", float(error), at_most=1e-4)


def _bandwidth(trial: Trial) -> None:
    n, count = trial.size((100, 3000), tiny=(10, 30))
    rng = np.random.default_rng(0)
    stack, U, z = rng.random((count, n, n)), rng.standard_normal((n, 5)), rng.standard_normal(count)
    operator, halves = bm.operators.Sensing(stack), stack.reshape(2, -1)
    reading = trial.time(lambda: halves[0] @ halves[1], repeats=15).seconds
    trial.figure("Dense stack", "memory bandwidth, GB/s", stack.nbytes / reading / 1e9)
    problem = bm.PSDProblem(bm.Objective(operator, z))
    calls: dict[str, tuple[Callable[[], object], int | None]] = {
        "A": (partial(operator.forward, U), 70),
        "the adjoint": (partial(operator.adjoint, z), 70),
        "value and gradient": (lambda: problem.at(U).gradient, None),
        "Hessian product": (partial(problem.at(U).hessian_vector, U), None),
    }
    for name, (call, least) in calls.items():
        share = 100 * reading / trial.time(call, repeats=15).seconds
        trial.figure(f"Dense stack, {name}", "share of the bandwidth, %", share, at_least=least)


def run(trial: Trial) -> None:
    for psd in (True, False):
        for n in trial.size((128, 256, 512, 1024), tiny=(32,)):
            _against_convex(trial, n, psd)
    _recovery(trial)
    _bandwidth(trial)
