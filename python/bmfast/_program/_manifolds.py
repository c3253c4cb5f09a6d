"""A program's third part: constraints on X = W W' that every factor keeps exactly.

Their multipliers L make the slack G + lam I - L, and are chosen so that it is orthogonal to X.
"""

from collections.abc import Callable

import numpy as np

from .._checks import Array
from ._factors import inner
from ._function import Evaluation


class Manifold:
    """No constraints. The subclasses have some."""

    trace: float | None = None  # that of every X on the manifold, or None without constraints

    def retract(self, W: Array) -> Array:
        """A nearby factor that meets the constraints."""
        return W

    def placed(self, W: Array) -> Array:
        """The factor at which f is evaluated, for one that may be off the manifold."""
        return W

    def infeasibility(self, W: Array) -> float:
        return 0.0

    def project(self, W: Array, D: Array) -> Array:
        """The part of a direction that is along the manifold."""
        return D

    def multipliers(self, W: Array, gradient: Array) -> Array | float:
        """The diagonal of L, as a column or one number, from the unconstrained gradient at `placed(W)`."""
        return 0.0

    def hessian_vector(self, W: Array, D: Array, bent: Callable[[Array], Array], gradient: Array) -> Array:
        """`bent` applies the Lagrangian's Hessian at `placed(W)`. `gradient` is that along the manifold."""
        return self.project(W, bent(self.project(W, D)))

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        """The value's second derivative in t, as the terms t L R' join X and the factor is retracted."""
        return evaluation.curvature(L, R)


FLAT = Manifold()


class UnitRows(Manifold):
    """X has a unit diagonal."""

    def __init__(self, size: int) -> None:
        self.trace = size

    def retract(self, W: Array) -> Array:
        lengths = np.sqrt(_row_products(W, W))
        if not lengths.all():
            W = W.copy() if W.size else np.zeros((len(W), 1))
            W[lengths[:, 0] == 0, 0] = lengths[lengths == 0] = 1
        return W / lengths

    def infeasibility(self, W: Array) -> float:
        return float(np.abs(_row_products(W, W) - 1).max())

    def project(self, W: Array, D: Array) -> Array:
        return D - _row_products(D, W) * W

    def multipliers(self, W: Array, gradient: Array) -> Array:
        return _row_products(gradient, W) / 2

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        # To second order, the rows shrink by their new entries' squares.
        shrinking = float(np.sum(evaluation.slack_diagonal(0.0) * _row_products(L, R) ** 2)) / 2
        return evaluation.curvature(L, R) + shrinking


class UnitTrace(Manifold):
    """X has trace 1. Off the manifold it is W W' / |W|^2."""

    trace = 1.0

    def retract(self, W: Array) -> Array:
        return W / np.linalg.norm(W)

    placed = retract

    def project(self, W: Array, D: Array) -> Array:
        """The derivative of `placed`."""
        square = inner(W, W)
        return (D - inner(W, D) / square * W) / np.sqrt(square)

    def multipliers(self, W: Array, gradient: Array) -> float:
        return inner(self.placed(W), gradient) / 2

    def hessian_vector(self, W: Array, D: Array, bent: Callable[[Array], Array], gradient: Array) -> Array:
        radial = (inner(W, D) * gradient + inner(gradient, D) * W) / inner(W, W)
        return super().hessian_vector(W, D, bent, gradient) - radial

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        W = evaluation.U
        return evaluation.curvature(np.hstack([L, -inner(L, R) * W]), np.hstack([R, W]))


def _row_products(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->i", A, B)[:, None]
