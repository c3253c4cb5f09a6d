"""What a program needs from its smooth term f. G is the gradient of f, and H its Hessian."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from .._team import ALONE, Team
from ..operators._adjoint import Adjoint

if TYPE_CHECKING:
    from ._cell_function import CellFunction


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
    # For a smooth stand-in: its value as a share of the true f's, once that is negligible; and the accuracy
    # past which solving it gains nothing.
    resolution: float = 1.0
    useful_accuracy: float = 0.0
    # The same function on compiled cells, if it is one: the alternating solver works on that.
    _cells: CellFunction | None = None
    # The processes that each hold some of X's rows.
    rows_team: Team = ALONE

    @abstractmethod
    def at(self, U: Array, V: Array) -> Evaluation:
        """f at U V', for C-contiguous float64 factors of equal width."""

    def _smoothed(self) -> Function:
        """What solvers should work on: f itself, unless it has kinks."""
        return self

    def _outside_domain(self) -> Function | None:
        """A function, finite everywhere, whose minimisers are likely to be inside f's domain."""
        return None

    def _tail_reach(self, U: Array, V: Array) -> float:
        """The largest prediction at U V' on a side where its loss falls for ever, or 0."""
        return 0.0


class Evaluation(ABC):
    """f and its derivatives at X = U V'. `value` is +inf outside the domain, where nothing else exists."""

    function: Function
    U: Array
    V: Array
    value: float

    @abstractmethod
    def gradient_matrix(self) -> Adjoint:
        """G."""

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        """H[L R']. Write either this, or both `hessian_vector` and `curvature`."""
        raise NotImplementedError

    def gradients(self) -> tuple[Array, Array]:
        """G V and G' U."""
        G = self.gradient_matrix()
        return G._matmat(self.V), G._rmatmat(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        """G B + H[K] V and G' A + H[K]' U, with K = A V' + U B'."""
        G, HK = self.gradient_matrix(), self.hessian_matrix(np.hstack([A, self.U]), np.hstack([self.V, B]))
        return G._matmat(B) + HK._matmat(self.V), G._rmatmat(A) + HK._rmatmat(self.U)

    def hessian_form(self, A: Array, B: Array) -> float:
        """2 <G, A B'> + <K, H[K]>, with K = A V' + U B'."""
        bend = self.curvature(np.hstack([A, self.U]), np.hstack([self.V, B]))
        return 2 * float(np.vdot(A, self.gradient_matrix()._matmat(B))) + bend

    def curvature(self, L: Array, R: Array) -> float:
        """<K, H[K]> for K = L R'."""
        return float(np.vdot(L, self.hessian_matrix(L, R)._matmat(R)))

    def diagonal(self) -> tuple[Array, Array]:
        """Roughly the diagonal of the Hessian in U and in V: as if H were a multiple of the identity."""
        size = np.vdot(self.U.T @ self.U, self.V.T @ self.V)
        gain = abs(self.curvature(self.U, self.V)) / size if size > 0 else 0.0
        left, right = (gain * np.einsum("ij,ij->j", other, other) for other in (self.V, self.U))
        return np.broadcast_to(left, self.U.shape), np.broadcast_to(right, self.V.shape)

    @property
    def shortfall(self) -> float:
        """For a smooth stand-in, the true f less `value`."""
        return 0.0

    def sharpened(self, error: float, allowed: float) -> Function | None:
        """A closer stand-in, if this one costs too much of the `allowed` gap. `error` is the point's own."""
        return None

    def excess(self, share: float) -> float:
        """An E with f(Y) >= f(X) + share <G, Y - X> - E for every Y, given share in [0, 1]."""
        return 0.0 if share == 1 else (1 - share) * (self.value - self.function.infimum)
