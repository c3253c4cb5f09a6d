"""`sdp`: from the user's program to a rescaled minimisation, and back."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from ..._checks import Array, non_negative
from ..._engine import (
    Session,
    Settings,
    Solution,
    SolveOptions,
    extended,
    open_session,
    warn_unless_certified,
)
from ..._engine._solve import warn_of_promise
from ..._program import PSD, as_problem
from ..._program._problems import Restatement
from ..._warnings import warn
from ._data import Data
from ._hermitian import Arguments, is_hermitian, solve_hermitian
from ._inputs import by_label, checked_statement
from ._method import Chooser, check_method
from ._result import SDPSolution, as_maximised, maximised_round, with_factor
from ._structure import diagonal_groups


def sdp(
    cost: Any,
    constraints: Any = None,
    rhs: Any = None,
    *,
    inequalities: Any = False,
    blocks: Any = None,
    trace_bound: float | None = None,
    method: str = "auto",
    **options: Unpack[SolveOptions],
) -> SDPSolution:
    """Minimise <cost, X> over positive semidefinite X with <constraints[k], X> = rhs[k], with a proof.

    Parameters
    ----------
    cost : sparse matrix, array, LowRank, DataFrame or path
        Only a matrix's symmetric part counts. If any is complex, X is Hermitian and <A, X> is Re tr(A' X).
        A path names an SDPA file, with the whole program.
        Such a file maximises <F0, X>, and the result has its signs.
    constraints : sequence of matrices, or sparse matrix
        In the second form, each row is one n x n matrix, flattened. DataFrames are matched to the cost by
        label, and the cells that they lack are 0.
    rhs : array
    inequalities : bool or array of bool
        Which constraints are <= instead.
    blocks : sequence of int, optional
        The sizes of X's diagonal blocks. A size of -k is a diagonal block: k numbers that are at least 0.
    trace_bound : float, optional
        Your promise that some optimum has at most this trace. A certificate that rests on it is only as true
        as the promise. Most programs need none.
    method : {"auto", "factored", "interior", "splitting"}
        The factored solver suits large programs of low rank, the interior-point method small or stiff ones,
        and splitting those that penalise each cell. By default one is chosen, and another takes over if it
        fails.
    **options
        As for `solve`.

    Returns
    -------
    SDPSolution

    Examples
    --------
    The lowest eigenvalue of a matrix:

    >>> import numpy as np
    >>> import bmfast as bm
    >>> fit = bm.sdp([[1.0, 2.0], [2.0, 1.0]], [np.eye(2)], [1.0])
    >>> round(fit.objective, 3), fit.multipliers.round(3), fit.certified
    (-1.0, array([-1.]), True)
    """
    settings, maximised = Settings.of(options), isinstance(cost, str | os.PathLike)
    check_method(method, settings)
    if maximised:
        from ..._io._sdpa import read_sdpa

        if not (constraints is rhs is blocks is None):
            raise TypeError("An SDPA file holds its own constraints, rhs and blocks, so pass none of them.")
        cost, constraints, rhs, blocks = read_sdpa(cost)
        if callback := settings.callback:
            settings = replace(settings, callback=lambda record: callback(maximised_round(record)))
    elif constraints is None or rhs is None:
        raise TypeError("sdp needs constraints and rhs, unless it is given the path of an SDPA file.")
    labels, cost, constraints = by_label(cost, constraints)
    promise = None if trace_bound is None else non_negative(trace_bound, "trace_bound")

    def solve_real(data: Data, init: Any) -> SDPSolution:
        return _solve(data, init, promise, method, session, maximised=maximised)

    with open_session(settings) as session:
        if is_hermitian(cost, constraints):
            arguments = Arguments(constraints, rhs, inequalities, blocks)
            result = solve_hermitian(
                cost, arguments, promise, session, solve_real, may_factor=method in ("auto", "factored")
            )
        else:
            result = solve_real(
                checked_statement(cost, constraints, rhs, inequalities, blocks).data(), settings.init
            )
    result = replace(result, labels=labels)
    warn_unless_certified(result, session)
    return as_maximised(result) if maximised else result


def _solve(
    data: Data, init: Any, promise: float | None, method: str, session: Session, *, maximised: bool
) -> SDPSolution:
    """What is solved is the program for Z, with X = diag(scales) Z diag(scales)."""
    fixed = data.fixed_blocks
    if fixed and promise is not None:
        warn(f"trace_bound= has no effect: the constraints fix the trace, at {fixed[1].sum():.6g}.")
        promise = None
    scales = np.sqrt(fixed[1]) if fixed else _row_scales(data)
    rescaled = bool((scales != 1).any())
    scaled, init = data.scaled(scales) if rescaled else data, _scaled_start(init, scales)
    solution, method = Chooser(scaled, promise and promise / scales.min() ** 2, session, init).solve(method)
    program = solution.problem.program
    if rescaled:
        solution = with_factor(solution, scales[:, None] * solution.factor)
    if rescaled or maximised:
        problem = Restatement(program, scales, maximised, partial(data.program, promise)).problem()
        solution = replace(solution, _problem=problem)
    warn_of_promise(solution, promise, session)
    implied = program.changed(promise=None).trace_bound
    bounds = promise, float(fixed[1].sum()) if fixed else implied and implied * float(scales.max()) ** 2
    bound = min((each for each in bounds if each is not None), default=None)
    return extended(SDPSolution, solution, lam=0.0, trace_bound=bound, blocks=data.blocks, method=method)


def _row_scales(data: Data) -> Array:
    """Scales that make the constraints on the diagonal spheres, or else that even out the rows."""
    if (groups := diagonal_groups(data)) is None:
        return data.row_scales()
    is_fixed_trace = len(groups.constraints) == 1 and not np.ptp(groups.limits)
    return np.ones(data.size) if is_fixed_trace else np.sqrt(groups.limits)


def _scaled_start(init: Any, scales: Array) -> Any:
    """A user's start, for the rescaled minimisation."""
    if init is None:
        return None
    U = PSD(len(scales)).checked(init.U if isinstance(init, Solution) else init) / scales[:, None]
    if not isinstance(init, Solution):
        return U
    if isinstance(init, SDPSolution) and init.maximised:
        init = replace(init, multipliers=-init.multipliers)
    if restatement := hasattr(init, "problem") and init.problem.restatement:
        init = replace(init, _problem=as_problem(restatement.program))
    return replace(init, U=U, V=U)
