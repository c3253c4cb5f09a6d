"""Between the user's values and the fit's: 1-bit codings, column scaling, the link and bounds."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._storage._schema import stored
from .._team import Team
from .._warnings import warn
from ..losses._base import Loss
from ._bounds import bounds_of
from ._cells import Cells
from ._chunks import chunks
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

    def targets(self, cells: Cells) -> np.ndarray:
        """The observed values as the loss takes them, once they are known to suit it."""
        values = self.loss.coded_values(cells.values, self.negative, cells.refuse)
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
    low, high = bounds_of(clip, cells, team)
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
        centres, scales = _standardization(cells, offsets, team)
        return Units(loss, centres=centres, scales=scales, low=low, high=high)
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
