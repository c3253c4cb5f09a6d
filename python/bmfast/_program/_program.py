"""A convex program, put together from its four parts, and its factored objective at a point."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._checks import Array
from ._factors import inner
from ._function import Function
from ._manifolds import FLAT, Manifold
from ._pair import Pair
from ._schedule import Schedule, Stage, Standing
from ._sides import Sides
from ._slack import Slack
from ._smoothing import Smoothing

# Of the objective at a reference point: below this, a gap is measured against the floor.
FLOOR_SHARE = 1e-8
# A linear cost's size counts as at most this many times what it would be if every row were like the smallest.
# An optimum of exactly 0 can be certified while the floor is above about 1e-10 of the true size.
_MOST_UNEVEN = 100
# The same for a fit: a row's share of the squared gradient at the origin, estimated from this many products,
# stands for its share of the objective. A row below the second share is rounding error, and a floor below the
# third would ask for more digits than an exact fit has.
_PROBES, _ROUNDED_ROW, _FINEST_SHARE = 4, 1e-26, 1e-18
# Of f's mean curvature. The regulariser's curvature is then about f's own.
_BALANCE_SHARE = 1 / 16


def linear_floor(size: float, row_sizes: Array) -> float:
    """The floor for a cost that is 0 at X = 0, from its typical size and that of each row's part in it.

    Large rows that add nothing at the optimum would otherwise hide an error in all the others.
    """
    least = row_sizes[row_sizes > 0].min(initial=math.inf)
    return FLOOR_SHARE * float(min(size, _MOST_UNEVEN * len(row_sizes) * least))


class Program:
    """Minimise f(X) + lam * trace + the offsets' penalty. The trace is that of X, or its nuclear norm.

    Parameters
    ----------
    schedule : Schedule, optional
        By default, a loss with a kink is smoothed and nothing else changes.
    trace_bound : float, optional
        A promise that some optimum has at most this trace.
    floor : float, optional
        The least denominator of a gap. By default it is a share of the objective at the origin.
    balance : float, optional
        The weight of the regulariser |U'U - V'V|^2, which a `Pair` needs when lam is 0.
    origin : callable, optional
        It makes the factor from which a solve grows, by default that of rank 0.
    """

    def __init__(
        self,
        f: Function,
        sides: Sides,
        lam: float = 0.0,
        *,
        manifold: Manifold = FLAT,
        schedule: Schedule | None = None,
        trace_bound: float | None = None,
        floor: float | None = None,
        balance: float | None = None,
        origin: Callable[[], Array] | None = None,
    ) -> None:
        self.f, self.sides, self.lam, self.manifold = f, sides, lam, manifold
        self.schedule, self.origin = schedule or Smoothing(), origin or sides.origin
        self.promise = trace_bound
        self.given_floor, self.given_balance = floor, balance

    @property
    def trace_bound(self) -> float | None:
        """The least of what the user promises and what the constraints prove."""
        bounds = self.promise, self.manifold.trace, self.schedule.trace_limit
        return min((each for each in bounds if each is not None), default=None)

    @trace_bound.setter
    def trace_bound(self, promise: float | None) -> None:
        self.promise = promise

    def at(self, W: Array) -> Point:
        """The point at a checked factor that nobody will change."""
        return Point(self, W)

    def at_canonical(self, W: Array) -> Point:
        """The point with the same X, or the nearest on the manifold, in the standard form."""
        return Point(self, self.sides.canonical(self.manifold.retract(W)))

    def entering(self, stage: Stage | None) -> Program:
        """The program at another stage of its schedule. It keeps the floor that it has worked out."""
        if stage is None:
            return self
        following = copy.copy(self)
        following.f, following.schedule = stage
        return following

    @cached_property
    def floor(self) -> float:
        if self.given_floor is not None:
            return self.given_floor
        reference = abs(self.at(self.origin()).objective)
        return FLOOR_SHARE ** (self.f.power / 2) * reference if math.isfinite(reference) else 0.0

    @cached_property
    def fine_floor(self) -> float:
        """The floor, or less if it would hide all that some row or column of X adds to the objective.

        This takes passes over the data, so a point asks for it only once its objective is below `floor`.
        """
        if self.given_floor is not None or not self.floor or self.sides.team.size > 1:
            return self.floor
        G, rng = self.at(self.origin()).evaluation.gradient_matrix(), np.random.default_rng(0)
        least = FLOOR_SHARE
        for product, size in (G.times, G.shape[1]), (G.transpose_times, G.shape[0]):
            image = np.abs(product(rng.standard_normal((size, _PROBES))))
            squares = np.sum((image / (image.max() or 1)) ** 2, axis=1)
            least = min(least, (squares[squares > _ROUNDED_ROW] / squares.sum()).min(initial=1))
        return self.floor * max(least, _FINEST_SHARE) / FLOOR_SHARE

    @cached_property
    def balance(self) -> float:
        if self.given_balance is not None or self.lam > 0 or not isinstance(self.sides, Pair):
            return self.given_balance or 0.0
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.sides.size, 1))
        L, R = self.sides.halves(signs.astype(self.f.dtype))
        bend = self.f.at(0 * L, 0 * R).curvature(L, R) / (len(L) * len(R))
        return _BALANCE_SHARE * bend if 0 < bend < math.inf else 0.0


class Point:
    """The factored objective at one factor. Its derivatives are those along the manifold.

    `value` is what solvers lower. `objective` is the convex program's own, if the factor is balanced.
    """

    def __init__(self, program: Program, W: Array) -> None:
        self.program, self.factor, self._placed = program, W, program.manifold.placed(W)
        self.evaluation = program.f.at(*program.sides.factors(self._placed))
        trace, offsets = program.sides.penalties(self._placed)
        # At least the trace, or the nuclear norm, of X, and equal to it for a canonical factor.
        self.trace = program.manifold.trace or trace
        self._penalty = program.lam * self.trace + offsets
        self.value = self.evaluation.value + self._penalty
        if program.balance:
            assert isinstance(program.sides, Pair)
            self._signed_pull, terms = program.sides.signed_pull, program.sides.terms(W)
            self._signed = self._signed_pull(terms)
            self._imbalance = self._signed.T @ terms  # U'U - V'V
            self.value += program.balance * inner(self._imbalance, self._imbalance)

    @property
    def rank(self) -> int:
        return self.program.sides.rank(self.factor)

    @property
    def objective(self) -> float:
        return self.evaluation.exact + self._penalty

    @property
    def magnitude(self) -> float:
        """The size of the terms that add up to `value`, which sets its rounding error."""
        return abs(self.value) + self.evaluation.cancelled

    @cached_property
    def standing(self) -> Standing:
        floor = self.program.floor
        floor = self.program.fine_floor if abs(self.objective) < floor else floor
        return Standing(self.evaluation, self.value, self.trace, max(abs(self.objective), floor), floor)

    @cached_property
    def violation(self) -> float:
        """What must be within tol besides the gap."""
        program = self.program
        return max(program.manifold.infeasibility(self.factor), program.schedule.violation(self.standing))

    @cached_property
    def remoteness(self) -> float:
        """Nearly dependent constraints can all hold within tol, far from any X that meets them."""
        return self.program.schedule.remoteness(self.standing)

    @cached_property
    def _free_gradient(self) -> Array:
        program, sides = self.program, self.program.sides
        total = sides.add_pull(sides.gather(*self.evaluation.gradients()), self._placed, program.lam)
        if program.balance:
            sides.terms(total)[:] += 4 * program.balance * self._signed @ self._imbalance
        return total

    @cached_property
    def gradient(self) -> Array:
        return self.program.manifold.project(self.factor, self._free_gradient)

    @cached_property
    def multipliers(self) -> Array | float:
        """Those of the manifold."""
        manifold = self.program.manifold
        return manifold.multipliers(self.factor, self._free_gradient) if manifold.trace else 0.0

    def hessian_vector(self, D: Array) -> Array:
        manifold = self.program.manifold
        if not manifold.trace:
            return self._free_hessian(D)

        def bent(E: Array) -> Array:
            return self._free_hessian(E) - 2 * manifold.times(self.multipliers, E)

        return manifold.hessian_vector(self.factor, D, bent, self.gradient)

    def hessian_form(self, D: Array) -> float:
        if self.program.manifold.trace:
            return inner(D, self.hessian_vector(D))
        rest = inner(D, self._add_regularisers(np.zeros_like(D), D))
        return self.evaluation.hessian_form(*self.program.sides.factors(D, direction=True)) + rest

    def _free_hessian(self, D: Array) -> Array:
        sides = self.program.sides
        products = self.evaluation.hessian_vector(*sides.factors(D, direction=True))
        return self._add_regularisers(sides.gather(*products), D)

    def _add_regularisers(self, total: Array, D: Array) -> Array:
        program, sides = self.program, self.program.sides
        if program.balance:
            change = self._signed.T @ sides.terms(D)
            bend = self._signed_pull(sides.terms(D)) @ self._imbalance + self._signed @ (change + change.T)
            sides.terms(total)[:] += 4 * program.balance * bend
        return sides.add_pull(total, D, program.lam, direction=True)

    def curvature(self, columns: Array) -> float:
        """The second derivative of the value in t, as sqrt(t) * columns join the factor."""
        rows, cols = self.program.f.shape
        L, R = (columns, columns) if len(columns) == rows else (columns[:rows], columns[-cols:])
        return self.program.manifold.curvature(self.evaluation, L, R)

    def diagonals(self) -> tuple[Array, Array | float]:
        """Roughly the Hessian's diagonal, in two parts: that of f's curvature, and the rest."""
        sides = self.program.sides
        return sides.gather(*self.evaluation.diagonal()), sides.stiffness(self.evaluation, self.program.lam)

    def slack(self) -> Slack:
        return self.program.sides.slack(self.evaluation, self.factor, self.program.lam - self.multipliers)
