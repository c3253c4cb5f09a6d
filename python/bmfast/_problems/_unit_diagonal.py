"""Minimise <C, X> over positive semidefinite X with a unit diagonal, which unit rows of U keep exactly."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from .._checks import Array
from .._native import kernels, thread_count
from ._function import Evaluation, Function
from ._linear import LinearObjective
from ._problem import FLOOR_SHARE, ROUNDING, Point
from ._psd import PSDProblem
from ._slack import Slack

# Past this bandwidth, Lanczos steps are faster than a banded factorisation, and need less memory.
_WIDEST_BAND = 256
_MOST_BAND_ENTRIES = 2**25


class _Cost(Function):
    """The problem's points do their own products, so the whole cost is put together only on request."""

    def __init__(self, edges: sp.csr_array, diagonal: Array) -> None:
        self.edges, self.diagonal, self.shape = edges, diagonal, edges.shape

    def at(self, U: Array, V: Array) -> Evaluation:
        return LinearObjective(self.edges + sp.diags_array(self.diagonal)).at(U, V)


class UnitDiagonalProblem(PSDProblem):
    """C is `edges`, which is symmetric and has no diagonal, plus diag(`diagonal`)."""

    def __init__(self, edges: sp.csr_array, diagonal: Array) -> None:
        self.edges, self.diagonal = edges, diagonal
        super().__init__(_Cost(edges, diagonal), trace_bound=len(diagonal))
        # The kernel's weights are at most 1, so that single precision neither overflows nor underflows.
        self.unit = math.ldexp(1, math.frexp(np.abs(edges.data).max(initial=0))[1])
        self.graph = kernels.maxcut.Graph(
            edges.indptr.astype(np.int64), edges.indices.astype(np.int32, copy=False), edges.data / self.unit
        )
        sums = abs(edges).sum(axis=1)
        self.radius = float(sums.max())
        # No entry of a feasible X is larger than 1.
        self.f.infimum = float((diagonal - sums - ROUNDING * (sums + np.abs(diagonal))).sum())

    def __reduce__(self) -> tuple[type, tuple[sp.csr_array, Array]]:
        return UnitDiagonalProblem, (self.edges, self.diagonal)

    def multiply(self, X: Array, shift: Array | None = None) -> Array:
        """(edges + diag(shift * unit)) X."""
        out = np.empty(X.shape)
        shift = np.zeros(self.size) if shift is None else shift
        self.graph.multiply(shift, np.ascontiguousarray(X), out, thread_count())
        out *= self.unit
        return out

    @cached_property
    def band(self) -> tuple[Array, Array, Array] | None:
        """An order of the vertices that keeps the edges near the diagonal, and each edge's places in it."""
        if self.edges.nnz > 16 * self.size or self.size > 2**19:  # seldom narrow, so not worth ordering
            return None
        place = np.argsort(reverse_cuthill_mckee(self.edges, symmetric_mode=True))
        row, col = np.repeat(place, np.diff(self.edges.indptr)), place[self.edges.indices]
        widest = min(_WIDEST_BAND, _MOST_BAND_ENTRIES // self.size)
        return (place, row, col) if (row - col).max(initial=0) <= widest else None

    @property
    def dense(self) -> bool:
        """Whether a dense Cholesky factorisation takes less time than some hundreds of Lanczos steps."""
        return bool(self.size**3 < 2e4 * self.edges.nnz + 1e9)

    def _at(self, W: Array) -> UnitDiagonalPoint:
        return UnitDiagonalPoint(self, W)

    def _retract(self, W: Array) -> Array:
        lengths = np.sqrt(np.einsum("ij,ij->i", W, W))
        if not lengths.all():
            W = W.copy() if W.size else np.zeros((self.size, 1))
            W[lengths == 0, 0] = lengths[lengths == 0] = 1
        return W / lengths[:, None]

    def _advance(self, point: Point, gap: float, tol: float) -> UnitDiagonalProblem:
        return self

    def _diverges(self, point: Point) -> None:
        return None

    @property
    def _grows_singly(self) -> bool:
        return False

    @cached_property
    def _floor(self) -> float:
        return FLOOR_SHARE * self.size * (self.radius + float(np.abs(self.diagonal).max()))


class UnitDiagonalPoint(Point):
    """Its derivatives are those on the product of spheres."""

    problem: UnitDiagonalProblem

    def __init__(self, problem: UnitDiagonalProblem, U: Array) -> None:
        self.problem, self.factor, self._trace = problem, U, problem.size
        self._image = problem.multiply(U)
        self._pulls = np.einsum("ij,ij->i", self._image, U)
        self.multipliers = problem.diagonal + self._pulls
        self.value = float(self.multipliers.sum())

    @property
    def objective(self) -> float:
        return self.value

    @cached_property
    def infeasibility(self) -> float:
        return float(np.abs(np.einsum("ij,ij->i", self.factor, self.factor) - 1).max())

    @property
    def _violation(self) -> float:  # type: ignore[override]
        return self.infeasibility

    def lowest_along_factor(self) -> float:
        """The slack's lowest Rayleigh quotient along the factor: its lowest eigenvalue, at enough rank."""
        U = self.factor
        sizes, rotation = np.linalg.eigh(U.T @ U)
        kept = sizes > 1e-6 * sizes[-1]
        whiten = rotation[:, kept] / np.sqrt(sizes[kept])
        return float(np.linalg.eigvalsh(whiten.T @ (U.T @ self.gradient) @ whiten)[0]) / 2

    def _tangent(self, D: Array) -> Array:
        return D - np.einsum("ij,ij->i", D, self.factor)[:, None] * self.factor

    def _gradient(self) -> Array:
        return 2 * (self._image - self._pulls[:, None] * self.factor)

    def _hessian_vector(self, D: Array) -> Array:
        return 2 * self._tangent(self._slack().apply(self._tangent(D)))

    def _curvature(self, columns: Array) -> float:
        # To second order, the rows shrink by their new entries' squares.
        shrinkage = np.einsum("ij,ij->i", columns, columns)
        return float(np.abs(self._pulls) @ shrinkage**2) / 2

    def _diagonals(self) -> tuple[Array, Array | float]:
        return np.broadcast_to(2 * np.abs(self._pulls)[:, None], self.factor.shape), 0.0

    def _slack(self) -> Slack:
        return _GraphSlack(self.problem, -self._pulls, self.factor)

    @property
    def _complementarity(self) -> float:
        return 0.0

    @cached_property
    def _rounding(self) -> float:
        return ROUNDING * float(np.abs(self._pulls).sum() + np.abs(self.problem.diagonal).sum())

    def _lower_bound(self, lowest: float) -> float:
        """The sum of the multipliers, plus n times the lowest eigenvalue of C - diag(multipliers)."""
        return max(self.value + self.problem.size * min(lowest, 0.0) - self._rounding, self.problem.f.infimum)


class _GraphSlack(Slack):
    def __init__(self, problem: UnitDiagonalProblem, diagonal: Array, U: Array) -> None:
        self.problem, self.diagonal, self.basis, self.magnitude = problem, diagonal, U, problem.radius
        self._shift = diagonal / problem.unit

    def apply(self, block: Array) -> Array:
        return self.problem.multiply(block, self._shift)

    def banded(self) -> Array | None:
        if self.problem.band is None:
            return None
        place, row, col = self.problem.band
        lower = row > col
        bands = np.zeros(((row - col).max(initial=0) + 1, len(place)), order="F")
        bands[0, place], bands[(row - col)[lower], col[lower]] = self.diagonal, self.problem.edges.data[lower]
        return bands

    def matrix_cost(self) -> float:
        return 0.0 if self.problem.dense else math.inf

    def matrix(self) -> Array:
        matrix = self.problem.edges.toarray()
        np.fill_diagonal(matrix, self.diagonal)
        return matrix
