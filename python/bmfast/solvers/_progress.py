"""Counting a round's iterations, and telling when it is over."""

import math

from .._checks import Array
from .._program import Point
from .._program._factors import inner
from ._base import Goal, Outcome, Stall, diagonal

# A round ends once X has grown by this, so that the loop can see an unbounded problem before anything
# overflows.
_RUNAWAY = 1e12
_NOISE = 1e-14  # of a value, relative to its terms


class Progress:
    """A solver's round. `patience` iterations without a lower value or a smaller gradient are a stall."""

    point: Point
    inverse: Array  # of the Hessian's diagonal, which is updated every `refresh` iterations

    def __init__(self, goal: Goal, patience: int, refresh: int = 10) -> None:
        self.goal, self.stall, self.refresh = goal, Stall(patience), refresh
        self.iteration, self.accuracy = -1, math.inf

    def record(self, point: Point) -> None:
        """Take the start, or the result of one more iteration."""
        self.point, self.iteration = point, self.iteration + 1
        if self.iteration == 0:
            self.largest_trace = _RUNAWAY * point.trace or math.inf
        if self.iteration % self.refresh == 0:
            self.inverse = 1 / diagonal(point)
        self.accuracy = self.goal.measure(inner(point.gradient, self.inverse * point.gradient), point.value)
        self.stall.record(point.value, self.accuracy, _NOISE * point.magnitude)

    @property
    def scale(self) -> float:
        """The size of the value, against which accuracy is measured."""
        return max(abs(self.point.value), self.goal.floor)

    @property
    def accurate(self) -> bool:
        return self.accuracy <= self.goal.accuracy

    @property
    def stalled(self) -> bool:
        return bool(self.stall) or math.isnan(self.accuracy)

    @property
    def spent(self) -> bool:
        """Whether the round must end, accurate or not."""
        runaway = self.point.trace > self.largest_trace
        return runaway or self.stalled or self.goal.ends(math.inf, self.point.value, self.iteration)

    def outcome(self, *, stalled: bool = False) -> Outcome:
        return Outcome(self.point.factor, self.accuracy, self.iteration, stalled=stalled or self.stalled)
