"""The solve loop, which every job shares, and its result."""

from ._session import Plan, Session, Settings, SolveOptions, open_session
from ._solution import ConvergenceWarning, Result, Round, Solution, Status, extended
from ._solve import run, solve, warn_unless_certified

__all__ = [
    "ConvergenceWarning",
    "Plan",
    "Result",
    "Round",
    "Session",
    "Settings",
    "Solution",
    "SolveOptions",
    "Status",
    "extended",
    "open_session",
    "run",
    "solve",
    "warn_unless_certified",
]
