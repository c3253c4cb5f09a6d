"""The data's spread and a fit's noise, measured on a sample of the cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ..._checks import Array

_GROSS = 10  # standard deviations, judged by the median: a residual beyond is no part of the noise
_CELLS = 20_000  # their median is within about 1% of that of all
MAD_TO_SIGMA = 1 / ndtri(0.75)


@dataclass(frozen=True)
class Probe:
    """Observed cells from which the spread and the noise are measured."""

    rows: Array
    cols: Array
    values: Array
    share: float  # of the matrix that is observed

    @classmethod
    def of(cls, values: Array, seen: Array | None, rng: np.random.Generator) -> Probe:
        count = values.size if seen is None else np.count_nonzero(seen)
        picks = np.arange(count) if count <= _CELLS else rng.integers(count, size=_CELLS)
        rows, cols = np.unravel_index(picks if seen is None else np.flatnonzero(seen)[picks], values.shape)
        return cls(rows, cols, values[rows, cols], count / values.size)

    @cached_property
    def spread(self) -> float:
        """A standard deviation that outliers do not move. Where most values are equal, a mean deviation."""
        deviations = np.abs(self.values - np.median(self.values))
        return float(MAD_TO_SIGMA * np.median(deviations) or deviations.mean() or abs(self.values[0]) or 1.0)

    def thinned(self, count: int, rng: np.random.Generator) -> Probe:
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
