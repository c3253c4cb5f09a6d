"""The outcome of a solve in words: the figures, and what to try."""

from .._problems import Point
from ._solution import Status


def explain(status: Status, point: Point, gap: float, tol: float, proof: str) -> str:
    problem = point.problem
    rank = problem._rank(point.factor)
    figures = f"the gap is {gap:.2g} and tol is {tol:g}"
    if point._violation > tol:
        figures += f", and the constraints are off by {point._violation:.2g}"
    match status:
        case Status.CERTIFIED:
            message = f"Certified at rank {rank}: {figures}. The bound rests on {proof}."
            if problem.lam == 0 and point.objective - problem.f.infimum <= problem._floor:
                message += (
                    " A zero residual proves fit, not recovery: another matrix may fit the data as well."
                )
            elif abs(point.objective) < problem._floor:
                message += (
                    f" The objective is so small that the gap is a share of {problem._floor:.2g} instead."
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
    cause = problem._diverges(point) or "the objective falls without limit, so the problem is unbounded."
    return f"Not certified: {cause}"


def _why_open(point: Point) -> str:
    problem = point.problem
    if not problem.f.convex:
        return "The objective is not convex, so no bound exists."
    if problem._bound_closes:
        return "Rounding errors allow no more progress. Raise tol, or rescale data whose sizes differ hugely."
    if problem.lam > 0:
        return "No bound closes it. Declare the objective's infimum, or give a trace_bound."
    return f"No bound closes it. Give {problem._bounded_by}."
