"""A Gaussian or a mixture of Gaussians over a table's coded rows, fitted by EM."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._checks import Array
from ..._native import kernels, thread_count
from ..._storage._schema import stored

_COMPONENTS = (2, 4, 8, 16)
_ROWS_PER_COMPONENT = 4  # at the least
# A component's covariance is drawn towards the common one by this many rows for each column.
_SHRINKAGE = 0.15
_LEAST_VARIANCE = 1e-9  # in any direction, so that columns with an exact relation leave an inverse
_KMEANS_STEPS = 2
_MIXTURE_STEPS = 6  # twice as many gained nothing on held-out cells
_GAUSSIAN_STEPS = 30
# The multiply-adds that a step may take for each row: about 0.1 ms, and twice that for a mixture.
_GAUSSIAN_WORK, _MIXTURE_WORK = 3e5, 7e5


@stored("gaussian mixture")
@dataclass(frozen=True, eq=False)
class Mixture:
    """Each covariance is estimated as if `ridge` more rows had the covariance `target`."""

    shares: Array
    means: Array
    covariances: Array
    target: Array
    ridge: float

    patience: ClassVar = 2  # richer models in a row that may gain nothing, before the search ends

    @classmethod
    def single(cls, table: Array, fitted: Array, ridge: float) -> "Mixture":
        """One Gaussian, from a low-rank fit's value at every cell. Its residuals are the gaps' noise."""
        gaps, identity = np.isnan(table), np.eye(table.shape[1])
        filled = np.where(gaps, fitted, table)
        noise = np.square(filled - fitted).sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)
        mean = filled.mean(axis=0)
        filled -= mean
        squares = filled.T @ filled + np.diag(noise * gaps.sum(axis=0) + ridge)
        return cls(np.ones(1), mean[None], squares[None] / (len(table) + ridge), identity, ridge)

    @property
    def name(self) -> str:
        return "Gaussian" if len(self.shares) == 1 else f"mixture of {len(self.shares)}"

    @property
    def most_steps(self) -> int:
        return _GAUSSIAN_STEPS if len(self.shares) == 1 else _MIXTURE_STEPS

    @property
    def parameters(self) -> float:
        return self.covariances.size / 2 + self.means.size

    def pooled(self) -> "Mixture":
        """The single Gaussian that it was grown from."""
        if len(self.shares) == 1:
            return self
        mean, identity = self.shares @ self.means, np.eye(len(self.target))
        return Mixture(np.ones(1), mean[None], self.target[None], identity, 1.0)

    def richer(self, table: Array, rng: np.random.Generator) -> Iterator["Mixture"]:
        """Starts for ever larger mixtures, from k-means on the rows as this Gaussian fills them."""
        filled, common, work = self.moments(table)[0], self.covariances[0], _row_work(table)
        for count in _COMPONENTS:
            if count * _ROWS_PER_COMPONENT > len(table) or count * work > _MIXTURE_WORK:
                return
            sizes, centres = _kmeans(filled, count, rng)
            covariances = np.repeat(common[None], count, axis=0)
            yield Mixture(_shares(sizes), centres, covariances, common, _SHRINKAGE * len(common) + 1)

    def step(self, table: Array, weights: Array) -> tuple["Mixture", float]:
        """The mixture after a step of EM on these weighted rows, and the log likelihood before it."""
        counts, sums = np.zeros(len(self.shares)), np.zeros(self.means.shape)
        squares = np.zeros(self.covariances.shape)
        likelihood = kernels.gaussians.add_expectations(
            table, *self._operands(), weights, counts, sums, squares.reshape(len(counts), -1), thread_count()
        )
        moves = sums / np.maximum(counts, 1.0)[:, None]
        squares += self.ridge * self.target - sums[:, :, None] * moves[:, None]
        squares /= (counts + self.ridge)[:, None, None]
        squares += _LEAST_VARIANCE * np.eye(len(self.target))
        return Mixture(_shares(counts), self.means + moves, squares, self.target, self.ridge), likelihood

    def beyond(self, earlier: "Mixture", share: float) -> "Mixture":
        """Further on by this share of the way from `earlier`, if that leaves a valid single Gaussian."""
        if len(self.shares) > 1:
            return self
        move = share * (self.covariances - earlier.covariances)
        try:
            np.linalg.cholesky(self.covariances + 2 * move)  # so that no variance falls below half
        except np.linalg.LinAlgError:
            return self
        means = self.means + share * (self.means - earlier.means)
        return replace(self, means=means, covariances=self.covariances + move)

    def moments(self, table: Array) -> tuple[Array, Array]:
        """Each cell's mean and variance, given its row's observed cells."""
        means, variances = np.empty(table.shape), np.empty(table.shape)
        kernels.gaussians.conditional_moments(table, *self._operands(), means, variances, thread_count())
        return means, variances

    def draw(self, table: Array, spread: float, rng: np.random.Generator) -> Array:
        """The table with its gaps drawn, with `spread` times the model's noise."""
        gaps, drawn = np.isnan(table), np.zeros(table.shape)
        drawn[gaps] = rng.normal(scale=spread, size=np.count_nonzero(gaps))
        kernels.gaussians.draw_gaps(table, *self._operands(), rng.random(len(table)), drawn, thread_count())
        return drawn

    def precision(self) -> tuple[Array, Array, Array]:
        """A single Gaussian's mean, and the d and F for which its precision is diag(d) - F F'."""
        variances, basis = np.linalg.eigh(self.covariances[0])
        return (
            self.means[0],
            np.full(len(basis), 1 / variances[0]),
            basis * np.sqrt(1 / variances[0] - 1 / variances),
        )

    def _operands(self) -> tuple[Array, Array, Array]:
        log_heights = np.log(self.shares) - np.linalg.slogdet(self.covariances)[1] / 2
        return log_heights, self.means, np.linalg.inv(self.covariances).reshape(len(self.shares), -1)


def is_narrow(table: Array) -> bool:
    """Whether a full covariance is affordable."""
    return _row_work(table) <= _GAUSSIAN_WORK


def _row_work(table: Array) -> float:
    return 1.5 * table.shape[1] ** 2 + float(np.mean(np.isnan(table).sum(axis=1) ** 3.0)) / 2


def _shares(counts: Array) -> Array:
    """With a row added to each component, so that none dies."""
    return (counts + 1) / (counts.sum() + len(counts))


def _kmeans(rows: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The sizes and centres of some clusters."""
    centres = rows[rng.choice(len(rows), count, replace=False)]
    for _ in range(_KMEANS_STEPS):
        members = np.eye(count)[(np.square(centres).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)]
        sizes = members.sum(axis=0)
        np.divide(members.T @ rows, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    return sizes, centres
