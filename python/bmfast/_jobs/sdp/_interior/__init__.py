"""An interior-point method, for semidefinite programs that are small, stiff or of high rank."""

from ._solve import Effort, estimated_effort, least_seconds, solve_interior

__all__ = ["Effort", "estimated_effort", "least_seconds", "solve_interior"]
