"""The two methods that hold each block in full: interior-point steps, and operator splitting."""

from ._effort import Effort, least_seconds
from ._interior import solve_interior
from ._splitting import Splitting

__all__ = ["Effort", "Splitting", "least_seconds", "solve_interior"]
