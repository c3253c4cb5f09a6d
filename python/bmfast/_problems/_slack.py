"""The slack S of a point, which is positive semidefinite exactly at an optimum."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from .._checks import Array
from .._team import ALONE, Team
from ..operators._adjoint import Adjoint

_PLAIN_SIZE = 1e30  # from its inverse up to this, even fourth powers are far inside float64's range


class Slack(ABC):
    """A symmetric (or Hermitian) operator A whose eigenvalues are an increasing function of those of S.

    `basis` spans the factor's columns in A's space, where A is near 0 at a stationary point. `magnitude`
    bounds the terms that cancel in A, which sets the size of its rounding errors.
    """

    basis: Array
    magnitude: float = 0.0

    @abstractmethod
    def apply(self, block: Array) -> Array:
        """A times a block."""

    def matrix(self) -> Array:
        """A itself, as a new array."""
        return self.apply(np.eye(len(self.basis), dtype=self.basis.dtype))

    def banded(self) -> Array | None:
        """A, in some order, as a new array in LAPACK's lower band storage; or None if it is too wide."""
        return None

    def matrix_cost(self) -> float:
        """The time of `matrix`, counted in calls of `apply` on one vector."""
        return len(self.basis) / 4

    def to_slack(self, value: float) -> float:
        """The eigenvalue of S that goes with one of A."""
        return value

    def from_slack(self, value: float) -> float:
        """The inverse of `to_slack`."""
        return value

    def lift(self, vectors: Array) -> Array:
        """Factor columns of unit trace, from unit vectors in A's space."""
        return vectors


class SymmetricSlack(Slack):
    """A = S = sym G + lam I."""

    def __init__(self, G: Adjoint, lam: float, U: Array) -> None:
        self.G, self.lam, self.basis, self.magnitude = G, lam, U, lam

    def apply(self, block: Array) -> Array:
        return (self.G._matmat(block) + self.G._rmatmat(block)) / 2 + self.lam * block


class GramSlack(Slack):
    """A = (lam^2 I - G'G) / unit^2 on the shorter side, for S = [lam I, G; G', lam I].

    With penalty weights, G is first divided by the square roots of its row's and its column's. The unit
    keeps the squares in range: one that underflowed would pass for a slack of 0.
    """

    def __init__(self, G: Adjoint, lam: float, W: Array, penalties: Array, team: Team = ALONE) -> None:
        top, bottom = slice(G.shape[0]), slice(G.shape[0], None)
        long, short = (bottom, top) if G.wide else (top, bottom)
        self.G, self.lam, self.team, self.unit = G, lam, team, 1.0
        self.long_scale, self.short_root = 1 / penalties[long], np.sqrt(penalties[short])[:, None]
        self.basis = self.short_root * W[short]
        if not 1 / _PLAIN_SIZE < lam < _PLAIN_SIZE:
            probe = np.random.default_rng(0).standard_normal(self.short_root.shape)
            size = max(lam, team.max(float(np.abs(G.to_long(probe)).max(initial=0))))
            if not 1 / _PLAIN_SIZE < size < _PLAIN_SIZE:
                self.unit = math.ldexp(0.5, math.frexp(size)[1])
        self.magnitude = (lam / self.unit) ** 2

    def apply(self, block: Array) -> Array:
        image = self.G.gram_product(self.long_scale / self.unit, block / (self.unit * self.short_root))
        return self.magnitude * block - image / self.short_root

    def matrix(self) -> Array:
        A = self.G.gram_matrix(self.long_scale / self.unit)
        A *= -1 / (self.unit * self.short_root)
        A /= self.short_root.T
        A.flat[:: len(A) + 1] += self.magnitude
        return A

    def matrix_cost(self) -> float:
        return self.G.gram_cost()

    def to_slack(self, value: float) -> float:
        return self.lam - self.unit * math.sqrt(max(self.magnitude - value, 0))

    def from_slack(self, value: float) -> float:
        return value / self.unit * ((2 * self.lam - value) / self.unit)

    def lift(self, vectors: Array) -> Array:
        short = vectors / self.short_root
        long = self.G.to_long(short / self.unit)
        long /= -np.sqrt(self.team.sum(self.long_scale @ (long * long)))
        long *= self.long_scale[:, None]
        return np.vstack([short, long] if self.G.wide else [long, short])
