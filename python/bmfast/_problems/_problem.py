"""What solvers, the certificate and the solve loop need from a convex program and from a point of it."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._checks import Array, non_negative, real_matrix
from .._team import Team
from ._backends import pymanopt_arguments, scipy_arguments
from ._divergence import divergence
from ._function import Evaluation, Function
from ._slack import Slack

# Of the objective at a reference point: below this, a gap is measured against the floor.
FLOOR_SHARE = 1e-8
ROUNDING = 16 * np.finfo(float).eps


class Problem(ABC):
    """Minimise f(X) + lam * trace, over a factor W of `size` rows.

    The trace is that of X, or its nuclear norm. W has one column for each rank-one term of X, then
    `extra_columns` that belong to no term (the offsets).
    """

    size: int
    extra_columns = 0
    dtype: type = np.float64
    # False while `_advance` is still going to change the convex program, whose bounds would then not carry
    # over.
    _settled = True
    _bounded_by = "a lam above 0, or a trace_bound"  # what the user can give to make a bound close

    def __init__(self, f: Function, lam: float, trace_bound: float | None) -> None:
        if not isinstance(f, Function):
            raise TypeError(f"f must be a bmfast.Objective or CustomObjective, not {type(f).__name__}.")
        self.f, self.shape, self.lam = f, f.shape, non_negative(lam, "lam")
        self.trace_bound = None if trace_bound is None else non_negative(trace_bound, "trace_bound")

    def at(self, factor: Any) -> Point:
        """The factored objective at a factor or a pair (U, V), with its derivatives."""
        return self._at(self._as_factor(factor))

    def for_scipy(self, start: Any, method: str = "trust-ncg") -> dict[str, Any]:
        """The arguments of `scipy.optimize.minimize`, which then works on a factor flattened row by row.

        Examples
        --------
        >>> import bmfast as bm, scipy.optimize
        >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 2.0], [2.0, 1.0]]))
        >>> scipy.optimize.minimize(**problem.for_scipy([[1.0], [1.0]])).x.round(3)
        array([2., 1.])
        """
        return scipy_arguments(self, start, method)

    def for_pymanopt(self, start: Any) -> dict[str, Any]:
        """Arguments for a pymanopt optimiser, as in `TrustRegions().run(**problem.for_pymanopt(start))`."""
        return pymanopt_arguments(self, start)

    @abstractmethod
    def _at(self, W: Array) -> Point:
        """`at`, for a checked factor that nobody will change."""

    @abstractmethod
    def _as_factor(self, factor: Any) -> Array:
        """A user's factor, checked and copied."""

    @abstractmethod
    def _canonical(self, W: Array) -> Array:
        """The same X with the least penalty, in orthogonal, non-zero columns of falling size."""

    @abstractmethod
    def _low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        """U, V and the singular values that a result reports, for a canonical factor."""

    def _rank(self, W: Array) -> int:
        return W.shape[1] - self.extra_columns

    @property
    def _team(self) -> Team:
        """The processes that each hold some rows of U. All hold the whole of V."""
        return self.f.rows_team

    def _total(self, per_row: Array) -> float:
        """The sum of a value for each row of the factor."""
        rows = self.shape[0]
        return self._team.sum(float(per_row[:rows].sum())) + float(per_row[rows:].sum())

    def _is_finite(self, W: Array) -> bool:
        return not self._team.max(int(not np.isfinite(W).all()))

    @property
    def _full_rank(self) -> int:
        return min(self.shape)

    @property
    def _grows_singly(self) -> bool:
        """Without a penalty, spare columns fit noise and slow every solver, so they are added one by one."""
        return self.lam == 0

    @property
    def _bound_closes(self) -> bool:
        """Whether some bound tends to the optimum as the slack's negative part vanishes."""
        f = self.f
        penalised = self.lam > 0 and f.infimum > -math.inf
        strongly = f.strong_convexity > 0 and not self.extra_columns
        return f.convex and (penalised or strongly or self.trace_bound is not None)

    def _origin(self) -> Array:
        return np.zeros((self.size, self.extra_columns), self.dtype)

    @cached_property
    def _floor(self) -> float:
        """The least denominator of a gap."""
        reference = abs(self._at(self._origin()).objective)
        return FLOOR_SHARE ** (self.f.power / 2) * reference if math.isfinite(reference) else 0.0

    def _retract(self, W: Array) -> Array:
        """Put a factor back on the constraints that the problem keeps exactly."""
        return W

    def _with(self, f: Function) -> Self:
        """The same program for another f."""
        changed = copy.copy(self)
        changed.f = f
        return changed

    def _smoothed(self) -> Self:
        """The problem that the loop starts on."""
        f = self.f._smoothed()
        return self if f is self.f else self._with(f)

    def _advance(self, point: Point, gap: float, tol: float) -> Problem:
        """The hook between rounds: the next round's problem, with new multipliers, smoothing or lam.

        `gap` estimates how far the point is from the optimum of the present smooth problem.
        """
        scale = max(abs(point.objective), self._floor)
        f = point._evaluation.sharpened(gap * scale, tol * scale)
        return self if f is None else self._with(f)

    def _accuracy(self, proposed: float) -> float:
        """The accuracy for the solver's next round, given the loop's proposal."""
        return max(proposed, self.f.useful_accuracy)

    def _diverges(self, point: Point) -> str | None:
        """A sentence, if the point shows that the program is unbounded, infeasible or has no minimiser."""
        return divergence(point)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.shape[0]} x {self.shape[1]}, lam={self.lam:g}>"


class Point(ABC):
    """The factored objective at one factor.

    Attributes
    ----------
    factor : ndarray
    value : float
    gradient : ndarray
        Of the same shape as the factor.
    """

    problem: Problem
    factor: Array
    value: float
    _evaluation: Evaluation
    _trace: float  # at least the trace, or the nuclear norm, of X; equal to it for a canonical factor
    # What must be within tol besides the gap, such as the infeasibility.
    _violation: float = 0.0
    _chord = 0.0, 0.0

    @property
    def objective(self) -> float:
        """The convex program's objective, if the factor is balanced. `value` may be a smooth stand-in."""
        return self.value + self._evaluation.shortfall

    @property
    def _magnitude(self) -> float:
        """The size of the terms that add up to `value`, which sets its rounding error."""
        return abs(self.value)

    @cached_property
    def gradient(self) -> Array:
        return self._gradient()

    def hessian_vector(self, D: Any) -> Array:
        """The Hessian applied to a direction of the factor's shape."""
        return self._hessian_vector(self._as_direction(D))

    def hessian_form(self, D: Any) -> float:
        """The second derivative along a direction."""
        return self._hessian_form(self._as_direction(D))

    def _as_direction(self, D: Any) -> Array:
        if isinstance(D, tuple):
            D = np.vstack([np.reshape(part, (len(part), -1)) for part in D])
        return real_matrix(D, "The direction", *self.factor.shape)

    @abstractmethod
    def _gradient(self) -> Array: ...

    @abstractmethod
    def _hessian_vector(self, D: Array) -> Array: ...

    def _hessian_form(self, D: Array) -> float:
        return float(np.vdot(D, self._hessian_vector(D)).real)

    @abstractmethod
    def _curvature(self, columns: Array) -> float:
        """The second derivative of the value in t, as sqrt(t) * columns join the factor."""

    @abstractmethod
    def _diagonals(self) -> tuple[Array, Array | float]:
        """Roughly the Hessian's diagonal, in two parts: that of f, and that of the penalty."""

    @abstractmethod
    def _slack(self) -> Slack: ...

    @cached_property
    def _pairing(self) -> float:
        """<G, X>."""
        return float(np.vdot(self._evaluation.gradients()[1], self._evaluation.V))

    @property
    def _complementarity(self) -> float:
        """<S, X>, which is 0 at a stationary point."""
        return self._pairing + self.problem.lam * self._trace

    def _free_minimum(self, share: float) -> float:
        """The least value of share * <G, Y> plus the penalty, over the terms Y of X that are not low-rank."""
        return 0.0

    def _excess(self, share: float) -> float:
        """At least f's excess at this share.

        That can take a slow pass over the data. But the excess is convex in the share, so near 1,
        where it is of second order, the chord from a smaller share serves as well.
        """
        if self.problem.f.quadratic or not 0.99 < share < 1:
            return self._evaluation.excess(share)
        reach, excess = self._chord
        if not 1 - share <= reach <= 100 * (1 - share):
            reach = 1 - (1 - 3 * (1 - share))
            self._chord = reach, excess = reach, self._evaluation.excess(1 - reach)
        at_one = self._evaluation.excess(1.0)
        return at_one + (excess - at_one) * (1 - share) / reach

    def _lower_bound(self, lowest: float) -> float:
        """A lower bound on the convex optimum, given that no eigenvalue of the slack is below `lowest`."""
        problem, f, value = self.problem, self.problem.f, self._evaluation.value
        if not (f.convex and math.isfinite(value + self._pairing)):
            return -math.inf
        lowest = min(lowest, 0.0)
        # Scaled by this share, the gradient is feasible for the dual program.
        share = 1.0 if lowest == 0 else problem.lam / (problem.lam - lowest)
        bounds = [-math.inf]
        if share > 0:
            bounds.append(value - self._excess(share) - share * self._pairing + self._free_minimum(share))
        linear = value - self._evaluation.excess(1.0) - self._pairing + self._free_minimum(1.0)
        if problem.trace_bound is not None and lowest > -math.inf:
            bounds.append(linear + lowest * problem.trace_bound)
        if f.strong_convexity > 0 and lowest > -math.inf and not problem.extra_columns:
            # The slack's negative part N has |N|^2 <= rank * lowest^2, and costs at most <N, X> + |N|^2 / (2
            # alpha).
            bounds.append(
                linear + lowest * self._trace - min(f.shape) * lowest * (lowest / f.strong_convexity) / 2
            )
        best = max(bound for bound in bounds if not math.isnan(bound))
        return max(f.infimum, best - ROUNDING * (abs(value) + abs(self._pairing)))

    def _gap(self, lower_bound: float) -> float:
        """(objective - lower_bound) / max(|objective|, floor)."""
        return self._relative(self.objective - lower_bound)

    def _within(self, gap: float, tol: float) -> bool:
        """Whether this gap would certify the point."""
        return bool(max(abs(gap), self._violation) <= tol)

    def _relative(self, amount: float) -> float:
        scale = max(abs(self.objective), self.problem._floor)
        if not math.isfinite(scale + amount):
            return math.inf
        return amount / scale if scale > 0 else (0.0 if amount == 0 else math.inf)
