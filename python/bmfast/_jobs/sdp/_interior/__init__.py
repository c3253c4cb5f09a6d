"""An interior-point method, for semidefinite programs that are small, stiff or of high rank."""

from ._effort import Effort, least_seconds
from ._solve import solve_interior

__all__ = ["Effort", "least_seconds", "solve_interior"]
