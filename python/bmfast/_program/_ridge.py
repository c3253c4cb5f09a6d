"""A ridge that draws each row of a factor towards what its features predict.

With weights w, features F and priors p, a block U costs the least, over the coefficients A, of

    sum of w[i] |U[i] - F[i] A|^2  +  sum of p[k] |A[k]|^2.

That is the quadratic form of K^-1, for K = diag(1 / w) + F diag(1 / p) F'. So A is never a variable.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._checks import Array
from .._native._tall import column_products, gram, plus_times, scaled
from .._team import ALONE, Team


class Ridge:
    """A team shares the rows. Blocks have one row for each of this process's."""

    def __init__(
        self, weights: Array, features: Array | None = None, priors: Array | float = 1.0, team: Team = ALONE
    ) -> None:
        self.weights, self.team = weights, team
        self.features = np.empty((len(weights), 0), weights.dtype) if features is None else features
        self.priors = np.broadcast_to(np.asarray(priors, weights.dtype), self.features.shape[1])
        self.has_features = bool(self.features.shape[1])

    def astype(self, dtype: type[np.floating]) -> Ridge:
        """The same ridge, for blocks of another precision."""
        if self.weights.dtype == dtype:
            return self
        other = Ridge(self.weights.astype(dtype), self.features.astype(dtype), self.priors, self.team)
        other.regression = self.regression
        return other

    @cached_property
    def is_plain(self) -> bool:
        """Whether the cost is just |U|^2."""
        return not (self.has_features or self.team.max(int((self.weights != 1).any())))

    @cached_property
    def feature_gram(self) -> Array:
        """F' diag(w) F."""
        return self.team.sum(gram(self.features, weights=self.weights))

    @cached_property
    def weighted_axes(self) -> tuple[Array, Array]:
        """The left singular vectors of diag(w)^1/2 F, and its singular values."""
        axes, values, _ = np.linalg.svd(scaled(self.features, np.sqrt(self.weights)), full_matrices=False)
        return axes, values

    @cached_property
    def regression(self) -> Array:
        """The inverse of the cost's Hessian in A."""
        return np.linalg.inv(self.feature_gram + np.diag(self.priors)) if self.has_features else np.eye(0)

    def coefficients(self, U: Array) -> Array:
        """The best A."""
        sums = self.team.sum(gram(self.features, U, self.weights))
        return (self.regression @ sums).astype(U.dtype, copy=False)

    def pull(self, U: Array) -> Array:
        """K^-1 U: half the gradient of the cost."""
        if not self.has_features:
            return scaled(U, self.weights)
        return plus_times(U, self.features, -self.coefficients(U), scales=self.weights)

    def whitened(self, U: Array) -> Array:
        """A block whose Gram matrix, summed over the team, is U' K^-1 U."""
        if self.is_plain:
            return U
        roots = np.sqrt(self.weights)
        if not self.has_features:
            return scaled(U, roots)
        A = self.coefficients(U)
        block = np.empty((len(U) + len(A), U.shape[1]), U.dtype)
        plus_times(U, self.features, -A, scales=roots, out=block[: len(U)])
        block[len(U) :] = np.sqrt(self.priors / self.team.size)[:, None] * A
        return block

    def gram(self, U: Array) -> Array:
        """U' K^-1 U, in float64."""
        block, weights = self._weighted(U)
        return self.team.sum(gram(block, weights=weights).astype(float))

    def cost(self, U: Array) -> float:
        """The trace of U' K^-1 U."""
        return float(self.column_costs(U).sum())

    def column_costs(self, U: Array) -> Array:
        """The diagonal of U' K^-1 U."""
        block, weights = self._weighted(U)
        return self.team.sum(column_products(block, block, weights))

    def _weighted(self, U: Array) -> tuple[Array, Array | None]:
        """A block, and any weights of its rows, with the Gram matrix U' K^-1 U."""
        return (self.whitened(U), None) if self.has_features or self.is_plain else (U, self.weights)

    def dual_cost(self, z: Array) -> float:
        """z' K z, for a vector. It is infinite if any weight or prior is 0."""
        if self.team.max(int(not (self.weights.all() and self.priors.all()))):
            return np.inf
        sums = self.team.sum(z @ self.features)
        return self.team.sum(float(z @ (z / self.weights))) + float(sums @ (sums / self.priors))
