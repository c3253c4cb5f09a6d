"""A program's first part: its smooth term f. G is the gradient of f, and H its Hessian."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._checks import Array
from ..operators._adjoint import Adjoint, Symmetric
from ._factors import inner
from ._slack import SymmetricPart


class Function(ABC):
    """A smooth function of an n x m matrix, evaluated on factors."""

    shape: tuple[int, int]
    convex: bool = True
    quadratic: bool = False
    infimum: float = -math.inf
    # An alpha with <K, H[K]> >= alpha |K|^2 for every X and K. It must be known, never sampled.
    strong_convexity: float = 0.0
    # Near an exact fit, f falls as this power of the residuals, or more slowly. It sets a gap's floor.
    power: float = 2.0
    # Whether `Evaluation.dual_value` tends to the optimum without a penalty or a trace bound.
    has_dual: bool = False
    # The same function as a `CellFunction`, if it is one. The alternating solver works on that.
    on_cells: Any = None
    # Whether kernels with their own threads evaluate it, so that BLAS's threads would only be in their way.
    threaded: bool = False
    # The precision in which users evaluate f. The loop and the proofs pass float64 factors whatever it is.
    dtype: type[np.floating] = np.float64

    @abstractmethod
    def at(self, U: Array, V: Array) -> Evaluation:
        """f at U V', for C-contiguous factors of equal width."""

    @property
    def least_value(self) -> float:
        """The infimum of `Evaluation.value`, which for a stand-in may be below that of the true f."""
        return self.infimum

    def domain_distance(self) -> Function | None:
        """A function, finite everywhere, whose minimisers are likely to be inside f's domain."""
        return None

    def tail_reach(self, U: Array, V: Array) -> float:
        """The largest prediction at U V' on a side where its loss falls for ever, or 0."""
        return 0.0


class Evaluation(ABC):
    """f and its derivatives at X = U V'. `value` is +inf outside the domain, where nothing else exists."""

    function: Function
    U: Array
    V: Array
    value: float

    @property
    def exact(self) -> float:
        """The true f. It differs from `value` where solvers work on a stand-in."""
        return self.value

    @property
    def cancelled(self) -> float:
        """The size of any terms that cancel in `value`, and so add to its rounding error."""
        return 0.0

    @abstractmethod
    def gradient_matrix(self) -> Adjoint:
        """G."""

    def residuals(self) -> Array:
        """The measurements less the observations, in the order given."""
        raise AttributeError("Only a problem that is made of one Objective has residuals.")

    def symmetric_gradient(self) -> Symmetric:
        """(G + G') / 2, from which a PSD program makes its slack."""
        G = self.gradient_matrix()
        return G if isinstance(G, Symmetric) else SymmetricPart(G)

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        """H[L R']. Write either this, or both `hessian_vector` and `curvature`."""
        raise NotImplementedError

    def gradients(self) -> tuple[Array, Array]:
        """G V and G' U."""
        G = self.gradient_matrix()
        left = G.times(self.V)
        return left, left if isinstance(G, Symmetric) and self.U is self.V else G.transpose_times(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        """G B + H[K] V and G' A + H[K]' U, with K = A V' + U B'."""
        G, HK = self.gradient_matrix(), self.hessian_matrix(np.hstack([A, self.U]), np.hstack([self.V, B]))
        left = G.times(B) + HK.times(self.V)
        if isinstance(G, Symmetric) and self.U is self.V and A is B:
            return left, left
        return left, G.transpose_times(A) + HK.transpose_times(self.U)

    def hessian_form(self, A: Array, B: Array) -> float:
        """2 <G, A B'> + <K, H[K]>, with K = A V' + U B'."""
        bend = self.curvature(np.hstack([A, self.U]), np.hstack([self.V, B]))
        return 2 * inner(A, self.gradient_matrix().times(B)) + bend

    def curvature(self, L: Array, R: Array) -> float:
        """<K, H[K]> for K = L R'."""
        return inner(L, self.hessian_matrix(L, R).times(R))

    def diagonal(self) -> tuple[Array, Array]:
        """Roughly the diagonal of the Hessian in U and in V: as if H were a multiple of the identity."""
        size = np.vdot(self.U.T @ self.U, self.V.T @ self.V)
        gain = abs(self.curvature(self.U, self.V)) / size if size > 0 else 0.0
        left, right = (gain * np.einsum("ij,ij->j", other, other) for other in (self.V, self.U))
        return np.broadcast_to(left, self.U.shape), np.broadcast_to(right, self.V.shape)

    def slack_diagonal(self, lam: float) -> Array | float:
        """Roughly the size of a PSD program's slack on its diagonal, as a column or one number."""
        return lam

    def support(self, share: float) -> float:
        """A c such that the true f(Y) >= c + share <G, Y - X> for every Y, given a share in [0, 1]."""
        return self.value if share == 1 else share * self.value + (1 - share) * self.function.infimum

    def dual_value(self, lowest: float) -> float:
        """A lower bound from f's own structure, given that the slack has no eigenvalue below lowest <= 0."""
        return -math.inf
