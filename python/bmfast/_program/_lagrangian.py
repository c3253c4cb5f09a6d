"""f with the terms that stand for linear constraints B(X) = b or B(X) <= b."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import Adjoint, as_adjoint
from ._function import Evaluation, Function


class Diagonals(Protocol):
    """Estimates of `Evaluation.diagonal` and `slack_diagonal`, from the constraints' own matrices."""

    def of_penalties(self, U: Array, weights: Array) -> Array: ...

    def of_slack(self, multipliers: Array) -> Array: ...


@dataclass(eq=False)
class Lagrangian(Function):
    """The augmented Lagrangian. With r = B(X) - b, it estimates the multipliers as y - penalties * r.

    f(X) - estimate' r has the same gradient and is at most f on the constraints, so the planes that support
    it give bounds on the constrained optimum. With `penalised`, y is 0 and the quadratic penalty is part of
    the true f instead.
    """

    f: Function
    operator: Operator
    rhs: Array
    ceiling: Array  # of the multipliers: 0 for an inequality, else infinity
    y: Array
    penalties: Array
    penalised: bool
    diagonals: Diagonals | None = None

    def __post_init__(self) -> None:
        f = self.f
        self.shape, self.convex, self.infimum = f.shape, f.convex, f.infimum
        self.strong_convexity, self.power = f.strong_convexity, f.power
        self.quadratic = f.quadratic and bool(self.ceiling.all())

    @property
    def least_value(self) -> float:
        return self.infimum - float(self.y @ (self.y / self.penalties)) / 2

    def domain_distance(self) -> Function | None:
        """A start inside the domain need not meet the constraints."""
        return self.f.domain_distance()

    def at(self, U: Array, V: Array) -> Multiplied:
        return Multiplied(self, U, V)


class Multiplied(Evaluation):
    function: Lagrangian

    def __init__(self, function: Lagrangian, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.own = function.f.at(U, V)
        self.residual = function.operator.apply(U, V) - function.rhs
        self.multipliers = np.minimum(function.y - function.penalties * self.residual, function.ceiling)
        self.price = -float(self.multipliers @ self.residual)
        step = self.multipliers - function.y
        self.step_cost = float(step @ (step / function.penalties))
        self.value = self.own.value + self.price - self.step_cost / 2

    @property
    def exact(self) -> float:
        return self.own.exact + self.price / 2 if self.function.penalised else self.own.exact

    @cached_property
    def weights(self) -> Array:
        """The penalties of the constraints that are in force."""
        return self.function.penalties * (self.multipliers < self.function.ceiling)

    @cached_property
    def overshoot(self) -> Array:
        """Each constraint's violation."""
        return np.maximum(self.residual, -self.function.ceiling)

    @cached_property
    def _adjoint(self) -> Adjoint:
        return as_adjoint(self.function.operator.apply_adjoint(-self.multipliers))

    def gradient_matrix(self) -> Adjoint:
        return _Sum(self.own.gradient_matrix(), self._adjoint)

    def gradients(self) -> tuple[Array, Array]:
        left, right = self.own.gradients()
        return left + self._adjoint.times(self.V), right + self._adjoint.transpose_times(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        operator, G = self.function.operator, self._adjoint
        change = operator.apply(A, self.V) + operator.apply(self.U, B)
        HK = as_adjoint(operator.apply_adjoint(self.weights * change))
        left, right = self.own.hessian_vector(A, B)
        return left + G.times(B) + HK.times(self.V), right + G.transpose_times(A) + HK.transpose_times(self.U)

    def curvature(self, L: Array, R: Array) -> float:
        return self.own.curvature(L, R) + float(self.weights @ self.function.operator.apply(L, R) ** 2)

    def diagonal(self) -> tuple[Array, Array]:
        if (diagonals := self.function.diagonals) is None:
            return super().diagonal()
        return (diagonals.of_penalties(self.U, self.weights),) * 2

    def slack_diagonal(self, lam: float) -> Array | float:
        diagonals = self.function.diagonals
        return lam if diagonals is None else diagonals.of_slack(self.multipliers)

    def support(self, share: float) -> float:
        return self.own.support(share) + self.price * share * (1 - share / 2 * self.function.penalised)


class _Sum(Adjoint):
    def __init__(self, first: Adjoint, second: Adjoint) -> None:
        super().__init__(first.shape)
        self.first, self.second = first, second

    def times(self, X: Array) -> Array:
        return self.first.times(X) + self.second.times(X)

    def transpose_times(self, X: Array) -> Array:
        return self.first.transpose_times(X) + self.second.transpose_times(X)
