"""The level and the spread of each column. One lam cannot suit columns in thousands and in fractions."""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._team import ALONE, Team
from ._cells import Cells
from ._chunks import chunks

# The widest column may be this many times the lower quartile of the spreads, and this many times the least.
# The columns of ratings, of spectra or of a random low-rank matrix stay well within both.
_OVER_QUARTILE, _OVER_LEAST = 30, 1000
_ROUNDING = 1e-13  # a spread this small beside the column's mean is rounding error


@dataclass(frozen=True, eq=False)
class Columns:
    """Each column's total weight, mean and standard deviation, which is exactly 0 if it is constant."""

    mass: Array
    means: Array
    spreads: Array

    @classmethod
    def of(cls, cells: Cells, weights: Array | None = None, team: Team = ALONE) -> "Columns":
        # The second pass sums about the first's means, so that a large mean costs no digits.
        means = np.zeros(cells.shape[1])
        for _ in range(2):
            sums = np.zeros((3, len(means)))
            for part in chunks(len(cells)):
                cols, each = cells.cols[part].astype(np.intp), None if weights is None else weights[part]
                deviations = cells.values[part] - means[cols]
                weighted = deviations if each is None else each * deviations
                sums += [
                    np.bincount(cols, terms, len(means)) for terms in (each, weighted, weighted * deviations)
                ]
            mass, *totals = team.sum(sums)
            shifts, squares = totals / np.where(mass > 0, mass, 1.0)
            means += shifts
        spreads = np.sqrt(np.maximum(squares - shifts**2, 0.0))
        return cls(mass, means, np.where(spreads > _ROUNDING * np.abs(means), spreads, 0.0))

    def mismatch(self, least_mass: float = 0.0, *, free_means: bool = False) -> tuple[int, int] | None:
        """The widest and the narrowest column, if they seem to have different units.

        Unless the means are free, a ridge acts on them, so a distant mean makes a column wide too.
        """
        varying = np.flatnonzero((self.mass >= least_mass) & (self.spreads > 0))
        if len(varying) < 2:
            return None
        spreads, means = self.spreads[varying], self.means[varying]
        widths, limit = spreads, _OVER_QUARTILE * np.quantile(spreads, 0.25, method="lower")
        if not free_means:
            widths, limit = (
                np.hypot(spreads, means - np.median(means)),
                min(limit, _OVER_LEAST * spreads.min()),
            )
        if widths.max() <= limit:
            return None
        narrow = varying[spreads.argmin()]
        return varying[np.where(varying == narrow, 0.0, widths).argmax()], narrow
