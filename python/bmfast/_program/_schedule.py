"""A program's fourth part: what changes between rounds, and when it is settled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from ._function import Evaluation, Function


@dataclass(frozen=True)
class Standing:
    """What a schedule sees of a point."""

    evaluation: Evaluation
    value: float
    trace: float
    scale: float  # the denominator of its gap
    floor: float  # the least such denominator

    def relative(self, amount: float) -> float:
        """An amount of the objective, as a gap."""
        if not math.isfinite(self.scale + amount):
            return math.inf
        return amount / self.scale if self.scale > 0 else (0.0 if amount == 0 else math.inf)


class Stage(NamedTuple):
    """The f to work on next, and the schedule from there on."""

    f: Function
    schedule: Schedule


class Schedule:
    """Nothing changes. A subclass is never modified either: each stage has a schedule of its own."""

    # False while the convex program itself is still going to change, so that its bounds would not carry over.
    settled = True
    # Whether it enforces constraints, whose violation must be within tol as well as the gap.
    enforces = False
    # Whether the start should have the optimum's rank, so that a round may go on until a proof can succeed.
    knows_rank = False
    # For a smooth stand-in: its value as a share of the true f's, once that is negligible.
    resolution = 1.0
    # No X that meets its constraints has a larger trace.
    trace_limit: float | None = None
    # A larger trace bound is still true, but the loop should not wait for it to close the gap.
    loosest_bound = math.inf

    def start(self, f: Function) -> Stage | None:
        """The first stage, if the solver cannot work on f as it is."""
        return None

    def accuracy(self, proposed: float) -> float:
        """The accuracy for the solver's next round, given the loop's proposal."""
        return proposed

    def violation(self, at: Standing) -> float:
        return 0.0

    def remoteness(self, at: Standing) -> float:
        """A share of the trace, such that no X that meets the constraints exactly is nearer than that."""
        return 0.0

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        """The next stage, if any. `gap` estimates how far the point is from the present stage's optimum."""
        return None
