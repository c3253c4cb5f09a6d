"""A Gaussian with the covariance V V' + D, for a table too wide for a full one. It is fitted by EM.

A row is mean + V z + noise. Given its observed cells o, z has the covariance C = (I + V_o' D_o^-1 V_o)^-1
and the mean C V_o' D_o^-1 (x - mean)_o. Symmetric matrices are packed: a column holds one's lower triangle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..._checks import Array
from ..._native import kernels, thread_count
from ..._native._pieces import chunks
from ..._storage._schema import stored

_HIGHEST_RANK = 64  # a step takes 2,000 multiply-adds a cell there
_ROWS_PER_FACTOR = 3  # at the least
_STEPS = 8
_SPARE_DIRECTIONS, _POWER_STEPS = 8, 2  # of the randomised SVD (Halko, Martinsson and Tropp, 2011)
_DAMPING = 1e-12
_FEWEST_ROWS = 64  # in a block, so that its products are not bound by memory


class _Posterior(NamedTuple):
    """Of a block of rows. `scores` and `covariances` have a column for each."""

    rows: slice
    observed: Array
    residuals: Array
    scores: Array
    covariances: Array
    log_densities: Array


@stored("factor model")
@dataclass(frozen=True, eq=False)
class Factors:
    """Each column is estimated as if it had `ridge` more cells, of unit variance and unrelated to z."""

    means: Array
    loadings: Array
    noise: Array
    ridge: float

    patience: ClassVar = 1

    @classmethod
    def of(cls, table: Array, fitted: Array, rank: int, ridge: float, rng: np.random.Generator) -> "Factors":
        """From the principal components of the table with `fitted` in its gaps."""
        rank = max(1, min(rank, _highest_rank(len(table))))
        filled = np.where(np.isnan(table), fitted, table)
        means = filled.mean(axis=0)
        filled -= means
        sketch = rng.normal(size=(rank + _SPARE_DIRECTIONS, table.shape[1]))
        for _ in range(1 + _POWER_STEPS):
            sketch = np.linalg.qr(filled @ sketch.T)[0].T @ filled
        loadings = sketch.T @ np.linalg.eigh(sketch @ sketch.T)[1][:, ::-1][:, :rank]
        left = np.einsum("ij,ij->j", filled, filled) - np.square(loadings).sum(axis=1)
        noise = (np.maximum(left, 0) + ridge) / (len(table) + ridge)
        return cls(means, loadings / np.sqrt(len(table)), noise, ridge)

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def name(self) -> str:
        return f"Gaussian of rank {self.rank}"

    @property
    def most_steps(self) -> int:
        return _STEPS

    @property
    def parameters(self) -> float:
        return self.loadings.size + 2 * len(self.means)

    def pooled(self) -> "Factors":
        return self

    def richer(self, table: Array, rng: np.random.Generator) -> Iterator["Factors"]:
        """Starts of ever higher rank."""
        fitted, rank = self.moments(table)[0], self.rank
        while rank < _highest_rank(len(table)):
            start = Factors.of(table, fitted, 2 * rank, self.ridge, rng)
            rank = start.rank
            yield start

    def step(self, table: Array, weights: Array) -> tuple["Factors", float]:
        """The model after a step of EM on these weighted rows, and the log likelihood before it."""
        # Each column is regressed on (z, 1).
        a, b = np.tril_indices(self.rank + 1)
        grams, right_sides = np.zeros((len(a), len(self.means))), np.zeros((self.rank + 1, len(self.means)))
        squares, pooled, likelihood = np.zeros(len(self.means)), np.zeros(len(a)), 0.0
        for block in self._posteriors(table):
            w = weights[block.rows]
            scores = np.vstack([block.scores, np.ones(len(w))])
            products = scores[a] * scores[b]
            products[: len(block.covariances)] += block.covariances
            products *= w
            grams += products @ block.observed
            right_sides += (scores * w) @ block.residuals
            squares += w @ np.square(block.residuals)
            pooled += products.sum(axis=1)
            likelihood += w @ block.log_densities
        solved = np.zeros(right_sides.shape)
        kernels.cholesky.newton_steps(
            grams, self.ridge * (a == b), right_sides, _DAMPING, solved, thread_count()
        )
        left = np.maximum(squares - (solved * right_sides).sum(axis=0), 0)
        freedom = np.maximum(grams[-1] - self.rank, grams[-1] / 2)
        noise = (left + self.ridge) / (freedom + self.ridge)
        # Moving z's own mean and covariance into the model saves most steps (Liu, Rubin and Wu, 1998).
        moments = pooled[_places(self.rank + 1)] / pooled[-1]
        centre, V = moments[-1, :-1], solved[:-1].T
        root = np.linalg.cholesky(moments[:-1, :-1] - np.outer(centre, centre))
        return Factors(self.means + solved[-1] + V @ centre, V @ root, noise, self.ridge), float(likelihood)

    def moments(self, table: Array) -> tuple[Array, Array]:
        """Each gap's mean and variance, given its row's observed cells."""
        means, variances = np.empty(table.shape), np.empty(table.shape)
        a, b = np.tril_indices(self.rank)
        forms = self.loadings[:, a] * self.loadings[:, b] * (2.0 - (a == b))
        for block in self._posteriors(table):
            means[block.rows] = self.means + block.scores.T @ self.loadings.T
            variances[block.rows] = self.noise + block.covariances.T @ forms.T
        return means, variances

    def draw(self, table: Array, spread: float, rng: np.random.Generator) -> Array:
        """The table with its gaps drawn, with `spread` times the model's noise."""
        drawn = rng.normal(scale=spread, size=table.shape) * np.sqrt(self.noise) + self.means
        for block in self._posteriors(table):
            roots = np.linalg.cholesky(block.covariances.T[:, _places(self.rank)])
            moves = np.einsum("iab,bi->ia", roots, rng.normal(scale=spread, size=block.scores.shape))
            drawn[block.rows] += (block.scores.T + moves) @ self.loadings.T
        return np.where(np.isnan(table), drawn, table)

    def precision(self) -> tuple[Array, Array, Array]:
        """The mean, and the d and F for which the precision is diag(d) - F F'."""
        scaled = self.loadings.T / self.noise
        root = np.linalg.cholesky(np.eye(self.rank) + scaled @ self.loadings)
        return self.means, 1 / self.noise, np.linalg.solve(root, scaled).T

    def _posteriors(self, table: Array) -> Iterator[_Posterior]:
        a, b = np.tril_indices(self.rank)
        scaled = self.loadings.T / self.noise
        outer = scaled[a] * self.loadings.T[b]
        for rows in chunks(len(table), min(table.shape[1] + self.rank**2, 2**20 // _FEWEST_ROWS)):
            residuals = table[rows] - self.means
            gaps = np.isnan(residuals)
            residuals[gaps] = 0.0
            observed = 1.0 - gaps
            covariances, right_sides, logs = outer @ observed.T, scaled @ residuals.T, np.empty(len(gaps))
            kernels.gaussians.invert_shifted(covariances, self.rank, logs, thread_count())
            scores = np.einsum("abi,bi->ai", covariances[_places(self.rank)], right_sides)
            distances = np.square(residuals) @ (1 / self.noise) - (scores * right_sides).sum(axis=0)
            log_densities = -(distances + logs + observed @ np.log(self.noise)) / 2
            yield _Posterior(rows, observed, residuals, scores, covariances, log_densities)


def _highest_rank(rows: int) -> int:
    return min(_HIGHEST_RANK, rows // _ROWS_PER_FACTOR)


def _places(size: int) -> Array:
    """Where each entry of a symmetric matrix stands in its packed form."""
    low, high = np.sort(np.indices((size, size)), axis=0)
    return high * (high + 1) // 2 + low
