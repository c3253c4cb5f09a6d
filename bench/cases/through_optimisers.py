"""Through SciPy and pymanopt

Each optimiser takes a fixed number of iterations on a PSD problem, from a random factor of rank 10. It runs
with no thread setting of its own, and then with the kernels and BLAS both on one thread. The dense matrix has
1,500 rows. The sparse one has 5,000 rows and 400,000 cells. The 4,000 rank-one measurements are of a matrix
with 1,200 rows.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import bmfast as bm
from bmfast.operators import Entries, Identity, Operator, RankOne

from ..harness import Missing, Trial

ORDER = 82
THREADS = ("all",)
PEERS = ["pymanopt"]
_RANK = 10


def _operators(trial: Trial, rng: np.random.Generator) -> dict[str, Operator]:
    n, cells = trial.size((5000, 400_000), tiny=(30, 400))
    return {
        "Dense": Identity(trial.size((1500, 1500), tiny=(20, 20))),
        "Sparse": Entries(*np.divmod(rng.choice(n * n, cells, replace=False), n), (n, n)),
        "Rank-one sensing": RankOne(rng.standard_normal(trial.size((4000, 1200), tiny=(60, 20)))),
    }


def _scipy(method: str, iterations: int, problem: bm.PSDProblem, start: np.ndarray) -> Any:
    return minimize(**problem.for_scipy(start, method), options={"maxiter": iterations})


def _pymanopt(pymanopt: Any, problem: bm.PSDProblem, start: np.ndarray) -> Any:
    return pymanopt.optimizers.TrustRegions(max_iterations=10, verbosity=0).run(**problem.for_pymanopt(start))


def _compare(trial: Trial, work: str, call: Callable[[], Any]) -> None:
    every = trial.time(call)
    with threadpool_limits(1, "blas"), mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        one = trial.time(call)
    trial.compare(work, every, "one thread", one)


def run(trial: Trial) -> None:
    if trial.threads < 2:
        raise Missing("this machine has one core")
    rng = np.random.default_rng(0)
    for name, operator in _operators(trial, rng).items():
        truth, start = rng.standard_normal((2, operator.shape[0], _RANK))
        problem = bm.PSDProblem(bm.Objective(operator, operator.forward(truth)))
        for method, iterations in ("trust-ncg", 15), ("L-BFGS-B", 40):
            _compare(trial, f"{name}, {method}", partial(_scipy, method, iterations, problem, start))
        with trial.part(f"{name}, pymanopt"):
            _compare(trial, f"{name}, pymanopt", partial(_pymanopt, trial.peer("pymanopt"), problem, start))
