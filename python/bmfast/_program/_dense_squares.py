"""The squared loss on every cell of a matrix Y, which has two shortcuts.

Symmetric data needs only one triangle. Without weights, H is the identity, so second derivatives need only
the factors' Gram matrices and products with Y. The value always comes from the residuals, as Gram matrices
would cancel near an exact fit.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from .._native import thread_count
from .._native._pieces import in_pieces
from .._native._tall import blas_product, gram, plus_times
from ..operators._cells import CellMatrix
from ._cell_function import CellEvaluation, CellFunction
from ._factors import inner

if TYPE_CHECKING:
    from .._native._kernels.cells import Dense

_BLAS_RANK = 72  # from which BLAS multiplies Y by a factor sooner than the layout does


class DenseSquares(CellFunction):
    def matrices(self) -> tuple[Array, Array | None]:
        """Y and the weights, with the longer side as the rows."""
        shape = self.operator.layout.rows, self.operator.layout.cols
        return self.observed.reshape(shape), None if self.weights is None else self.weights.reshape(shape)

    @cached_property
    def symmetric(self) -> bool:
        """Whether the observations and the weights are."""
        size, squares = self.shape[0], [M for M in self.matrices() if M is not None]

        def mirrored(rows: slice) -> bool:
            return all(np.array_equal(M[: rows.stop, rows], M[rows, : rows.stop].T) for M in squares)

        return size == self.shape[1] and all(in_pieces(mirrored, size, size))

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return (_Unweighted if self.weights is None else _Evaluation)(self, U, V)


class _Evaluation(CellEvaluation):
    function: DenseSquares
    _layout: Dense

    def _mirrored(self, A: Array, B: Array) -> bool:
        """Whether X, the direction and the data are all symmetric."""
        return A is B and self.U is self.V and self.function.symmetric

    def _evaluate(self) -> float:
        if not self._mirrored(self.U, self.V):
            return super()._evaluate()
        left, right = self._gradients
        value = self._layout.symmetric_value_gradient(self._at[0], self.U, left, thread_count())
        right[:] = left
        return value

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        if not self._mirrored(A, B):
            return super().hessian_vector(A, B)
        half = np.empty_like(A)
        self._layout.symmetric_hessian_vector(*self._at[:2], A, half, thread_count())
        return half, half.copy()

    def hessian_form(self, A: Array, B: Array) -> float:
        if not self._mirrored(A, B):
            return super().hessian_form(A, B)
        return self._layout.symmetric_hessian_form(*self._at[:2], A, thread_count())


class _Unweighted(_Evaluation):
    @cached_property
    def _grams(self) -> tuple[Array, Array]:
        left = gram(self.U)
        return left, left if self.U is self.V else gram(self.V)

    def _observed_times(self, X: Array, *, transposed: bool = False) -> Array:
        """Y X, or Y' X."""
        Y = CellMatrix(self.function.operator, self.function.observed)
        if X.shape[1] < _BLAS_RANK:
            return Y.transpose_times(X) if transposed else Y.times(X)
        tall = self.function.matrices()[0]
        return blas_product(tall if transposed == Y.wide else tall.T, X)

    def _observed_products(self, A: Array, B: Array) -> tuple[Array, Array]:
        """Y B and Y' A, at low ranks in one pass."""
        if A.shape[1] >= _BLAS_RANK:
            return self._observed_times(B), self._observed_times(A, transposed=True)
        out = self._like_factors()
        self._layout.multiply(self.function.observed, *self.orient(A, B), *self.orient(*out), thread_count())
        return out

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        def product(own: Array, along: Array, other_gram: Array, cross: Array, observed: Array) -> Array:
            """G B + K V = U (V'B + B'V) + A V'V - Y B, or the same for the other side."""
            total = plus_times(np.negative(observed, out=observed), along, other_gram, out=observed)
            return plus_times(total, own, cross + cross.T, out=total)

        U, V, (UU, VV) = self.U, self.V, self._grams
        if self._mirrored(A, B):
            half = product(U, A, UU, gram(U, A), self._observed_times(A))
            return half, half.copy()
        YB, YtA = self._observed_products(A, B)
        return product(U, A, VV, gram(V, B), YB), product(V, B, UU, gram(U, A), YtA)

    def hessian_form(self, A: Array, B: Array) -> float:
        (UU, VV), AA, UA = self._grams, gram(A), gram(self.U, A)
        BB, VB = (AA, UA) if A is B and self.U is self.V else (gram(B), gram(self.V, B))
        return inner(AA, VV) + inner(UU, BB) + 2 * (inner(UA + UA.T, VB) - inner(A, self._observed_times(B)))

    def curvature(self, L: Array, R: Array) -> float:
        return max(inner(gram(L), gram(R)), 0.0)
