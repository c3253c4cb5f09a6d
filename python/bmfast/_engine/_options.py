"""The options that `solve` and every job share, and the plan of one solve."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from .._checks import Array, non_negative, positive, require_instance, whole_number
from .._program import Program
from ..solvers._base import Solver


class SolveOptions(TypedDict, total=False):
    tol: float
    max_rank: int | None
    solver: Solver | None
    init: Any
    seed: int
    threads: int | None
    max_time: float | None
    progress: bool
    callback: Callable[[Any], bool | None] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The same options, checked and with their defaults. `solve` documents them."""

    tol: float = 1e-4
    max_rank: int | None = None
    solver: Solver | None = None
    init: Any = None
    seed: int = 0
    threads: int | None = None
    max_time: float | None = None
    progress: bool = False
    callback: Callable[[Any], bool | None] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        known = SolveOptions.__annotations__
        if unknown := [name for name in options if name not in known]:
            raise TypeError(
                f"There is no option {unknown[0]!r}. The solver's options are: {', '.join(known)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        positive(self.tol, "tol")
        whole_number(self.seed, "seed")
        if self.max_rank is not None:
            whole_number(self.max_rank, "max_rank")
        if self.max_time is not None and self.max_time != float("inf"):
            non_negative(self.max_time, "max_time")
        if self.solver is not None:
            require_instance(self.solver, Solver, "solver", "one such as bmfast.solvers.LBFGS()")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function that takes a Round, not {self.callback!r}.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that steers one solve. `Session.plan` fills in the user's options."""

    tol: float = 1e-4
    max_rank: int | None = None
    solver: Solver | None = None
    seed: int = 0
    init: Any = None
    # Never exceed this width. Without `init`, a named solver starts from a random factor this wide.
    rank: int | None = None
    # Stop as stationary once the gap is estimated to be this small, and prove nothing.
    rough: float | None = None
    # A limit for the default solver.
    iterations: int | None = None
    # Where the rank limit binds, no proof can come. A job may then settle for this accuracy.
    accuracy_at_limit: float = 0.0
    # Add columns in blocks even without a penalty, where no exact fit is expected.
    grows_in_blocks: bool = False
    # Of the first round, if it must be finer than usual.
    first_accuracy: float = math.inf
    # Whether side solves may try to prove infeasibility, or to find a bound, once the solve is stuck.
    rescues: bool = True
    # Whether the user's callback sees every iteration, besides every round.
    reports_iterations: bool = False
    # Saves a checkpoint of the program and the factor, whenever one is due.
    keep: Callable[[Program, Array], None] | None = None
