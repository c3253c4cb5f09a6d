"""Constraints on X = W W' that every factor keeps exactly.

Their multipliers L make the slack G + lam I - L, and are chosen so that it is orthogonal to X.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._checks import Array
from ._factors import inner
from ._function import Evaluation
from ._slack import Slack

# A row that keeps less than this of its squared length, or has no more, needs a singular value decomposition.
_DEPENDENT, _UNDERFLOWING = 1e-2, 1e-280


class Manifold(ABC):
    trace: float | None = None  # that of every X on the manifold, if they all have one

    def checked(self, W: Array) -> Array:
        """A user's factor, unless it stands for no point of the manifold."""
        return W

    @abstractmethod
    def retract(self, W: Array) -> Array:
        """A nearby factor that meets the constraints."""

    def placed(self, W: Array) -> Array:
        """The factor at which f is evaluated, for one that may be off the manifold."""
        return W

    def infeasibility(self, W: Array) -> float:
        return 0.0

    @abstractmethod
    def project(self, W: Array, D: Array) -> Array:
        """The part of a direction that is along the manifold."""

    def multipliers(self, W: Array, gradient: Array) -> Array | float:
        """L, from the free gradient at `placed(W)`: one number, its diagonal as a column, or its blocks."""
        return 0.0

    def times(self, multipliers: Array | float, D: Array) -> Array:
        """L D."""
        return multipliers * D

    def hessian_vector(self, W: Array, D: Array, product: Callable[[Array], Array], gradient: Array) -> Array:
        """`product` is by the Lagrangian's Hessian at `placed(W)`. `gradient` is along the manifold."""
        return self.project(W, product(self.project(W, D)))

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        """The value's second derivative in t, as the terms t L R' join X and the factor is retracted."""
        return evaluation.curvature(L, R)

    def evened(self, stiffness: Array | float) -> Array | float:
        """For a preconditioner, from that of each row alone."""
        return stiffness

    def restricted(self, slack: Slack) -> Slack:
        """The part of the slack that must be positive semidefinite at an optimum."""
        return slack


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


class IdentityBlocks(UnitRows):
    """X's diagonal blocks of this side are the identity, so W's rows are orthonormal in groups."""

    def __init__(self, size: int, side: int) -> None:
        self.trace, self.side, self.count = size, side, size // side

    def retract(self, W: Array) -> Array:
        """Gram and Schmidt's process, on all blocks at once."""
        blocks = self._blocks(
            W if W.shape[1] >= self.side else np.pad(W, ((0, 0), (0, self.side - W.shape[1])))
        )
        rows = blocks.transpose(1, 2, 0).copy()
        lost = np.zeros(self.count, bool)
        for k, row in enumerate(rows):
            before = np.einsum("ri,ri->i", row, row)
            for earlier in rows[:k]:
                row -= earlier * np.einsum("ri,ri->i", earlier, row)
            after = np.einsum("ri,ri->i", row, row)
            lost |= after <= _DEPENDENT * before + _UNDERFLOWING
            row /= np.sqrt(np.where(lost, 1, after))
        result = rows.transpose(2, 0, 1).copy()
        if lost.any():
            left, _, right = np.linalg.svd(np.nan_to_num(blocks[lost]), full_matrices=False)
            result[lost] = left @ right
        return result.reshape(len(W), -1)

    def infeasibility(self, W: Array) -> float:
        return float(np.abs(self._products(W, W) - np.eye(self.side)).max())

    def project(self, W: Array, D: Array) -> Array:
        return D - self.times(self._products(D, W), W)

    def multipliers(self, W: Array, gradient: Array) -> Array:
        return self._products(gradient, W) / 2

    def times(self, multipliers: Array | float, D: Array) -> Array:
        return (multipliers @ self._blocks(D)).reshape(D.shape)

    def _blocks(self, W: Array) -> Array:
        return W.reshape(self.count, self.side, W.shape[1])

    def _products(self, A: Array, B: Array) -> Array:
        """The diagonal blocks of (A B' + B A') / 2."""
        products = self._blocks(A) @ self._blocks(B).swapaxes(1, 2).copy()
        return (products + products.swapaxes(1, 2)) / 2


class UnitTrace(Manifold):
    """X has trace 1. Off the manifold it is W W' / |W|^2."""

    trace = 1.0

    def checked(self, W: Array) -> Array:
        if not W.any():
            raise ValueError("The factor is zero, but a state has trace 1.")
        return W

    def retract(self, W: Array) -> Array:
        return W / np.linalg.norm(W)

    placed = retract

    def project(self, W: Array, D: Array) -> Array:
        """The derivative of `placed`."""
        square = inner(W, W)
        return (D - inner(W, D) / square * W) / np.sqrt(square)

    def multipliers(self, W: Array, gradient: Array) -> float:
        return inner(self.placed(W), gradient) / 2

    def hessian_vector(self, W: Array, D: Array, product: Callable[[Array], Array], gradient: Array) -> Array:
        radial = (inner(W, D) * gradient + inner(gradient, D) * W) / inner(W, W)
        return super().hessian_vector(W, D, product, gradient) - radial

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        W = evaluation.U
        return evaluation.curvature(np.hstack([L, -inner(L, R) * W]), np.hstack([R, W]))


def _row_products(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->i", A.conj(), B).real[:, None]
