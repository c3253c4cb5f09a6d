"""`sdp` and its result."""

import dataclasses
import os
from typing import Any, Unpack

import numpy as np
import scipy.sparse as sp

from ..._checks import Array, non_negative
from ..._engine import (
    Session,
    Settings,
    Solution,
    SolveOptions,
    extended,
    open_session,
    run,
    warn_unless_certified,
)
from ..._engine._unit_diagonal import solve_unit_diagonal
from ..._memory import require_memory
from ..._plot._relaxation import draw
from ..._program._graph_cost import GraphCost
from ..._warnings import warn
from ._data import Data, checked_data
from ._labels import by_label
from ._problem import program_of_data


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SDPSolution(Solution):
    """The solution of a semidefinite program. X is U U' within the blocks, and 0 outside them.

    Attributes
    ----------
    multipliers : ndarray
        The y that makes cost - sum of y[k] constraints[k] nearly PSD. It is at most 0 for an inequality.
    infeasibility : float
        The violations' norm, relative to that of the right-hand sides, with each constraint scaled to norm 1.
    trace_bound : float or None
        The one that the certificate used.
    labels : ndarray or None
        The names of X's rows, if the matrices were DataFrames.
    blocks : tuple of int
    """

    multipliers: Array
    infeasibility: float
    trace_bound: float | None
    blocks: tuple[int, ...]
    labels: Array | None = None

    def block(self, index: int = 0) -> Array:
        """One block of X: a dense matrix, or a vector for a diagonal block."""
        size, end = self.blocks[index], np.cumsum(np.abs(self.blocks))[index]
        rows = self.U[end - abs(size) : end]
        if size < 0:
            return np.einsum("ij,ij->i", rows, rows)
        require_memory(8 * size**2, f"A dense block of {size:,} rows", "Use the rows of U instead.")
        return rows @ rows.T

    def plot(self) -> Any:
        return draw(self, f"{len(self.U):,} rows", maximised=False)

    def summary(self) -> dict[str, Any]:
        figures = {name: value for name, value in super().summary().items() if name != "lam"}
        return {**figures, "constraints": len(self.multipliers), "infeasibility": self.infeasibility}


def sdp(
    cost: Any,
    constraints: Any = None,
    rhs: Any = None,
    *,
    inequalities: Any = False,
    blocks: Any = None,
    trace_bound: float | None = None,
    **options: Unpack[SolveOptions],
) -> SDPSolution:
    """Minimise <cost, X> over positive semidefinite X with <constraints[k], X> = rhs[k], with a proof.

    Parameters
    ----------
    cost : sparse matrix, array, DataFrame or path
        Only a matrix's symmetric part counts. A path names an SDPA sparse file, with the whole program.
        Such a file maximises <F0, X>, so the cost is -F0 and the file's optimum is -`objective`.
    constraints : sequence of matrices, or sparse matrix
        In the second form, each row is one n x n matrix, flattened. DataFrames are matched to the cost by
        label, and the cells that they lack are 0.
    rhs : array
    inequalities : bool or array of bool
        Which constraints are <= instead.
    blocks : sequence of int, optional
        The sizes of X's diagonal blocks. A size of -k is a diagonal block: k numbers that are at least 0.
    trace_bound : float, optional
        Your promise that some optimum has at most this trace. A certificate needs it, unless the constraints
        imply a bound or the cost is positive definite, and is then only as true as the promise.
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
    settings = Settings.of(options)
    if isinstance(cost, str | os.PathLike):
        from ..._io._sdpa import read_sdpa

        if not (constraints is rhs is blocks is None):
            raise TypeError("An SDPA file holds its own constraints, rhs and blocks, so pass none of them.")
        cost, constraints, rhs, blocks = read_sdpa(cost)
    elif constraints is None or rhs is None:
        raise TypeError("sdp needs constraints and rhs, unless it is given the path of an SDPA file.")
    labels, cost, constraints = by_label(cost, constraints)
    bound = None if trace_bound is None else non_negative(trace_bound, "trace_bound")
    with open_session(settings) as session:
        data = checked_data(cost, constraints, rhs, inequalities, blocks)
        if (diagonal := data.fixed_diagonal()) is not None:
            if bound is not None:
                warn(f"trace_bound= has no effect: the constraints fix the trace, at {diagonal.sum():.6g}.")
            bound, solution = float(diagonal.sum()), _solve_fixed_diagonal(data, diagonal, session)
            point = solution.problem.at(solution.factor)
            multipliers = data.A @ (point.multipliers / diagonal)
        else:
            bound = min(
                (each for each in (bound, data.implied_trace_bound()) if each is not None), default=None
            )
            solution = run(program_of_data(data, bound), session, init=settings.init)
            point = solution.problem.at(solution.factor)
            multipliers = point.multipliers
    result = extended(
        SDPSolution,
        solution,
        lam=0.0,
        multipliers=multipliers / data.norms,
        infeasibility=point.infeasibility,
        trace_bound=bound,
        blocks=data.blocks,
        labels=labels,
    )
    warn_unless_certified(result, session)
    return result


def _solve_fixed_diagonal(data: Data, diagonal: Array, session: Session) -> Solution:
    """X = D Z D, where Z has a unit diagonal."""
    D = sp.diags_array(np.sqrt(diagonal))
    upper = sp.triu(D @ data.cost @ D, 1)
    cost = GraphCost(sp.csr_array(upper + upper.T), diagonal * data.cost.diagonal())
    solution = solve_unit_diagonal(cost, session)
    sides = solution.problem.program.sides
    U, V, values = sides.low_rank(sides.canonical(D @ solution.factor))
    return dataclasses.replace(solution, U=U, V=V, singular_values=values)
