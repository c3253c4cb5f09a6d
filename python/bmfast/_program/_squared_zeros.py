"""The squared loss on every cell, where the cells that are not listed are zeros of weight 1.

    f(X) = |X|^2 / 2  +  sum over the listed cells of ((w - 1) x^2 / 2 - w y x)  +  f(0).

The first term needs only the factors' Gram matrices, and the kernels' parabola is the second. So G is X plus
a sparse matrix, and no step takes time in proportion to the whole matrix.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from .._native._tall import gram, times
from ..losses import Squared
from ..operators import Entries
from ..operators._adjoint import Adjoint
from ._cell_function import CellEvaluation, CellFunction
from ._factors import inner

if TYPE_CHECKING:
    from .._native._kernels.cells import Data


class SquaredZeros(CellFunction):
    """The observations and weights are those of the listed cells.

    The last `padding` rows are no part of the matrix. They only keep a process's part from being wide.
    """

    operator: Entries
    weights: Array
    squares_unlisted = True

    def __init__(self, listed: Entries, observed: Array, weights: Array | None, padding: int = 0) -> None:
        observed = listed.arrange(np.asarray(observed, dtype=np.float64))
        weights = np.ones(len(observed)) if weights is None else listed.arrange(weights)
        super().__init__(listed, Squared(), observed, weights)
        self.padding = padding
        self._slopes, self._curvatures = weights * observed, weights - 1.0
        self.at_zero = float(self._slopes @ observed) / 2

    @cached_property
    def column_weights(self) -> Array:
        """The total, in each column of the layout, of the weights beyond those of zeros."""
        return np.bincount(self.operator.layout.columns, self._curvatures, self.operator.layout.cols)

    def data(self, dtype: type[np.floating] = np.float64) -> Data:
        slopes, curvatures = (each.astype(dtype, copy=False) for each in (self._slopes, self._curvatures))
        return ("parabola", 1.0, 1.0), slopes, curvatures, None

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return _Evaluation(self, U, V)


class _Evaluation(CellEvaluation):
    """Each method adds the part of |X|^2 / 2 to that of the listed cells."""

    function: SquaredZeros

    def __init__(self, function: SquaredZeros, U: Array, V: Array) -> None:
        super().__init__(function, U, V)
        self._rows = slice(len(U) - function.padding)
        self._own = U[self._rows]
        self._UtU, self._VtV = gram(self._own), gram(V)
        self._square = inner(self._UtU, self._VtV)
        # The parabolas' own total would lose digits to large weights.
        x = function.operator.products(U, V)
        listed = inner(function.weights * (x - function.observed), x - function.observed)
        self.value = (listed + float(np.maximum(self._square - inner(x, x), 0))) / 2

    @property
    def cancelled(self) -> float:
        return self._square

    @cached_property
    def _whole_gradients(self) -> tuple[Array, Array]:
        return self._plus(super().gradients(), times(self._own, self._VtV), times(self.V, self._UtU))

    def gradients(self) -> tuple[Array, Array]:
        return self._whole_gradients

    def gradient_matrix(self) -> Adjoint:
        return _Gradient(super().gradient_matrix(), self._own, self.V)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        U, V, own = self._own, self.V, A[self._rows]
        VtB, UtA = V.T @ B, U.T @ own
        left, right = own @ self._VtV + U @ (VtB + VtB.T), B @ self._UtU + V @ (UtA + UtA.T)
        return self._plus(super().hessian_vector(A, B), left, right)

    def hessian_form(self, A: Array, B: Array) -> float:
        own = A[self._rows]
        VtB, UtA = self.V.T @ B, self._own.T @ own
        whole = inner(own.T @ own, self._VtV) + inner(B.T @ B, self._UtU) + 2 * inner(UtA, VtB + VtB.T)
        return super().hessian_form(A, B) + whole

    def curvature(self, L: Array, R: Array) -> float:
        own = L[self._rows]
        return super().curvature(L, R) + inner(own.T @ own, R.T @ R)

    def diagonal(self) -> tuple[Array, Array]:
        left, right = self._plus(super().diagonal(), self._VtV.diagonal(), self._UtU.diagonal())
        return np.maximum(left, 0), np.maximum(right, 0)  # in a row of gaps, only rounding errors are left

    def _plus(self, listed: tuple[Array, Array], left: Array, right: Array) -> tuple[Array, Array]:
        """Add to the listed cells' pair of results, in place."""
        listed[0][self._rows] += left
        listed[1][:] += right
        return listed


class _Gradient(Adjoint):
    """A sparse matrix plus U V', where U may cover only the first rows."""

    def __init__(self, listed: Adjoint, U: Array, V: Array) -> None:
        super().__init__(listed.shape)
        self.listed, self.U, self.V = listed, U, V

    def times(self, X: Array) -> Array:
        out = self.listed.times(X)
        out[: len(self.U)] += times(self.U, gram(self.V, X))
        return out

    def transpose_times(self, X: Array) -> Array:
        return self.listed.transpose_times(X) + times(self.V, gram(self.U, X[: len(self.U)]))
