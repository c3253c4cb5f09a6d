"""The solver that measures fastest for each kind of problem."""

from .._problems import Problem
from .._problems._smoothed import Smoothed
from ._alternating import Alternating, alternates
from ._base import Solver
from ._lbfgs import LBFGS


def default_solver(problem: Problem) -> Solver:
    # Sweeps step by a bound on the loss's curvature, which is far too cautious near the Laplace loss's kink.
    return Alternating() if alternates(problem) and not isinstance(problem.f, Smoothed) else LBFGS()
