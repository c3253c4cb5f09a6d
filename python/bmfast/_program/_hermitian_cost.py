"""The linear cost of a Hermitian C, dense or sparse, for complex matrices with a unit diagonal."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import zhemv

from .._checks import Array
from ._factors import ROUNDING
from ._function import Facts
from ._graph_cost import EdgeCost, Weights
from ._sparse_constraints import SparseConstraints

_TILE = 128  # rows and columns, which are transposed within the cache
_LARGEST_FACTORISED = 400  # rows; with more, some dozens of Lanczos steps cost less


class HermitianCost(EdgeCost):
    """Only the Hermitian part of `cost` counts."""

    def __init__(self, cost: Any, stated: SparseConstraints | None) -> None:
        diagonal = cost.diagonal().real
        self._edges = _sparse_edges(cost) if sp.issparse(cost) else _dense_edges(cost)
        super().__init__(_Edges(self._edges), diagonal[:, None, None], stated)
        sums = self.matrix.row_sizes  # no entry of a feasible X is larger than 1
        infimum = float((diagonal - sums - ROUNDING * (sums + np.abs(diagonal))).sum())
        self.facts = Facts(quadratic=True, infimum=infimum, is_complex=True)

    def whole(self) -> sp.csr_array:
        return sp.csr_array(self._edges) + sp.diags_array(self.diagonal)


def _sparse_edges(cost: Any) -> sp.csr_array:
    upper = sp.triu(cost + cost.conj().T, 1) / 2
    return sp.csr_array(upper + upper.conj().T, dtype=complex)


def _dense_edges(cost: Array) -> Array:
    edges = np.empty(cost.shape, complex)
    bands = [slice(first, first + _TILE) for first in range(0, len(cost), _TILE)]
    for k, rows in enumerate(bands):
        for cols in bands[: k + 1]:
            tile = 0.5 * (cost[rows, cols] + cost[cols, rows].conj().T)
            edges[rows, cols], edges[cols, rows] = tile, tile.conj().T
    np.fill_diagonal(edges, 0)
    return edges


class _Edges(Weights):
    def __init__(self, edges: Any) -> None:
        super().__init__(edges.shape, complex)
        self.edges, self.row_sizes = edges, abs(edges).sum(axis=1)
        self.magnitude = float(self.row_sizes.max())

    def times(self, X: Array) -> Array:
        if sp.issparse(self.edges) or X.shape[1] != 1:
            return np.asarray(self.edges @ X)
        # This reads one triangle. In BLAS's order the matrix is its own conjugate.
        return np.asarray(zhemv(1.0, self.edges.T, X[:, 0].conj()).conj()[:, None])

    def toarray(self) -> Array:
        return self.edges.toarray() if sp.issparse(self.edges) else self.edges.copy()

    def dense_cost(self) -> float:
        return 0.0 if self.shape[0] <= _LARGEST_FACTORISED else math.inf
