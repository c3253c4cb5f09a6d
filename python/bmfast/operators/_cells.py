"""Operators that read cells of the matrix: chosen ones, or all."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array, place, real_matrix
from .._memory import require_memory
from .._native import kernels, thread_count
from .._native._pieces import as_indices, copied, extremes, filled, picked, places_among, tally
from .._native._tall import blas_product, gram
from ._adjoint import Adjoint
from ._base import Operator

if TYPE_CHECKING:
    from .._native._kernels.cells import Dense, Layout, Sparse

_BLAS_RANK = 16  # from which BLAS forms all of U V' sooner than the layout does


class Cells(Operator):
    """An operator with a compiled layout, whose rows are the matrix's longer side."""

    layout: Layout
    is_complex = False
    reads_cells = True

    def orient(self, rows: Any, cols: Any) -> tuple[Any, Any]:
        """Swap a pair from the matrix's order to the layout's, or back."""
        return (cols, rows) if self.shape[0] < self.shape[1] else (rows, cols)

    @abstractmethod
    def arrange(self, values: Array) -> Array:
        """One value for each measurement, put in the layout's order."""

    @abstractmethod
    def restore(self, values: Array) -> Array:
        """The inverse of `arrange`."""

    @abstractmethod
    def pattern(self) -> tuple[Array, Array]:
        """Where each of the layout's rows starts among the cells, and each cell's column."""

    @abstractmethod
    def column_counts(self) -> Array:
        """The number of cells in each of the layout's columns."""

    def products(self, U: Array, V: Array) -> Array:
        """U V' at the cells, in the layout's order."""
        out = np.empty(self.size, U.dtype)
        self.layout.products(*self.orient(U, V), out, thread_count())
        return out

    def apply(self, U: Array, V: Array) -> Array:
        return self.restore(self.products(U, V))

    def apply_adjoint(self, z: Array) -> Adjoint:
        return CellMatrix(self, self.arrange(z))


class Entries(Cells):
    """Chosen cells of the matrix: measurement k is X[rows[k], cols[k]].

    Parameters
    ----------
    rows, cols : arrays of int
        Positions, from 0. A cell may be measured more than once.
    shape : (int, int)

    Examples
    --------
    >>> Entries([0, 1], [1, 0], (2, 2)).forward([[1.0], [2.0]], [[3.0], [4.0]])
    array([4., 6.])
    """

    layout: Sparse

    def __init__(self, rows: Any, cols: Any, shape: tuple[int, int]) -> None:
        super().__init__(shape, np.size(rows))
        rows, cols = _indices(rows, "rows", self.shape[0]), _indices(cols, "cols", self.shape[1])
        if len(rows) != len(cols):
            raise ValueError(f"rows has {len(rows)} entries but cols has {len(cols)}; they must pair up.")
        require_memory(
            16 * max(self.shape) + 8 * self.size, f"A {self.shape[0]:,} x {self.shape[1]:,} matrix"
        )
        self._order: Array = np.empty(self.size, np.int32 if self.size < 2**31 else np.int64)
        long, short = self.orient(rows, cols)
        self.layout = kernels.cells.Sparse(
            max(self.shape), min(self.shape), long, short, self._order, thread_count()
        )

    def subset(self, mask: Array) -> Entries:
        """The operator of the measurements where `mask` is true, without another sort."""
        places = self.arrange(places_among(mask, self._order.dtype))
        keep, subset = places >= 0, Entries.__new__(Entries)
        order = picked(places, keep)
        vars(subset).update(
            vars(self), size=len(order), _order=order, layout=self.layout.subset(keep, thread_count())
        )
        return subset

    def first_repeat(self) -> tuple[int, int] | None:
        """The positions of two measurements of one cell, if there are any."""
        k = self.layout.first_repeat(thread_count())
        return None if k < 0 else (int(self._order[k - 1]), int(self._order[k]))

    def stored_rows(self) -> sp.csr_array:
        rows, cols = map(self.restore, self.sorted_cells())
        parts = np.ones(self.size), rows.astype(np.int64) * self.shape[1] + cols, np.arange(self.size + 1)
        return sp.csr_array(parts, (self.size, self.shape[0] * self.shape[1]))

    def count_distinct(self, counted: Array, symmetric: bool) -> int:
        rows, cols = (each[self.arrange(counted)].astype(np.int64) for each in self.sorted_cells())
        if symmetric:
            rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
        return len(np.unique(rows * self.shape[1] + cols))

    def pattern(self) -> tuple[Array, Array]:
        return self.layout.starts, self.layout.columns

    def column_counts(self) -> Array:
        return tally(self.layout.columns, self.layout.cols)

    def sorted_cells(self) -> tuple[Array, Array]:
        """The rows and columns of the cells, in the layout's order."""
        long = np.repeat(np.arange(max(self.shape), dtype=np.int32), np.diff(self.layout.starts))
        return self.orient(long, self.layout.columns)

    def arrange(self, values: Array) -> Array:
        return picked(values, self._order)

    def restore(self, values: Array) -> Array:
        out = np.empty_like(values)
        out[self._order] = values
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return Entries, (*map(self.restore, self.sorted_cells()), self.shape)


class Identity(Cells):
    """Every cell of the matrix, row by row. Observations and weights may be given as matrices.

    Examples
    --------
    >>> Identity((2, 2)).forward([[1.0], [2.0]])
    array([1., 2., 2., 4.])
    """

    layout: Dense

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape, 0)
        self.size = self.shape[0] * self.shape[1]
        self.layout = kernels.cells.Dense(max(self.shape), min(self.shape))

    def apply(self, U: Array, V: Array) -> Array:
        require_memory(2 * U.itemsize * self.size, f"A dense {self.shape[0]:,} x {self.shape[1]:,} matrix")
        if U.shape[1] < _BLAS_RANK:
            return super().apply(U, V)
        return (gram(U.T) if U is V else blas_product(U, V.T)).ravel()

    def _accepted_shapes(self) -> list[tuple[int, ...]]:
        return [self.shape, (self.size,)]

    def pattern(self) -> tuple[Array, Array]:
        rows, cols = self.layout.rows, self.layout.cols
        return np.arange(rows + 1) * cols, np.tile(np.arange(cols), rows)

    def column_counts(self) -> Array:
        return np.full(self.layout.cols, self.layout.rows)

    def arrange(self, values: Array) -> Array:
        matrix = values.reshape(self.shape)
        tall = self.orient(matrix, matrix.T)[0]
        if tall.flags.c_contiguous:
            return copied(tall).ravel()
        # Each piece is first copied as it lies, since transposing is three times as fast within the cache.
        return filled(np.empty(tall.shape, tall.dtype), lambda rows: tall[rows].copy("K")).ravel()

    def restore(self, values: Array) -> Array:
        matrix = values.reshape(self.layout.rows, self.layout.cols)
        return self.orient(matrix, matrix.T)[0].ravel()

    def __reduce__(self) -> tuple[Any, ...]:
        return Identity, (self.shape,)


class CellMatrix(Adjoint):
    """The matrix with values z, in the layout's order, at an operator's cells."""

    def __init__(self, cells: Cells, z: Array) -> None:
        super().__init__(cells.shape, z.dtype)
        self.layout, self.z = cells.layout, z

    def _multiply(self, X: Any, to_long: bool) -> Array:
        if np.iscomplexobj(X):
            return self._multiply(X.real, to_long) + 1j * self._multiply(X.imag, to_long)
        layout = self.layout
        block = real_matrix(X, "The block", layout.cols if to_long else layout.rows, dtype=self.dtype)
        out = np.empty((layout.rows if to_long else layout.cols, block.shape[1]), self.dtype)
        if to_long:
            layout.multiply(self.z, None, block, out, None, thread_count())
        else:
            layout.multiply(self.z, block, None, None, out, thread_count())
        return out

    def times(self, X: Array) -> Array:
        return self._multiply(X, not self.wide)

    def transpose_times(self, X: Array) -> Array:
        return self._multiply(X, self.wide)

    def gram_product(self, scale: Array, block: Array) -> Array:
        out = np.empty(block.shape)
        self.layout.gram_product(self.z, scale, np.ascontiguousarray(block), out, thread_count())
        return out

    def gram_matrix(self, scale: Array) -> Array:
        layout = self.layout
        if isinstance(layout, kernels.cells.Sparse):
            out = np.empty((layout.cols, layout.cols))
            layout.gram_matrix(self.z, scale, out, thread_count())
            return out
        Z = self.z.reshape(layout.rows, layout.cols)
        return gram(Z, weights=scale if (scale != 1).any() else None)

    def gram_cost(self) -> float:
        if isinstance(self.layout, kernels.cells.Sparse):
            lengths = np.diff(self.layout.starts).astype(float)
            return float(lengths @ lengths + 4 * self.layout.cols**2) / (4 * self.layout.cells + 1)
        return self.layout.cols / 40


def _indices(values: Any, name: str, size: int) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        raise TypeError(f"{name} must be a vector of integers, not {array.dtype} of shape {array.shape}.")
    low, high = extremes(array)
    if low < 0 or high >= size:
        outside = (array < 0) | (array >= size)
        raise ValueError(f"{name}{place(outside)} is {array[outside][0]}, outside the range 0 to {size - 1}.")
    return as_indices(array)
