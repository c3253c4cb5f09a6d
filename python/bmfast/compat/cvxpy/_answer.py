"""Solve a conic program, and judge the result in that program's own terms."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cvxpy.settings as cvx
from cvxpy.error import SolverError

from ..._certificate import certify
from ..._checks import Array
from ..._engine import Settings, Solution, Status
from ._cones import ConeProgram
from ._route import Route
from ._standard import StandardForm

# Where the objective's terms cancel, a gap is measured against at most this share of their size.
_TERMS_SHARE = 1e-6
_MOST_SOLVES = 4
_FINEST_TOL = 1e-13  # float64 certifies little beyond it
_INWARD = 0.05  # of tol
_ROUGH_GAP, _ROUGH_VIOLATION = 1e-2, 1e-3  # the most that `optimal_inaccurate` allows
_PRIMAL_STATUS = {
    cvx.INFEASIBLE: cvx.UNBOUNDED_INACCURATE,
    cvx.INFEASIBLE_INACCURATE: cvx.UNBOUNDED_INACCURATE,
    cvx.UNBOUNDED: cvx.INFEASIBLE,
    cvx.UNBOUNDED_INACCURATE: cvx.INFEASIBLE_INACCURATE,
}
# For x and y, the written problem's value (None if it is the conic program's) and its violation.
Judge = Callable[[Array, Array], tuple[float | None, float]]


@dataclass
class Answer:
    """A CVXPY status, the variables and duals if there are any, and what `extra_stats` reports."""

    status: str
    stats: dict[str, Any] = field(default_factory=dict)
    x: Array | None = None
    y: Array | None = None


def answer(program: ConeProgram, judge: Judge, options: dict[str, Any], starts: dict[Any, Any]) -> Answer:
    """`starts` keeps the last factor of each structure, from which the next solve of it begins."""
    start, through_dual = time.perf_counter(), program.is_matrix_inequality
    form = StandardForm(program.dual() if through_dual else program)
    if form.nearly_dependent:
        raise SolverError(
            "Some constraints are dependent to about twelve digits, so BMFAST cannot tell whether they say"
            " the same. Remove those that are redundant, or write their differences as constraints."
        )
    if form.contradictory:
        found = Answer(cvx.INFEASIBLE, {"message": "The linear constraints contradict one another."})
    elif form.squares.unbounded:
        found = Answer(
            cvx.UNBOUNDED_INACCURATE, {"message": "No constraint holds a variable that has a cost."}
        )
    else:
        found = _solved(program, Route(form), judge, options, starts)
    has_ray = found.status == cvx.INFEASIBLE if through_dual else form.squares.unbounded
    if through_dual and found.status in _PRIMAL_STATUS:
        found.status = _PRIMAL_STATUS[found.status]
        found.stats["message"] = f"In the dual program: {found.stats['message']}"
    if has_ray and program.c.any():  # it is unbounded only if some point is feasible
        costless = replace(program, R=program.R[:0], c=0 * program.c, constant=0.0)
        if max_time := options.get("max_time"):
            options = options | {"max_time": max(max_time - (time.perf_counter() - start), 0.0)}
        rest = answer(costless, lambda *_: (None, 0.0), options, {})
        if rest.status in (cvx.INFEASIBLE, cvx.INFEASIBLE_INACCURATE):
            return rest
        found.status = cvx.UNBOUNDED if rest.status == cvx.OPTIMAL else found.status
    return found


class _Candidate(NamedTuple):
    """A point of the conic program. Its errors are `magnification` times those in bmfast's terms."""

    x: Array
    y: Array
    bound: float
    gap: float
    violation: float
    magnification: float
    is_curved: bool  # whether the written problem has atoms that CVXPY evaluates again
    outside_domain: bool

    @property
    def error(self) -> float:
        return max(self.gap, self.violation)


def _solved(
    program: ConeProgram, route: Route, judge: Judge, options: dict[str, Any], starts: dict[Any, Any]
) -> Answer:
    """A certified fit may need another solve at a finer tol.

    Elimination moves numbers into the constant and the right-hand sides. A loose limit can make them far
    larger than anything in the answer, and bmfast's tol is a share of them.
    """
    tol, max_time = (settings := Settings.of(options)).tol, settings.max_time
    options = {**options, "tol": tol, "init": starts.get(route.structure)}
    best: tuple[_Candidate, Answer] | None = None
    for _ in range(_MOST_SOLVES):
        fit = route.solve(options)
        stats = {"message": fit.message, "program": route.name, "rank": fit.rank}
        if fit.status == Status.DIVERGED:
            return best[1] if best else Answer(_lack_of_optimum(fit.message), stats)
        found = _in_own_terms(program, route, judge, fit)
        if found.error > tol and found.is_curved:
            inside = _in_own_terms(program, route, judge, fit, inward=_INWARD * options["tol"])
            found = min(found, inside, key=lambda each: each.error)
        stats |= {"gap": found.gap, "violation": found.violation, "bound": found.bound}
        status = _status(fit, found, tol)
        if fit.certified and status != cvx.OPTIMAL:
            stats["message"] = (
                f"Not certified: in the problem as it was written, the gap is {found.gap:.2g} and the"
                f" violation is {found.violation:.2g}."
            )
        if best is None or status == cvx.OPTIMAL or found.error < best[0].error:
            best = found, Answer(status, stats, found.x, found.y)
        warm = getattr(fit, "method", None) != "interior"  # an interior-point solve starts afresh
        if warm:
            starts[route.structure] = fit.U, fit.V
        if status == cvx.OPTIMAL or not fit.certified or options["tol"] <= _FINEST_TOL:
            break
        max_time = max_time and max(max_time - fit.seconds, 0.0)
        finer = min(options["tol"] * tol / min(found.error, 1), tol / found.magnification) / 2
        options |= {"tol": max(finer, _FINEST_TOL), "max_time": max_time, "init": fit if warm else None}
    assert best
    if best[0].outside_domain:
        raise SolverError(
            "The objective is not defined at the point found, whose matrix is singular. Keep the matrix away"
            " from that edge with a constraint such as X >> 1e-6 * np.eye(n)."
        )
    return best[1]


def _lack_of_optimum(message: str) -> str:
    proven = "appear" not in message
    if "infeasible" in message:
        return cvx.INFEASIBLE if proven else cvx.INFEASIBLE_INACCURATE
    return cvx.UNBOUNDED if "is unbounded" in message else cvx.UNBOUNDED_INACCURATE


def _status(fit: Solution, found: _Candidate, tol: float) -> str:
    if found.error <= tol and _is_certified(fit, tol):
        return cvx.OPTIMAL
    close = found.gap <= _ROUGH_GAP and found.violation <= max(_ROUGH_VIOLATION, tol)
    return cvx.OPTIMAL_INACCURATE if close and _is_certified(fit, _ROUGH_GAP) else cvx.USER_LIMIT


def _is_certified(fit: Solution, tol: float) -> bool:
    """A small gap is not enough: nearly dependent constraints can nearly hold far from any feasible point."""
    if fit.status != Status.STATIONARY:
        return fit.certified
    return certify(fit.problem, fit.factor, multipliers=fit.multipliers, tol=tol).certified


def _in_own_terms(
    program: ConeProgram, route: Route, judge: Judge, fit: Solution, *, inward: float = 0.0
) -> _Candidate:
    """`inward` times the mean diagonal is added to the diagonal, for atoms that need a definite matrix."""
    form, (z, multipliers) = route.form, route.read(fit)
    z[form.rows == form.cols] += inward * z[form.rows == form.cols].mean()
    x, y = form.recover(z, multipliers)
    bound, reached = fit.lower_bound + route.constant, fit.objective + route.constant
    if form.program is program:
        violation = float((form.misfits(z) / program.row_sizes(x)).max(initial=0))
    else:
        x, y, bound, reached = -y[: len(program.c)], x, -bound, -reached
        violation = program.violation(x)
    value, floor = program.value(x), fit.problem.program.floor
    written_value, written_violation = judge(x, y)
    violation = max(violation, written_violation)
    # As for any constraints, a slightly infeasible point can beat the optimum by about this price.
    price = 2 * abs(multipliers @ (form.A @ z - form.rhs)) if floor else 0.0
    values = bound, reached, value, value if written_value is None else written_value
    error = max(max(values) - min(values), price)
    least = min(max(_TERMS_SHARE * abs(route.constant), floor), _TERMS_SHARE * program.objective_size(x))
    gap, magnification = abs(fit.gap), 1.0
    if scale := max(abs(value), least):
        gap, magnification = error / scale, max(abs(fit.objective), floor, scale) / scale
    return _Candidate(
        x, y, bound, gap, violation, magnification, written_value is not None, written_value == math.inf
    )
