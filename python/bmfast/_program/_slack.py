"""The slack S of a point, which is positive semidefinite exactly at an optimum."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._native import _tall
from ..operators._adjoint import Adjoint, Symmetric
from ._metrics import Metric
from ._sparse_cholesky import Pattern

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

    @abstractmethod
    def matrix(self) -> Array:
        """A itself, as a new array."""

    def banded(self) -> Array | None:
        """A, in some order, as a new array in LAPACK's lower band storage; or None if it is too wide."""
        return None

    def factorisable(self) -> tuple[Pattern, sp.bsr_array] | None:
        """The pattern of A's sparse Cholesky factor, and A itself; or None if that factor would fill in."""
        return None

    @abstractmethod
    def matrix_cost(self) -> float:
        """The time of `matrix`, counted in calls of `apply` on one vector."""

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
    """A = S = sym G + diag(shift), for a shift that is a column or one number."""

    def __init__(self, G: Symmetric, shift: Array | float, U: Array) -> None:
        self.G, self.shift, self.basis = G, shift, U
        self.magnitude = self.G.magnitude + float(np.abs(shift).max())

    def apply(self, block: Array) -> Array:
        return self.G.shifted_times(block, self.shift)

    def matrix(self) -> Array:
        return self.G.shifted_array(self.shift)

    def factorisable(self) -> tuple[Pattern, sp.bsr_array] | None:
        return self.G.factorisable(self.shift)

    def banded(self) -> Array | None:
        return self.G.banded(self.shift)

    def matrix_cost(self) -> float:
        return self.G.dense_cost()


class GramSlack(Slack):
    """A = (lam^2 I - R' G' K G R) / unit^2, for a tall G, or else the same for its transpose.

    K belongs to the longer side's metric, and R R' is the shorter side's K. Without weights or features both
    are I, and S = [lam I, G; G', lam I]. The unit keeps the squares in range: one that underflowed would pass
    for a slack of 0.
    """

    def __init__(self, G: Adjoint, lam: float, halves: Sequence[Array], metrics: Sequence[Metric]) -> None:
        self.G, self.lam, self.unit = G, lam, 1.0
        long, self.root = metrics[G.wide], metrics[not G.wide].root()
        self.basis = self.root.solve(halves[not G.wide])
        if not 1 / _PLAIN_SIZE < lam < _PLAIN_SIZE:
            probe = np.random.default_rng(0).standard_normal((len(self.basis), 1))
            size = max(lam, long.greatest(float(np.abs(G.to_long(probe)).max(initial=0))))
            if not 1 / _PLAIN_SIZE < size < _PLAIN_SIZE:
                self.unit = math.ldexp(0.5, math.frexp(size)[1])
        self.level = (lam / self.unit) ** 2
        self.gram = long.gradient_gram(G, self.unit)
        self.magnitude = self.level * self.root.magnification * self.gram.magnification

    def apply(self, block: Array) -> Array:
        image = self.gram.times(self.root.times(block))
        return _tall.mixed(self.level, block, -1.0, self.root.transpose_times(image))

    def matrix(self) -> Array:
        gram = self.gram.matrix()
        gram *= -1
        A = gram if self.root.is_identity else self.root.transpose_times(self.root.transpose_times(gram).T)
        A.flat[:: len(A) + 1] += self.level
        return A

    def matrix_cost(self) -> float:
        return self.gram.matrix_cost()

    def to_slack(self, value: float) -> float:
        return self.lam - self.unit * math.sqrt(max(self.level - value, 0))

    def from_slack(self, value: float) -> float:
        return value / self.unit * ((2 * self.lam - value) / self.unit)

    def lift(self, vectors: Array) -> Array:
        short = self.root.times(vectors)
        long, costs = self.gram.partners(short)
        _tall.scaled_columns(long, -1 / np.sqrt(costs), long)
        return _tall.stacked(short, long) if self.G.wide else _tall.stacked(long, short)
