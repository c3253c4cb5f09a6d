"""f with the terms that stand for linear constraints B(X) = b or B(X) <= b."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import Adjoint, as_adjoint
from ._function import Evaluation, Function


@dataclass(eq=False)
class Lagrangian(Function):
    """With r = B(X) - b, the multipliers' estimate is y - penalties * r, and at most 0 for an inequality.

    The derivatives are those of the augmented Lagrangian. The value is f(X) - estimate' r, which has the same
    gradient and is at most f on the constraints, so its bounds are bounds on the constrained optimum.
    With `penalised` it is the value of the quadratic penalty instead, for y = 0.
    """

    f: Function
    operator: Operator
    rhs: Array
    ceiling: Array  # of the multipliers: 0 for an inequality, else infinity
    y: Array
    penalties: Array
    penalised: bool

    def __post_init__(self) -> None:
        f = self.f
        self.shape, self.convex, self.infimum = f.shape, f.convex, f.infimum
        self.strong_convexity, self.power = f.strong_convexity, f.power
        self.resolution, self.useful_accuracy = f.resolution, f.useful_accuracy

    def _outside_domain(self) -> Function | None:
        return self.f._outside_domain()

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
        self.value = self.own.value + (self.price / 2 if function.penalised else self.price)

    @cached_property
    def weights(self) -> Array:
        """The penalties of the constraints that are in force."""
        return self.function.penalties * (self.multipliers < self.function.ceiling)

    @cached_property
    def _adjoint(self) -> Adjoint:
        return as_adjoint(self.function.operator.apply_adjoint(-self.multipliers))

    def gradient_matrix(self) -> Adjoint:
        return _Sum(self.own.gradient_matrix(), self._adjoint)

    def gradients(self) -> tuple[Array, Array]:
        left, right = self.own.gradients()
        return left + self._adjoint._matmat(self.V), right + self._adjoint._rmatmat(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        operator, G = self.function.operator, self._adjoint
        change = operator.apply(A, self.V) + operator.apply(self.U, B)
        HK = as_adjoint(operator.apply_adjoint(self.weights * change))
        left, right = self.own.hessian_vector(A, B)
        return left + G._matmat(B) + HK._matmat(self.V), right + G._rmatmat(A) + HK._rmatmat(self.U)

    def curvature(self, L: Array, R: Array) -> float:
        return self.own.curvature(L, R) + float(self.weights @ self.function.operator.apply(L, R) ** 2)

    @property
    def shortfall(self) -> float:
        return self.own.shortfall

    def excess(self, share: float) -> float:
        rest = 1 - share
        return self.own.excess(share) + self.price * (rest * rest / 2 if self.function.penalised else rest)


class _Sum(Adjoint):
    def __init__(self, first: Adjoint, second: Adjoint) -> None:
        super().__init__(first.shape)
        self.first, self.second = first, second

    def _matmat(self, X: Array) -> Array:
        return self.first._matmat(X) + self.second._matmat(X)

    def _rmatmat(self, X: Array) -> Array:
        return self.first._rmatmat(X) + self.second._rmatmat(X)
