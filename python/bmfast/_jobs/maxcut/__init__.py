"""Max-cut: a proven upper bound, and a cut near it."""

from ._maxcut import MaxCut, maxcut, solve_unit_diagonal

__all__ = ["MaxCut", "maxcut", "solve_unit_diagonal"]
