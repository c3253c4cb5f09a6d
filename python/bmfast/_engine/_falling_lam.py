"""Reaching a small lam by stages.

From a cold start the slack is negative in nearly every direction, so the rank swells and shrinks only slowly.
Each stage starts near its own optimum instead.
"""

import math
from dataclasses import dataclass

from .._checks import Array
from .._program import Program
from .._program._bound import bound_closes
from ._loop import Course, Loop
from ._solution import Solution, Status


@dataclass(frozen=True)
class FallRules:
    ratio: float = 10  # of one stage's lam to the next
    stage_gap: float = 0.1
    first_accuracy: float = 0.05  # of a stage's first round, times the root of its share of the first lam
    small: float = 200  # a lam is small if the start would be optimal only at this many times it
    last_ratio: float = 2  # a stage that is nearer to the lam that is wanted saves nothing


FALL = FallRules()


def settling_lam(loop: Loop) -> float:
    """Roughly the least lam at which the slack of the loop's point would have no negative eigenvalue."""
    return loop.program.lam - loop.review.lowest if loop.review.outside else loop.program.lam


def has_small_lam(loop: Loop) -> bool:
    program = loop.program
    if program.is_constrained or not (program.stages.settled and bound_closes(program)):
        return False
    may_grow = loop.review.point.rank < loop.ranks.limit
    return may_grow and loop.solver.needs_falling_lam and 0 < FALL.small * program.lam < settling_lam(loop)


def solve_with_falling_lam(course: Course, program: Program, factor: Array, lam: float) -> Solution:
    """From a factor that suits `lam`, down to the program's own."""
    wanted, first = program.lam, lam

    def accuracy(lam: float) -> float:
        """A round's error in the gradient must be small beside lam, or the slack shows only that error."""
        return FALL.first_accuracy * math.sqrt(lam / first)

    while (lam := lam / FALL.ratio) > FALL.last_ratio * wanted:
        stage = course.solve(
            program.changed(lam=lam), factor, rough=FALL.stage_gap, first_accuracy=accuracy(lam)
        )
        program, factor = stage.problem.program.changed(lam=wanted), stage.factor
        if stage.status not in (Status.STATIONARY, Status.CERTIFIED, Status.RANK_LIMIT):
            break
    return course.solve(program, factor, first_accuracy=accuracy(wanted))
