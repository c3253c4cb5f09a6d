"""bmfast as a CVXPY solver: `problem.solve(solver=BMFAST())`."""

from ._solver import BMFAST

__all__ = ["BMFAST"]
