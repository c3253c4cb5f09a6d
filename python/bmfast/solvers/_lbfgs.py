"""Limited-memory BFGS, from the point's preconditioner."""

from collections import deque
from dataclasses import dataclass

from .._checks import Array, whole_number
from .._program import Point, Program
from .._program._factors import ROUNDING, inner
from .._program._preconditioners import Preconditioner
from ._base import Goal, Outcome, Solver
from ._descent import Progress, line_search

_PATIENCE = 150
# Balancing U and V makes the past steps useless. It pays if it saves this share of the value's recent fall.
_BALANCE_SHARE = 0.01


@dataclass(frozen=True, kw_only=True)
class LBFGS(Solver):
    """Preconditioned limited-memory BFGS, for any problem.

    Parameters
    ----------
    memory : int
        How many past steps to keep. Each takes twice the factor's memory.
    max_iterations : int
        The largest number of iterations in the whole solve.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]])
    >>> bm.solve(bm.PSDProblem(f), solver=bm.solvers.LBFGS()).singular_values.round(3)
    array([4., 1.])
    """

    memory: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number(self.memory, "memory", 1)

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        progress = Progress(goal, _PATIENCE)
        progress.record(program.at(factor))
        pairs: deque[tuple[Array, Array, float]] = deque(maxlen=self.memory)
        earlier = progress.point.value
        while not (progress.accurate or progress.spent):
            point = progress.point
            found = line_search(point, _direction(point.gradient, pairs, progress.precondition))
            if found is None:
                if not pairs:
                    return progress.outcome(stalled=True)
                pairs.clear()
                continue
            moved = found[0]
            step, change = moved.factor - point.factor, moved.gradient - point.gradient
            if (curvature := inner(step, change)) > 0:
                pairs.append((step, change, curvature))
            if (progress.iteration + 1) % progress.refresh == 0:
                if balanced := _balanced(moved, _BALANCE_SHARE * (earlier - moved.value)):
                    moved = balanced
                    pairs.clear()
                earlier = moved.value
            progress.record(moved)
        return progress.outcome()


def _balanced(point: Point, least_saving: float) -> Point | None:
    """The same X with U and V balanced, if that saves so much. Steps find it slowly when lam is small."""
    program, variable = point.program, point.program.variable
    if variable.symmetric or not program.lam:
        return None
    factor = variable.canonical(point.factor)
    saving = program.lam * (point.trace - variable.penalties(factor)[0])
    pays = saving > max(least_saving, ROUNDING * point.magnitude) and factor.shape == point.factor.shape
    return program.at(factor) if pays else None


def _direction(
    gradient: Array, pairs: deque[tuple[Array, Array, float]], precondition: Preconditioner
) -> Array:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(inner(step, direction) / curvature)
        direction -= shares[-1] * change
    direction = precondition(direction)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / inner(change, precondition(change))
    for step, change, curvature in pairs:
        direction += (shares.pop() - inner(change, direction) / curvature) * step
    return direction
