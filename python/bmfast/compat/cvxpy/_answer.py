"""Solve a conic program, and judge the result in that program's own terms."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy.settings as cvx

from ..._checks import Array
from ..._engine import Settings, Solution, Status
from ._cones import ConeProgram
from ._route import Route
from ._standard import StandardForm

# Where a constant cancels the rest of the objective, a gap is measured against this share of it.
_CONSTANT_SHARE = 1e-2
_MOST_SOLVES = 3
_PRIMAL_STATUS = {
    cvx.INFEASIBLE: cvx.UNBOUNDED_INACCURATE,
    cvx.INFEASIBLE_INACCURATE: cvx.UNBOUNDED_INACCURATE,
    cvx.UNBOUNDED_INACCURATE: cvx.INFEASIBLE_INACCURATE,
}


@dataclass
class Answer:
    """A CVXPY status, the variables and duals if there are any, and what `extra_stats` reports."""

    status: str
    stats: dict[str, Any] = field(default_factory=dict)
    x: Array | None = None
    y: Array | None = None


def answer(program: ConeProgram, options: dict[str, Any], starts: dict[Any, Any]) -> Answer:
    """`starts` keeps the last factor of each structure, from which the next solve of it begins."""
    through_dual = program.is_matrix_inequality
    form = StandardForm(program.dual() if through_dual else program)
    if form.contradictory:
        found = Answer(cvx.INFEASIBLE, {"message": "The linear constraints contradict one another."})
    elif form.squares.unbounded:
        found = Answer(
            cvx.UNBOUNDED_INACCURATE, {"message": "No constraint holds a variable that has a cost."}
        )
    else:
        found = _solved(program, Route(form), options, starts)
    if through_dual and found.status in _PRIMAL_STATUS:
        found.status = _PRIMAL_STATUS[found.status]
        found.stats["message"] = f"In the dual program: {found.stats['message']}"
    return found


def _solved(program: ConeProgram, route: Route, options: dict[str, Any], starts: dict[Any, Any]) -> Answer:
    """bmfast's gap leaves out the constant, so a certified fit may need another solve at a finer tol."""
    tol, max_time = (settings := Settings.of(options)).tol, settings.max_time
    options = {**options, "tol": tol, "init": starts.get(route.structure)}
    for _ in range(_MOST_SOLVES):
        fit = route.solve(options)
        stats = {"message": fit.message, "program": route.name, "rank": fit.rank}
        if fit.status == Status.DIVERGED:
            infeasible = "infeasible" in fit.message
            return Answer(cvx.INFEASIBLE_INACCURATE if infeasible else cvx.UNBOUNDED_INACCURATE, stats)
        starts[route.structure] = fit.U, fit.V
        x, y, gap = _in_own_terms(program, route, fit)
        stats["gap"] = gap
        if fit.certified and gap <= tol:
            return Answer(cvx.OPTIMAL, stats, x, y)
        if not fit.certified:
            break
        max_time = max_time and max(max_time - fit.seconds, 0.0)
        options |= {
            "tol": options["tol"] * max(tol / gap, _CONSTANT_SHARE) / 2,
            "max_time": max_time,
            "init": fit,
        }
    if fit.certified:
        stats["message"] = f"Not certified: the gap in the problem as it was written is {gap:.2g}."
    at_rest = fit.status in (Status.CERTIFIED, Status.STATIONARY)
    return Answer(cvx.OPTIMAL_INACCURATE if at_rest else cvx.USER_LIMIT, stats, x, y)


def _in_own_terms(program: ConeProgram, route: Route, fit: Solution) -> tuple[Array, Array, float]:
    """x, y, and the relative distance of x's value from the proven bound."""
    x, y = route.form.recover(*route.read(fit))
    bound, violation = fit.lower_bound + route.constant, 0.0
    if route.form.program is not program:
        x, y, bound = -y[: len(program.c)], x, -bound
        violation = program.violation(x)
    value = program.value(x)
    scale = max(abs(value), _CONSTANT_SHARE * abs(route.constant), fit.problem.program.floor)
    return x, y, max(abs(value - bound) / scale if scale else abs(fit.gap), violation)
