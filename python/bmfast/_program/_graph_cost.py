"""The linear cost <C, X> of a sparse C, for matrices with a unit diagonal."""

from __future__ import annotations

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._native import kernels, thread_count
from ..operators import Operator
from ..operators._adjoint import Symmetric
from ..operators._real_parts import RealParts
from ._factors import ROUNDING
from ._function import Evaluation, Facts, Function
from ._linear import LinearObjective
from ._program import linear_floor
from ._sparse_constraints import SparseConstraints

# Past this bandwidth, Lanczos steps are faster than a banded factorisation, and need less memory.
_WIDEST_BAND = 256
_MOST_BAND_ENTRIES = 2**25
# A graph with more edges a vertex, or more vertices, is seldom narrow, and so is not worth ordering.
_MOST_BAND_DEGREE, _MOST_BAND_VERTICES = 16, 2**19
# A dense factorisation may take this many operations an edge, plus a fixed number: some hundreds of Lanczos
# steps on the Gset graphs.
_DENSE_WORK_PER_EDGE, _DENSE_WORK = 2e4, 1e9


class Weights(Symmetric):
    """The weights of a graph's edges."""

    row_sizes: Array  # the sums of their absolute values


class EdgeCost(Function):
    """C is `matrix`, plus the diagonal blocks `own`, for an X whose diagonal blocks are the identity.

    Those blocks only add a constant, so they are left out of the gradient, where they could drown the edges.
    `stated` holds the user's own constraints to that effect, one cell in each, unless they are just X's
    diagonal.
    """

    def __init__(self, matrix: Weights, own: Array, stated: SparseConstraints | None) -> None:
        self.matrix, self.own, self.stated, self.shape = matrix, own, stated, matrix.shape
        self.side, self.diagonal = own.shape[1], np.einsum("kii->ki", own).ravel()
        self.floor = linear_floor(matrix.row_sizes.sum() + np.abs(self.diagonal).sum(), matrix.row_sizes)
        sums, diagonal = matrix.row_sizes, self.diagonal  # no entry of a feasible X is larger than 1
        infimum = float((diagonal - sums - ROUNDING * (sums + np.abs(diagonal))).sum())
        self.facts = Facts(convex=True, quadratic=True, infimum=infimum, is_complex=matrix.dtype.kind == "c")

    @abstractmethod
    def whole(self) -> sp.csr_array:
        """C."""

    def stated_multipliers(self, of_manifold: Array | float) -> Array:
        blocks, side = self.own + np.reshape(of_manifold, self.own.shape), self.side
        if self.stated is None:
            return blocks.ravel()
        cells = self.stated.A.indices
        rows, cols = self.stated.rows[cells], self.stated.cols[cells]
        # A cell off the diagonal stands for two, and constraints on the same cell share its multiplier.
        shares = (1 + (rows != cols)) / np.bincount(cells)[cells] / self.stated.A.data
        return shares * blocks[rows // side, rows % side, cols % side]

    def stated_constraints(self) -> tuple[Function, Operator, Array]:
        size, each = self.shape[0], np.arange(self.shape[0])
        stated = self.stated or SparseConstraints.of_entries(size, size, each, each, each, np.ones(size))
        operator = RealParts(stated) if self.facts.is_complex else stated
        return LinearObjective(self.whole()), operator, stated.A @ (stated.rows == stated.cols)

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Evaluation(self, U, V)


class GraphCost(EdgeCost):
    """C is `edges`, which is symmetric and has no diagonal, plus diag(`diagonal`)."""

    matrix: Edges

    def __init__(self, edges: sp.csr_array, diagonal: Array, stated: SparseConstraints | None = None) -> None:
        super().__init__(Edges(edges), diagonal[:, None, None], stated)
        self.edges = edges

    @classmethod
    def of(cls, cost: sp.csr_array, stated: SparseConstraints | None = None) -> GraphCost:
        upper = sp.triu(cost, 1)
        return cls(sp.csr_array(upper + upper.T), cost.diagonal(), stated)

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCost, (self.edges, self.diagonal, self.stated)

    def whole(self) -> sp.csr_array:
        return self.edges + sp.diags_array(self.diagonal)


class _Evaluation(Evaluation):
    function: EdgeCost

    def __init__(self, function: EdgeCost, U: Array, V: Array) -> None:
        self.function, self.U, self.V, self._image = function, U, V, function.matrix.times(V)
        self._row_costs = np.einsum("ij,ij->i", self._image, U.conj()).real
        self.value = float((function.diagonal + self._row_costs).sum())

    @cached_property
    def cancelled(self) -> float:
        return float(np.abs(self._row_costs).sum() + np.abs(self.function.diagonal).sum())

    def gradient_matrix(self) -> Weights:
        return self.function.matrix

    def gradients(self) -> tuple[Array, Array]:
        return (self._image, self._image) if self.U is self.V else super().gradients()

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        left = self.function.matrix.times(B)
        return left, left if A is B else self.function.matrix.times(A)

    def curvature(self, L: Array, R: Array) -> float:
        return 0.0

    def slack_diagonal(self, lam: float) -> Array:
        return np.abs(self._row_costs)[:, None]


class Edges(Weights):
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
        return 0.0 if self.shape[0] ** 3 < _DENSE_WORK_PER_EDGE * self.edges.nnz + _DENSE_WORK else math.inf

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
