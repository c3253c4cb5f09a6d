"""A compiled loss on cells of the matrix, evaluated by the fused kernels."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from .._native import thread_count
from ..losses import Loss, Squared
from ..operators._adjoint import Adjoint
from ..operators._cells import CellMatrix, Cells
from ._function import Evaluation, Function

if TYPE_CHECKING:
    from .._native._kernels.cells import Data


class CellFunction(Function):
    """The sum of weights * loss(X, observed) over an operator's cells, with data in the layout's order."""

    infimum = 0.0

    def __init__(self, operator: Cells, loss: Loss, observed: Array, weights: Array | None) -> None:
        self.operator, self.loss, self.observed, self.weights = operator, loss, observed, weights
        self.shape, self.quadratic = operator.shape, loss.quadratic

    @property
    def on_cells(self) -> CellFunction:
        return self

    def data(self, dtype: type[np.floating] = np.float64) -> Data:
        """The loss and the data, as the kernels take them."""
        spec = self.loss.kernel_spec()
        assert spec
        weights = None if self.weights is None else self.weights.astype(dtype, copy=False)
        return spec, self.observed.astype(dtype, copy=False), weights, None

    @cached_property
    def column_weights(self) -> Array:
        """The total weight in each column of the layout."""
        layout = self.operator.layout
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
        return all(1e-9 < max(array.max(initial=0), -array.min(initial=0)) < 1e9 for array in arrays) and (
            self.weights is None or 1e-9 < self.weights.max() * np.abs(self.observed).max() < 1e9
        )

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return CellEvaluation(self, U, V)


class CellEvaluation(Evaluation):
    """Value and gradient come from one pass. The gradient's own entries are stored only when asked for."""

    function: CellFunction

    def __init__(self, function: CellFunction, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self._layout, self.orient = function.operator.layout, function.operator.orient
        self._at = (function.data(U.dtype.type), *self.orient(U, V))
        self._gradients = self._like_factors()
        self.value = self._layout.value_gradient(
            *self._at, *self.orient(*self._gradients), None, thread_count()
        )

    def _like_factors(self) -> tuple[Array, Array]:
        return np.empty_like(self.U), np.empty_like(self.V)

    def gradients(self) -> tuple[Array, Array]:
        return self._gradients

    def gradient_matrix(self) -> Adjoint:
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

    def support(self, share: float) -> float:
        if self.function.quadratic or share == 1:
            return self.value * share * (2 - share)
        return self.value - self._excess(share)

    def _excess(self, share: float) -> float:
        f = self.function
        x = f.operator.products(self.U, self.V)
        if f.weights is None:
            return float(f.loss.dual_excess(x, f.observed, share).sum())
        return float(f.weights @ f.loss.dual_excess(np.where(f.weights > 0, x, 0), f.observed, share))
