"""How one side of a factor is penalised: a block U costs tr U' Q U, for a positive definite Q = K^-1."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._checks import Array
from .._native._tall import column_products, gram, plus_times, scaled
from ..operators._adjoint import Adjoint
from ._factors import triangular_root


class Root(ABC):
    """A square R with R R' = K."""

    is_identity = False
    magnification = 1.0  # of rounding errors in a product with K: at most Q's condition number

    @abstractmethod
    def times(self, block: Array) -> Array: ...

    @abstractmethod
    def transpose_times(self, block: Array) -> Array: ...

    @abstractmethod
    def solve(self, block: Array) -> Array:
        """R^-1 times a block."""


class Metric(ABC):
    """A subclass sets `weights` and `largest`, and writes `apply`, `solve` and `root`."""

    weights: Array  # roughly Q's diagonal, for preconditioners
    largest: float  # no eigenvalue of Q is larger
    is_plain = False  # whether Q is the identity
    is_whole = True  # whether a block holds all of the side's rows
    # Whether sweeps can take it as a chain: `weights` on the diagonal, and any `links` between the rows that
    # are neighbours in `order`. See `Smoothness`.
    is_chain = False
    order: Array | slice = slice(None)
    links: Array | None = None

    @abstractmethod
    def apply(self, U: Array) -> Array:
        """Q U: half the gradient of the cost."""

    @abstractmethod
    def solve(self, Z: Array) -> Array:
        """K Z."""

    @abstractmethod
    def root(self) -> Root: ...

    def total(self, sums: Any) -> Any:
        """Sums over all of the side's rows, from those over a block's."""
        return sums

    def greatest(self, values: Any) -> Any:
        """The same for maxima."""
        return values

    def triangular_root(self, block: Array) -> Array:
        """An R such that R'R is the `total` of the block's Gram matrix."""
        return triangular_root(block)

    def whitened(self, U: Array) -> Array:
        """A block whose Gram matrix has the `total` U' Q U."""
        return self.root().solve(U)

    def column_costs(self, U: Array) -> Array:
        """The diagonal of U' Q U."""
        return self.total(column_products(U, self.apply(U)))

    def cost(self, U: Array) -> float:
        return float(self.column_costs(U).sum())

    def gradient_gram(self, G: Adjoint, unit: float) -> GradientGram:
        """For the slack, if this is the metric of G's longer side."""
        return GradientGram(self, G, unit)


class GradientGram:
    """G' K G / unit^2 for a tall G, or else the same for its transpose."""

    def __init__(self, metric: Metric, G: Adjoint, unit: float) -> None:
        self.metric, self.G, self.unit = metric, G, unit

    @property
    def magnification(self) -> float:
        """Of rounding errors in the products."""
        return self.metric.root().magnification

    def times(self, block: Array) -> Array:
        return self.G.to_short(self.metric.solve(self.G.to_long(block / self.unit)) / self.unit)

    def matrix(self) -> Array:
        """As a new array."""
        return self.G.by_columns(self.times)

    def matrix_cost(self) -> float:
        """The time of `matrix`, counted in products with one vector."""
        return min(self.G.shape) / 4

    def partners(self, short: Array) -> tuple[Array, Array]:
        """K G short / unit, as a new array on the longer side, and its columns' costs."""
        image = self.G.to_long(short / self.unit)
        long = self.metric.solve(image)
        return long, self.metric.total(column_products(image, long))


class Ridge(Metric):
    """It draws each row of a factor towards what its features predict.

    With weights w, features F and priors p, a block U costs the least, over the coefficients A, of

        sum of w[i] |U[i] - F[i] A|^2  +  sum of p[k] |A[k]|^2.

    That is tr U' K^-1 U for K = diag(1 / w) + F diag(1 / p) F', so A is never a variable.
    """

    is_chain = True  # with no links

    def __init__(self, weights: Array, features: Array | None = None, priors: Array | float = 1.0) -> None:
        self.weights = weights
        self.features = np.empty((len(weights), 0), weights.dtype) if features is None else features
        self.priors = np.broadcast_to(np.asarray(priors, weights.dtype), self.features.shape[1])
        self.has_features = bool(self.features.shape[1])

    def astype(self, dtype: type[np.floating]) -> Self:
        """The same ridge, for blocks of another precision."""
        if self.weights.dtype == dtype:
            return self
        other = copy.copy(self)
        other.weights, other.features, other.priors = (
            each.astype(dtype) for each in (self.weights, self.features, self.priors)
        )
        other.regression = self.regression
        return other

    @cached_property
    def largest(self) -> float:  # type: ignore[override]
        return float(self.weights.max())

    @cached_property
    def is_plain(self) -> bool:  # type: ignore[override]
        return not (self.has_features or self.greatest(int((self.weights != 1).any())))

    @cached_property
    def _root(self) -> Root:
        return _RidgeRoot(self)

    @cached_property
    def regression(self) -> Array:
        """The inverse of the cost's Hessian in A."""
        if not self.has_features:
            return np.eye(0)
        return np.linalg.inv(self.total(gram(self.features, weights=self.weights)) + np.diag(self.priors))

    def coefficients(self, U: Array) -> Array:
        """The best A."""
        sums = self.total(gram(self.features, U, self.weights))
        return (self.regression @ sums).astype(U.dtype, copy=False)

    def apply(self, U: Array) -> Array:
        if not self.has_features:
            return scaled(U, self.weights)
        return plus_times(U, self.features, -self.coefficients(U), scales=self.weights)

    def solve(self, Z: Array) -> Array:
        sums = self.total(gram(self.features, Z))
        return scaled(Z, 1 / self.weights) + self.features @ (sums / self.priors[:, None])

    def root(self) -> Root:
        return self._root

    def gradient_gram(self, G: Adjoint, unit: float) -> GradientGram:
        return _RidgeGram(self, G, unit)

    def whitened(self, U: Array) -> Array:
        if self.is_plain:
            return U
        roots = np.sqrt(self.weights)
        if not self.has_features:
            return scaled(U, roots)
        A = self.coefficients(U)
        block = np.empty((len(U) + len(A), U.shape[1]), U.dtype)
        plus_times(U, self.features, -A, scales=roots, out=block[: len(U)])
        block[len(U) :] = np.sqrt(self.priors)[:, None] * A
        return block

    def gram(self, U: Array) -> Array:
        """U' K^-1 U, in float64."""
        block, weights = self._weighted(U)
        return self.total(gram(block, weights=weights).astype(float))

    def column_costs(self, U: Array) -> Array:
        block, weights = self._weighted(U)
        return self.total(column_products(block, block, weights))

    def _weighted(self, U: Array) -> tuple[Array, Array | None]:
        """A block, and any weights of its rows, with the Gram matrix U' K^-1 U."""
        return (self.whitened(U), None) if self.has_features or self.is_plain else (U, self.weights)

    def dual_cost(self, z: Array) -> float:
        """z' K z, for a vector. It is infinite if any weight or prior is 0."""
        if self.greatest(int(not (self.weights.all() and self.priors.all()))):
            return np.inf
        sums = self.total(z @ self.features)
        return self.total(float(z @ (z / self.weights))) + float(sums @ (sums / self.priors))


class _RidgeRoot(Root):
    """R = diag(w)^-1/2 T, with R R' = K. T stretches the span of the weighted features, and nothing else."""

    def __init__(self, ridge: Ridge) -> None:
        self.is_identity, self.roots = ridge.is_plain, np.sqrt(ridge.weights)
        weighted = scaled(ridge.features, self.roots) / np.sqrt(ridge.priors)
        self.axes, values, _ = np.linalg.svd(weighted, full_matrices=False)
        self.stretches = np.hypot(1, values)[:, None]
        self.magnification = float(self.stretches.max(initial=1)) ** 2

    def _stretched(self, block: Array, by: Array) -> Array:
        if not by.size:
            return block
        along = (by - 1) * gram(self.axes, block)
        return plus_times(block, self.axes, along)

    def _unweighted(self, block: Array) -> Array:
        return block if self.is_identity else scaled(block, 1 / self.roots)

    def times(self, block: Array) -> Array:
        return self._unweighted(self._stretched(block, self.stretches))

    def transpose_times(self, block: Array) -> Array:
        return self._stretched(self._unweighted(block), self.stretches)

    def solve(self, block: Array) -> Array:
        return self._stretched(scaled(block, self.roots), 1 / self.stretches)


class _RidgeGram(GradientGram):
    """G' K G is G' diag(1 / w) G, which a kernel may fuse, plus the square of G' F diag(p)^-1/2."""

    metric: Ridge
    magnification = 1.0

    def __init__(self, ridge: Ridge, G: Adjoint, unit: float) -> None:
        super().__init__(ridge, G, unit)
        self.scale, self.roots = 1 / (ridge.weights * unit), np.sqrt(ridge.priors)
        self.through = G.to_short(ridge.features) / (unit * self.roots) if ridge.has_features else None

    def times(self, block: Array) -> Array:
        image = self.G.gram_product(self.scale, block / self.unit)
        return image if self.through is None else plus_times(image, self.through, gram(self.through, block))

    def matrix(self) -> Array:
        total = self.G.gram_matrix(self.scale)
        total /= self.unit
        if self.through is not None:
            total += self.through @ self.through.T
        return total

    def matrix_cost(self) -> float:
        return self.G.gram_cost()

    def partners(self, short: Array) -> tuple[Array, Array]:
        ridge, inverse = self.metric, 1 / self.metric.weights
        long = self.G.to_long(short / self.unit)
        costs = ridge.total(column_products(long, long, inverse))
        long = scaled(long, inverse)  # not in place: a user's operator may have made the block
        if self.through is not None:
            coefficients = self.through.T @ short
            plus_times(long, ridge.features, coefficients / self.roots[:, None], out=long)
            costs += (coefficients**2).sum(axis=0)
        return long, costs
