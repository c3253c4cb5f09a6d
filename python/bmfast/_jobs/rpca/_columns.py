"""Put a table's columns at one level and in one unit, where one scale of the loss would not suit them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._samples import Samples
from ..._engine import Solution
from ._probe import MAD_TO_SIGMA, Probe
from ._reweighting import reweighted_fit

_ROWS, _COLUMNS = 200, 200  # that are enough to judge the columns by
_FEWEST_VALUES = 10  # in a column, to judge its spread
# Columns have different units if their spreads are this uneven, and their residuals are too. The pixels of a
# video share a unit and yet differ a hundredfold, so images need more.
_UNEVEN, _UNEVEN_IMAGES, _UNEVEN_RESIDUALS = 10, 1000, 5
_IMAGE_ASPECT = 10  # columns for each row, from which the rows are taken for images or spectra
# Levels this many spreads from 0 would make up all of the objective, and so hide the rest of the fit.
_FAR = 100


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
        is_uneven = _unevenness(spreads) > (_UNEVEN_IMAGES if are_images else _UNEVEN)
        is_far = np.abs(levels).max() > _FAR * typical
        if not (standardize or is_far or (standardize is None and is_uneven)):
            return cls(spread=typical)
        levels, spreads = _medians_and_spreads(samples.with_gaps())
        # A constant column's unit is its level, so that the others' units cannot hide its outliers.
        columns = cls(levels, np.where(spreads > 0, spreads, np.where(levels, np.abs(levels), 1.0)), 1.0)
        centers, noise = _centers_and_noise(samples, some_rows, columns, rng)
        if standardize or (standardize is None and is_uneven and _unevenness(noise) > _UNEVEN_RESIDUALS):
            return replace(columns, centers=centers)
        return cls(centers if is_far else None, None, typical)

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
        return U, V if self.units is None else V / self.units[:, None]


def _centers_and_noise(
    samples: Samples, rows: Array, columns: Columns, rng: np.random.Generator
) -> tuple[Array, Array]:
    """From a quick fit to these rows: a point amid its low-rank part, and each column's residual spread.

    The medians would lie a little off that part, which costs a component. Where the fit is exact, the spread
    is that of the outliers.
    """
    assert columns.centers is not None and columns.units is not None
    values, seen = (
        columns.applied(samples.values[rows]),
        None if samples.weights is None else samples.weights[rows],
    )
    fit = reweighted_fit(values, seen, Probe.of(values, seen, rng), rng)
    residuals = columns.applied(samples.with_gaps(rows)) - fit.U @ fit.V.T
    residuals[np.abs(residuals) < fit.negligible * fit.exact] = 0
    shift, noise = fit.V @ np.median(fit.U, axis=0), _medians_and_spreads(residuals)[1]
    return columns.centers + columns.units * shift, columns.units * noise


def _unevenness(spreads: Array) -> float:
    """The largest over the lower quartile, or the upper quartile over the least. Zeros are left out."""
    if not spreads.any():
        return 1.0
    least, lower, upper, most = np.quantile(spreads[spreads > 0], [0, 0.25, 0.75, 1], method="nearest")
    return float(max(most / lower, upper / least))


def _medians_and_spreads(table: Array) -> tuple[Array, Array]:
    """Of each column. Values at the median are left out of its spread, so that a yes-or-no column has one."""
    medians = _medians(table)
    distances = np.abs(table - medians)
    distances[distances == 0] = np.nan
    enough = np.count_nonzero(~np.isnan(table), axis=0) >= _FEWEST_VALUES
    return medians, MAD_TO_SIGMA * _medians(distances) * enough


def _medians(table: Array) -> Array:
    """Each column's lower median apart from NaN, or 0. NumPy's nanmedian takes five times as long."""
    middles = np.maximum(np.count_nonzero(~np.isnan(table), axis=0) - 1, 0) // 2
    return np.nan_to_num(np.sort(table, axis=0)[middles, np.arange(table.shape[1])])
