"""Put a table's columns at one level and in one unit, where one scale of the loss would not suit them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._samples import Samples
from ..._data._suspects import medians_above
from ..._engine import Solution
from ._reweighting import EXACT, MAD_TO_SIGMA, Probe, reweighted_fit, terms_above

_ROWS, _COLUMNS = 200, 200  # that are enough to judge the columns by
_FEWEST_VALUES = 10  # in a column, to judge its spread
# Columns have different units if their spreads are this uneven, and their residuals are too. More columns are
# more uneven by chance. The pixels of a video share a unit, and yet differ a hundredfold.
_COLUMN_COUNTS, _UNEVEN, _UNEVEN_IMAGES = (10, 100), (3, 10), 1000
_IMAGE_ASPECT = 10  # columns for each row, from which the rows are taken for images or spectra
# Levels this many spreads from 0 would make up all of the objective, and so hide the rest of the fit.
_FAR = 100
_APART = 2  # spreads between a table's levels, from which the penalty would blur them


@dataclass(frozen=True, eq=False)
class Columns:
    """The program's data is (data - centers) / units, where None leaves a step out.

    `spread` is that of a typical column of the program's data. It is infinite if none can be judged.
    """

    centers: Array | None = None
    units: Array | None = None
    spread: float = np.inf

    @classmethod
    def of(cls, samples: Samples, standardize: bool | None, rng: np.random.Generator) -> Columns:
        """By default, centre and divide only if the columns' levels or units call for it."""
        rows, cols = samples.values.shape
        are_images = cols > _IMAGE_ASPECT * rows or len(samples.layout.frame or ()) > 1
        used = np.arange(rows) if samples.weights is None else np.flatnonzero(samples.weights.any(axis=1))
        some_rows = rng.permutation(used)[: _ROWS * len(used) * cols // samples.observed]
        some_cols = rng.permutation(cols)[:_COLUMNS] if are_images else np.arange(cols)
        levels, spreads = _medians_and_spreads(samples.with_gaps(np.ix_(some_rows, some_cols)))
        typical = float(np.median(spreads[spreads > 0])) if spreads.any() else np.inf
        most_uneven = _UNEVEN_IMAGES if are_images else np.interp(cols, _COLUMN_COUNTS, _UNEVEN)
        is_uneven = standardize is None and _unevenness(spreads) > most_uneven
        is_far = np.abs(levels).max() > _FAR * typical
        is_apart = not are_images and np.ptp(levels) > _APART * typical
        if not (standardize or is_uneven or is_far or is_apart):
            return cls(spread=typical)
        levels, spreads = _medians_and_spreads(samples.with_gaps())
        # A constant column's unit is its level, so that the others' units cannot hide its outliers.
        units = np.where(spreads > 0, spreads, np.where(levels, np.abs(levels), 1.0))
        centers, noise, offset = _trial(samples, some_rows, levels, units, rng)
        if standardize or (is_uneven and _unevenness(noise) > most_uneven):
            return cls(centers, units, 1.0)
        return cls(centers if is_far or (is_apart and offset > np.median(noise)) else None, None, typical)

    def applied(self, values: Array) -> Array:
        """Rows of the user's data, as the program sees them."""
        values = values if self.centers is None else values - self.centers
        return values if self.units is None else values / self.units

    def with_centers(self, U: Array, V: Array) -> tuple[Array, Array]:
        """Factors of the program's fit, with one more term that puts the centres back."""
        if self.centers is None:
            return U, V
        centers = self.centers if self.units is None else self.centers / self.units
        return np.column_stack([U, np.ones(len(U))]), np.column_stack([V, centers])

    def in_units(self, V: Array) -> Array:
        return V if self.units is None else V * self.units[:, None]

    def start(self, init: Any) -> Any:
        """The user's start, which is in the data's units, for the program."""
        init = (init.U, init.V) if isinstance(init, Solution) else init
        if self.centers is None or not isinstance(init, tuple):
            return init
        U, V = np.column_stack([init[0], np.ones(len(init[0]))]), np.column_stack([init[1], -self.centers])
        return terms_above(0.0, U, V if self.units is None else V / self.units[:, None])


def _trial(
    samples: Samples, rows: Array, medians: Array, units: Array, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Fit these rows quickly, standardised, and measure three things in the data's units.

    Returns a centre on the fit, since the medians lie a little off it, which would cost a component; each
    column's residual spread, which for an exact fit is that of the outliers; and how far the centre is from
    the span of the components, in a typical column.
    """
    table = (samples.with_gaps(rows) - medians) / units
    values, seen = np.nan_to_num(table), None if samples.weights is None else samples.weights[rows]
    fit = reweighted_fit(values, seen, Probe.of(values, seen, rng), rng)
    residuals = table - fit.U @ fit.V.T
    residuals[np.abs(residuals) < EXACT * fit.exact] = 0
    centers = medians / units + fit.V @ np.median(fit.U, axis=0)
    basis = np.linalg.qr(fit.V)[0]
    offsets = units * (centers - basis @ (centers @ basis))
    return units * centers, units * _medians_and_spreads(residuals)[1], float(np.sqrt(np.mean(offsets**2)))


def _unevenness(spreads: Array) -> float:
    """The largest over the lower quartile, or the upper quartile over the least. Zeros are left out."""
    if not spreads.any():
        return 1.0
    least, lower, upper, most = np.quantile(spreads[spreads > 0], [0, 0.25, 0.75, 1], method="nearest")
    return float(max(most / lower, upper / least))


def _medians_and_spreads(table: Array) -> tuple[Array, Array]:
    """Of each column. Values at the median are left out of its spread, so that a yes-or-no column has one."""
    cols = np.arange(table.shape[1])
    medians, counts = medians_above(cols, table)(np.full(len(cols), -np.inf))
    distances, _ = medians_above(cols, np.abs(table - medians))(np.zeros(len(cols)))
    return medians, MAD_TO_SIGMA * distances * (counts >= _FEWEST_VALUES)
