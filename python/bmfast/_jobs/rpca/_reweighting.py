"""Least squares that reweights its cells until it fits most of them exactly, where a low rank can.

A cell's weight is 1 / (1 + (residual / width)^2), and the width follows the median residual down. So the
influence of an outlier vanishes with the width, where under the convex loss it stays. Nothing is proven.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._checks import Array
from ..._fitting._rows import DAMPING
from ..._native import kernels, thread_count
from ..._program._factors import balancing, triangular_root

# The width, in median residuals. The narrow one frees a fit that many outliers of one size hold back.
_WIDE, _NARROW = 3.0, 1.0
_CONVERGED = 1e-9  # stop at this median residual, as a share of the data's spread
_NEGLIGIBLE = 2e-7  # a term whose cells are below this share is left out
EXACT = 1e-3  # below this share, the penalty's bias would be most of the convex fit's error
_PATIENCE = 3  # sweeps that may pass before the median residual has halved
_PROMISED_FALL = 0.3  # new terms have paid once the median residual has fallen by this factor
_CELLS = 4000  # that are enough to follow the median residual
_MOST_PARAMETERS = 1 / 3  # of the observed cells: with many more, any data has an exact fit
_BLOCK, _POWER_STEPS = 10, 2  # a search for new terms follows at least this many directions, so many times
# A new term stands this far above what noise would give, and is at least this share of the largest new one.
_OVER_NOISE, _SHARE_OF_LARGEST = 1.3, 0.2
_ROW_SWEEPS, _ROW_FALL = 20, 0.3  # for new rows: how often the width falls, and by what factor
_GROSS = 10  # standard deviations, judged by the median: a residual beyond is no part of the noise
_PROBE_CELLS = 20_000  # their median is within about 1% of that of all
MAD_TO_SIGMA = 1 / ndtri(0.75)


@dataclass(frozen=True)
class Probe:
    """Observed cells from which the spread and the noise are measured."""

    rows: Array
    cols: Array
    values: Array
    share: float  # of the matrix that is observed

    @classmethod
    def of(cls, values: Array, seen: Array | None, rng: np.random.Generator) -> "Probe":
        count = values.size if seen is None else np.count_nonzero(seen)
        picks = np.arange(count) if count <= _PROBE_CELLS else rng.integers(count, size=_PROBE_CELLS)
        rows, cols = np.unravel_index(picks if seen is None else np.flatnonzero(seen)[picks], values.shape)
        return cls(rows, cols, values[rows, cols], count / values.size)

    @cached_property
    def spread(self) -> float:
        """A standard deviation that outliers do not move. Where most values are equal, a mean deviation."""
        deviations = np.abs(self.values - np.median(self.values))
        return float(MAD_TO_SIGMA * np.median(deviations) or deviations.mean() or abs(self.values[0]) or 1.0)

    def thinned(self, count: int, rng: np.random.Generator) -> "Probe":
        """A smaller sample, which is quicker to ask."""
        part = rng.permutation(len(self.values))[:count]
        return Probe(self.rows[part], self.cols[part], self.values[part], self.share)

    def fitted(self, U: Array, V: Array) -> Array:
        return np.einsum("ij,ij->i", U.take(self.rows, 0), V.take(self.cols, 0))

    def distances(self, U: Array, V: Array) -> Array:
        """The sizes of the residuals of the fit U V'."""
        return np.abs(self.values - self.fitted(U, V))

    def noise(self, U: Array, V: Array) -> float:
        """The root mean square of the residuals, less the outliers. A median would miss heavy tails."""
        sizes = self.distances(U, V)
        return float(np.sqrt(np.mean(sizes[sizes <= _GROSS * MAD_TO_SIGMA * np.median(sizes)] ** 2)))


class Reweighted(NamedTuple):
    """Balanced factors. A singular value up to `negligible` is no more than their residuals."""

    U: Array
    V: Array
    negligible: float
    exact: bool


def reweighted_fit(
    values: Array,
    seen: Array | None,
    probe: Probe,
    rng: np.random.Generator,
    max_rank: int | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Reweighted:
    """Grow the rank from 0, until the fit is exact or stops improving."""
    values = np.ascontiguousarray(values)
    (rows, cols), weights, residuals = values.shape, np.empty(values.shape), np.empty(values.shape)
    limit = min(max_rank or cols, int(_MOST_PARAMETERS * probe.share * values.size / (rows + cols)))
    U, V = np.zeros((rows, 0)), np.zeros((cols, 0))
    probe = probe.thinned(_CELLS, rng)
    residual = halved = float(np.median(probe.distances(U, V)))
    idle, slow, promised = 0, True, np.inf
    while limit and residual > _CONVERGED * probe.spread and idle < _PATIENCE and not should_stop():
        _weigh(values, seen, U, V, (_NARROW if idle > 1 else _WIDE) * residual, residuals, weights)
        # More terms are sought only once the last ones have paid. Otherwise the spectrum has no end in sight.
        if slow and _NEGLIGIBLE * probe.spread < residual < promised and U.shape[1] < limit:
            block = min(limit - U.shape[1], _BLOCK + U.shape[1])
            new_U, new_V = _leading_terms(np.multiply(residuals, weights, out=residuals), V, block, rng)
            if new_U.size:
                sizes = np.linalg.norm(new_U, axis=0)
                # The first terms, and a block of like sizes, may be only part of what is in sight.
                are_all = U.size and (len(sizes) < block or sizes[-1] < sizes[0] / 2)
                promised, idle = _PROMISED_FALL * residual if are_all else np.inf, 0
                U, V = (np.ascontiguousarray(np.hstack(pair)) for pair in ((U, new_U), (V, new_V)))
        if not U.size:
            break
        _regress(values, weights, V, U, by_columns=False)
        _regress(values, weights, U, V, by_columns=True)
        before, residual = residual, float(np.median(probe.distances(U, V)))
        slow = residual > before / 2
        halved, idle = (residual, 0) if residual < halved / 2 else (halved, idle + 1)
    exact = bool(U.size) and residual < EXACT * probe.spread
    # Terms that served only on the way have collapsed, though more slowly than the median residual.
    negligible = max(residual, _NEGLIGIBLE * probe.spread) * math.sqrt(values.size)
    return Reweighted(*terms_above(negligible, U, V), negligible, exact)


def reweighted_rows(values: Array, seen: Array | None, U: Array, V: Array, width: float) -> Array:
    """The scores of rows on a fixed V, from a start U whose errors are about `width`."""
    values, U, V = np.ascontiguousarray(values), U.copy(), np.ascontiguousarray(V)
    weights, residuals = np.empty(values.shape), np.empty(values.shape)
    for sweep in range(_ROW_SWEEPS):
        _weigh(values, seen, U, V, width * _ROW_FALL**sweep, residuals, weights)
        _regress(values, weights, V, U, by_columns=False)
    return U


def terms_above(size: float, U: Array, V: Array) -> tuple[Array, Array]:
    """Balanced factors of U V', without its singular values up to this size."""
    Tu, Tv, values = balancing(triangular_root(U), triangular_root(V))
    return U @ Tu[:, values > size], V @ Tv[:, values > size]


def _weigh(
    values: Array, seen: Array | None, U: Array, V: Array, width: float, residuals: Array, weights: Array
) -> None:
    """Fill in `residuals` and `weights`."""
    np.subtract(values, np.matmul(U, V.T, out=residuals), out=residuals)
    np.square(residuals, out=weights)
    weights += width**2
    np.divide(width**2, weights, out=weights)
    if seen is not None:
        weights *= seen


def _regress(values: Array, weights: Array, design: Array, scores: Array, *, by_columns: bool) -> None:
    """Move each row of `scores` to its weighted least squares."""
    typical, penalty = np.ones(len(design)), np.zeros(design.shape[1])
    kernels.regressions.solve(
        values, weights, None, None, by_columns, design, typical, penalty, DAMPING, scores, thread_count()
    )


def _leading_terms(matrix: Array, V: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Factors of up to `count` singular terms outside the span of V that stand out from the noise."""
    basis = rng.normal(size=(matrix.shape[1], count))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(np.hstack([V, matrix.T @ (matrix @ basis)]))[0][:, V.shape[1] :]
    left, sizes, turn = np.linalg.svd(matrix @ basis, full_matrices=False)
    noise = np.linalg.norm(matrix) * sum(side**-0.5 for side in matrix.shape)
    kept = sizes > max(_OVER_NOISE * noise, _SHARE_OF_LARGEST * sizes[0])
    return left[:, kept] * sizes[kept], basis @ turn[kept].T
