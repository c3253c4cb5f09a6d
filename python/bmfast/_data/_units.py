"""Between the user's values and the fit's: 1-bit codings, column scaling, the link and bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._team import Team
from .._warnings import warn
from ..losses._base import Loss
from ._cells import Cells
from ._chunks import chunks, tally

# Fewer observations than this say too little about a column's spread to warn on.
_ENOUGH_FOR_A_SPREAD = 10
# Of very many observations, a sample of at least this many is enough to warn on.
_SAMPLE = 100_000
# The widest column may be this many times the lower quartile of the spreads, and this many times the least.
# The columns of ratings, or of a random low-rank matrix, stay well within both.
_OVER_QUARTILE, _OVER_LEAST = 30, 1000
# A spread this small beside the column's mean is rounding error.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Units:
    """A prediction is clip(loss.mean(centres + scales * x)), where x is in the fit's units."""

    loss: Loss
    # What stands for "no" in 1-bit data.
    negative: float = 0.0
    # One a column, and a last one for unknown columns. None if the columns are not standardised.
    centres: np.ndarray | None = None
    scales: np.ndarray | None = None
    low: float = -math.inf
    high: float = math.inf

    def targets(self, cells: Cells) -> np.ndarray:
        """The observed values as the loss takes them, once they are known to suit it."""
        values = cells.values
        if self.loss.name == "logistic":
            _refuse_third_value(cells, self.negative)
            return np.maximum(values, 0.0) if self.negative else values
        if self.loss.name == "poisson":
            cells.refuse(values < 0, "count", values, "Counts cannot be negative. Use NaN for a gap.")
        if self.centres is None or self.scales is None:
            return values
        targets = np.zeros(len(values))
        for part in chunks(len(values)):
            centres, scales = self.centres[cells.cols[part]], self.scales[cells.cols[part]]
            np.divide(values[part] - centres, scales, out=targets[part], where=scales > 0)
        return targets

    def unscaled(self, x: np.ndarray, cols: Any) -> np.ndarray:
        if self.centres is None or self.scales is None:
            return x
        return self.centres[cols] + self.scales[cols] * x

    def clipped(self, values: np.ndarray) -> np.ndarray:
        is_open = self.low == -math.inf and self.high == math.inf
        return values if is_open else np.clip(values, self.low, self.high)

    def predictions(self, unscaled: np.ndarray) -> np.ndarray:
        return self.clipped(self.loss.mean(unscaled))


def choose_units(
    cells: Cells,
    loss: Loss,
    team: Team,
    *,
    standardize: bool | None,
    offsets: bool,
    clip: Any,
    unlisted_zero: bool,
) -> Units:
    low, high = _bounds(clip, cells, unlisted_zero, team)
    can_scale = loss.name not in ("logistic", "poisson") and not unlisted_zero
    if standardize and not can_scale:
        raise ValueError(
            'standardize=True is for measurements. It cannot go with 1-bit data, counts or unlisted="zero".'
        )
    if standardize:
        centres, scales = _standardization(cells, offsets, team)
        return Units(loss, centres=centres, scales=scales, low=low, high=high)
    if standardize is None and can_scale:
        _warn_of_mixed_units(cells, team)
    # Where -1 and 0 both occur, the rarer is taken for the stray one.
    is_signed = (
        loss.name == "logistic"
        and not unlisted_zero
        and team.sum(int(np.count_nonzero(cells.values == -1)) - int(np.count_nonzero(cells.values == 0))) > 0
    )
    return Units(loss, negative=-1.0 if is_signed else 0.0, low=low, high=high)


def _refuse_third_value(cells: Cells, negative: float) -> None:
    cells.refuse(
        (cells.values != 1) & (cells.values != negative),
        "value",
        cells.values,
        f'loss="logistic" takes two values only, here {negative:g} and 1 (0 and 1, -1 and 1, or booleans). '
        "Recode a third value as one of the two, or as NaN if it means no answer.",
    )


def extremes(values: np.ndarray, team: Team) -> tuple[float, float]:
    """The least and the greatest of every process's values."""
    return -team.max(-float(values.min(initial=math.inf))), team.max(float(values.max(initial=-math.inf)))


def _bounds(clip: Any, cells: Cells, unlisted_zero: bool, team: Team) -> tuple[float, float]:
    if clip is None or isinstance(clip, bool | np.bool_):
        if not clip:
            return -math.inf, math.inf
        least, greatest = extremes(cells.values, team)
        return (min(least, 0.0), max(greatest, 0.0)) if unlisted_zero else (least, greatest)
    try:
        low, high = [clip] if isinstance(clip, str) else clip
        low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise ValueError(
            f"clip must be True (the observed range) or (low, high) with low <= high, not {clip!r}. "
            "None leaves one end open."
        )
    return low, high


def _moments(cells: Cells, team: Team) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's count, mean and standard deviation, which is exactly 0 if it is constant."""
    size = cells.shape[1]
    counts, sums, squares = tally(cells.cols, size), np.zeros(size), np.zeros(size)
    # Sums are taken about one of the column's own values, so that a large mean costs no digits.
    pivots = np.full(size, -math.inf)
    pivots[cells.cols] = cells.values
    pivots = np.nan_to_num(team.max(pivots), neginf=0.0)
    for part in chunks(len(cells)):
        cols = cells.cols[part].astype(np.intp)
        deviations = cells.values[part] - pivots[cols]
        sums += np.bincount(cols, deviations, size)
        squares += np.bincount(cols, deviations**2, size)
    counts, sums, squares = map(team.sum, (counts, sums, squares))
    shifts = sums / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - shifts**2, 0.0))
    means = pivots + shifts
    return counts, means, np.where(spreads > _ROUNDING * np.abs(means), spreads, 0.0)


def _standardization(cells: Cells, offsets: bool, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """A constant column has the scale 0: it informs no row, and its gaps get its one value."""
    counts, means, spreads = _moments(cells, team)
    if not offsets:
        means, spreads = np.zeros_like(means), np.hypot(means, spreads)
    seen = counts > 0
    typical_centre, typical_scale = np.median(means[seen]), np.median(spreads[seen])
    return (
        np.append(np.where(seen, means, typical_centre), typical_centre),
        np.append(np.where(seen, spreads, typical_scale), typical_scale),
    )


def _warn_of_mixed_units(cells: Cells, team: Team) -> None:
    """One lam cannot suit columns of very different spreads, nor one ridge very different means."""
    if len(cells) > 4 * (size := max(_SAMPLE, 5 * _ENOUGH_FOR_A_SPREAD * cells.shape[1])):
        cells = cells.at(np.random.default_rng(0).integers(len(cells), size=size))
    counts, means, spreads = _moments(cells, team)
    well_seen = counts >= min(_ENOUGH_FOR_A_SPREAD, max(3, cells.shape[0] // 2))
    varying = np.flatnonzero(well_seen & (spreads > 0))
    if len(varying) < 2:
        return
    widths = np.hypot(spreads[varying], means[varying] - np.median(means[varying]))
    quartile = np.quantile(spreads[varying], 0.25, method="lower")
    if widths.max() <= min(_OVER_QUARTILE * quartile, _OVER_LEAST * spreads[varying].min()):
        return
    narrow = varying[spreads[varying].argmin()]
    wide = varying[np.where(varying == narrow, 0.0, widths).argmax()]
    described = (
        f"column {cells.col_labels.show(col)} is about {means[col]:.3g} +/- {spreads[col]:.3g}"
        for col in (wide, narrow)
    )
    warn(
        f"The columns seem to have different units: {', and '.join(described)}. The large ones will drown "
        "the small ones. Pass standardize=True to put all on one scale, or standardize=False if they do "
        "share a unit."
    )
