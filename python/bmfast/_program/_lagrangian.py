"""f with the terms that stand for linear constraints B(X) = b or B(X) <= b."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import Adjoint, Symmetric, as_adjoint
from ..operators._cells import Cells
from ._constraints import SparseConstraints
from ._function import Evaluation, Function
from ._linear import LinearObjective
from ._slack import SymmetricPart
from ._sparse_cholesky import Pattern

_SPARSE_SHARE = 1 / 16  # of the cells: with more, LAPACK's dense factorisation is faster


@dataclass(eq=False)
class Lagrangian(Function):
    """The augmented Lagrangian. With r = B(X) - b, it estimates the multipliers as y - penalties * r.

    f(X) - estimate' r has the same gradient and is at most f on the constraints, so the planes that support
    it give bounds on the constrained optimum. With `penalised`, y is 0 and the quadratic penalty is part of
    the true f instead.
    """

    f: Function
    operator: Operator
    matrices: SparseConstraints | None  # the operator's, if they are known and X is symmetric
    rhs: Array
    ceiling: Array  # of the multipliers: 0 for an inequality, else infinity
    y: Array
    penalties: Array
    penalised: bool

    def __post_init__(self) -> None:
        f = self.f
        self.shape, self.convex, self.infimum = f.shape, f.convex, f.infimum
        self.strong_convexity, self.power = f.strong_convexity, f.power
        self.quadratic = f.quadratic and bool(self.ceiling.all())
        self.cost = f.matrix.matrix if isinstance(f, LinearObjective) else None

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
    def cancelled(self) -> float:
        return self.own.cancelled + float(np.abs(self.multipliers) @ np.abs(self.function.rhs))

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

    def symmetric_gradient(self) -> Symmetric:
        return _Slack(self) if self.function.matrices else super().symmetric_gradient()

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
        operator, matrices = self.function.operator, self.function.matrices
        if matrices is None and isinstance(operator, Cells):
            weights, (left, right) = operator.apply_adjoint(self.weights), self.own.diagonal()
            return left + weights.times(self.V**2), right + weights.transpose_times(self.U**2)
        if matrices is None:
            return super().diagonal()
        stiffness = matrices.stiffness(self.U, self.weights)
        return (stiffness if self.function.cost is not None else stiffness + self.own.diagonal()[0],) * 2

    def slack_diagonal(self, lam: float) -> Array | float:
        f = self.function
        if f.matrices is None or f.cost is None:
            return abs(lam)
        return np.abs(f.cost.diagonal() + lam - f.matrices.diagonal(self.multipliers))[:, None]

    def support(self, share: float) -> float:
        return self.own.support(share) + self.price * share * (1 - share / 2 * self.function.penalised)


class _Slack(SymmetricPart):
    """Of constraints whose matrices are known."""

    def __init__(self, evaluation: Multiplied) -> None:
        super().__init__(evaluation.gradient_matrix())
        f, self.y = evaluation.function, evaluation.multipliers
        assert f.matrices
        self.cost, self.matrices, self.magnitude = f.cost, f.matrices, f.matrices.magnitude(self.y)

    def factorisable(self, shift: Array | float) -> tuple[Pattern, sp.bsr_array] | None:
        size = self.shape[0]
        if not isinstance(self.cost, sp.csr_array) or len(self.matrices.rows) > _SPARSE_SHARE * size**2:
            return None
        total = (self.cost + self.cost.T) / 2 - self.matrices.combined(self.y) + shift * sp.eye_array(size)
        blocks = total.tocsr().tobsr((1, 1))
        pattern = Pattern.of(blocks)
        return (pattern, blocks) if pattern else None


class _Sum(Adjoint):
    def __init__(self, first: Adjoint, second: Adjoint) -> None:
        super().__init__(first.shape)
        self.first, self.second = first, second

    def times(self, X: Array) -> Array:
        return self.first.times(X) + self.second.times(X)

    def transpose_times(self, X: Array) -> Array:
        return self.first.transpose_times(X) + self.second.transpose_times(X)
