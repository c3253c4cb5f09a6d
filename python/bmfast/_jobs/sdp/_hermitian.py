"""`sdp` on complex data. A fixed diagonal is kept by a complex factor, and any other program is lifted."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._checks import Array, holds_complex, real_array
from ..._engine import Session, Solution, extended, run
from ..._engine._judge import explain
from ..._program import PSD, Point, Program, UnitRows, constrained
from ..._program._bound import certifies, gap_of
from ..._program._hermitian_cost import HermitianCost
from ..._program._linear import LinearObjective, sparse_matrix
from ..._program._low_rank import LowRank
from ..._program._problems import Restatement
from ..._warnings import warn
from ...operators import Operator
from ...operators._real_parts import RealParts, real_within_rounding
from ...solvers import LBFGS
from ...solvers._base import Goal, Outcome
from ._data import Data
from ._inputs import checked_statement
from ._lift import Lift
from ._result import Found, SDPSolution, with_factor

# Terms below these shares of the largest are dropped if they can be. The lift finds u as both u and i u.
_SMALL_SHARES = 1e-5, 1e-9, 1e-15
_INSIDE_TOL = 0.1


def is_hermitian(cost: Any, constraints: Any) -> bool:
    return holds_complex(cost, *(constraints if isinstance(constraints, list) else [constraints]))


class _ExpectingRankOne(LBFGS):
    """The relaxation is often tight, so a proof is tried before any search for more columns."""

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        return replace(super().improve(program, factor, goal), closed=factor.shape[1] == 1 and not goal.spent)


class Arguments(NamedTuple):
    """What a user gave besides the cost."""

    constraints: Any
    rhs: Any
    inequalities: Any
    blocks: Any


def solve_hermitian(
    cost: Any,
    arguments: Arguments,
    promise: float | None,
    session: Session,
    solve_real: Callable[[Data, Any], SDPSolution],
    *,
    may_factor: bool,
) -> SDPSolution:
    """`solve_real` takes a real program and its start."""
    reason = "only a matrix's Hermitian part counts. To fix an imaginary part, use i times the matrix"
    rhs = real_within_rounding(real_array(arguments.rhs, "rhs", dtype=complex), "rhs", reason)
    arguments, settings = arguments._replace(rhs=rhs), session.settings
    if may_factor and (diagonal := _fixed_diagonal(cost, arguments)):
        if promise is not None:
            warn("trace_bound= has no effect: the constraints fix the trace.")
        return _solve_on_circles(cost, diagonal, session)
    lift = Lift(statement := checked_statement(cost, *arguments))
    data, init = lift.statement().data(), settings.init
    if isinstance(init, Solution):
        init = replace(init, U=lift.narrow(init.U))
    elif init is not None:
        init = lift.narrow(init)
    elif settings.max_rank:  # grown from 0, the lift would spend half of that rank on copies
        init = np.random.default_rng(settings.seed).standard_normal(
            (lift.size, min(settings.max_rank, lift.size))
        )
    stated = partial(_stated_program, cost, lift.on_hermitian(data.constraints), data, promise)
    return replace(_lowered(solve_real(data, init), lift, stated, settings.tol), blocks=statement.blocks)


def _fixed_diagonal(cost: Any, arguments: Arguments) -> Data | None:
    """The constraints alone, if they fix just X's diagonal. A dense cost is never listed by entries."""
    if isinstance(cost, LowRank) or arguments.blocks is not None or np.ndim(cost) != 2:
        return None
    statement = checked_statement(sp.csr_array(np.shape(cost)), *arguments)
    if statement.terms or (statement.row != statement.col).any():
        return None
    data = replace(statement, value=statement.value.real).data()
    return data if data.fixed_blocks else None


def _solve_on_circles(cost: Any, data: Data, session: Session) -> SDPSolution:
    assert data.fixed_blocks
    settings, diagonal, size = session.settings, data.fixed_blocks[1], data.size
    if settings.max_rank == 0:
        raise ValueError("max_rank must be at least 1, since X has a fixed diagonal.")
    cost = (
        sparse_matrix(cost, "cost").tocsr() if sp.issparse(cost) else real_array(cost, "cost", dtype=complex)
    )
    scales, is_scaled = np.sqrt(diagonal), bool((diagonal != 1).any())
    scaled = sp.diags_array(scales) @ cost @ sp.diags_array(scales) if is_scaled else cost
    f = HermitianCost(scaled, data.constraints.scaled(scales))
    variable = PSD(size, manifold=UnitRows(size), dtype=np.complex128)
    if (init := settings.init) is None:
        start = f.spectral_start(np.random.default_rng(settings.seed))
    else:
        start = variable.checked(init.U if isinstance(init, Solution) else init) / scales[:, None]
    # At rank one, the gap is about the square of the solver's accuracy.
    accuracy = _INSIDE_TOL * math.sqrt(settings.tol)
    plan = session.plan(init=start, solver=settings.solver or _ExpectingRankOne(), first_accuracy=accuracy)
    solution = run(Program(f, variable, floor=f.floor), session, plan)
    if solution.rank > 1:
        solution = _trimmed(solution, solution.factor, solution.problem.program.at_retracted, settings.tol)
    if is_scaled:
        stated = partial(_stated_program, cost, data.constraints, data, None)
        problem = Restatement(solution.problem.program, scales, False, stated).problem()
        solution = with_factor(replace(solution, _problem=problem), scales[:, None] * solution.factor)
    return extended(SDPSolution, solution, trace_bound=float(diagonal.sum()), blocks=data.blocks)


def _stated_program(cost: Any, constraints: Operator, data: Data, promise: float | None) -> Program:
    f = LinearObjective(cost).as_complex()
    free = Program(f, PSD(f.shape[0], dtype=np.complex128), trace_bound=promise)
    return constrained(free, RealParts(constraints), data.rhs, data.inequalities)


def _lowered(fit: SDPSolution, lift: Lift, stated: Callable[[], Program], tol: float) -> SDPSolution:
    """The lifted program's result, for the Hermitian one."""
    inner = fit.problem.restatement or Restatement(fit.problem.program, np.ones(lift.size), False, stated)
    fit = replace(fit, _problem=inner._replace(stated=stated, lifted=lift.wide).problem())

    def point_at(U: Array) -> Point:
        return inner.program.at(lift.narrow(U) / inner.scales[:, None])

    return _trimmed(fit, lift.lowered(fit.factor), point_at, tol)


def _trimmed(fit: Found, U: Array, point_at: Callable[[Array], Point], tol: float) -> Found:
    """The result at a factor with orthogonal columns, less the small ones that its certificate can spare."""
    sizes = np.linalg.norm(U, axis=0) ** 2
    for share in _SMALL_SHARES if fit.certified else ():
        point = point_at(kept := U.compress(sizes > share * sizes.max(initial=0), axis=1))
        if certifies(point, gap := float(gap_of(point, fit.lower_bound)), tol):
            U = point.factor if np.iscomplexobj(point.factor) else kept  # it may have been retracted
            infeasibility = point.on_constraints()[1] or 0.0
            message = explain(fit.status, point, gap, tol, fit.proof, 0)
            fit = replace(
                fit, objective=float(point.objective), gap=gap, infeasibility=infeasibility, message=message
            )
            break
    fit = with_factor(fit, U)
    last = fit.history[-1]._replace(rank=fit.rank, objective=fit.objective, gap=fit.gap)
    message = re.sub(r"at rank \d+", f"at rank {fit.rank}", fit.message)
    return replace(fit, message=message, history=(*fit.history[:-1], last))
