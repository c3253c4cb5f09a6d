"""Solve a conic program, and judge the result in that program's own terms."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy.settings as cvx

from ..._checks import Array
from ..._engine import Settings, Solution, Status
from ._cones import ConeProgram
from ._route import Route
from ._standard import StandardForm

# Where the objective's terms cancel, a gap is measured against at most this share of their size.
_TERMS_SHARE = 1e-6
_MOST_SOLVES = 4
_FINEST_TOL = 1e-13  # float64 certifies little beyond it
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
    """A certified fit may need another solve at a finer tol.

    Elimination moves numbers into the constant and the right-hand sides. A loose limit can make them far
    larger than anything in the answer, and bmfast's tol is a share of them.
    """
    tol, max_time = (settings := Settings.of(options)).tol, settings.max_time
    options = {**options, "tol": tol, "init": starts.get(route.structure)}
    for _ in range(_MOST_SOLVES):
        fit = route.solve(options)
        stats = {"message": fit.message, "program": route.name, "rank": fit.rank}
        if fit.status == Status.DIVERGED:
            infeasible = "infeasible" in fit.message
            return Answer(cvx.INFEASIBLE_INACCURATE if infeasible else cvx.UNBOUNDED_INACCURATE, stats)
        starts[route.structure] = fit.U, fit.V
        x, y, gap, magnification = _in_own_terms(program, route, fit)
        stats["gap"] = gap
        if fit.certified and gap <= tol:
            return Answer(cvx.OPTIMAL, stats, x, y)
        if not fit.certified or options["tol"] <= _FINEST_TOL:
            break
        max_time = max_time and max(max_time - fit.seconds, 0.0)
        finer = min(options["tol"] * tol / gap, tol / magnification) / 2
        options |= {"tol": max(finer, _FINEST_TOL), "max_time": max_time, "init": fit}
    if fit.certified:
        stats["message"] = f"Not certified: the gap in the problem as it was written is {gap:.2g}."
    at_rest = fit.status in (Status.CERTIFIED, Status.STATIONARY)
    return Answer(cvx.OPTIMAL_INACCURATE if at_rest else cvx.USER_LIMIT, stats, x, y)


def _in_own_terms(program: ConeProgram, route: Route, fit: Solution) -> tuple[Array, Array, float, float]:
    """x, y, the largest relative error, and how many times larger errors are here than in bmfast's terms."""
    form, (z, multipliers) = route.form, route.read(fit)
    x, y = form.recover(z, multipliers)
    bound = fit.lower_bound + route.constant
    if form.program is program:
        violation = float((form.misfits(z) / program.row_sizes(x)).max(initial=0))
    else:
        x, y, bound = -y[: len(program.c)], x, -bound
        violation = program.violation(x)
    value, floor = program.value(x), fit.problem.program.floor
    # As for any constraints, a slightly infeasible point can beat the optimum by about this price.
    price = 2 * abs(multipliers @ (form.A @ z - form.rhs)) if floor else 0.0
    error = max(abs(value - bound), abs(fit.objective - fit.lower_bound), price)
    least = min(max(_TERMS_SHARE * abs(route.constant), floor), _TERMS_SHARE * program.objective_size(x))
    if not (scale := max(abs(value), least)):
        return x, y, max(abs(fit.gap), violation), 1.0
    return x, y, max(error / scale, violation), max(abs(fit.objective), floor, scale) / scale
