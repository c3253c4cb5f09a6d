"""The graph of measured pairs, and coordinates in which its Laplacian is the identity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from ..._checks import Array


@dataclass(frozen=True)
class Graph:
    """Measurement k says that the two points pairs[k] are distances[k] apart. Weights are above 0."""

    size: int
    pairs: Array
    distances: Array
    weights: Array

    @cached_property
    def incidence(self) -> Any:
        """The sparse matrix that takes positions to each pair's difference."""
        count = len(self.pairs)
        signs, starts = np.tile([1.0, -1.0], count), np.arange(0, 2 * count + 1, 2)
        return scipy.sparse.csr_array((signs, self.pairs.flatten(), starts), shape=(count, self.size))

    @cached_property
    def lengths(self) -> Any:
        """The distances as a symmetric sparse matrix, with one measurement of each pair."""
        both = np.vstack([self.pairs, self.pairs[:, ::-1]])
        _, first = np.unique(both[:, 0] * self.size + both[:, 1], return_index=True)
        places = tuple(both[first].T.astype(np.int32))
        return scipy.sparse.csr_array((np.tile(self.distances, 2)[first], places), shape=(self.size,) * 2)

    @cached_property
    def groups(self) -> Array:
        """Each point's connected component, numbered from 0."""
        return connected_components(self.lengths, directed=False)[1]

    @cached_property
    def members(self) -> list[Array]:
        """The points of each component."""
        return np.split(np.argsort(self.groups, kind="stable"), np.cumsum(np.bincount(self.groups))[:-1])

    def centred(self, positions: Array) -> Array:
        """Each component moved to have its mean at 0."""
        sums = np.zeros((len(self.members), positions.shape[1]))
        np.add.at(sums, self.groups, positions)
        return positions - (sums / np.bincount(self.groups)[:, None])[self.groups]


class Whitening:
    """A map T from factors to positions with T' L T = I, for the graph's weighted Laplacian L.

    The points `held` stay at 0. Each component needs one, and gets its first if it has none. Solvers that
    work through T move a whole limb of the graph as readily as one point.
    """

    def __init__(self, graph: Graph, held: Array | None = None) -> None:
        self.graph, free = graph, np.ones(graph.size, bool)
        if held is not None:
            free[held] = False
        free[[points[0] for points in graph.members if free[points].all()]] = False
        self.size = int(free.sum())
        edges = graph.incidence[:, np.flatnonzero(free)]
        laplacian = (edges.T @ edges.multiply(graph.weights[:, None])).tocsc()
        # Without pivoting, the LU factors of a positive definite matrix are its Cholesky factor, rescaled.
        factors = splu(laplacian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        self.order = np.flatnonzero(free)[np.argsort(factors.perm_c)]
        self.root = factors.U.multiply(1 / np.sqrt(factors.U.diagonal())[:, None]).tocsc()
        self.solver = splu(self.root, "NATURAL", diag_pivot_thresh=0)

    def positions(self, factor: Array) -> Array:
        """T times a factor."""
        positions = np.zeros((self.graph.size, factor.shape[1]))
        positions[self.order] = self.solver.solve(factor)
        return positions

    def transpose_times(self, block: Array) -> Array:
        """T' times a block."""
        return np.ascontiguousarray(self.solver.solve(block[self.order], "T"))

    def factor(self, positions: Array) -> Array:
        """The factor of the same shape as these positions, if each component holds only its first point."""
        firsts = np.array([points[0] for points in self.graph.members])
        return self.root @ (positions - positions[firsts[self.graph.groups]])[self.order]
