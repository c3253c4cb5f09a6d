"""The public faces of a program and of its points. They check what users pass, and set the threads."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._checks import Array, holds_complex, non_negative, positive, real_matrix, require_instance
from ..operators import Operator
from ..operators._base import checked_operator
from ..operators._real_parts import RealParts, for_constraints
from ._backends import in_precision, pymanopt_arguments, scipy_arguments, threads_for
from ._constrain import constrained, inequality_mask
from ._function import Function
from ._pair import Pair, Side
from ._program import Point, Program, Variable, is_pair
from ._psd import PSD

# SciPy's tests of convergence, set to the limit of float64.
_EXACTLY = {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 500}


class Restatement(NamedTuple):
    """The program in which a problem's proofs are made. Its factor is the user's, over `scales` row by row.

    If the user maximises, their objective and multipliers have the opposite sign.
    """

    program: Program
    scales: Array
    maximised: bool
    stated: Callable[[], Program]  # puts together the program in the user's units, as a minimisation
    lifted: Callable[[Any], Array] | None = None  # makes a user's complex factor real, before it is scaled

    def problem(self) -> Problem:
        problem = object.__new__(ConstrainedProblem)
        problem.restatement = self
        return problem


class Problem:
    """A convex program, whose factors have `size` rows."""

    restatement: Restatement | None = None

    @cached_property
    def program(self) -> Program:
        """Only a restated problem is made without one."""
        assert self.restatement
        return self.restatement.stated()

    @property
    def f(self) -> Function:
        return self.program.f

    @property
    def lam(self) -> float:
        return self.program.lam

    @property
    def trace_bound(self) -> float | None:
        return self.program.trace_bound

    @property
    def shape(self) -> tuple[int, int]:
        return self.program.f.shape

    @property
    def size(self) -> int:
        return self.program.variable.size

    def at(self, factor: Any) -> ProblemPoint:
        """The factored objective at a factor or a pair (U, V), with its derivatives."""
        W = in_precision(self.program, as_factor(self.program, factor))
        with threads_for(self.program, W):
            return ProblemPoint(self, self.program.at(W))

    def for_scipy(self, start: Any, method: str = "trust-ncg") -> dict[str, Any]:
        """The arguments of `scipy.optimize.minimize`, which then works on a factor flattened row by row.

        A complex factor is passed as pairs of real numbers, so `result.x.view(complex)` gives it back.

        Examples
        --------
        >>> import bmfast as bm, scipy.optimize
        >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 2.0], [2.0, 1.0]]))
        >>> scipy.optimize.minimize(**problem.for_scipy([[1.0], [1.0]])).x.round(3)
        array([2., 1.])
        """
        return scipy_arguments(self.program, as_factor(self.program, start), method)

    def for_pymanopt(self, start: Any) -> dict[str, Any]:
        """Arguments for a pymanopt optimiser, as in `TrustRegions().run(**problem.for_pymanopt(start))`."""
        return pymanopt_arguments(self.program, as_factor(self.program, start))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.shape[0]} x {self.shape[1]}, lam={self.lam:g}>"


class PSDProblem(Problem):
    """Minimise f(X) + lam tr X over positive semidefinite X, as X = U U'.

    Parameters
    ----------
    f : Objective or CustomObjective
        A function of a square matrix.
    lam : float
    trace_bound : float, optional
        Your promise that some optimum has at most this trace. It is not enforced, and a certificate that
        needs it is only as true as it is. Give it when lam is 0 and the fit cannot be exact.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, -1.0]])
    >>> fit = bm.solve(bm.PSDProblem(f))
    >>> fit.rank, round(fit.objective, 3), fit.certified
    (1, 0.5, True)
    """

    def __init__(self, f: Function, lam: float = 0.0, *, trace_bound: float | None = None) -> None:
        rows, cols = _shape_of(f)
        if rows != cols:
            raise ValueError(f"A PSD matrix is square, but f takes {f.shape}. Use NuclearProblem.")
        self.program = _checked_program(f, PSD(rows, dtype=_numbers_of(f)), lam, trace_bound=trace_bound)


class NuclearProblem(Problem):
    """Minimise f(X) + lam |X|_*, as X = U V' with the penalty lam (|U|^2 + |V|^2) / 2.

    The factor is U stacked on V.

    Parameters
    ----------
    f : Objective or CustomObjective
    lam : float
    trace_bound : float, optional
        Your promise that some optimum has at most this nuclear norm; see `PSDProblem`.
    balance : float, optional
        The weight of the regulariser |U'U - V'V|^2, which changes no optimum. The default is 0 when lam > 0,
        because the penalty then balances the pair, and otherwise a sixteenth of f's mean curvature.
        Unless you give it or name a solver, `solve` balances the pair between rounds instead.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
    >>> bm.solve(bm.NuclearProblem(f, lam=1.0)).singular_values.round(2)
    array([2., 1.])
    """

    def __init__(
        self, f: Function, lam: float, *, trace_bound: float | None = None, balance: float | None = None
    ) -> None:
        variable = Pair(*map(Side, _shape_of(f)), dtype=_numbers_of(f))
        if f.facts.needs_hermitian:
            raise ValueError(
                "f's measurements are real only if X is Hermitian. Use PSDProblem, or the squared loss."
            )
        self.program = _checked_program(f, variable, lam, trace_bound=trace_bound, balance=balance)

    @property
    def balance(self) -> float:
        """The weight of the balancing regulariser."""
        return self.program.balance


class ConstrainedProblem(Problem):
    """A PSD or nuclear-norm problem, subject to operator(X) = rhs.

    `solve` enforces the constraints with an augmented Lagrangian. Its result is certified when the gap, the
    infeasibility and 2 |y' (operator(X) - rhs)| / |objective| are all within `tol`, for the multipliers y.
    The result has those `multipliers` and that `infeasibility`.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    operator : bmfast.operators.Operator
    rhs : array
        If it, the operator or the problem is complex, then so is X, and both parts must match.
    inequalities : bool or array of bool
        Which constraints are operator(X) <= rhs.
    penalty : float, optional
        Do not enforce the constraints, but add penalty * |violation|^2 / 2 to the objective. The result and
        its certificate then belong to that other problem.

    Examples
    --------
    The matrix of least nuclear norm that has three given entries:

    >>> import bmfast as bm
    >>> norm = bm.NuclearProblem(bm.LinearObjective([[0, 0], [0, 0]]), lam=1.0)
    >>> cells = bm.operators.Entries([0, 0, 1], [0, 1, 0], (2, 2))
    >>> fit = bm.solve(bm.ConstrainedProblem(norm, cells, [4.0, 2.0, 2.0]), tol=1e-6)
    >>> (fit.U @ fit.V.T).round(2), fit.certified
    (array([[4., 2.],
           [2., 1.]]), True)
    """

    def __init__(
        self,
        problem: Problem,
        operator: Operator,
        rhs: Any,
        *,
        inequalities: Any = False,
        penalty: float | None = None,
    ) -> None:
        if program_of(problem).is_constrained:
            raise ValueError("This problem has constraints of its own. Give all of them together instead.")
        operator = checked_operator(operator, rhs)
        if operator.shape != problem.shape:
            raise ValueError(f"The operator takes {operator.shape}, but the problem is {problem.shape}.")
        free, penalty = problem.program, None if penalty is None else positive(penalty, "penalty")
        if free.facts.is_complex or operator.is_complex or holds_complex(rhs):
            free = _over_complex(free)
            rhs = operator.checked_measurements(rhs, "rhs", finite=True, dtype=complex)
            mask = inequality_mask(inequalities, len(rhs))
            operator = for_constraints(RealParts(operator), rhs, mask, symmetric=free.variable.symmetric)
            rhs, inequalities = operator.parted(rhs), operator.repeated(mask)
        rhs = operator.checked_measurements(rhs, "rhs", finite=True).copy()
        self.program = constrained(free, operator, rhs, inequalities, penalty=penalty)


class ProblemPoint:
    """The factored objective at one factor.

    Attributes
    ----------
    factor : ndarray
    value : float
        What solvers lower. With constraints, it is the augmented Lagrangian.
    objective : float
        The convex program's objective, if the factor is balanced.
    gradient : ndarray
        Of the same shape as the factor.
    gradient_matrix : scipy.sparse.linalg.LinearOperator
        The gradient of f in X, without the penalty. With constraints, it is that of the Lagrangian.
    residuals : ndarray
        operator(X) - observed for an `Objective`, with 0 where the weight is 0.
    multipliers, infeasibility
        None unless the problem has constraints.
    """

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self._point, self.factor, self.value = problem, point, point.factor, point.value
        self.multipliers, self.infeasibility = point.on_constraints()

    @property
    def objective(self) -> float:
        return self._point.objective

    @property
    def gradient(self) -> Array:
        with threads_for(self._point.program, self.factor):
            return self._point.gradient.astype(self.factor.dtype, copy=False)

    @property
    def gradient_matrix(self) -> LinearOperator:
        return self._point.evaluation.gradient_matrix()

    @property
    def residuals(self) -> Array:
        return self._point.evaluation.residuals()

    def hessian_vector(self, D: Any) -> Array:
        """The Hessian applied to a direction of the factor's shape."""
        with threads_for(self._point.program, self.factor):
            product = self._point.hessian_vector(as_direction(D, self.factor))
        return product.astype(self.factor.dtype, copy=False)

    def hessian_form(self, D: Any) -> float:
        """The second derivative along a direction."""
        with threads_for(self._point.program, self.factor):
            return self._point.hessian_form(as_direction(D, self.factor))


def as_problem(program: Program) -> Problem:
    """The public face of a program that a job put together."""
    free = PSDProblem if program.variable.symmetric else NuclearProblem
    problem: Problem = object.__new__(ConstrainedProblem if program.constraints else free)
    problem.program = program
    return problem


def program_of(problem: Any) -> Program:
    """The program behind a user's argument."""
    if not isinstance(problem, Problem):
        hint = " Pass fit.problem." if hasattr(problem, "singular_values") else ""
        kind = type(problem).__name__
        raise TypeError(f"problem must be a PSDProblem or a NuclearProblem, not {kind}.{hint}")
    return problem.program


def as_factor(program: Program, factor: Any) -> Array:
    """A user's factor, checked and copied. A pair (U, V) gets the best offsets, if the program has any."""
    W = program.variable.checked(factor)
    if not (program.variable.extra_columns and is_pair(factor)):
        return W
    return program.variable.canonical(W) if program.variable.fits_offsets else _best_offsets(program, W)


def _best_offsets(program: Program, W: Array) -> Array:
    from scipy.optimize import minimize

    start = program.at(W)
    if not 0 < start.value < np.inf:
        return W
    curvatures = np.add(*start.diagonals())[:, -1]
    unit = np.sqrt(np.divide(start.value, curvatures, out=np.zeros(len(W)), where=curvatures > 0))

    def moved(step: Array) -> Array:
        return np.column_stack([W[:, :-1], W[:, -1] + unit * step])

    def evaluate(step: Array) -> tuple[float, Array]:
        point = program.at(moved(step))
        return point.value / start.value, unit * point.gradient[:, -1] / start.value

    return moved(minimize(evaluate, np.zeros(len(W)), jac=True, method="L-BFGS-B", options=_EXACTLY).x)


def as_direction(D: Any, factor: Array) -> Array:
    """A user's direction, or pair of them, in the factor's shape and type."""
    if is_pair(D):
        D = np.vstack([np.reshape(part, (len(part), -1)) for part in D])
    return real_matrix(D, "The direction", *factor.shape, dtype=factor.dtype)


def _shape_of(f: Function) -> tuple[int, int]:
    require_instance(f, Function, "f", "a bmfast.Objective or CustomObjective")
    return f.shape


def _numbers_of(f: Function) -> type:
    return np.complex128 if f.facts.is_complex else np.float64


def _over_complex(free: Program) -> Program:
    """The same program without constraints, for a complex X."""
    if free.facts.is_complex:
        return free
    f, variable = free.f.as_complex(), free.variable
    if variable.extra_columns or not variable.is_plain:
        raise TypeError("With offsets, features or weighted penalties, operator and rhs must be real.")
    if variable.symmetric:
        return PSDProblem(f, free.lam, trace_bound=free.promise).program
    return NuclearProblem(f, free.lam, trace_bound=free.promise, balance=free.given_balance).program


def _checked_program(f: Function, variable: Variable, lam: float, **limits: Any) -> Program:
    given: Any = {name: non_negative(value, name) for name, value in limits.items() if value is not None}
    return Program(f, variable, non_negative(lam, "lam"), **given)
