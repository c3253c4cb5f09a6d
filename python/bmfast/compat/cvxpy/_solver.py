"""The class that CVXPY calls: its data goes in, and a status, values and duals come out."""

import time
from typing import Any, ClassVar

import cvxpy.settings as cvx
import numpy as np
from cvxpy.constraints import SOC, ExpCone, NonNeg, PowCone3D, PowConeND, SvecPSD, Zero
from cvxpy.error import SolverError
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.utilities.psd_utils import TriangleKind

from ..._checks import Array
from ._answer import Answer, answer
from ._conic_data import Translation, translated
from ._written import WrittenProblem

_INVERSE = "inverse_data"


class BMFAST(ConicSolver):
    """A CVXPY solver for programs with PSD constraints or nuclear norms.

    The objective may be linear or quadratic, and the other constraints linear or second-order cones. The
    status is `optimal` only when `problem.value` is within `tol` of a proven bound. `problem.solve` passes on
    the options of `bmfast.solve`, such as `tol` and `max_time`. `problem.solver_stats.extra_stats` has the
    proven `bound` and the `message`.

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
        data[_INVERSE] = inverse_data
        return data, inverse_data

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
    ) -> dict[str, Any]:
        start = time.perf_counter()
        options = {"progress": verbose, **solver_opts}
        options.pop("use_quad_obj", None)  # CVXPY's own
        if "trace_bound" in options:
            raise SolverError("Write a trace bound as a constraint, such as cp.trace(X) <= 100.")
        written = WrittenProblem.behind(data)
        translation = translated(data, written.imaginary_parts)

        def judge(x: Array, y: Array) -> tuple[float | None, float]:
            solution = _solution(translation, Answer(cvx.OPTIMAL, {}, x, y))
            value, violation = written.judged(self.invert(solution, data[_INVERSE]))
            return value and translation.our_value(value), violation

        starts = solver_cache if warm_start and solver_cache is not None else {}
        found = answer(translation.program, judge, options, starts)
        if "bound" in found.stats:
            found.stats["bound"] = written.sign * translation.their_value(found.stats["bound"])
        solution = _solution(translation, found)
        solution["attr"][cvx.SOLVE_TIME] = time.perf_counter() - start
        return solution

    def invert(self, solution: Any, inverse_data: Any) -> Any:
        inverted = super().invert(solution, inverse_data)
        inverted.attr = solution["attr"]
        return inverted


def _solution(translation: Translation, found: Answer) -> dict[str, Any]:
    program = translation.program
    solution: dict[str, Any] = {"status": found.status, "attr": {cvx.EXTRA_STATS: found.stats}}
    if found.x is not None and found.y is not None:
        solution["primal"], duals = translation.restored(found.x, found.y)
        solution["value"] = translation.their_value(program.value(found.x)) - program.constant
        solution["eq_dual"], solution["ineq_dual"] = np.split(
            duals, [translation.data[ConicSolver.DIMS].zero]
        )
    return solution
