"""A compiled loss on cells of the matrix, evaluated by the fused kernels."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from .._native import thread_count
from .._native._pieces import copied, magnitude
from ..losses import Loss, Squared
from ..operators._adjoint import Adjoint
from ..operators._cells import CellMatrix, Cells
from ._function import Evaluation, Facts, Function
from ._preconditioners import Preconditioner, by_rows

if TYPE_CHECKING:
    from .._native._kernels.cells import Data

_SMALL_RIDGE = 0.02  # of a row's mean curvature: a larger one conditions the row well enough
_SCARCE_CELLS = 6  # for each entry of the factor
# Each row's own Hessian costs about as many passes as the rank, and this many numbers take 128 MB.
_WIDEST_BLOCK, _MOST_BLOCK_ENTRIES = 32, 2**24


class CellFunction(Function):
    """The sum of weights * loss(X, observed) over an operator's cells, with data in the layout's order."""

    # Whether f also includes half the square of every cell that the operator does not list.
    squares_unlisted = False

    def __init__(self, operator: Cells, loss: Loss, observed: Array, weights: Array | None) -> None:
        self.operator, self.loss, self.observed, self.weights = operator, loss, observed, weights
        self.shape = operator.shape
        self.facts = Facts(convex=loss.convex, quadratic=loss.quadratic, infimum=0.0, threaded=True)

    @property
    def on_cells(self) -> CellFunction:
        return self

    def data(self, dtype: type[np.floating] = np.float64) -> Data:
        """The loss and the data, as the kernels take them."""
        spec = self.loss.kernel_spec()
        assert spec
        if self.observed.dtype == dtype:
            return spec, self.observed, self.weights, None
        weights = None if self.weights is None else copied(self.weights, dtype)
        return spec, copied(self.observed, dtype), weights, None

    @cached_property
    def column_weights(self) -> Array:
        """The total weight in each column of the layout."""
        layout = self.operator.layout
        if self.weights is None:
            return self.operator.column_counts().astype(float)
        out, ones = np.empty((3, layout.cols)), (np.ones((layout.rows, 8)), np.ones((layout.cols, 8)) / 8)
        layout.column_curvature(
            (Squared().kernel_spec(), *self.data()[1:]), *ones, ones[1], None, out, thread_count()
        )
        return out[0]

    @cached_property
    def fits_float32(self) -> bool:
        """Whether products of a few observations and weights stay well inside float32's range."""
        if not self.observed.size:
            return True
        arrays = [self.observed] if self.weights is None else [self.observed, self.weights]
        sizes = [magnitude(array) for array in arrays]
        return all(1e-9 < size < 1e9 for size in (*sizes, math.prod(sizes)))

    def needs_row_hessians(self, V: Array, ridge: float) -> bool:
        """Near the sampling limit, a row's few cells and a small ridge leave its Hessian ill conditioned."""
        rank = V.shape[1]
        scarce = self.operator.size < min(_SCARCE_CELLS * rank * sum(self.shape), math.prod(self.shape))
        fits = 1 < rank <= _WIDEST_BLOCK and rank**2 * sum(self.shape) <= _MOST_BLOCK_ENTRIES
        if self.squares_unlisted or not (self.facts.quadratic and scarce and fits):
            return False
        return bool(ridge <= _SMALL_RIDGE * self.column_weights.sum() / self.shape[0] * np.mean(V**2))

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return CellEvaluation(self, U, V)


class CellEvaluation(Evaluation):
    """Value and gradient come from one pass. The gradient's own entries are stored only when asked for."""

    function: CellFunction

    def __init__(self, function: CellFunction, U: Array, V: Array, *, stored: bool = False) -> None:
        """With `stored`, the same pass keeps the gradient's entries."""
        self.function, self.U, self.V = function, U, V
        self._layout, self.orient = function.operator.layout, function.operator.orient
        self._at = (function.data(U.dtype.type), *self.orient(U, V))
        self._gradients = self._like_factors()
        self._entries = np.empty(self._layout.cells, U.dtype) if stored else None
        self.value = self._evaluate()

    def _evaluate(self) -> float:
        """Write the gradients and any entries, and return the value."""
        return self._layout.value_gradient(
            *self._at, *self.orient(*self._gradients), self._entries, thread_count()
        )

    def _like_factors(self) -> tuple[Array, Array]:
        return np.empty_like(self.U), np.empty_like(self.V)

    def gradients(self) -> tuple[Array, Array]:
        return self._gradients

    def gradient_matrix(self) -> Adjoint:
        if (z := self._entries) is None:
            z = np.empty(self._layout.cells, self.U.dtype)
            self._layout.value_gradient(*self._at, None, None, z, thread_count())
        return CellMatrix(self.function.operator, z)

    def residuals(self) -> Array:
        f = self.function
        if f.observed.size != f.operator.size:  # most cells are implied, and too many to list
            return super().residuals()
        residuals = f.operator.products(self.U, self.V) - f.observed
        return f.operator.restore(residuals if f.weights is None else np.where(f.weights > 0, residuals, 0))

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        out = self._like_factors()
        self._layout.hessian_vector(*self._at, *self.orient(A, B), *self.orient(*out), thread_count())
        return out

    def hessian_form(self, A: Array, B: Array) -> float:
        return self._layout.hessian_form(*self._at, *self.orient(A, B), thread_count())

    def curvature(self, L: Array, R: Array) -> float:
        return self._layout.curvature(*self._at, *self.orient(L, R), thread_count())

    def diagonal(self) -> tuple[Array, Array]:
        out = self._like_factors()
        self._layout.hessian_diagonal(*self._at, *self.orient(*out), thread_count())
        return out

    def preconditioners(self, rows: Array, cols: Array) -> tuple[Preconditioner, Preconditioner] | None:
        if not (f := self.function).needs_row_hessians(self.V, float(rows.mean())):
            return None
        weights = CellMatrix(f.operator, np.ones(f.operator.size) if f.weights is None else f.weights)
        return by_rows(weights.times, self.V, rows), by_rows(weights.transpose_times, self.U, cols)

    def support(self, share: float) -> float:
        if self.function.facts.quadratic or share == 1:
            return self.value * share * (2 - share)
        return self.value - self._excess(share)

    def _excess(self, share: float) -> float:
        f = self.function
        x = f.operator.products(self.U, self.V)
        if f.weights is None:
            return float(f.loss.dual_excess(x, f.observed, share).sum())
        return float(f.weights @ f.loss.dual_excess(np.where(f.weights > 0, x, 0), f.observed, share))
