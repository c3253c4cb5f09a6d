"""Limited-memory BFGS, from the point's preconditioner."""

from collections import deque
from dataclasses import dataclass

from .._checks import Array, whole_number
from .._program import Program
from .._program._factors import inner
from .._program._preconditioners import Preconditioner
from ._base import Goal, Outcome, Solver
from ._descent import Progress, line_search

_PATIENCE = 150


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
        while not (progress.accurate or progress.spent):
            point = progress.point
            found = line_search(point, _direction(point.gradient, pairs, progress.precondition))
            if found is None:
                if not pairs:
                    return progress.outcome(stalled=True)
                pairs.clear()
                continue
            step, change = found[0].factor - point.factor, found[0].gradient - point.gradient
            if (curvature := inner(step, change)) > 0:
                pairs.append((step, change, curvature))
            progress.record(found[0])
        return progress.outcome()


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
