"""The problem as the user wrote it.

CVXPY hands a solver only the conic program, but reports as `problem.value` the written objective at the point
returned. The two can differ without limit: a penalty's weight multiplies any violation of its epigraph, and
`matrix_frac` inverts a matrix that may be singular. So an answer is judged in the written terms too.
"""

import inspect
import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from cvxpy import Maximize
from cvxpy.error import SolverError
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.solvers.solving_chain import SolvingChain


@dataclass(frozen=True)
class WrittenProblem:
    """`chain` takes a solution of the conic program back to `problem`."""

    problem: Any
    chain: Chain
    inverse_data: list[Any]

    @classmethod
    def behind(cls, data: Any) -> Self:
        """CVXPY has no hook for it, so it is read from the call in which CVXPY hands over this data."""
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            is_the_call = frame.f_code is SolvingChain.solve_via_data.__code__
            if is_the_call and frame.f_back and frame.f_locals.get("data") is data:
                problem, chain = frame.f_locals["problem"], frame.f_locals["self"]
                if kept := problem._cache.inverse_data or frame.f_back.f_locals.get("inverse_data"):  # noqa: SLF001
                    return cls(problem, Chain(reductions=chain.reductions[:-1]), kept)
        raise SolverError(
            "BMFAST checks its answer in the problem as it was written, and cannot find that problem. Call"
            " problem.solve(solver=BMFAST())."
        )

    @property
    def sign(self) -> int:
        """The conic program minimises this times the objective."""
        return -1 if isinstance(self.problem.objective, Maximize) else 1

    @property
    def imaginary_parts(self) -> dict[int, int]:
        """For the id of each complex constraint, that of its imaginary part."""
        return next((each.real2imag for each in self.inverse_data if getattr(each, "real2imag", None)), {})

    def judged(self, solution: Any) -> tuple[float | None, float]:
        """The value to be minimised, and the largest relative violation, where they are not affine."""
        objective = self.problem.objective
        curved = [each for each in self.problem.constraints if not all(a.is_affine() for a in each.args)]
        if objective.expr.is_affine() and not curved:
            return None, 0.0
        values = self.chain.invert(solution, self.inverse_data).primal_vars
        for variable in self.problem.variables():
            variable.save_value(values[variable.id])
        with np.errstate(all="ignore"):
            value = _or_infinity(lambda: self.sign * objective.value)
            return value, max((_or_infinity(partial(_violation, c)) for c in curved), default=0.0)


def _or_infinity(measure: Callable[[], Any]) -> float:
    """Outside an atom's domain, CVXPY gives NaN or raises."""
    try:
        return float(np.nan_to_num(measure(), nan=math.inf, posinf=math.inf, neginf=math.inf))
    except (ValueError, np.linalg.LinAlgError):
        return math.inf


def _violation(constraint: Any) -> float:
    violation = np.max(constraint.violation())
    return violation and violation / max(map(_size, constraint.args))


def _size(expression: Any) -> float:
    """The largest number among an expression and its terms."""
    terms = [] if expression.is_affine() else expression.args
    return max([np.max(abs(expression.value)), *map(_size, terms)])
