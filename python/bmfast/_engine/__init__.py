"""The solve loop, which every job shares, and its result."""

from ._options import Settings, SolveOptions
from ._result import Result
from ._session import Session, open_session
from ._solution import ConvergenceWarning, Round, Solution, Status, extended
from ._solve import run, solve, warn_unless_certified

__all__ = [
    "ConvergenceWarning",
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
