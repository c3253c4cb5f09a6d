"""The lifted program: minimise sum of w (X_ii + X_jj - 2 X_ij - d^2)^2 / 2 over centred PSD matrices X.

Its slack is the Laplacian with weights w r, for the residuals r. Adding c to every residual adds c L to it.
The engine works on Y, with X = T Y T' up to centring and T' L T = I. There the least c that makes the slack
PSD is minus its lowest eigenvalue. Then z = w (r + c) is feasible for the dual program, whose value is
-sum of (z d^2 + z^2 / (2 w)).
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..._checks import Array
from ..._program import Evaluation, Facts, Function
from ..._program._factors import ROUNDING
from ...operators._adjoint import Symmetric
from ._graph import Graph, Whitening

_SLACK_SHARE = 0.15  # of the residuals' size; a third of it, or three times, took about as many iterations
_WHITENING_ERROR = 1.01  # T' L T is I only up to rounding, which uneven weights magnify


class SquaredDistances(Function):
    facts = Facts(convex=True, quadratic=True, infimum=0.0, has_dual=True)

    def __init__(self, graph: Graph) -> None:
        self.graph, self.whitening, self.squares = graph, Whitening(graph), graph.distances**2
        self.shape = self.whitening.size, self.whitening.size

    def at(self, U: Array, V: Array) -> Residuals:
        return Residuals(self, U, V)

    def differences(self, factor: Array) -> Array:
        return self.graph.incidence @ self.whitening.positions(factor)

    def gather(self, block: Array) -> Array:
        """The transpose of `differences`."""
        return self.whitening.transpose_times(self.graph.incidence.T @ block)

    def measure(self, L: Array, R: Array) -> tuple[Array, Array]:
        """The squared distances of L R', and R's differences."""
        right = self.differences(R)
        return np.einsum("ij,ij->i", right if L is R else self.differences(L), right), right


class Residuals(Evaluation):
    function: SquaredDistances

    def __init__(self, function: SquaredDistances, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        squares, self.differences = function.measure(U, V)
        self.misfits = squares - function.squares
        self.value = float(function.graph.weights @ self.misfits**2) / 2

    def gradient_matrix(self) -> Laplacian:
        return Laplacian(self.function, self.misfits)

    @cached_property
    def _gradient(self) -> Array:
        f = self.function
        return f.gather((f.graph.weights * self.misfits)[:, None] * self.differences)

    def gradients(self) -> tuple[Array, Array]:
        return self._gradient, self._gradient if self.U is self.V else self.gradient_matrix().times(self.U)

    def hessian_matrix(self, L: Array, R: Array) -> Laplacian:
        return Laplacian(self.function, self.function.measure(L, R)[0])

    def curvature(self, L: Array, R: Array) -> float:
        return float(self.function.graph.weights @ self.function.measure(L, R)[0] ** 2)

    def diagonal(self) -> tuple[Array, Array]:
        # The trace of Y is the weighted sum of the squared distances, so these are means over the pairs.
        lengths = np.einsum("ij,ij->j", self.U, self.U) / self.function.graph.weights.sum()
        return (np.broadcast_to(2 * lengths, self.U.shape),) * 2

    def slack_diagonal(self, lam: float) -> float:
        return _SLACK_SHARE * math.sqrt(2 * self.value / self.function.graph.weights.sum())

    def dual_value(self, lowest: float) -> float:
        f, shifted = self.function, self.misfits - lowest * _WHITENING_ERROR
        z = f.graph.weights * shifted
        # Any multiple of z is feasible too, and the best one gives this.
        gain = -float(z @ f.squares) - ROUNDING * float(np.abs(z) @ f.squares)
        return gain / float(z @ shifted) * gain / 2 if gain > 0 else 0.0


class Laplacian(Symmetric):
    """T' L T for the Laplacian L with weights w r."""

    def __init__(self, f: SquaredDistances, residuals: Array) -> None:
        super().__init__(f.shape)
        self.f, self.residuals, self.magnitude = f, residuals, float(np.abs(residuals).max())

    @cached_property
    def sparse(self) -> Array:
        graph = self.f.graph
        return graph.incidence.T @ graph.incidence.multiply((graph.weights * self.residuals)[:, None])

    def times(self, X: Array) -> Array:
        return self.f.whitening.transpose_times(self.sparse @ self.f.whitening.positions(X))
