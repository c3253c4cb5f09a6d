"""Which cells judge the search for a completion, and by what figure."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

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


class Split(NamedTuple):
    """The cells to fit and the cells to judge by. Errors give intervals if those stand for the gaps."""

    kept: Cells
    held: Cells
    gives_intervals: bool = True


def split(cells: Cells, part: Part, seed: int) -> Split | None:
    """None if no cell would be left to fit."""
    keys = part.own_sides(*cell_keys(part.shape, seed))
    share = share_of(part.team.sum(len(cells) + cells.unlisted))
    kept, held = hashed_split(cells, keys, share)
    if _is_empty(kept, part):
        return None
    if not cells.unlisted_zero:
        return Split(kept, held)
    rows, cols = drawn_among_all(cells.shape, seed, share)
    return Split(kept.with_gaps(rows, cols), _with_zeros(held, rows, cols))


def split_by(validation: Cells, cells: Cells, part: Part) -> Split:
    """The user's own held-out cells judge, and any that are in the data too are hidden."""
    held = part.own_cells(validation)
    held = held.subset((held.rows >= 0) & (held.rows < part.stop - part.first))
    kept = cells.subset(~np.isin(cells.flat_positions(), held.flat_positions()))
    if not part.team.max(len(kept)):
        raise ValueError("validation= has every cell of the data, which leaves the search nothing to fit.")
    return Split(kept.with_gaps(held.rows, held.cols) if cells.unlisted_zero else kept, held)


def held_out_error(model: Model, held: Cells, loss: Loss, team: Team) -> float:
    """The loss's own figure, such as an RMSE. 0 is perfect."""
    weights = held.weights_or_ones()
    total = float(weights @ loss.value(model.at(held.rows, held.cols), held.values))
    return loss.held_out_error(team.sum(total) / team.sum(float(weights.sum())))


def noise_of_gain(model: Model, best: Model, held: Cells, loss: Loss, team: Team) -> float:
    """The standard error of the share by which one model's error is below the other's."""
    weights = held.weights_or_ones()
    own, other = (weights * loss.value(each.at(held.rows, held.cols), held.values) for each in (model, best))
    changes = own - other
    sums = np.array([len(held), other.sum(), changes.sum(), changes @ changes])
    count, total, change, squares = team.sum(sums)
    if not (0 < total < np.inf and squares < np.inf):
        return 0.0
    share = np.sqrt(max(squares - change**2 / count, 0.0)) / total
    return loss.held_out_error(1 + share) / loss.held_out_error(1.0) - 1


def _is_empty(kept: Cells, part: Part) -> bool:
    return not part.team.max(int(len(kept) > 0 if kept.weights is None else kept.weights.any()))


def split_few_zeros(cells: Cells, part: Part, seed: int) -> Split | None:
    """Hold cells out from among unlisted zeros, in time proportional to the listed cells.

    A tenth of all the cells would be far more than are listed. So a smaller share of the zeros is held out
    than of the listed cells, and weights make up for the difference on both sides of the split.
    """
    listed = part.team.sum(len(cells))
    share = share_of(listed)
    zero_share = share * min(1.0, _ZEROS_PER_CELL * listed / math.prod(part.shape))
    kept, held = hashed_split(cells, part.own_sides(*cell_keys(part.shape, seed)), share)
    if _is_empty(kept, part):
        return None
    rows, cols = _drawn_zeros(cells, part, seed, zero_share)
    kept = replace(kept, weights=kept.weights_or_ones() * (1 - zero_share) / (1 - share))
    weights = np.append(held.weights_or_ones(), np.full(len(rows), share / zero_share))
    held = replace(held.with_gaps(rows, cols), weights=weights, unlisted_zero=False)
    return Split(kept.with_gaps(rows, cols), held.subset(weights > 0), gives_intervals=False)


def _drawn_zeros(cells: Cells, part: Part, seed: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The part's own among a share of the unlisted cells. Every process makes the same draws."""
    size = math.prod(part.shape)
    draws = np.random.default_rng(seed).integers(size, size=round(-size * math.log1p(-share)))
    rows, cols = part.turn(*np.divmod(draws, part.shape[1]))
    own = (part.first <= rows) & (rows < part.stop)
    places = np.setdiff1d(
        np.ravel_multi_index((rows[own] - part.first, cols[own]), cells.shape), cells.flat_positions()
    )
    rows, cols = np.divmod(places, cells.shape[1])
    return rows.astype(np.int32), cols.astype(np.int32)


def _with_zeros(listed: Cells, rows: Array, cols: Array) -> Cells:
    """The cells (rows, cols), which are sorted and include the listed ones, less the gaps among those."""
    places = np.searchsorted(np.ravel_multi_index((rows, cols), listed.shape), listed.flat_positions())
    values, weights = np.zeros(len(rows)), np.ones(len(rows))
    values[places], weights[places] = listed.values, listed.weights_or_ones()
    return Cells(rows, cols, values, listed.row_labels, listed.col_labels, weights).subset(weights > 0)
