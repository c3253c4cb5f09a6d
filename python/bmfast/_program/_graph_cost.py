"""The linear cost <C, X> of a sparse C, for matrices with a unit diagonal."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._native import kernels, thread_count
from ..operators._adjoint import Symmetric
from ._factors import ROUNDING
from ._function import Evaluation, Function

# Past this bandwidth, Lanczos steps are faster than a banded factorisation, and need less memory.
_WIDEST_BAND = 256
_MOST_BAND_ENTRIES = 2**25
# A graph with more edges a vertex, or more vertices, is seldom narrow, and so is not worth ordering.
_MOST_BAND_DEGREE, _MOST_BAND_VERTICES = 16, 2**19
# A dense factorisation may take this many operations an edge, plus a fixed number: some hundreds of Lanczos
# steps on the Gset graphs.
_DENSE_WORK_AN_EDGE, _DENSE_WORK = 2e4, 1e9


class GraphCost(Function):
    """C is `edges`, which is symmetric and has no diagonal, plus diag(`diagonal`).

    The diagonal only adds a constant, so it is left out of the gradient, where it could drown the edges.
    """

    quadratic = True

    def __init__(self, edges: sp.csr_array, diagonal: Array) -> None:
        self.edges, self.diagonal, self.shape, self.matrix = edges, diagonal, edges.shape, Edges(edges)
        sums = self.matrix.row_sizes  # no entry of a feasible X is larger than 1
        self.infimum = float((diagonal - sums - ROUNDING * (sums + np.abs(diagonal))).sum())

    def __reduce__(self) -> tuple[type, tuple[sp.csr_array, Array]]:
        return GraphCost, (self.edges, self.diagonal)

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Evaluation(self, U, V)


class _Evaluation(Evaluation):
    function: GraphCost

    def __init__(self, function: GraphCost, U: Array, V: Array) -> None:
        self.function, self.U, self.V, self._image = function, U, V, function.matrix.times(V)
        self._pulls = np.einsum("ij,ij->i", self._image, U)
        self.value = float((function.diagonal + self._pulls).sum())

    @cached_property
    def cancelled(self) -> float:
        return float(np.abs(self._pulls).sum() + np.abs(self.function.diagonal).sum())

    def gradient_matrix(self) -> Edges:
        return self.function.matrix

    def gradients(self) -> tuple[Array, Array]:
        return (self._image, self._image) if self.U is self.V else super().gradients()

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        left = self.function.matrix.times(B)
        return left, left if A is B else self.function.matrix.times(A)

    def curvature(self, L: Array, R: Array) -> float:
        return 0.0

    def slack_diagonal(self, lam: float) -> Array:
        return np.abs(self._pulls)[:, None]


class Edges(Symmetric):
    """A graph's weights, in the form that the kernels take."""

    def __init__(self, edges: sp.csr_array) -> None:
        super().__init__(edges.shape)
        self.edges, self.row_sizes = edges, abs(edges).sum(axis=1)
        self.magnitude = float(self.row_sizes.max())
        # The kernel's weights are at most 1, so that single precision neither overflows nor underflows.
        self.unit = math.ldexp(1, math.frexp(np.abs(edges.data).max(initial=0))[1])
        self.graph = kernels.maxcut.Graph(
            edges.indptr.astype(np.int64), edges.indices.astype(np.int32, copy=False), edges.data / self.unit
        )

    def times(self, X: Array) -> Array:
        return self.shifted_times(X, np.zeros((len(X), 1)))

    def shifted_times(self, X: Array, shift: Array | float) -> Array:
        out, scaled = np.empty(X.shape), np.full((len(X), 1), shift / self.unit)
        self.graph.multiply(scaled.ravel(), np.ascontiguousarray(X), out, thread_count())
        out *= self.unit
        return out

    def toarray(self) -> Array:
        return self.edges.toarray()

    def dense_cost(self) -> float:
        return 0.0 if self.shape[0] ** 3 < _DENSE_WORK_AN_EDGE * self.edges.nnz + _DENSE_WORK else math.inf

    @cached_property
    def band(self) -> tuple[Array, Array, Array] | None:
        """An order of the vertices that keeps the edges near the diagonal, and each edge's places in it."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        edges, size = self.edges, self.shape[0]
        if edges.nnz > _MOST_BAND_DEGREE * size or size > _MOST_BAND_VERTICES:
            return None
        place = np.argsort(reverse_cuthill_mckee(edges, symmetric_mode=True))
        row, col = np.repeat(place, np.diff(edges.indptr)), place[edges.indices]
        widest = min(_WIDEST_BAND, _MOST_BAND_ENTRIES // size)
        return (place, row, col) if (row - col).max(initial=0) <= widest else None

    def banded(self, shift: Array | float) -> Array | None:
        if self.band is None:
            return None
        place, row, col = self.band
        lower = row > col
        bands = np.zeros(((row - col).max(initial=0) + 1, len(place)), order="F")
        bands[0, place], bands[(row - col)[lower], col[lower]] = np.ravel(shift), self.edges.data[lower]
        return bands
