"""The linear cost of a Hermitian C, dense or sparse, for complex matrices with a unit diagonal."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import zhemm

from .._checks import Array
from .._native import kernels, thread_count
from ..operators._embedding import complex_view, real_view
from ._factors import gaussian
from ._graph_cost import EdgeCost, Weights
from ._sparse_constraints import SparseConstraints

_TILE = 128  # rows and columns, which are transposed within the cache
_BLAS_WIDTH = 10  # columns, from which BLAS multiplies sooner than the kernel
_KRYLOV_STEPS = 7  # enough wherever the lowest eigenvalue stands well apart
_LARGEST_FACTORISED = 400  # rows; with more, some dozens of Lanczos steps cost less


class HermitianCost(EdgeCost):
    """Only the Hermitian part of `cost` counts."""

    matrix: _Edges

    def __init__(self, cost: Any, stated: SparseConstraints | None) -> None:
        edges = _SparseEdges(cost) if sp.issparse(cost) else _DenseEdges(cost)
        super().__init__(edges, cost.diagonal().real[:, None, None], stated)

    def spectral_start(self, rng: np.random.Generator) -> Array:
        """Roughly the lowest eigenvector, from a small Krylov space."""
        basis, images = np.empty((self.shape[0], 0), complex), []
        vector = gaussian(rng, (len(basis), 1), basis)
        for _ in range(min(_KRYLOV_STEPS, len(basis))):
            basis = np.hstack([basis, np.linalg.qr(np.hstack([basis, vector]))[0][:, -1:]])
            images.append(vector := self.matrix.times(basis[:, -1:]))
        return np.asarray(basis @ np.linalg.eigh(basis.conj().T @ np.hstack(images))[1][:, :1])

    def whole(self) -> sp.csr_array:
        return sp.csr_array(self.matrix.whole()) + sp.diags_array(self.diagonal)


class _Edges(Weights):
    """The Hermitian part of a cost, without its diagonal."""

    def __init__(self, row_sizes: Array) -> None:
        super().__init__((len(row_sizes), len(row_sizes)), complex)
        self.row_sizes, self.magnitude = row_sizes, float(row_sizes.max())

    @abstractmethod
    def whole(self) -> Any:
        """As a sparse matrix or a new array."""

    def toarray(self) -> Array:
        return matrix.toarray() if sp.issparse(matrix := self.whole()) else matrix

    def dense_cost(self) -> float:
        return 0.0 if self.shape[0] <= _LARGEST_FACTORISED else math.inf


class _SparseEdges(_Edges):
    def __init__(self, cost: Any) -> None:
        upper = sp.triu(cost + cost.conj().T, 1) / 2
        self._edges = sp.csr_array(upper + upper.conj().T, dtype=complex)
        super().__init__(abs(self._edges).sum(axis=1))

    def times(self, X: Array) -> Array:
        return np.asarray(self._edges @ X)

    def whole(self) -> sp.csr_array:
        return self._edges


class _DenseEdges(_Edges):
    """Only the lower triangle is made, or read. It holds twice the Hermitian part, padded for the kernel."""

    def __init__(self, cost: Array) -> None:
        size = len(cost)
        self._padded = np.zeros((size + -size % kernels.maxcut.hermitian_rows,) * 2, complex)
        lower, sums = self._padded[:size, :size], np.zeros(size)
        bands = [slice(first, first + _TILE) for first in range(0, size, _TILE)]
        for cols, rows in itertools.combinations_with_replacement(bands, 2):
            tile = cost[rows, cols] + cost[cols, rows].conj().T
            lower[rows, cols] = tile = np.tril(tile, -1) if rows == cols else tile
            sizes = np.abs(tile)
            sums[rows] += sizes.sum(axis=1)
            sums[cols] += sizes.sum(axis=0)
        super().__init__(sums / 2)

    def times(self, X: Array) -> Array:
        if X.shape[1] < _BLAS_WIDTH:
            out = np.empty((len(X), 2 * X.shape[1]))
            kernels.maxcut.hermitian_multiply(real_view(self._padded), real_view(X / 2), out, thread_count())
            return complex_view(out)
        # In BLAS's order, the array is the upper triangle of the conjugate.
        block = np.pad(X.conj(), [(0, len(self._padded) - len(X)), (0, 0)])
        return np.ascontiguousarray(zhemm(0.5, self._padded.T, block)[: len(X)].conj())

    def whole(self) -> Array:
        lower = self._padded[: self.shape[0], : self.shape[0]]
        return np.asarray((lower + lower.conj().T) / 2)
