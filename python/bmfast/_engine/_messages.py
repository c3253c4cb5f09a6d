"""The outcome of a solve in words: the figures, and what to try."""

import math

from .._program import Point
from .._program._bound import bound_closes
from .._program._divergence import divergence
from ._solution import Status


def explain(status: Status, point: Point, gap: float, tol: float, proof: str) -> str:
    program, rank = point.program, point.rank
    figures = f"the gap is {gap:.2g} and tol is {tol:g}"
    if point.violation > tol:
        figures += f", and the constraints are off by {point.violation:.2g}"
    match status:
        case Status.CERTIFIED:
            message = f"Certified at rank {rank}: {figures}. The bound rests on {proof}."
            if program.lam == 0 and point.objective - program.f.infimum <= program.floor:
                message += (
                    " A zero residual proves fit, not recovery: another matrix may fit the data as well."
                )
            elif abs(point.objective) < program.floor:
                message += (
                    f" The objective is so small that the gap is a share of {program.floor:.2g} instead."
                )
            return message
        case Status.STATIONARY:
            return f"Not certified: the point is stationary at rank {rank}, but {figures}. {_why_open(point)}"
        case Status.RANK_LIMIT:
            return f"Not certified: a rank above the limit of {rank} would lower the objective; {figures}."
        case Status.ITERATION_LIMIT:
            return f"Not certified: the iterations ran out, and {figures}. Raise max_iterations, or lam."
        case Status.TIME_LIMIT:
            return f"Not certified: the time ran out, and {figures}. Raise max_time, or pass this as init."
        case Status.INTERRUPTED:
            return f"Not certified: the solve was interrupted, and {figures}. To go on, pass this as init."
    cause = divergence(point) or "the objective falls without limit, so the problem is unbounded."
    return f"Not certified: {cause}"


def _why_open(point: Point) -> str:
    program = point.program
    if not program.f.convex:
        return "The objective is not convex, so no bound exists."
    if bound_closes(program):
        return "Rounding errors allow no more progress. Raise tol, or rescale data whose sizes differ hugely."
    if program.lam > 0:
        return "No bound closes it. Declare the objective's infimum, or give a trace_bound."
    if program.f.infimum == -math.inf and program.schedule.enforces:
        return "No bound closes it. Give a trace_bound."
    return "No bound closes it. Give a lam above 0, or a trace_bound."
