"""What the solvers that follow the gradient share: a round's bookkeeping, and the line search."""

import math

from .._checks import Array
from .._program import Point
from .._program._factors import inner
from .._program._preconditioners import Preconditioner
from ._base import Goal, Outcome, Stall

# A round ends once X has grown by this, so that the loop can see an unbounded problem before anything
# overflows.
_RUNAWAY = 1e12
_NOISE = 1e-14  # of a value, relative to its terms
_UNRESOLVED = 1e-13  # a change of the value below this share of its terms is judged by the slopes
_SUFFICIENT = 1e-4  # Armijo's share of the fall that the slope predicts
_FLATTER = 0.9  # Wolfe's share of the slope, which a step that is long enough leaves at most
_MOST_TRIALS, _LONGEST = 50, 1e6


class Progress:
    """A solver's round. `patience` iterations without a lower value or a smaller gradient are a stall."""

    point: Point
    precondition: Preconditioner  # which is updated every `refresh` iterations

    def __init__(self, goal: Goal, patience: int, refresh: int = 10) -> None:
        self.goal, self.stall, self.refresh = goal, Stall(patience), refresh
        self.iteration, self.accuracy = -1, math.inf

    def record(self, point: Point) -> None:
        """Take the start, or the result of one more iteration."""
        self.point, self.iteration = point, self.iteration + 1
        if self.iteration == 0:
            self.largest_trace = _RUNAWAY * point.trace or math.inf
        elif self.goal.report:
            self.goal.report(self.iteration, point.factor)
        if self.iteration % self.refresh == 0:
            self.precondition = point.preconditioner()
        self.accuracy = self.goal.measure(
            inner(point.gradient, self.precondition(point.gradient)), point.value
        )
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


def line_search(point: Point, direction: Array) -> tuple[Point, float] | None:
    """A lower point along a direction of descent and the step's length, or None if none is found."""
    program, slope = point.program, inner(point.gradient, direction)
    if not slope < 0:
        return None
    best, length = None, 1.0
    for _ in range(_MOST_TRIALS):
        trial = program.at_retracted(point.factor + length * direction)
        change = trial.value - point.value
        if not math.isfinite(change):  # outside the domain
            if best:
                return best
            length /= 4
            continue
        new_slope = inner(trial.gradient, direction)
        if abs(change) <= _UNRESOLVED * point.magnitude:
            change = length * (slope + new_slope) / 2  # the slopes still have digits left
        if change <= _SUFFICIENT * length * slope and (not best or trial.value <= best[0].value):
            best = trial, length
            if new_slope >= _FLATTER * slope or length > _LONGEST:
                return best
            length *= 4
        elif best:
            return best
        else:
            length *= min(0.5, max(0.05, -slope * length / (2 * (change - slope * length))))
    return best
