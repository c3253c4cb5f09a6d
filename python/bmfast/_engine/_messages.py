"""The outcome of a solve in words: the figures, and what to try."""

import math

from .._program import Point
from .._program._bound import bound_closes
from ._solution import Status

# An interior-point solver takes seconds for this many rows and constraints, whatever their conditioning.
_SMALL_PROGRAM = 3000
_MANY_ITERATIONS = 5000  # more than any well-conditioned program of SDPLIB takes
TRY_INTERIOR = " A small, hard program with a linear cost suits the interior-point method of sdp."


def explain(status: Status, point: Point, gap: float, tol: float, proof: str, iterations: int) -> str:
    """For any status but DIVERGED."""
    figures, rank = _figures(point, gap, tol), point.rank
    if status == Status.CERTIFIED:
        return f"Certified at rank {rank}: {figures}. The bound rests on {proof}.{_caveats(point, gap, tol)}"
    advice = _other_solver(point) if iterations >= _MANY_ITERATIONS else ""
    match status:
        case Status.STATIONARY:
            advice = _why_open(point, tol)
            return f"Not certified: the point is stationary at rank {rank}, but {figures}. {advice}"
        case Status.RANK_LIMIT:
            return f"Not certified: a rank above the limit of {rank} would lower the objective; {figures}."
        case Status.ITERATION_LIMIT:
            remedy = "max_iterations" if point.program.enforced else "max_iterations, or lam"
            return f"Not certified: the iterations ran out, and {figures}. Raise {remedy}.{advice}"
        case Status.TIME_LIMIT:
            advice = f"Raise max_time, or pass this as init.{advice}"
            return f"Not certified: the time ran out, and {figures}. {advice}"
    return f"Not certified: the solve was interrupted, and {figures}. To go on, pass this as init.{advice}"


def _figures(point: Point, gap: float, tol: float) -> str:
    """The gap, and whatever else keeps the point from a certificate."""
    figures = f"the gap is {_beside(gap, tol)} and tol is {tol:g}"
    off = point.violations.infeasibility if point.violations and point.program.enforced else point.violation
    if off > tol:
        return f"{figures}, and the constraints are off by {_beside(off, tol)}"
    if point.violation > tol:
        share = _beside(point.violation, tol)
        return f"{figures}, and the constraints' small violations may be worth {share} of the objective"
    if point.is_remote(tol):
        share = f"{point.remoteness:.2g}"
        return f"{figures}, and meeting the constraints exactly would move X by {share} of its trace"
    if not point.program.stages.settled:
        return f"{figures}, for a program whose settings were still being chosen"
    return f"{figures}, with the objective below the bound" if gap < -tol else figures


def _beside(figure: float, tol: float) -> str:
    """With enough digits to show on which side of tol it is."""
    texts = (f"{figure:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if (abs(float(text)) <= tol) == (abs(figure) <= tol))


def _caveats(point: Point, gap: float, tol: float) -> str:
    program, floor, caveats = point.program, point.standing.floor, ""
    if (error := abs(gap) * floor) > tol * abs(point.objective):
        caveats += (
            f" The objective is so near 0 that the floor decides: the gap is a share of {floor:.2g} instead, "
            f"which leaves an error of up to {error:.2g}."
        )
    fits_data = not (program.lam or program.enforced or program.variable.fixed_trace)
    if fits_data and point.objective - program.facts.infimum <= floor:
        caveats += " A zero residual proves fit, not recovery: another matrix may fit the data as well."
        if (freedom := program.degrees_of_freedom(point.rank)) > program.measurements:
            caveats += (
                f" This one is not determined: it has {freedom:,} degrees of freedom, and there are "
                f"{program.measurements:,} measurements. If the data is noisy, give a lam above 0 or a rank."
            )
    return caveats


def _why_open(point: Point, tol: float) -> str:
    program = point.program
    if not program.facts.convex:
        return "The objective is not convex, so no bound exists."
    if point.violations and point.violations.infeasibility <= tol and point.is_remote(tol):
        return f"The constraints are nearly dependent. Orthogonalise or drop some.{_other_solver(point)}"
    if point.violation > tol:
        return f"The constraints could not be met, nor shown to be infeasible.{_other_solver(point)}"
    if bound_closes(program):
        remedy = (
            "Rounding errors allow no more progress. Raise tol, or rescale data whose sizes differ hugely."
        )
        return remedy + _other_solver(point)
    if program.enforced and program.variable.symmetric:
        wanted = "a trace_bound" if program.trace_bound is None else "a tighter trace_bound"
        return f"No multipliers were found that make the slack definite. Give {wanted}.{_other_solver(point)}"
    if program.lam > 0:
        return "No bound closes it. Declare the objective's infimum, or give a trace_bound."
    if program.facts.infimum == -math.inf and program.enforced:
        return "No bound closes it. Give a trace_bound."
    return "No bound closes it. Give a lam above 0, or a trace_bound."


def _other_solver(point: Point) -> str:
    constraints = point.program.enforced
    if not constraints or point.program.variable.size + constraints.operator.size > _SMALL_PROGRAM:
        return ""
    return TRY_INTERIOR
