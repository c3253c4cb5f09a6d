"""The result of a solve, and what every result can do: summarise, show, draw and save itself."""

import html
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple, TypeVar

from .._checks import Array
from .._plot._solution import draw
from .._program import Problem


class ConvergenceWarning(UserWarning):
    """A solve ended without a certificate, for a reason that the caller did not ask for."""


class Status(StrEnum):
    """Why a solve ended. Each member equals its lower-case name."""

    CERTIFIED = auto()  # the gap is within tol
    STATIONARY = auto()  # no way down was found, but no bound closes the gap
    RANK_LIMIT = auto()
    ITERATION_LIMIT = auto()
    TIME_LIMIT = auto()
    INTERRUPTED = auto()
    DIVERGED = auto()  # the program is unbounded or infeasible, or has no minimiser


class Round(NamedTuple):
    """One round of a solve. `lower_bound` is the best proven so far; `gap` is an estimate until the last.

    The one that a callback gets also has the `factor`, as the problem takes it. `history` keeps none.
    """

    seconds: float
    iterations: int
    lam: float
    rank: int
    objective: float
    lower_bound: float
    gap: float


class LiveRound(Round):
    factor: Array | None = None  # the interior-point method has none

    @classmethod
    def of(cls, record: Round, factor: Array | None) -> Round:
        live = cls(*record)
        if factor is not None:
            live.factor = factor.view()
            live.factor.flags.writeable = False
        return live


class Result(ABC):
    message: str

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, by name."""

    @abstractmethod
    def plot(self) -> Any:
        """Draw the result, and return the matplotlib figure. A notebook shows it; ``savefig`` writes it."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to one file, whole or not at all. `bmfast.load` reads it."""
        from .._storage._archive import save

        save(self, path)

    def _lines(self) -> list[tuple[str, str]]:
        return [
            (name.replace("_", " "), f"{value:.6g}" if isinstance(value, float) else str(value))
            for name, value in self.summary().items()
        ]

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(name) for name, _ in lines)
        return "\n".join([type(self).__name__, *(f"  {name:<{width}}  {text}" for name, text in lines)])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(text)}</td></tr>"
            for name, text in self._lines()
        )
        return (
            f"<table><caption>{type(self).__name__}</caption>{rows}</table><p>{html.escape(self.message)}</p>"
        )


@dataclass(kw_only=True, eq=False, repr=False)
class Solution(Result):
    """A low-rank matrix U V', and what is proven about it.

    Attributes
    ----------
    U, V : ndarray
        Balanced factors with orthogonal columns of falling size. Each column of V has its largest entry
        positive.
    singular_values : ndarray
        Those of U V'.
    lam : float
    objective : float
        The convex program's objective at this point.
    lower_bound : float
        No feasible matrix has a lower objective.
    gap : float
        (objective - lower_bound) / max(|objective|, floor).
    status : Status
    message : str
        The outcome in words, with what to try next.
    proof : str
        What the lower bound rests on.
    history : tuple of Round
    seconds : float
    bound_rank : int or None
        None if `lower_bound` covers matrices of every rank. Otherwise it covers only those up to this rank,
        and so does `certified`.
    multipliers : ndarray or None
        With constraints, the y that makes the slack of the Lagrangian f(X) - y' (operator(X) - rhs) nearly
        positive semidefinite. It is at most 0 for an inequality. If they are infeasible, a Farkas direction.
    infeasibility : float or None
        With constraints, how far X is from meeting them, as a share of their own size.
    """

    U: Array
    V: Array
    singular_values: Array
    lam: float
    objective: float
    lower_bound: float
    gap: float
    status: Status
    message: str
    proof: str
    history: tuple[Round, ...]
    seconds: float
    bound_rank: int | None = None
    multipliers: Array | None = None
    infeasibility: float | None = None
    _problem: Problem | None = field(default=None)
    _factor: Array | None = field(default=None)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @property
    def certified(self) -> bool:
        """Whether the objective is proven to be within tol of the convex optimum."""
        return self.status == Status.CERTIFIED

    @property
    def bound_covers(self) -> str:
        """`bound_rank` in words."""
        return "all ranks" if self.bound_rank is None else f"ranks up to {self.bound_rank}"

    @property
    def problem(self) -> Problem:
        """The program that was solved."""
        if self._problem is None:
            raise AttributeError(
                "A loaded or unpickled result has no problem or factor, since those need the data. Fit it "
                "again."
            )
        return self._problem

    @property
    def factor(self) -> Array:
        """The point, as `problem` takes it."""
        assert self.problem and self._factor is not None
        return self._factor

    def summary(self) -> dict[str, Any]:
        names = ("lam", "rank", "objective", "lower_bound", "gap", "certified")
        figures = {name: getattr(self, name) for name in names}
        return {
            "shape": (len(self.U), len(self.V)),
            **figures,
            "bound_covers": self.bound_covers,
            "status": str(self.status),
            "seconds": self.seconds,
            **({} if self.infeasibility is None else {"infeasibility": self.infeasibility}),
        }

    def plot(self) -> Any:
        return draw(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_problem": None, "_factor": None}


_Result = TypeVar("_Result", bound=Solution)


def extended(cls: type[_Result], solution: Solution, **additions: Any) -> _Result:
    """A job's result, from the loop's and the job's own fields."""
    return cls(**{**{each.name: getattr(solution, each.name) for each in fields(Solution)}, **additions})


def without_problem(solution: _Result, **changes: Any) -> _Result:
    return replace(solution, _problem=None, _factor=None, **changes)
