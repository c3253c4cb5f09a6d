"""Between the user's values and the fit's: 1-bit codings, column scaling, the link and bounds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native._pieces import chunks
from .._objects import native_beside
from .._storage._schema import stored
from ..losses._base import Loss
from ._arrays import as_numbers
from ._cells import Cells
from ._labels import UNKNOWN, Labels, describe
from ._scales import Columns

# Ratings lie on at most so many steps, as halves from 0 to 10 do, and each step recurs so often on average.
_MOST_STEPS, _CELLS_PER_STEP = 21, 10
_PILED_UP = 0.02  # an extreme that this share of the cells has, and _CELLS_PER_STEP of them, ends a scale


@stored("units")
@dataclass(frozen=True, eq=False)
class Units:
    """A prediction is clip(loss.mean(centres + scales * x)), where x is in the fit's units."""

    loss: Loss
    # What stands for "no" in 1-bit data.
    negative: float = 0.0
    # One a column, and a last one for unknown columns. None if the columns are not standardised.
    centres: np.ndarray | None = None
    scales: np.ndarray | None = None
    # One for all, or like the centres one per column.
    low: Any = -math.inf
    high: Any = math.inf
    # What multiplies each standardised column's weights, if they are in its unit, as 1 / sigma^2 is.
    weight_scales: np.ndarray | None = None
    # What the probability 0 becomes in a filled table.
    filled_negative: float = 0.0

    @classmethod
    def of(cls, cells: Cells, loss: Loss) -> "Units":
        """The data's own units."""
        if not loss.binary or cells.unlisted_zero:
            return cls(loss)
        # Where -1 and 0 both occur, the rarer is taken for the stray one.
        excess = int(np.count_nonzero(cells.values == -1) - np.count_nonzero(cells.values == 0))
        negative = -1.0 if cells.summed(excess) > 0 else 0.0
        return cls(loss, negative, filled_negative=negative)

    @classmethod
    def standard(cls, cells: Cells, loss: Loss, offsets: bool) -> "Units":
        """Each column's standard deviation. A constant one has the scale 0, and its gaps get its value."""
        columns = Columns.of(cells)
        means, spreads, seen = columns.means, columns.spreads, columns.mass > 0
        if not offsets:
            means, spreads = np.zeros_like(means), np.hypot(means, spreads)
        centres, scales = (
            np.where(np.append(seen, False), np.append(each, 0.0), np.median(each[seen]))
            for each in (means, spreads)
        )
        weight_scales = _weight_scales(cells.column_weights(), spreads)
        return cls(loss, centres=centres, scales=scales, weight_scales=weight_scales)

    def applied(self, cells: Cells) -> Cells:
        """The cells in the fit's units. Values that do not suit the loss are refused."""
        values = self.loss.coded_values(cells.values, self.negative, cells.refuse)
        if self.centres is None or self.scales is None:
            return replace(cells, values=values)
        targets, weights = np.zeros(len(values)), cells.weights
        for part in chunks(len(values)):
            targets[part] = self.scaled(values[part], cells.cols[part])
        if weights is not None and self.weight_scales is not None:
            weights = weights * self.weight_scales[cells.cols]
        return replace(cells, values=targets, weights=weights)

    def scaled(self, values: np.ndarray, cols: np.ndarray) -> np.ndarray:
        if self.centres is None or self.scales is None:
            return values
        scales = self.scales[cols]
        return np.divide(values - self.centres[cols], scales, out=np.zeros(len(values)), where=scales > 0)

    def or_else(self, others: "Units") -> "Units":
        """These standardised units, with the others' scales for any columns that seem constant."""
        assert self.scales is not None and others.scales is not None
        return replace(self, scales=np.where(self.scales > 0, self.scales, others.scales))

    def unscaled(self, x: np.ndarray, cols: Any) -> np.ndarray:
        if self.centres is None or self.scales is None:
            return x
        return self.centres[cols] + self.scales[cols] * x

    def for_columns(self, positions: np.ndarray) -> "Units":
        """The units of other columns, from their positions among these, which may be UNKNOWN."""
        positions = np.append(positions, UNKNOWN)
        taken: dict[str, Any] = {name: each[positions] for name, each in vars(self).items() if np.ndim(each)}
        return replace(self, **taken)

    def clipped(self, values: np.ndarray, cols: Any) -> np.ndarray:
        if np.ndim(self.low):
            return np.clip(values, self.low[cols], self.high[cols])
        is_open = self.low == -math.inf and self.high == math.inf
        return values if is_open else np.clip(values, self.low, self.high)

    def predictions(self, unscaled: np.ndarray, cols: Any) -> np.ndarray:
        return self.clipped(self.loss.mean(unscaled), cols)

    def in_coding(self, predictions: np.ndarray) -> np.ndarray:
        """Predictions as expected values. Beside -1 and 1, those differ from the probabilities of a 1."""
        return 2 * predictions - 1 if self.filled_negative else predictions


def _weight_scales(weights: np.ndarray | None, spreads: np.ndarray) -> np.ndarray | None:
    """The columns' variances, if those make their mean weights more alike. Units must not count twice."""
    varies = spreads > 0
    if weights is None or np.count_nonzero(varies) < 2:
        return None
    logs = np.log(weights[varies])
    if np.var(logs + 2 * np.log(spreads[varies])) >= np.var(logs):
        return None
    scales = np.where(varies, spreads**2, 1 / weights)
    return np.append(scales, np.median(scales))


def bounds_of(clip: Any, cells: Cells) -> tuple[Any, Any]:
    """Two numbers, or two arrays. Their last entries, for unknown columns, are the widest of the others."""
    if isinstance(clip, str) and clip == "auto":
        return _ends_of_scale(cells)
    if clip is None or isinstance(clip, bool | np.bool_):
        return cells.extremes() if clip else (-math.inf, math.inf)
    try:
        low, high = map(native_beside, [clip] if isinstance(clip, str | Mapping) else clip)
        is_shared = not any(isinstance(end, Mapping) or np.ndim(end) for end in (low, high))
        if is_shared:
            low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low, high, is_shared = math.nan, math.nan, True
    if not is_shared:
        lows, highs = _for_each(low, -math.inf, cells.col_labels), _for_each(high, math.inf, cells.col_labels)
        if len(crossed := np.flatnonzero(lows > highs)):
            raise ValueError(f"clip has its low above its high in {cells.col_labels.describe(crossed)}.")
        return np.append(lows, lows.min()), np.append(highs, highs.max())
    if not low <= high:
        raise ValueError(
            f'clip must be "auto", False, True (the observed range) or (low, high) with low <= high, not '
            f"{clip!r}. "
            "None leaves one end open, and an array, a Series or a dict gives each column its own."
        )
    return low, high


def _ends_of_scale(cells: Cells) -> tuple[float, float]:
    """Both extremes of values on a few even steps. Otherwise any that many cells share, as no rain is."""
    (low, high), count = cells.extremes(), cells.total()
    steps = np.empty(0)
    for part in chunks(len(cells), _MOST_STEPS):
        if len(steps) <= _MOST_STEPS:
            steps = np.union1d(steps, cells.values[part])
    steps = np.unique(cells.joined(steps[: _MOST_STEPS + 1]))
    if 1 < len(steps) <= min(_MOST_STEPS, count / _CELLS_PER_STEP):
        places = (steps - steps[0]) / np.diff(steps).min()
        if places[-1] < _MOST_STEPS and np.allclose(places, places.round(), atol=1e-3):
            return low, high
    at_low, at_high = cells.summed(np.array([np.count_nonzero(cells.values == end) for end in (low, high)]))
    needed = max(_PILED_UP * count, _CELLS_PER_STEP) if len(steps) > _MOST_STEPS else math.inf
    return low if at_low >= needed else -math.inf, high if at_high >= needed else math.inf


def _for_each(end: Any, unbounded: float, cols: Labels) -> np.ndarray:
    """One end for each column. None, NaN and a column that is not named leave it open."""
    if isinstance(end, Mapping) or (hasattr(end, "iloc") and end.ndim == 1 and not cols.by_position):
        named = dict(end.items())
        strangers = [name for name in named if name not in cols.index]
        # A Series such as table.min() may well have the text columns too.
        if strangers and (isinstance(end, Mapping) or len(strangers) == len(named)):
            raise ValueError(f"clip names {describe('column', strangers)} that the data does not have.")
        end = [named.get(name) for name in cols.index]
    ends = as_numbers(unbounded if end is None else end, "clip")
    if ends.shape not in ((), (cols.size,), (1, cols.size)):
        raise ValueError(f"clip has bounds of the shape {ends.shape}, but there are {cols.size:,} columns.")
    return np.where(np.isnan(ends), unbounded, ends).ravel() + np.zeros(cols.size)
