"""Set cells aside to judge a fit by.

A hash of a cell's position and the seed decides, so the choice depends neither on the data's form, nor on the
order of its observations, nor on which process holds them.
"""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._data._cells import Cells
from .._data._chunks import chunks
from .._native._pieces import filled
from .._storage._schema import stored
from .._team import Team
from ..losses import Loss
from ._model import Model
from ._part import Part

# A tenth of the cells is held out; up to a fifth to reach _FEW of them, and less where _PLENTY are.
_SHARE, _LARGEST_SHARE = 0.1, 0.2
_FEW, _PLENTY = 1000, 1_000_000
FEWEST_HELD_OUT = 5
# The multipliers of SplitMix64's finaliser (Steele, Lea and Flood, 2014).
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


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
        kept, held = hashed_split(cells, part, seed, share)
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


def share_of(count: int) -> float:
    """The share of this many observations that is held out."""
    return min(max(_SHARE, _FEW / count), _LARGEST_SHARE, _PLENTY / count)


def hashed_split(cells: Cells, part: Part, seed: int, share: float) -> tuple[Cells, Cells]:
    row_keys, col_keys = part.own_sides(*cell_keys(part.shape, seed))
    hidden = filled(
        np.empty(len(cells), dtype=bool),
        lambda k: _drawn(row_keys.take(cells.rows[k]), col_keys.take(cells.cols[k]), share),
    )
    held = cells.subset(hidden)
    # In one order, whatever the input's, so that sums over them round alike.
    _, _, order = held.by_rows()
    return cells.sorted_subset(~hidden), held.subset(order)


def cell_keys(shape: tuple[int, ...], seed: int) -> tuple[Array, Array]:
    """A random word for each row and for each column."""
    salts = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    rows, cols = (
        mixed(np.arange(size, dtype=np.uint64) + salt) for size, salt in zip(shape, salts, strict=True)
    )
    return rows, cols


def mixed(words: Array) -> Array:
    for shift, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
        words ^= words >> np.uint64(shift)
        words *= multiplier
    return words


def _drawn(row_keys: Array, col_keys: Array, share: float) -> Array:
    return mixed(row_keys + col_keys) < np.uint64(share * 2**64)


def drawn_among_all(shape: tuple[int, ...], seed: int, share: float) -> tuple[Array, Array]:
    """The drawn cells of the whole matrix, row by row."""
    row_keys, col_keys = cell_keys(shape, seed)
    places = [
        np.flatnonzero(_drawn(row_keys[part, None], col_keys, share)) + part.start * len(col_keys)
        for part in chunks(len(row_keys), len(col_keys))
    ]
    rows, cols = np.divmod(np.concatenate(places), len(col_keys))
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
