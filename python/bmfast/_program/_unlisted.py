"""A compiled loss on every cell of the matrix, where the cells that are not listed are observed zeros.

Time grows with the whole matrix, and memory only with the listed cells. For the squared loss on a sparse
matrix, see _squared_zeros.py.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from .._checks import Array
from .._native import kernels, thread_count
from ..losses import Loss, Poisson
from ..operators import Entries, Identity
from ..operators._adjoint import Adjoint
from ._cell_function import CellEvaluation, CellFunction

if TYPE_CHECKING:
    from .._native._kernels.cells import Data

_BAND_CELLS = 1 << 20  # of the gradient, held at one time


class UnlistedZeros(CellFunction):
    """The observations and weights are those of the listed cells. Every other cell is a 0 of weight 1."""

    def __init__(self, listed: Entries, loss: Loss, observed: Array, weights: Array | None) -> None:
        if not loss.kernel_spec():
            raise ValueError(f"Unlisted zeros need one of the built-in losses, not {type(loss).__name__}.")
        observed = listed.arrange(np.asarray(observed, dtype=np.float64))
        loss.check(observed)
        super().__init__(
            Identity(listed.shape), loss, observed, None if weights is None else listed.arrange(weights)
        )
        self.listed = listed

    def data(self, dtype: type = np.float64) -> Data:
        return (*super().data(dtype)[:3], self.listed.layout)

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return _Evaluation(self, U, V)

    @cached_property
    def bands(self) -> list[tuple[slice, Data]]:
        """Runs of the layout's rows, each with its own data."""
        spec, observed, weights, _ = self.data()
        layout = self.listed.layout
        step = max(16, _BAND_CELLS // layout.cols)
        bands: list[tuple[slice, Data]] = []
        for first in range(0, layout.rows, step):
            starts = layout.starts[first : first + step + 1]
            count, cells = len(starts) - 1, slice(starts[0], starts[-1])
            rows = np.repeat(np.arange(count, dtype=np.int32), np.diff(starts))
            listed = kernels.cells.Sparse(
                count, layout.cols, rows, layout.columns[cells], np.empty_like(rows)
            )
            data = spec, observed[cells], None if weights is None else weights[cells], listed
            bands.append((slice(first, first + count), data))
        return bands


class _Evaluation(CellEvaluation):
    function: UnlistedZeros

    def gradient_matrix(self) -> Adjoint:
        return _Gradient(self.function, self.U, self.V)

    @cached_property
    def _listed(self) -> tuple[Array, Array, float]:
        """The listed cells' predictions and weights, and the loss of all the other cells."""
        f = self.function
        weights = np.ones(len(f.observed)) if f.weights is None else f.weights
        x = np.where(weights > 0, f.listed.products(self.U, self.V), 0)
        return x, weights, max(0.0, self.value - float(weights @ f.loss.value(x, f.observed)))

    def _excess(self, share: float) -> float:
        f = self.function
        x, weights, rest = self._listed
        # A zero's excess over its loss is at most 1 - share, and under Poisson's loss has a closed form.
        part = 1 - share + (xlogy(share, share) if type(f.loss) is Poisson else 0.0)
        return float(weights @ f.loss.dual_excess(x, f.observed, share) + max(part, 0.0) * rest)


class _Gradient(Adjoint):
    """G, computed again a band of the longer side at a time for each product."""

    def __init__(self, function: UnlistedZeros, U: Array, V: Array) -> None:
        super().__init__(function.shape)
        self.function = function
        self.long, self.short = function.operator.orient(U, V)

    def _bands(self) -> Iterator[tuple[slice, Array]]:
        for rows, data in self.function.bands:
            band = np.empty((rows.stop - rows.start, len(self.short)))
            kernels.cells.Dense(*band.shape).value_gradient(
                data, self.long[rows], self.short, None, None, band.ravel(), thread_count()
            )
            yield rows, band

    def _multiply(self, X: Array, to_long: bool) -> Array:
        if to_long:
            return np.vstack([band @ X for _, band in self._bands()])
        return np.asarray(sum(band.T @ X[rows] for rows, band in self._bands()))

    def times(self, X: Array) -> Array:
        return self._multiply(X, not self.wide)

    def transpose_times(self, X: Array) -> Array:
        return self._multiply(X, self.wide)

    def gram_product(self, scale: Array, block: Array) -> Array:
        return np.asarray(sum(band.T @ (scale[rows, None] * (band @ block)) for rows, band in self._bands()))

    def gram_matrix(self, scale: Array) -> Array:
        total = np.zeros((len(self.short),) * 2)
        for rows, band in self._bands():
            band *= np.sqrt(scale[rows, None])
            total += band.T @ band
        return total

    def gram_cost(self) -> float:
        # A product costs about as much for each cell as 100 multiplications and those of U V'.
        return len(self.short) / (100 + 2 * self.short.shape[1])
