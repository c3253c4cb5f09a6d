"""The solver that measures fastest for each kind of program."""

from .._program import Program
from ._alternating import Alternating, alternates
from ._base import Solver
from ._lbfgs import LBFGS


def default_solver(program: Program) -> Solver:
    return Alternating() if alternates(program) else LBFGS()
