"""A ridge that draws each row of a factor towards what its features predict.

With weights w, features F and priors p, a block U costs the least, over the coefficients A, of

    sum of w[i] |U[i] - F[i] A|^2  +  sum of p[k] |A[k]|^2.

That is the quadratic form of K^-1, for K = diag(1 / w) + F diag(1 / p) F'. So A is never a variable.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._checks import Array
from .._native._pieces import filled, in_pieces
from .._native._tall import gram, scaled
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
        return self.team.sum(gram(self._weighted_features, self.features))

    @cached_property
    def _weighted_features(self) -> Array:
        """diag(w) F."""
        return scaled(self.features, self.weights)

    @cached_property
    def regression(self) -> Array:
        """The inverse of the cost's Hessian in A."""
        return np.linalg.inv(self.feature_gram + np.diag(self.priors)) if self.has_features else np.eye(0)

    def coefficients(self, U: Array) -> Array:
        """The best A."""
        sums = self.team.sum(gram(self._weighted_features, U))
        return (self.regression @ sums).astype(U.dtype, copy=False)

    def pull(self, U: Array) -> Array:
        """K^-1 U: half the gradient of the cost."""
        if not self.has_features:
            return scaled(U, self.weights)
        A, out = self.coefficients(U), np.empty(U.shape, np.result_type(U, self.weights))
        return filled(out, lambda k: self.weights[k, None] * (U[k] - self.features[k] @ A))

    def whitened(self, U: Array) -> Array:
        """A block whose Gram matrix, summed over the team, is U' K^-1 U."""
        if self.is_plain:
            return U
        roots = np.sqrt(self.weights)
        if not self.has_features:
            return scaled(U, roots)
        A = self.coefficients(U)
        block = np.empty((len(U) + len(A), U.shape[1]), U.dtype)
        filled(block[: len(U)], lambda k: roots[k, None] * (U[k] - self.features[k] @ A))
        block[len(U) :] = np.sqrt(self.priors / self.team.size)[:, None] * A
        return block

    def gram(self, U: Array) -> Array:
        """U' K^-1 U, in float64."""
        even = not self.has_features and (self.weights == self.weights[0]).all()
        block = U if even else self.whitened(U)
        return self.team.sum(gram(block).astype(float) * (float(self.weights[0]) if even else 1.0))

    def cost(self, U: Array) -> float:
        """The trace of U' K^-1 U."""
        block, weights = (self.whitened(U), 1.0) if self.has_features else (U, self.weights)
        squares = np.concatenate(in_pieces(lambda k: np.einsum("ij,ij->i", block[k], block[k]), *block.shape))
        return self.team.sum(float((weights * squares).sum()))

    def dual_cost(self, z: Array) -> float:
        """z' K z, for a vector. It is infinite if any weight or prior is 0."""
        if self.team.max(int(not (self.weights.all() and self.priors.all()))):
            return np.inf
        sums = self.team.sum(z @ self.features)
        return self.team.sum(float(z @ (z / self.weights))) + float(sums @ (sums / self.priors))
