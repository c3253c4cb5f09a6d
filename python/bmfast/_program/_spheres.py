"""Manifolds for linear programs that have other constraints too: spheres, a subspace, or both.

<F F', X> = 0 holds exactly when F'W = 0. So every feasible X is P X P, for the projector P on the complement
of F, and only P S P need be positive semidefinite. That is what the slack of these manifolds shows.
"""

import numpy as np
from scipy.linalg import lapack

from .._checks import Array
from ._function import Evaluation
from ._manifolds import Manifold
from ._slack import Slack

_RETRACTION_STEPS, _ON_MANIFOLD = 40, 1e-13
_RETRACTION_PATIENCE = 6  # steps in which the error must halve, or no factor of this width is near
_SHARED_STIFFNESS = 0.1
_RIDGE = 1e-13  # the normals of the spheres and of the subspace are dependent at some factors of low rank


class Subspace(Manifold):
    """The factor's columns are orthogonal to those of `null`, which are orthonormal."""

    def __init__(self, null: Array) -> None:
        self.null = null

    def retract(self, W: Array) -> Array:
        return _outside(self.null, W)

    def project(self, W: Array, D: Array) -> Array:
        return _outside(self.null, D)

    def evened(self, stiffness: Array | float) -> Array | float:
        """A row that nothing else holds cannot move without moving the others."""
        return stiffness + _SHARED_STIFFNESS * np.mean(stiffness) if self.null.size else stiffness

    def restricted(self, slack: Slack) -> Slack:
        return _ProjectedSlack(slack, self.null) if self.null.size else slack


class Spheres(Subspace):
    """Also, row i is in the group groups[i], and X's diagonal adds up to traces[g] over group g."""

    def __init__(self, groups: Array, traces: Array, null: Array) -> None:
        super().__init__(null)
        self.groups, self.traces, self.trace = groups, traces, float(traces.sum())
        self._are_rows = np.array_equal(groups, np.arange(len(groups)))
        self._order = np.argsort(groups, kind="stable")
        self._starts = np.searchsorted(groups[self._order], np.arange(len(traces)))

    def retract(self, W: Array) -> Array:
        W = self._rescaled(W)
        if not self.null.size:
            return W
        # Newton's method on the groups' scales. It ends inside the subspace, on which the bounds rest.
        errors = [np.inf] * _RETRACTION_PATIENCE
        for _ in range(_RETRACTION_STEPS):
            squares = self._products(W := _outside(self.null, W), W)
            errors.append(error := np.abs(squares / self.traces - 1).max())
            if not _ON_MANIFOLD < error < errors[-1 - _RETRACTION_PATIENCE] / 2:
                return W
            if error < 1 / 2:
                change = self._along_normals(W, squares, np.sqrt(self.traces * squares) - squares)
                W = W * self._spread(1 + np.clip(change, -1 / 2, 1))
            else:
                W = self._rescaled(W)
        return _outside(self.null, W)

    def infeasibility(self, W: Array) -> float:
        return float(np.abs(self._products(W, W) / self.traces - 1).max())

    def project(self, W: Array, D: Array) -> Array:
        return _outside(self.null, D - self._normal_part(W, D) * W)

    def multipliers(self, W: Array, gradient: Array) -> Array:
        """Their sum with the traces is <G, X>, which the bound needs, however well they were solved for."""
        rest = gradient
        if self.null.size:
            rest = gradient - self.null @ (self.null.T @ (gradient - self._normal_part(W, gradient) * W))
        return self._spread(self._products(rest, W) / self.traces) / 2 + np.zeros((len(W), 1))

    def curvature(self, evaluation: Evaluation, L: Array, R: Array) -> float:
        shrinking = self._spread(self._products(L, R) / self.traces) * evaluation.U
        return evaluation.curvature(np.hstack([L, -shrinking]), np.hstack([R, evaluation.U]))

    def _rescaled(self, W: Array) -> Array:
        squares = self._products(W, W)
        if not squares.all():
            W = W.copy() if W.size else np.zeros((len(W), 1))
            W[self._order[self._starts[squares == 0]], 0] = 1
            squares[squares == 0] = 1
        return W * self._spread(np.sqrt(self.traces / squares))

    def _normal_part(self, W: Array, D: Array) -> Array:
        """For each row, the multiple of W that must leave D for its part in the subspace to be tangent."""
        return self._spread(self._along_normals(W, self.traces, self._products(_outside(self.null, D), W)))

    def _along_normals(self, W: Array, squares: Array, wanted: Array) -> Array:
        """The c for which the subspace's part of c W has these products with W, group by group."""
        if not self.null.size:
            return wanted / squares
        V = np.einsum("ik,ir->ikr", self.null, W).reshape(len(W), -1)
        V = V if self._are_rows else np.add.reduceat(V[self._order], self._starts)
        if len(V) < V.shape[1]:
            return lapack.dgesv(np.diag((1 + _RIDGE) * squares) - V @ V.T, wanted)[2]
        scaled = V / squares[:, None]
        small = (1 + _RIDGE) * np.eye(V.shape[1]) - V.T @ scaled
        return wanted / squares + scaled @ lapack.dgesv(small, wanted @ scaled)[2]

    def _products(self, A: Array, B: Array) -> Array:
        if len(self.traces) == 1:
            return np.array([np.vdot(A, B)])
        products = np.vecdot(A, B)
        return products if self._are_rows else np.bincount(self.groups, products)

    def _spread(self, values: Array) -> Array:
        """From one number for each group to a column that multiplies the rows."""
        return (values if self._are_rows or len(values) == 1 else values[self.groups])[:, None]


def _outside(null: Array, block: Array) -> Array:
    return block - null @ (null.T @ block) if null.size else block


class _ProjectedSlack(Slack):
    """P S P, plus a multiple of the projector on `null`, which keeps searches away from it."""

    def __init__(self, slack: Slack, null: Array) -> None:
        self.slack, self.null, self.basis = slack, null, slack.basis
        self.magnitude = slack.magnitude + float(np.linalg.norm(slack.apply(null)))

    def apply(self, block: Array) -> Array:
        inside = self.null @ (self.null.T @ block)
        return _outside(self.null, self.slack.apply(block - inside)) + self.magnitude * inside

    def matrix(self) -> Array:
        matrix, null = self.slack.matrix(), self.null
        image = matrix @ null
        image -= null @ (null.T @ image + self.magnitude * np.eye(null.shape[1])) / 2
        matrix -= np.hstack([null, image]) @ np.hstack([image, null]).T
        return matrix

    def matrix_cost(self) -> float:
        return self.slack.matrix_cost()
