"""Linear constraints on either program, by the method of multipliers or by a quadratic penalty."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import Array
from ..operators import Operator
from ._function import Function
from ._lagrangian import Diagonals, Lagrangian, Multiplied
from ._program import FLOOR_SHARE, Program
from ._schedule import Schedule, Stage, Standing

_FIRST_ACCURACY = 3e-2
# Penalties grow after a round in which the violation fell too little and exceeds a share of the dual error.
# These four were tuned on SDPLIB.
_ENOUGH_PROGRESS = 0.5
_BALANCE = 0.1
_GROWTH = 2
_INEXACTNESS = 0.1
HOPELESS_GROWTH = 1e12  # of a penalty or of X: beyond it, float64 has too few digits left
_NEGLIGIBLE_RHS = 1e-10  # of the largest in force: a right-hand side below this counts as 0


def constrained(
    free: Program,
    operator: Operator,
    rhs: Array,
    inequalities: Any = False,
    *,
    penalty: float | None = None,
    diagonals: Diagonals | None = None,
) -> Program:
    """The program subject to operator(X) = rhs, or <= rhs. With a penalty, that is not enforced."""
    ceiling = np.where(inequality_mask(inequalities, len(rhs)), 0, np.inf)
    gain, trace_scale, slope = _units(free, operator, rhs, ceiling)
    first = penalty or (slope or 1 / trace_scale) / (trace_scale * gain**2)
    enforces = penalty is None
    f = Lagrangian(free.f, operator, rhs, ceiling, 0 * rhs, np.full(len(rhs), first), not enforces, diagonals)
    schedule = Multipliers(
        free.schedule, enforces, gain, trace_scale, first, _FIRST_ACCURACY if enforces else None
    )
    return Program(
        f,
        free.sides,
        free.lam,
        manifold=free.manifold,
        schedule=schedule,
        trace_bound=free.trace_bound,
        floor=(free.floor or FLOOR_SHARE * slope * trace_scale) if enforces else None,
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


def _units(free: Program, operator: Operator, rhs: Array, ceiling: Array) -> tuple[float, float, float]:
    """From a random X of unit trace: the constraints' response, a typical trace, and f's slope there."""
    probe = np.random.default_rng(0).choice([-1.0, 1.0], (free.sides.size, 1))
    origin = free.at(free.origin())
    probe /= math.sqrt(free.sides.penalties(free.sides.with_terms(origin.factor, probe))[0])
    L, R = probe[: free.f.shape[0]], probe[-free.f.shape[1] :]
    slope = free.lam + float(np.linalg.norm(origin.evaluation.gradient_matrix().times(R)))
    bend = origin.curvature(probe)
    if not math.isfinite(slope + bend):
        slope, bend = 1.0, 0.0
    gain = float(np.linalg.norm(operator.apply(L, R))) or 1.0
    needed = float(np.linalg.norm(rhs[rhs < ceiling]))  # what X = 0 leaves unmet
    if not needed and rhs.any():
        needed = float(np.median(rhs[rhs > 0])) * math.sqrt(len(rhs))
    trace_scale = needed / gain or (slope / bend if slope > 0 < bend else 1.0)
    return gain, trace_scale, slope + max(bend, 0) * trace_scale


@dataclass(frozen=True)
class Multipliers(Schedule):
    """Moves a `Lagrangian`'s multipliers and penalties. `inner` is the schedule of the f inside it."""

    inner: Schedule
    enforces: bool = True
    gain: float = 1.0
    trace_scale: float = 1.0
    first_penalty: float = 1.0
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
        if violation > max(_ENOUGH_PROGRESS * self.last_violation, _BALANCE * gap) and not self.exhausted(f):
            penalties = penalties * np.where(self._worst_constraints(at, violation), _GROWTH, 1)
        following = replace(self, wanted=wanted, last_violation=violation)
        return replace(f, y=evaluation.multipliers, penalties=penalties), following

    def exhausted(self, f: Lagrangian) -> bool:
        return bool(f.penalties.max(initial=0) > HOPELESS_GROWTH * self.first_penalty)

    def infeasibility(self, at: Standing) -> float:
        """The norm of the violations, over that of the right-hand sides of the constraints in force."""
        evaluation = _multiplied(at)
        in_force = (evaluation.weights > 0) | (evaluation.overshoot > 0)
        reference = np.linalg.norm(evaluation.function.rhs[in_force]) or self.gain * at.trace
        return float(np.linalg.norm(evaluation.overshoot) / reference) if reference else 0.0

    def violation(self, at: Standing) -> float:
        if not self.enforces:
            return 0.0
        # An infeasible point can beat the optimum by about the price of its violations, unless f is constant.
        price = at.relative(2 * abs(_multiplied(at).price)) if at.floor else 0.0
        overall = max(self.infeasibility(at), price)
        # The price means little until a small constraint is roughly met, as its multiplier is still near 0.
        return overall if overall > _FIRST_ACCURACY else max(overall, _worst_share(_multiplied(at)) ** 2)

    def _worst_constraints(self, at: Standing, violation: float) -> Array:
        """Those that count most in the violation."""
        evaluation = _multiplied(at)
        shares = np.abs(evaluation.residual * evaluation.multipliers)
        one_dominates = shares.max() > shares.sum() / 2
        if one_dominates and violation > max(self.infeasibility(at), _worst_share(evaluation) ** 2):
            return shares == shares.max()
        return np.ones(len(shares), bool)


def _around(f: Lagrangian, schedule: Multipliers, inner: Stage | None) -> Stage | None:
    """The stage with another f inside the Lagrangian, if there is one."""
    return inner and Stage(replace(f, f=inner.f), replace(schedule, inner=inner.schedule))


def _multiplied(at: Standing) -> Multiplied:
    assert isinstance(at.evaluation, Multiplied)
    return at.evaluation


def _worst_share(evaluation: Multiplied) -> float:
    """The largest violation beside its own constraint's size, which a norm over all of them can hide.

    That size is its right-hand side (for 0, the least of the others), or its terms if they are larger.
    """
    f = evaluation.function
    sizes = np.abs(f.rhs) * ((evaluation.weights > 0) | (evaluation.overshoot > 0))
    stated = sizes[sizes > _NEGLIGIBLE_RHS * sizes.max(initial=0)]
    if not stated.size:
        return 0.0
    lengths = (np.linalg.norm(side, axis=1, keepdims=True) for side in (evaluation.U, evaluation.V))
    terms = np.abs(f.operator.apply(*lengths))
    return float((np.abs(evaluation.overshoot) / np.maximum(np.maximum(sizes, stated.min()), terms)).max())
