"""Solvers

This compares bmfast's default solver, named in brackets, with each of its other solvers. Each is timed until
it has certified a gap of 1e-4, on small problems whose true matrix has rank 5. The rank is not given. A
solver is stopped after three seconds.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

import bmfast as bm
from bmfast.solvers._alternating import alternates
from bmfast.solvers._base import Solver

from ..harness import Timing, Trial

ORDER = 62
THREADS = ("one",)
Problem = bm.PSDProblem | bm.NuclearProblem


def problems(n: int) -> Iterator[tuple[str, Problem]]:
    rng, root = np.random.default_rng(0), n**0.5
    U, V = rng.standard_normal((2, n, 5))
    chosen = rng.choice(n * n, n * n // 4, replace=False)
    cells = bm.operators.Entries(chosen // n, chosen % n, (n, n))
    x, noise = cells.forward(U, V), rng.standard_normal(cells.size)
    yield "Cells, squared, nuclear", bm.NuclearProblem(bm.Objective(cells, x + noise), 0.8 * root)
    yield "Cells, squared, PSD", bm.PSDProblem(bm.Objective(cells, cells.forward(U) + noise), 0.6 * root)
    bits = x + rng.logistic(size=len(x)) > 0
    yield (
        "Cells, logistic, nuclear",
        bm.NuclearProblem(bm.Objective(cells, bits, loss="logistic"), 0.35 * root),
    )
    spiked = x + 0.1 * noise + 20 * (rng.random(len(x)) < 0.1) * rng.standard_normal(len(x))
    yield (
        "Cells, Laplace, nuclear",
        bm.NuclearProblem(bm.Objective(cells, spiked, loss="laplace"), 0.9 * root),
    )
    fast = bm.operators.FastSensing((n, n), min(50 * n, n * n))
    yield "Fast sensing, exact, nuclear", bm.NuclearProblem(bm.Objective(fast, fast.forward(U, V)), 0.0)
    sketch = bm.operators.RankOne(rng.standard_normal((10 * n, n // 3)))
    y = sketch.forward(U[: n // 3]) + root * rng.standard_normal(sketch.size)
    yield "Rank-one sensing, PSD", bm.PSDProblem(bm.Objective(sketch, y), 10.0 * n)


def _solve(problem: Problem, solver: Solver | None, limit: float) -> Timing:
    fit = bm.solve(problem, solver=solver, max_time=limit)
    return Timing(fit.seconds, more_than=not fit.certified)


def run(trial: Trial) -> None:
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    limit = trial.size(3.0, tiny=0.03)
    for work, problem in problems(trial.size(300, tiny=20)):
        smooth = problem.program.entering(problem.program.stages.start(problem.f))
        default = "Alternating" if alternates(smooth) else "LBFGS"
        ours = trial.repeat(partial(_solve, problem, None, limit), budget=1)
        for name in bm.solvers.__all__:
            if name != default and (name != "Alternating" or alternates(smooth)):
                theirs = trial.repeat(partial(_solve, problem, getattr(bm.solvers, name)(), limit), budget=1)
                trial.compare(f"{work} ({default})", ours, name, theirs, holds=not ours.more_than)
