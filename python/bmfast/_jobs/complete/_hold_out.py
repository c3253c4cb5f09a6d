"""Which cells judge the search for a completion, and by what figure."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._fitting._hold_out import cell_keys, drawn_among_all, hashed_split, share_of
from ..._fitting._model import Model
from ..._storage._schema import stored
from ..._team import Team
from ...losses import Loss
from ._part import Part

_ZEROS_PER_CELL = 10  # held out for each listed cell that is, which about doubles the cells to fit


@stored("held-out cells")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Cells that a fit did not see, with their values and its predictions before the link, in its units."""

    rows: Array
    cols: Array
    observed: Array
    predicted: Array

    @classmethod
    def of(cls, held: Cells, model: Model, part: Part) -> "HeldOut":
        """From each process's own cells and model."""
        own = *part.turn(held.rows + part.first, held.cols), held.values, model.at(held.rows, held.cols)
        return cls(*map(part.team.joined, own))


class HoldOut:
    """Which cells judge the fits of a search, and by what figure. A job may replace either method."""

    is_uniform = True  # every cell is as likely to be held out, so their errors can give intervals

    def split(self, cells: Cells, part: Part, seed: int) -> tuple[Cells, Cells] | None:
        """The cells to fit and the cells to judge by, or None if none would be left to fit."""
        share = share_of(part.team.sum(len(cells) + cells.unlisted))
        kept, held = hashed_split(cells, part.own_sides(*cell_keys(part.shape, seed)), share)
        if not part.team.max(int(len(kept) > 0 if kept.weights is None else kept.weights.any())):
            return None
        if not cells.unlisted_zero:
            return kept, held
        rows, cols = drawn_among_all(cells.shape, seed, share)
        return kept.with_gaps(rows, cols), _with_zeros(held, rows, cols)

    def error(self, model: Model, held: Cells, loss: Loss, team: Team) -> float:
        """Lower is better, and 0 is perfect. By default it is the loss's own figure."""
        weights = np.ones(len(held)) if held.weights is None else held.weights
        total = float(weights @ loss.value(model.at(held.rows, held.cols), held.values))
        return loss.held_out_error(team.sum(total) / team.sum(float(weights.sum())))

    def noise(self, model: Model, best: Model, held: Cells, loss: Loss, team: Team) -> float:
        """The standard error of the share by which one model's error is below the other's."""
        weights = 1.0 if held.weights is None else held.weights
        own, other = (
            weights * loss.value(each.at(held.rows, held.cols), held.values) for each in (model, best)
        )
        changes = own - other
        count, total, change, squares = team.sum(
            np.array([len(held), other.sum(), changes.sum(), changes @ changes])
        )
        if not (0 < total < np.inf and squares < np.inf):
            return 0.0
        share = np.sqrt(max(squares - change**2 / count, 0.0)) / total
        return loss.held_out_error(1 + share) / loss.held_out_error(1.0) - 1


class Validation(HoldOut):
    """The user's own held-out cells, in the fit's units. The search hides any that are in the data too."""

    def __init__(self, held: Cells) -> None:
        self.held = held

    def split(self, cells: Cells, part: Part, seed: int) -> tuple[Cells, Cells] | None:
        held = part.own_cells(self.held)
        held = held.subset((held.rows >= 0) & (held.rows < part.stop - part.first))
        keys, held_keys = (
            np.ravel_multi_index((each.rows, each.cols), cells.shape) for each in (cells, held)
        )
        kept = cells.subset(~np.isin(keys, held_keys))
        if not part.team.max(len(kept)):
            raise ValueError(
                "validation= has every cell of the data, which leaves the search nothing to fit."
            )
        return kept.with_gaps(held.rows, held.cols) if cells.unlisted_zero else kept, held


class FewZeros(HoldOut):
    """Holds cells out from among unlisted zeros, in time proportional to the listed cells.

    A tenth of all the cells would be far more than are listed. So a smaller share of the zeros is held out
    than of the listed cells, and weights make up for the difference on both sides of the split.
    """

    is_uniform = False

    def split(self, cells: Cells, part: Part, seed: int) -> tuple[Cells, Cells] | None:
        listed = part.team.sum(len(cells))
        share = share_of(listed)
        zero_share = share * min(1.0, _ZEROS_PER_CELL * listed / math.prod(part.shape))
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        kept, held = hashed_split(
            replace(cells, weights=weights), part.own_sides(*cell_keys(part.shape, seed)), share
        )
        assert kept.weights is not None and held.weights is not None
        if not part.team.max(int(kept.weights.any())):
            return None
        rows, cols = _drawn_zeros(cells, part, seed, zero_share)
        kept = replace(kept, weights=kept.weights * (1 - zero_share) / (1 - share)).with_gaps(rows, cols)
        weights = np.append(held.weights, np.full(len(rows), share / zero_share))
        held = replace(held.with_gaps(rows, cols), weights=weights, unlisted_zero=False)
        return kept, held.subset(weights > 0)


def _drawn_zeros(cells: Cells, part: Part, seed: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The part's own among a share of the unlisted cells. Every process makes the same draws."""
    size = math.prod(part.shape)
    draws = np.random.default_rng(seed).integers(size, size=round(-size * math.log1p(-share)))
    rows, cols = part.turn(*np.divmod(draws, part.shape[1]))
    own = (part.first <= rows) & (rows < part.stop)
    places = np.setdiff1d(
        np.ravel_multi_index((rows[own] - part.first, cols[own]), cells.shape),
        np.ravel_multi_index((cells.rows, cells.cols), cells.shape),
    )
    rows, cols = np.divmod(places, cells.shape[1])
    return rows.astype(np.int32), cols.astype(np.int32)


def _with_zeros(listed: Cells, rows: Array, cols: Array) -> Cells:
    """The cells (rows, cols), which are sorted and include the listed ones, less the gaps among those."""
    places = np.searchsorted(
        np.ravel_multi_index((rows, cols), listed.shape),
        np.ravel_multi_index((listed.rows, listed.cols), listed.shape),
    )
    values, weights = np.zeros(len(rows)), np.ones(len(rows))
    values[places], weights[places] = listed.values, 1.0 if listed.weights is None else listed.weights
    return Cells(rows, cols, values, listed.row_labels, listed.col_labels, weights).subset(weights > 0)
