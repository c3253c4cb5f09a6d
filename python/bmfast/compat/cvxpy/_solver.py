"""The class that CVXPY calls: its data goes in, and a status, values and duals come out."""

import math
import time
from typing import Any, ClassVar

import cvxpy.settings as cvx
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import SOC, ExpCone, NonNeg, PowCone3D, PowConeND, SvecPSD, Zero
from cvxpy.error import SolverError
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.utilities.psd_utils import TriangleKind

from ..._checks import Array
from ..._memory import require_memory
from ._answer import answer
from ._cones import NOISE, ConeProgram, block_cells, hermitian_merger


class BMFAST(ConicSolver):
    """A CVXPY solver for programs with PSD constraints or nuclear norms, whose optimum has low rank.

    The objective may be linear or quadratic, and the other constraints are linear. The status is `optimal`
    only when bmfast has certified the answer. `problem.solve` passes on the options of `bmfast.solve`, such
    as `tol` and `max_time`, and `problem.solver_stats.extra_stats` has the proven bound and the message.

    Raises
    ------
    cvxpy.SolverError
        From `problem.solve`, with the reason, if the program is of another kind.

    Examples
    --------
    >>> import cvxpy as cp
    >>> X = cp.Variable((2, 2), PSD=True)
    >>> problem = cp.Problem(cp.Minimize(X[0, 1]), [cp.diag(X) == [1, 4]])
    >>> print(f"{problem.solve(solver=BMFAST()):.3f}", problem.status)
    -2.000 optimal
    """

    # CVXPY rewrites a cone that is not listed as a larger PSD cone. Listing it lets us refuse it by name.
    SUPPORTED_CONSTRAINTS: ClassVar = [Zero, NonNeg, SvecPSD, SOC, ExpCone, PowCone3D, PowConeND]
    EXP_CONE_ORDER: ClassVar = [0, 1, 2]
    PSD_TRIANGLE_KIND = TriangleKind.UPPER
    PSD_SQRT2_SCALING = True

    def __init__(self) -> None:
        """It has no settings of its own."""
        super().__init__()

    def __eq__(self, other: object) -> bool:
        """All are alike, so CVXPY keeps a compiled problem from one `solver=BMFAST()` to the next."""
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def name(self) -> str:
        return "BMFAST"

    def import_solver(self) -> None:
        """It is imported already."""

    def cite(self, data: Any) -> str:
        return "@misc{bmfast, title = {bmfast}, author = {{the bmfast developers}}}"

    def supports_quad_obj(self) -> bool:
        return True

    def apply(self, problem: Any) -> tuple[Any, Any]:
        data, inverse_data = super().apply(problem)
        data[cvx.OFFSET] = inverse_data[cvx.OFFSET]  # the gap is a share of the value, constant included
        return data, inverse_data

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
    ) -> dict[str, Any]:
        start = time.perf_counter()
        options = {"progress": verbose, **solver_opts}
        options.pop("use_quad_obj", None)  # CVXPY's own
        if "trace_bound" in options:
            raise SolverError("Write a trace bound as a constraint, such as cp.trace(X) <= 100.")
        program, merger = _cone_program(data)
        found = answer(program, options, solver_cache if warm_start and solver_cache is not None else {})
        attr = {cvx.SOLVE_TIME: time.perf_counter() - start, cvx.EXTRA_STATS: found.stats}
        solution: dict[str, Any] = {"status": found.status, "attr": attr}
        if found.x is not None:
            solution["primal"], solution["value"] = found.x, program.value(found.x) - program.constant
            solution["eq_dual"], solution["ineq_dual"] = np.split(found.y @ merger, [program.equalities])
        return solution

    def invert(self, solution: Any, inverse_data: Any) -> Any:
        inverted = super().invert(solution, inverse_data)
        inverted.attr = solution["attr"]
        return inverted


def _cone_program(data: Any) -> tuple[ConeProgram, sp.csr_array]:
    """CVXPY's program, with the matrix that merged its rows."""
    dims, A, b = data[ConicSolver.DIMS], sp.csr_array(data[cvx.A]), data[cvx.B]
    _refuse_other_cones(dims)
    linear, blocks = dims.zero + dims.nonneg, tuple(dims.psd)
    if np.isinf(np.delete(b, np.s_[dims.zero : linear])).any() or (b == -np.inf).any():
        raise SolverError("A constraint holds an infinite number, so nothing can meet it.")
    merger = hermitian_merger(A, b, linear, blocks)
    if (void := _void_rows(A, b, dims.zero, linear, is_complex=merger.shape[0] < len(b))).any():
        A, b = sp.csr_array(A.multiply(~void[:, None])), np.where(void, 0, b)
    rows, cols = block_cells(blocks)
    reading = sp.csr_array(merger[linear:, linear:].multiply(np.where(rows == cols, 1, math.sqrt(2))))
    R, c, constant = _square_root(data.get(cvx.P), A.shape[1]), data[cvx.C], float(data[cvx.OFFSET])
    return ConeProgram(
        R, c, constant, merger @ A, merger @ b, dims.zero, dims.nonneg, blocks, reading
    ), merger


def _void_rows(A: sp.csr_array, b: Array, equalities: int, linear: int, *, is_complex: bool) -> Array:
    """Limits of infinity, and equalities that are all rounding error.

    The imaginary part of tr(A X) = b is one, for a computed Hermitian A. bmfast scales each constraint to
    norm 1, and so would enforce the noise. In a real program, a tiny equality that 0 does not meet is only
    written in small units.
    """
    sizes = abs(A[:equalities]).sum(axis=1) + abs(b[:equalities])
    noise = (sizes <= NOISE * min(1, sizes.max(initial=0))) & (is_complex | (b[:equalities] == 0))
    return np.concatenate([noise, b[equalities:linear] == np.inf, np.zeros(len(b) - linear, bool)])


def _refuse_other_cones(dims: Any) -> None:
    if dims.soc:
        raise SolverError(
            "BMFAST takes no second-order cone, which CVXPY makes of a 2-norm, a Frobenius norm, or a square"
            " within a constraint. Put sum_squares in the objective instead, or use Clarabel or SCS."
        )
    if dims.exp or dims.p3d or dims.pnd:
        raise SolverError(
            "BMFAST takes no exponential or power cone, which CVXPY makes of log, exp, log_det, entr and the"
            " like. Use Clarabel or SCS."
        )
    if not dims.psd:
        raise SolverError(
            "This problem has no PSD constraint and no nuclear norm, so BMFAST has no matrix to factor. Use a"
            " solver for linear or quadratic programs, such as Clarabel."
        )


def _square_root(P: Any, size: int) -> sp.csr_array:
    """An R with R' R = P. Squares give a diagonal P, and only `quad_form` gives more."""
    P = sp.csr_array((size, size) if P is None else P)
    diagonal = P.diagonal()
    coupled = np.intersect1d(sp.triu(P, 1).nonzero(), np.flatnonzero(diagonal > 0))
    alone = np.setdiff1d(np.flatnonzero(diagonal > 0), coupled, assume_unique=True)
    require_memory(32 * len(coupled) ** 2, f"A quadratic form in {len(coupled):,} variables")
    # A unit diagonal keeps a variable in small units from passing for rounding error. If it makes P
    # indefinite, then some small entries are just that.
    for units in np.sqrt(diagonal[coupled]), np.ones(len(coupled)):
        values, vectors = np.linalg.eigh(P[coupled][:, coupled].toarray() / np.outer(units, units))
        if values.min(initial=0) >= -NOISE * values.max(initial=0):
            break
    kept = values > len(values) * np.finfo(float).eps * values.max(initial=0)
    select = sp.eye_array(size, format="csr")
    roots = (
        sp.diags_array(np.sqrt(diagonal[alone])),
        sp.csr_array((vectors[:, kept] * np.sqrt(values[kept])).T * units),
    )
    return sp.vstack([roots[0] @ select[alone], roots[1] @ select[coupled]], format="csr")
