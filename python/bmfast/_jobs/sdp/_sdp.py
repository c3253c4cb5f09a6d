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
from ..._engine._fixed_blocks import solve_identity_blocks, solve_unit_diagonal
from ..._engine._solve import warn_of_promise
from ..._memory import require_memory
from ..._plot._relaxation import draw
from ..._program import PSD
from ..._program._block_cost import BlockCost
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
        The largest violation as a share of its own constraint's size, or that of all together if it is more.
    trace_bound : float or None
        The least that was promised or that the constraints were found to imply.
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
        Your promise that some optimum has at most this trace. A certificate that rests on it is only as true
        as the promise. Most programs need none.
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
    promise = None if trace_bound is None else non_negative(trace_bound, "trace_bound")
    with open_session(settings) as session:
        data = checked_data(cost, constraints, rhs, inequalities, blocks)
        solution, bound = _solve(data, promise, session)
    result = extended(SDPSolution, solution, lam=0.0, trace_bound=bound, blocks=data.blocks, labels=labels)
    warn_unless_certified(result, session)
    return result


def _solve(data: Data, promise: float | None, session: Session) -> tuple[Solution, float | None]:
    """The solution and the trace bound. What is solved is the program for Z, with X = diag(s) Z diag(s)."""
    fixed, init = data.fixed_blocks(), session.settings.init
    scales = np.sqrt(fixed[1]) if fixed else data.row_scales()
    if rescaled := (scales != 1).any():
        data, init = data.scaled(scales), _scaled_start(init, scales)
    if fixed:
        solution, limit = _solve_fixed_blocks(data, fixed[0], session, init), float(fixed[1].sum())
        if promise is not None:
            warn(f"trace_bound= has no effect: the constraints fix the trace, at {limit:.6g}.")
        return _unscaled(solution, scales) if rescaled else solution, limit
    program = program_of_data(data, promise and promise / scales.min() ** 2)
    solution = run(program, session, session.plan(init=init))
    solution = _unscaled(solution, scales) if rescaled else solution
    warn_of_promise(solution, promise, session)
    implied = program.constraints.trace_limit if program.constraints else None
    bounds = promise, implied and implied * float(scales.max()) ** 2
    return solution, min((each for each in bounds if each is not None), default=None)


def _solve_fixed_blocks(data: Data, side: int, session: Session, init: Any) -> Solution:
    """For constraints that make the diagonal blocks the identity. They are kept exactly."""
    if side > 1:
        return solve_identity_blocks(BlockCost(data.cost, side, data.constraints), session, init)
    upper = sp.triu(data.cost, 1)
    f = GraphCost(sp.csr_array(upper + upper.T), data.cost.diagonal(), data.constraints)
    return solve_unit_diagonal(f, session, init)


def _scaled_start(init: Any, scales: Array) -> Any:
    if init is None:
        return None
    U = PSD(len(scales)).checked(init.U if isinstance(init, Solution) else init) / scales[:, None]
    return dataclasses.replace(init, U=U, V=U) if isinstance(init, Solution) else U


def _unscaled(solution: Solution, scales: Array) -> Solution:
    """No column is dropped for being small, since it may be all that a small row has."""
    U = scales[:, None] * solution.factor
    U, V, values = PSD(len(U)).low_rank(U @ np.linalg.svd(U, full_matrices=False)[2].T)
    return dataclasses.replace(solution, U=U, V=V, singular_values=values)
