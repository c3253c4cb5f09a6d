"""Between the user's values and the fit's: 1-bit codings, column scaling, the link and bounds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._objects import native_beside
from .._storage._schema import stored
from .._team import Team
from .._warnings import warn
from ..losses._base import Loss
from ._arrays import as_numbers
from ._cells import Cells
from ._chunks import chunks
from ._labels import Labels, describe
from ._scales import Columns, mismatch

_ALIKE = 10  # columns' mean weights within this ratio do not stand for their units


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

    def applied(self, cells: Cells) -> Cells:
        """The cells in the fit's units. Values that do not suit the loss are refused."""
        values = self.loss.coded_values(cells.values, self.negative, cells.refuse)
        if self.centres is None or self.scales is None:
            return replace(cells, values=values)
        targets = np.zeros(len(values))
        for part in chunks(len(values)):
            centres, scales = self.centres[cells.cols[part]], self.scales[cells.cols[part]]
            np.divide(values[part] - centres, scales, out=targets[part], where=scales > 0)
        return replace(cells, values=targets)

    def standardized(self, cells: Cells, offsets: bool, team: Team) -> "Units":
        centres, scales = _standardization(cells, offsets, team)
        return replace(self, centres=centres, scales=scales)

    def unscaled(self, x: np.ndarray, cols: Any) -> np.ndarray:
        if self.centres is None or self.scales is None:
            return x
        return self.centres[cols] + self.scales[cols] * x

    def with_more_columns(self, count: int) -> "Units":
        """New columns are like unknown ones."""
        per_column: dict[str, Any] = {name: value for name, value in vars(self).items() if np.ndim(value)}
        per_column = {name: np.pad(value, (0, count), "edge") for name, value in per_column.items()}
        return replace(self, **per_column)

    def clipped(self, values: np.ndarray, cols: Any) -> np.ndarray:
        if np.ndim(self.low):
            return np.clip(values, self.low[cols], self.high[cols])
        is_open = self.low == -math.inf and self.high == math.inf
        return values if is_open else np.clip(values, self.low, self.high)

    def predictions(self, unscaled: np.ndarray, cols: Any) -> np.ndarray:
        return self.clipped(self.loss.mean(unscaled), cols)


def choose_units(
    cells: Cells,
    loss: Loss,
    team: Team,
    *,
    standardize: bool | None,
    offsets: bool,
    clip: Any,
    may_choose: bool = False,
) -> Units:
    """With `may_choose`, columns in different units are standardised, unless `standardize` says otherwise."""
    low, high = _bounds(clip, cells, team)
    can_scale = loss.has_units and not cells.unlisted_zero
    if standardize and not can_scale:
        raise ValueError(
            "standardize=True is for measurements. It cannot be combined with 1-bit data, counts or "
            'unlisted="zero".'
        )
    if standardize is None and can_scale and (described := mismatch(cells, team)):
        # Weights that differ between columns, such as 1 / sigma^2, would count the units twice.
        weights = cells.column_weights(team)
        standardize = may_choose and (weights is None or weights.max() <= _ALIKE * weights.min())
        if not standardize:
            warn(
                f"The columns seem to have different units: {described}. The large ones will drown the small "
                "ones. Pass standardize=True to put all on one scale, or standardize=False if they do "
                "share a unit."
            )
    if standardize:
        return Units(loss, low=low, high=high).standardized(cells, offsets, team)
    # Where -1 and 0 both occur, the rarer is taken for the stray one.
    signs = (
        int(np.count_nonzero(cells.values == -1) - np.count_nonzero(cells.values == 0)) if loss.binary else 0
    )
    is_signed = team.sum(signs) > 0 and not cells.unlisted_zero
    return Units(loss, negative=-1.0 if is_signed else 0.0, low=low, high=high)


def _standardization(cells: Cells, offsets: bool, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """A constant column has the scale 0: it informs no row, and its gaps get its one value."""
    columns = Columns.of(cells, team=team)
    means, spreads, seen = columns.means, columns.spreads, columns.mass > 0
    if not offsets:
        means, spreads = np.zeros_like(means), np.hypot(means, spreads)
    typical_centre, typical_scale = np.median(means[seen]), np.median(spreads[seen])
    return (
        np.append(np.where(seen, means, typical_centre), typical_centre),
        np.append(np.where(seen, spreads, typical_scale), typical_scale),
    )


def _bounds(clip: Any, cells: Cells, team: Team) -> tuple[Any, Any]:
    """Two numbers, or two arrays. Their last entries, for unknown columns, are the widest of the others."""
    if clip is None or isinstance(clip, bool | np.bool_):
        return cells.extremes(team) if clip else (-math.inf, math.inf)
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
            f"clip must be True (the observed range) or (low, high) with low <= high, not {clip!r}. "
            "None leaves one end open, and an array, a Series or a dict gives each column its own."
        )
    return low, high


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
