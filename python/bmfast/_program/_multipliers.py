"""Linear constraints on either program, by the method of multipliers or by a quadratic penalty."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import Array
from ..operators import Operator
from ._constraints import SparseConstraints
from ._function import Function
from ._lagrangian import Lagrangian, Multiplied
from ._program import Program
from ._scales import Scales
from ._schedule import Schedule, Stage, Standing
from ._sides import Tied

_FIRST_ACCURACY = 3e-2
# Penalties grow after a round in which the violation fell too little and exceeds a share of the dual error.
# These four were tuned on SDPLIB.
_ENOUGH_PROGRESS = 0.5
_BALANCE = 0.1
_GROWTH = 2
_INEXACTNESS = 0.1
# A violation that is this many times what the norm of all shows belongs to a constraint far smaller than the
# rest, whose penalty began far too low. Those within the second factor of the worst grow by the third.
_STANDS_OUT, _NEARLY_WORST, _CATCHING_UP = 100, 10, 4
HOPELESS_GROWTH = 1e12  # of a penalty or of X: beyond it, float64 has too few digits left
# Typical traces. A looser trace bound needs a more accurate slack than a dual point with no bound at all.
_LOOSEST_BOUND = 1e5


def constrained(
    free: Program, operator: Operator, rhs: Array, inequalities: Any = False, *, penalty: float | None = None
) -> Program:
    """The program subject to operator(X) = rhs, or <= rhs. A penalty does not enforce the constraints."""
    mask, symmetric, enforces = (
        inequality_mask(inequalities, len(rhs)),
        isinstance(free.sides, Tied),
        not penalty,
    )
    ceiling, matrices = (
        np.where(mask, 0, np.inf),
        SparseConstraints.of_operator(operator) if symmetric else None,
    )
    scales = Scales.of(free, operator, matrices, rhs, ceiling)
    penalties = np.full(len(rhs), penalty) if penalty else scales.penalties
    limit = matrices.trace_limit(rhs, mask) if matrices and enforces else None
    schedule = Multipliers(
        free.schedule,
        scales,
        enforces,
        trace_limit=limit,
        loosest_bound=_LOOSEST_BOUND * scales.trace if symmetric and enforces else math.inf,
        wanted=_FIRST_ACCURACY if enforces else None,
    )
    return Program(
        Lagrangian(free.f, operator, matrices, rhs, ceiling, 0 * rhs, penalties, not enforces),
        free.sides,
        free.lam,
        manifold=free.manifold,
        schedule=schedule,
        trace_bound=free.trace_bound,
        floor=scales.floor if enforces else None,
        balance=free.balance,
        origin=free.origin,
    )


def inequality_mask(inequalities: Any, count: int) -> Array:
    mask = np.asarray(inequalities)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise ValueError(
            f"inequalities must be True, False, or one of those for each of the {count} constraints."
        )
    return np.broadcast_to(mask, count)


def enforced(program: Program) -> tuple[Lagrangian, Multipliers] | None:
    """The f and the schedule of a program whose constraints are enforced by multipliers."""
    f, schedule = program.f, program.schedule
    if isinstance(f, Lagrangian) and isinstance(schedule, Multipliers) and schedule.enforces:
        return f, schedule
    return None


@dataclass(frozen=True)
class Multipliers(Schedule):
    """Moves a `Lagrangian`'s multipliers and penalties. `inner` is the schedule of the f inside it."""

    inner: Schedule
    scales: Scales
    enforces: bool = True
    trace_limit: float | None = None
    loosest_bound: float = math.inf
    wanted: float | None = None  # the accuracy of the next round, or None to leave it to the loop
    last_violation: float = math.inf

    @property
    def resolution(self) -> float:  # type: ignore[override]
        return self.inner.resolution

    def start(self, f: Function) -> Stage | None:
        assert isinstance(f, Lagrangian)
        return _around(f, self, self.inner.start(f.f))

    def accuracy(self, proposed: float) -> float:
        return self.inner.accuracy(self.wanted or proposed)

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        evaluation, violation = _multiplied(at), self.violation(at)
        stepped = self._stepped(at, violation, gap, tol)
        f, schedule = stepped or (evaluation.function, self)
        sharper = self.inner.advance(replace(at, evaluation=evaluation.own), max(gap, violation), tol)
        return _around(f, schedule, sharper) or (stepped and Stage(*stepped))

    def _stepped(
        self, at: Standing, violation: float, gap: float, tol: float
    ) -> tuple[Lagrangian, Multipliers] | None:
        """The next round's multipliers, penalties and accuracy."""
        evaluation = _multiplied(at)
        f, penalties = evaluation.function, evaluation.function.penalties
        if not self.enforces or (violation <= tol and self.wanted is None):
            return None
        if violation <= tol / 2:
            return f, replace(self, wanted=None)
        # A round need not be solved more exactly than the next step of the multipliers will disturb it.
        disturbance = math.sqrt(evaluation.step_cost / max(abs(at.value), at.floor, np.finfo(float).tiny))
        wanted = min(_FIRST_ACCURACY, _INEXACTNESS * disturbance) or None
        if violation > _ENOUGH_PROGRESS * self.last_violation:
            if wanted and self.wanted and violation <= _BALANCE * gap:  # the dual error is what holds it up
                wanted = min(wanted, self.wanted / _GROWTH)
            grown = penalties * self._growth(at, violation, gap)
            penalties = np.minimum(grown, HOPELESS_GROWTH * self.scales.penalties)
        following = replace(self, wanted=wanted, last_violation=violation)
        return replace(f, y=evaluation.multipliers, penalties=penalties), following

    def infeasibility(self, at: Standing) -> float:
        """The larger of two shares: all the violations together, and the worst beside its own constraint."""
        overall = self.scales.overall_infeasibility(_multiplied(at), at.trace)
        return max(overall, float(self._own_shares(at).max(initial=0)))

    def violation(self, at: Standing) -> float:
        if not self.enforces:
            return 0.0
        # An infeasible point can beat the optimum by about the price of its violations, unless f is constant.
        price = at.relative(2 * abs(_multiplied(at).price)) if at.floor else 0.0
        return max(self.infeasibility(at), price)

    def remoteness(self, at: Standing) -> float:
        evaluation = _multiplied(at)
        f = evaluation.function
        if not (self.enforces and f.matrices and at.trace):
            return 0.0
        return f.matrices.distance_floor(evaluation.residual, f.rhs, f.ceiling == 0) / at.trace

    def _own_shares(self, at: Standing) -> Array:
        evaluation = _multiplied(at)
        return np.abs(evaluation.overshoot) / self.scales.own_sizes(evaluation, at.trace)

    def _growth(self, at: Standing, violation: float, gap: float) -> Array | float:
        """The factor for each penalty. It goes to the constraints that count most in the violation."""
        evaluation = _multiplied(at)
        overall, shares = self.scales.overall_infeasibility(evaluation, at.trace), self._own_shares(at)
        if shares.max() > _STANDS_OUT * overall and shares.max() >= violation:
            return np.where(shares >= shares.max() / _NEARLY_WORST, _CATCHING_UP, 1)
        if violation <= _BALANCE * gap:
            return 1
        blame = (
            shares**2 if shares.max() >= violation else np.abs(evaluation.residual * evaluation.multipliers)
        )
        if violation > overall and blame.max() > blame.sum() / 2:
            return np.where(blame >= blame.max() / 2, _GROWTH, 1)
        return _GROWTH


def _around(f: Lagrangian, schedule: Multipliers, inner: Stage | None) -> Stage | None:
    return inner and Stage(replace(f, f=inner.f), replace(schedule, inner=inner.schedule))


def _multiplied(at: Standing) -> Multiplied:
    assert isinstance(at.evaluation, Multiplied)
    return at.evaluation
