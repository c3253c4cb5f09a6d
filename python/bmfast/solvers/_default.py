"""The solver that measures fastest for each kind of problem."""

from .._problems import Problem
from ._alternating import Alternating, alternates
from ._base import Solver
from ._lbfgs import LBFGS


def default_solver(problem: Problem) -> Solver:
    return Alternating() if alternates(problem) else LBFGS()
