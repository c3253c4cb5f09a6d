"""The linear cost <C, X> of a sparse C, for matrices whose diagonal blocks are the identity."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from ._factors import ROUNDING
from ._function import Facts
from ._graph_cost import EdgeCost, Weights
from ._sparse_cholesky import Factor, Pattern
from ._sparse_constraints import SparseConstraints


class BlockCost(EdgeCost):
    """The blocks of C off its diagonal are a graph's edges.

    With each vertex's degree on the diagonal they make a connection Laplacian, which is positive
    semidefinite. For measured rotations it is nearly the Hessian, so its factor is a preconditioner and gives
    a start.
    """

    matrix: BlockEdges

    def __init__(self, cost: sp.csr_array, side: int, stated: SparseConstraints) -> None:
        edges = BlockEdges(cost, side)
        super().__init__(edges, edges.own, stated)
        self._whole, degrees = cost, edges.degrees
        rounding = ROUNDING * (self.matrix.row_sizes.sum() + np.abs(self.diagonal).sum())
        self.facts = Facts(
            convex=True, quadratic=True, infimum=float(self.diagonal.sum() - side * degrees.sum() - rounding)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCost, (self._whole, self.side, self.stated)

    def whole(self) -> sp.csr_array:
        return self._whole

    @cached_property
    def laplacian_factor(self) -> Factor | None:
        """A spring holds one vertex in each connected part, which makes the Laplacian definite."""
        edges, degrees = self.matrix, self.matrix.degrees
        diagonal = np.where(degrees > 0, degrees, 1)[:, None, None] * np.eye(self.side)
        diagonal[self._anchors] *= 2
        return edges.pattern.factorise(edges.with_diagonal(diagonal)) if edges.pattern else None

    def chordal_start(self) -> Array | None:
        """The blocks that fit the edges best, orthogonal or not, given those that are held."""
        rhs = np.zeros(self.own.shape)
        rhs[self._anchors] = self.matrix.degrees[self._anchors, None, None] * np.eye(self.side)
        return self.laplacian_factor.solve(rhs.reshape(-1, self.side)) if self.laplacian_factor else None

    @cached_property
    def _anchors(self) -> Array:
        from scipy.sparse.csgraph import connected_components

        blocks, count = self.matrix.blocks, len(self.matrix.degrees)
        graph = sp.csr_array((np.ones(len(blocks.indices)), blocks.indices, blocks.indptr), (count, count))
        parts = connected_components(graph, connection="strong")[1]  # the same as weak, without a transpose
        return np.unique(parts, return_index=True)[1]


class BlockEdges(Weights):
    """C without its diagonal blocks, which are in `own`. A shift here is a stack of such blocks."""

    def __init__(self, cost: sp.csr_array, side: int) -> None:
        super().__init__(cost.shape)
        diagonal, size = cost.diagonal(), cost.shape[0]
        # A diagonal that cannot cancel makes sure that every diagonal block is stored.
        filler = sp.csr_array((np.where(diagonal < 0, -1.0, 1.0), np.arange(size), np.arange(size + 1)))
        self.blocks = (cost + filler).tobsr((side, side))
        data, starts = self.blocks.data, self.blocks.indptr[:-1]
        self._on_diagonal = (
            np.repeat(np.arange(len(starts)), np.diff(self.blocks.indptr)) == self.blocks.indices
        )
        self.own = data[self._on_diagonal]
        self.own[:, np.arange(side), np.arange(side)] = diagonal.reshape(-1, side)
        data[self._on_diagonal] = 0
        self.row_sizes = np.add.reduceat(np.einsum("kij->ki", np.abs(data)), starts).ravel()
        self.magnitude = float(self.row_sizes.max())
        # |B|^2 is at most the largest row sum of |B B'|, and equal to it for a multiple of a rotation.
        unit = data / (self.magnitude or 1)
        sums = np.einsum("kij->ik", np.abs(unit @ unit.swapaxes(1, 2).copy()), order="C")
        self.degrees = self.magnitude * np.add.reduceat(np.sqrt(sums.max(axis=0)), starts)

    @cached_property
    def pattern(self) -> Pattern | None:
        return Pattern.of(self.blocks)

    def with_diagonal(self, blocks: Array | float) -> sp.bsr_array:
        matrix = copy.copy(self.blocks)
        matrix.data = matrix.data.copy()
        matrix.data[self._on_diagonal] = blocks
        return matrix

    def times(self, X: Array) -> Array:
        return self.blocks @ X

    def shifted_times(self, X: Array, shift: Array | float) -> Array:
        return self.times(X) + (shift @ X.reshape(*self.own.shape[:2], -1)).reshape(X.shape)

    def shifted_array(self, shift: Array | float) -> Array:
        return self.with_diagonal(shift).toarray()

    def factorisable(self, shift: Array | float) -> tuple[Pattern, sp.bsr_array] | None:
        return (self.pattern, self.with_diagonal(shift)) if self.pattern else None

    def dense_cost(self) -> float:
        return self.shape[0] ** 2 / self.blocks.nnz
