"""Between the user's values and the fit's: 1-bit codings, column scaling, the link and bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._storage._schema import stored
from .._team import Team
from .._warnings import warn
from ..losses._base import Loss
from ._bounds import bounds_of
from ._cells import Cells
from ._chunks import chunks
from ._scales import Columns

# Fewer observations than this say too little about a column's spread to warn on.
_ENOUGH_FOR_A_SPREAD = 10
# Of very many observations, a sample of at least this many is enough to warn on.
_SAMPLE = 100_000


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

    def clipped(self, values: np.ndarray, cols: Any) -> np.ndarray:
        if np.ndim(self.low):
            return np.clip(values, self.low[cols], self.high[cols])
        is_open = self.low == -math.inf and self.high == math.inf
        return values if is_open else np.clip(values, self.low, self.high)

    def predictions(self, unscaled: np.ndarray, cols: Any) -> np.ndarray:
        return self.clipped(self.loss.mean(unscaled), cols)


def choose_units(
    cells: Cells, loss: Loss, team: Team, *, standardize: bool | None, offsets: bool, clip: Any
) -> Units:
    low, high = bounds_of(clip, cells, team)
    can_scale = loss.has_units and not cells.unlisted_zero
    if standardize and not can_scale:
        raise ValueError(
            "standardize=True is for measurements. It cannot be combined with 1-bit data, counts or "
            'unlisted="zero".'
        )
    if standardize:
        centres, scales = _standardization(cells, offsets, team)
        return Units(loss, centres=centres, scales=scales, low=low, high=high)
    if standardize is None and can_scale:
        _warn_of_mixed_units(cells, team)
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


def _warn_of_mixed_units(cells: Cells, team: Team) -> None:
    """One lam cannot suit columns of very different spreads, nor one ridge very different means."""
    if len(cells) > 4 * (size := max(_SAMPLE, 5 * _ENOUGH_FOR_A_SPREAD * cells.shape[1])):
        cells = cells.at(np.random.default_rng(0).integers(len(cells), size=size))
    columns = Columns.of(cells, team=team)
    if not (pair := columns.mismatch(min(_ENOUGH_FOR_A_SPREAD, max(3, cells.shape[0] // 2)))):
        return
    means, spreads = columns.means, columns.spreads
    described = (
        f"column {cells.col_labels.show(col)} is about {means[col]:.3g} +/- {spreads[col]:.3g}"
        for col in pair
    )
    warn(
        f"The columns seem to have different units: {', and '.join(described)}. The large ones will "
        "dominate the fit. Pass standardize=True to put all on one scale, or standardize=False if they do "
        "share a unit."
    )
