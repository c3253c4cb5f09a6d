"""Limited-memory BFGS, preconditioned by the Hessian's diagonal."""

import math
from collections import deque
from dataclasses import dataclass

from .._checks import Array, whole_number
from .._problems import Problem
from ._base import Goal, Outcome, Solver, diagonal, inner
from ._line_search import line_search

_REFRESH = 10  # iterations between updates of the preconditioner
_PATIENCE = 50  # iterations without a lower value or a smaller gradient that count as a stall


@dataclass(frozen=True, kw_only=True)
class LBFGS(Solver):
    """Preconditioned limited-memory BFGS, for any problem.

    Parameters
    ----------
    memory : int
        Past steps to keep. Each takes twice the factor's memory.
    max_iterations : int
        Over the whole solve.
    """

    memory: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number(self.memory, "memory", 1)

    def _improve(self, problem: Problem, factor: Array, goal: Goal) -> Outcome:
        point = problem._at(factor)
        pairs: deque[tuple[Array, Array, float]] = deque(maxlen=self.memory)
        iteration, last_gain, best_accuracy, best_value = 0, 0, math.inf, math.inf
        while True:
            if iteration % _REFRESH == 0:
                inverse = 1 / diagonal(point)
            accuracy = goal.measure(inner(point.gradient, inverse * point.gradient), point.value)
            if accuracy < 0.9 * best_accuracy or point.value < best_value - 1e-14 * abs(point.value):
                last_gain, best_accuracy, best_value = iteration, min(accuracy, best_accuracy), point.value
            if goal.ends(accuracy, point.value, iteration):
                return Outcome(point.factor, accuracy, iteration)
            found = line_search(point, _direction(point.gradient, pairs, inverse))
            if found is None and pairs:
                pairs.clear()
                continue
            if found is None or iteration - last_gain > _PATIENCE:
                return Outcome(point.factor, accuracy, iteration, stalled=True)
            step, change = found[0].factor - point.factor, found[0].gradient - point.gradient
            if (bend := inner(step, change)) > 0:
                pairs.append((step, change, bend))
            point, iteration = found[0], iteration + 1


def _direction(gradient: Array, pairs: deque[tuple[Array, Array, float]], inverse: Array) -> Array:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, bend in reversed(pairs):
        shares.append(inner(step, direction) / bend)
        direction -= shares[-1] * change
    direction *= inverse
    if pairs:
        _, change, bend = pairs[-1]
        direction *= bend / inner(change, inverse * change)
    for step, change, bend in pairs:
        direction += (shares.pop() - inner(change, direction) / bend) * step
    return direction
