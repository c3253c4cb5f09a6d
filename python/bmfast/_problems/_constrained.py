"""Either program with linear constraints, by the method of multipliers or by a quadratic penalty."""

from __future__ import annotations

import copy
import dataclasses
import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._checks import Array, positive
from ..operators import Operator
from ._function import Function
from ._lagrangian import Lagrangian, Multiplied
from ._problem import FLOOR_SHARE, Point, Problem
from ._slack import Slack

_FIRST_ACCURACY = 3e-2
# Penalties grow after a round in which the violation fell too little and exceeds a share of the dual error.
_ENOUGH_PROGRESS = 0.5
_BALANCE = 0.1
_GROWTH = 2
_INEXACTNESS = 0.1
_HOPELESS_GROWTH = 1e12
_NEGLIGIBLE_RHS = 1e-10  # of the largest in force: a right-hand side below this counts as 0
_PLAINLY_INFEASIBLE = 1e-3  # bad scaling alone can leave a smaller infeasibility under the largest penalty


class ConstrainedProblem(Problem):
    """A PSD or nuclear-norm problem, subject to operator(X) = rhs.

    `solve` enforces the constraints with an augmented Lagrangian. Its result is certified when the gap, the
    infeasibility and 2 |y' (operator(X) - rhs)| / |objective| are all within `tol`, for the multipliers y.
    `fit.problem.at(fit.factor)` has those `multipliers` and that `infeasibility`.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    operator : bmfast.operators.Operator
    rhs : array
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
        if not isinstance(problem, Problem) or isinstance(problem, ConstrainedProblem):
            raise TypeError(
                f"problem must be a PSDProblem or a NuclearProblem, not {type(problem).__name__}."
            )
        if not isinstance(operator, Operator):
            raise TypeError(f"operator must be a bmfast.operators.Operator, not {type(operator).__name__}.")
        if operator.shape != problem.shape:
            raise ValueError(f"The operator takes {operator.shape}, but the problem is {problem.shape}.")
        super().__init__(problem.f, problem.lam, problem.trace_bound)
        self._free, self.size = problem, problem.size
        rhs = operator._measurements(rhs, "rhs", finite=True).copy()
        ceiling = np.where(inequality_mask(inequalities, len(rhs)), 0, np.inf)
        natural = self._measure(operator, rhs, ceiling)
        self._first_penalty = natural if penalty is None else positive(penalty, "penalty")
        penalties = np.full(len(rhs), self._first_penalty)
        self._use(Lagrangian(problem.f, operator, rhs, ceiling, 0 * rhs, penalties, penalty is not None))
        # The accuracy of the next round, or None to leave it to the loop; and the last round's violation.
        self._wanted: float | None = _FIRST_ACCURACY if penalty is None else None
        self._last_violation = math.inf

    def _measure(self, operator: Operator, rhs: Array, ceiling: Array) -> float:
        """Find the data's units and a first penalty, from how f and the constraints respond to a random X."""
        free = self._free
        probe = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, 1))
        probe /= math.sqrt(free._at(probe)._trace)
        L, R = probe[: self.shape[0]], probe[-self.shape[1] :]
        origin = free._at(free._origin())
        slope = self.lam + float(np.linalg.norm(origin._evaluation.gradient_matrix()._matmat(R)))
        bend = origin._curvature(probe)
        if not math.isfinite(slope + bend):
            slope, bend = 1.0, 0.0
        self._gain = float(np.linalg.norm(operator.apply(L, R))) or 1.0
        needed = float(np.linalg.norm(rhs[rhs < ceiling]))  # what X = 0 leaves unmet
        if not needed and rhs.any():
            needed = float(np.median(rhs[rhs > 0])) * math.sqrt(len(rhs))
        self._trace_scale = needed / self._gain or (slope / bend if slope > 0 < bend else 1.0)
        self._slope = slope + max(bend, 0) * self._trace_scale
        return (self._slope or 1 / self._trace_scale) / (self._trace_scale * self._gain**2)

    def _use(self, lagrangian: Lagrangian) -> None:
        self._lagrangian = lagrangian
        self._relaxed = self._free._with(lagrangian)
        self.f = copy.copy(lagrangian)  # what the loop knows of the augmented function
        self.f.infimum -= float(lagrangian.y @ (lagrangian.y / lagrangian.penalties)) / 2
        self.f.quadratic = lagrangian.f.quadratic and bool(lagrangian.ceiling.all())

    def _with(self, f: Function) -> Any:
        """Without the constraints, which a search for a start inside the domain need not meet."""
        return self._free._with(f)

    def _changed(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed._use(dataclasses.replace(self._lagrangian, **changes))
        return changed

    def _smoothed(self) -> Self:
        return self._changed(f=self._lagrangian.f._smoothed())

    def _at(self, W: Array) -> ConstrainedPoint:
        return ConstrainedPoint(self, W)

    def _as_factor(self, factor: Any) -> Array:
        return self._free._as_factor(factor)

    def _canonical(self, W: Array) -> Array:
        return self._free._canonical(W)

    def _low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        return self._free._low_rank(W)

    @property
    def _grows_singly(self) -> bool:
        return self._lagrangian.penalised and self._free._grows_singly

    @cached_property
    def _floor(self) -> float:
        if self._lagrangian.penalised:
            return self._relaxed._floor
        return self._free._floor or FLOOR_SHARE * self._slope * self._trace_scale

    def _accuracy(self, proposed: float) -> float:
        return super()._accuracy(self._wanted or proposed)

    def _advance(self, point: Point, gap: float, tol: float) -> Self:
        assert isinstance(point, ConstrainedPoint)
        following, scale = self._stepped(point, gap, tol), max(abs(point.objective), self._floor)
        sharper = point._evaluation.own.sharpened(max(gap, point._violation) * scale, tol * scale)
        return following if sharper is None else following._changed(f=sharper)

    def _stepped(self, point: ConstrainedPoint, gap: float, tol: float) -> Self:
        """The next round's multipliers, penalties and accuracy."""
        old, violation = self._lagrangian, point._violation
        if old.penalised or (violation <= tol and self._wanted is None):
            return self
        following = copy.copy(self)
        if violation <= tol / 2:
            following._wanted = None
            return following
        step = point.multipliers - old.y
        # A round need not be solved more exactly than the next step of the multipliers will disturb it.
        disturbance = math.sqrt(
            float(step @ (step / old.penalties)) / max(abs(point.value), self._floor, 1e-300)
        )
        following._wanted = min(_FIRST_ACCURACY, _INEXACTNESS * disturbance) or None
        following._last_violation = violation
        penalties = old.penalties
        if violation > max(_ENOUGH_PROGRESS * self._last_violation, _BALANCE * gap) and not self._exhausted:
            penalties = penalties * np.where(point.worst_constraints(), _GROWTH, 1)
        return following._changed(y=point.multipliers, penalties=penalties)

    @property
    def _exhausted(self) -> bool:
        return bool(self._lagrangian.penalties.max(initial=0) > _HOPELESS_GROWTH * self._first_penalty)

    def _diverges(self, point: Point) -> str | None:
        assert isinstance(point, ConstrainedPoint)
        grown = point._trace / max(self._trace_scale, self.trace_bound or 0)
        if grown > _HOPELESS_GROWTH and self.f.infimum == -math.inf:
            return "X grows without limit, so the problem appears to be unbounded."
        if self._exhausted and point.infeasibility > _PLAINLY_INFEASIBLE:
            return (
                f"the constraints stay off by {point.infeasibility:.2g} under any penalty, so they appear "
                "to be infeasible, at least at this rank."
            )
        return None


def inequality_mask(inequalities: Any, count: int) -> Array:
    mask = np.asarray(inequalities)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise ValueError(
            f"inequalities must be True, False, or one of those for each of the {count} constraints."
        )
    return np.broadcast_to(mask, count)


class ConstrainedPoint(Point):
    """A point whose `value` is the augmented Lagrangian's."""

    problem: ConstrainedProblem
    _evaluation: Multiplied

    def __init__(self, problem: ConstrainedProblem, W: Array) -> None:
        self.problem, self.factor, self._relaxed = problem, W, problem._relaxed._at(W)
        assert isinstance(self._relaxed._evaluation, Multiplied)
        self._evaluation, self._trace = self._relaxed._evaluation, self._relaxed._trace
        self.multipliers, self.value = self._evaluation.multipliers, self._relaxed.value
        lagrangian = problem._lagrangian
        if not lagrangian.penalised:
            step = self.multipliers - lagrangian.y
            self.value -= float(step @ (step / lagrangian.penalties)) / 2

    @property
    def objective(self) -> float:
        if self.problem._lagrangian.penalised:
            return self._relaxed.objective
        return self._evaluation.own.value + self._evaluation.shortfall + self.problem.lam * self._trace

    @cached_property
    def _overshoot(self) -> Array:
        return np.maximum(self._evaluation.residual, -self.problem._lagrangian.ceiling)

    @cached_property
    def infeasibility(self) -> float:
        """The norm of the violations, over that of the right-hand sides of the constraints in force."""
        in_force = (self._evaluation.weights > 0) | (self._overshoot > 0)
        reference = np.linalg.norm(self.problem._lagrangian.rhs[in_force]) or self.problem._gain * self._trace
        return float(np.linalg.norm(self._overshoot) / reference) if reference else 0.0

    @cached_property
    def _worst_share(self) -> float:
        """The largest violation beside its own constraint's size, which a norm over all of them can hide.

        That size is its right-hand side (for 0, the least of the others), or its terms if they are larger.
        """
        lagrangian, evaluation = self.problem._lagrangian, self._evaluation
        sizes = np.abs(lagrangian.rhs) * ((evaluation.weights > 0) | (self._overshoot > 0))
        stated = sizes[sizes > _NEGLIGIBLE_RHS * sizes.max(initial=0)]
        if not stated.size:
            return 0.0
        lengths = (np.linalg.norm(side, axis=1, keepdims=True) for side in (evaluation.U, evaluation.V))
        terms = np.abs(lagrangian.operator.apply(*lengths))
        return float((np.abs(self._overshoot) / np.maximum(np.maximum(sizes, stated.min()), terms)).max())

    @cached_property
    def _violation(self) -> float:  # type: ignore[override]
        if self.problem._lagrangian.penalised:
            return 0.0
        # An infeasible point can beat the optimum by about the price of its violations, unless f is constant.
        price = self._relative(2 * abs(self._evaluation.price)) if self.problem._floor else 0.0
        overall = max(self.infeasibility, price)
        # The price means little until a small constraint is roughly met, as its multiplier is still near 0.
        return overall if overall > _FIRST_ACCURACY else max(overall, self._worst_share**2)

    def worst_constraints(self) -> Array:
        """Those that count most in the violation."""
        shares = np.abs(self._evaluation.residual * self.multipliers)
        priced = self._violation > max(self.infeasibility, self._worst_share**2)
        if priced and shares.max() > 0.5 * shares.sum():
            return shares == shares.max()
        return np.ones(len(shares), bool)

    def _gradient(self) -> Array:
        return self._relaxed.gradient

    def _hessian_vector(self, D: Array) -> Array:
        return self._relaxed._hessian_vector(D)

    def _curvature(self, columns: Array) -> float:
        return self._relaxed._curvature(columns)

    def _diagonals(self) -> tuple[Array, Array | float]:
        return self._relaxed._diagonals()

    def _slack(self) -> Slack:
        return self._relaxed._slack()

    def _lower_bound(self, lowest: float) -> float:
        return self._relaxed._lower_bound(lowest)
