"""Conjugate gradients for identity blocks, preconditioned by the factor of the connection Laplacian."""

import itertools
import math
from dataclasses import dataclass

from .._checks import Array
from .._program import Program
from .._program._factors import ROUNDING, inner
from .._program._sparse_cholesky import Factor
from ._base import Goal, Outcome, Solver, Stall
from ._descent import line_search

_PATIENCE = 25
# The gap is of second order here. On the pose graphs it is under this many times the squared accuracy.
_GAP_PER_SQUARE = 5


@dataclass(frozen=True, kw_only=True)
class LaplacianSteps(Solver):
    """Polak and Ribiere's method. The start usually has the right rank, so each round goes to `gap`."""

    laplacian: Factor
    side: int  # of a block
    gap: float

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        wanted = math.sqrt(self.gap / _GAP_PER_SQUARE)
        point, stall = program.at(factor), Stall(_PATIENCE)
        direction, last_step, last_decrement = 0 * factor, 0 * factor, math.inf
        for iteration in itertools.count():
            step = self.laplacian.solve(point.gradient) / -2  # the Hessian is about twice the Laplacian
            decrement = -inner(point.gradient, step)
            accuracy = goal.measure(decrement, point.value)
            stall.record(point.value, accuracy, ROUNDING * point.magnitude)
            if accuracy <= min(wanted, goal.accuracy) or stall or goal.ends(math.inf, point.value, iteration):
                break
            carry = max(decrement + inner(point.gradient, last_step), 0) / last_decrement
            direction = point.project(step + carry * direction)
            if not (found := line_search(point, direction)):
                direction = point.project(step)
                if not (found := line_search(point, direction)):
                    return Outcome(point.factor, accuracy, iteration, stalled=True, pruned=True)
            point, last_step, last_decrement = found[0], step, decrement
        closed, least = accuracy <= wanted, point.rank == self.side
        return Outcome(point.factor, accuracy, iteration, stalled=bool(stall), pruned=least, closed=closed)
