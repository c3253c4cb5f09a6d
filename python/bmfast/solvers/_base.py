"""What the solve loop asks of a solver, and what it gets back.

All solvers measure accuracy alike: sqrt(decrement / |objective|), where the decrement is g' M^-1 g for the
gradient g and the preconditioner M. It has no units, and near an optimum it is proportional to the gap.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._checks import Array, whole_number
from .._program import Point, Program

_BETTER = 0.9  # an accuracy must fall to this share of the best so far to count as progress


@dataclass(frozen=True)
class Goal:
    """When a round is over."""

    accuracy: float
    floor: float  # the least size of an objective
    enough: float  # a value so near f's infimum that it is certified as it stands
    iterations: int
    should_stop: Callable[[], bool]
    rng: np.random.Generator
    # A solver that can predict the gap may go on past `accuracy` until it is this small. 0 forbids that.
    gap: float = 0.0
    spent: int = 0  # iterations in earlier rounds
    knows_rank: bool = False  # the factor is expected to be wide enough
    # If given, it takes the number of each iteration in this round, and its factor.
    report: Callable[[int, Array], None] | None = None

    def measure(self, decrement: float, value: float) -> float:
        scale = max(abs(value), self.floor)
        return math.sqrt(max(decrement, 0) / scale) if scale > 0 else (math.inf if decrement > 0 else 0.0)

    def ends(self, accuracy: float, value: float, iterations: int) -> bool:
        return (
            accuracy <= self.accuracy
            or value <= self.enough
            or iterations >= self.iterations
            or self.should_stop()
        )


@dataclass(frozen=True)
class Outcome:
    """Where a round ended. `stalled` means that rounding errors allow no more progress."""

    factor: Array
    accuracy: float
    iterations: int
    stalled: bool = False
    pruned: bool = False  # the solver drops dead columns itself
    rank_suffices: bool = False  # it saw that the rank is enough
    closed: bool = False  # it predicts that a proof will close the gap
    point: Point | None = None  # that of the canonical factor, if it has been evaluated


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    max_iterations: int = 100_000
    # Whether to begin at a random factor instead of growing from 0 along the slack's eigenvectors.
    starts_at_random: ClassVar[bool] = False
    # Whether it turns spare columns towards directions of descent, and drops those that find none.
    takes_spares: ClassVar[bool] = False
    # Whether it is slow at a small lam, unless that is reached by stages.
    needs_falling_lam: ClassVar[bool] = True

    def __post_init__(self) -> None:
        whole_number(self.max_iterations, "max_iterations", 1)

    @abstractmethod
    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        """Lower the value at the factor's rank, leaving `factor` itself unchanged."""

    def with_spares(self, program: Program, rank: int, found: int, block: int) -> int:
        """How many columns to add, spares included, after a search for `block` directions has found some."""
        return found

    def fallback(self, program: Program) -> Solver | None:
        """The solver to go on with if this one stalls."""
        return None


class Stall:
    """Tells when `patience` iterations have brought neither a lower value nor a better accuracy."""

    def __init__(self, patience: int) -> None:
        self.patience, self.waited = patience, 0
        self.best_accuracy = self.best_value = math.inf

    def record(self, value: float, accuracy: float, noise: float) -> None:
        """`noise` is the value's rounding error."""
        self.waited += 1
        if accuracy < _BETTER * self.best_accuracy or value < self.best_value - noise:
            self.waited = 0
            self.best_accuracy = min(accuracy, self.best_accuracy)
            self.best_value = min(value, self.best_value)

    def __bool__(self) -> bool:
        return self.waited > self.patience


def momentum(streak: int) -> float:
    """Nesterov's, after this many iterations without a restart."""
    return streak / (streak + 3)
