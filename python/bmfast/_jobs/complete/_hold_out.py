"""Which cells judge the search for a completion, and by what figure."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._fitting._hold_out import Hidden, cell_keys, drawn_among_all, hashed_split, in_order, share_of
from ..._fitting._model import Model
from ..._storage._schema import stored
from ...losses import Loss
from ._part import Occupied, Part

_ZEROS_PER_CELL = 10  # held out for each listed cell that is, which about doubles the cells to fit


@stored("held-out cells")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Cells that a fit did not see, with their values and its predictions before the link, in its units."""

    rows: Array
    cols: Array
    observed: Array
    predicted: Array
    # If the table has long gaps, marks the cells that stand for those.
    in_long_gap: Array | None = None
    # After a fit with a smooth side, what the size of each cell's error is regressed on.
    surroundings: Array | None = None

    @classmethod
    def of(cls, parts: "Split", model: Model, part: Part) -> "HeldOut":
        """From each process's own cells and model."""
        held, marks = parts.held, parts.in_long_gap
        own = *part.turn(held.rows + part.first, held.cols), held.values, model.at(held.rows, held.cols)
        rows, cols, observed, predicted = map(held.joined, own)
        return cls(rows, cols, observed, predicted, None if marks is None else held.joined(marks))

    def widened(self, occupied: Occupied) -> "HeldOut":
        return replace(self, rows=occupied.original(0, self.rows), cols=occupied.original(1, self.cols))


class Split(NamedTuple):
    """The cells to fit and the cells to judge by. Errors give intervals if those stand for the gaps."""

    kept: Cells
    held: Cells
    gives_intervals: bool = True
    in_long_gap: Array | None = None


def split(cells: Cells, hidden: Hidden, part: Part, seed: int) -> Split | None:
    """None if no cell would be left to fit."""
    positions = in_order(cells, hidden.cells)
    kept, held = cells.sorted_subset(~hidden.cells), cells.subset(positions)
    if _is_empty(kept):
        return None
    if not cells.unlisted_zero:
        return Split(kept, held, True, None if hidden.in_long_gap is None else hidden.in_long_gap[positions])
    rows, cols = drawn_among_all(cells.shape, seed, share_of(math.prod(cells.shape)))
    return Split(kept.with_gaps(rows, cols), _with_zeros(held, rows, cols))


def split_by(validation: Cells, cells: Cells, part: Part) -> Split:
    """The user's own held-out cells judge, and any that are in the data too are hidden."""
    held = part.own_cells(validation)
    held = held.subset((held.rows >= 0) & (held.rows < part.stop - part.first))
    kept = cells.subset(~np.isin(cells.flat_positions(), held.flat_positions()))
    if not kept.total():
        raise ValueError("validation= has every cell of the data, which leaves the search nothing to fit.")
    return Split(kept.with_gaps(held.rows, held.cols) if cells.unlisted_zero else kept, held)


class Score:
    """Judges models by the loss's own figure, such as an RMSE, which is 0 if they are perfect.

    Errors in long gaps can be so large that their noise would hide all else. So they get a figure of their
    own, and the score is the geometric mean of the two, each by its share of the cells.
    """

    def __init__(self, parts: Split, loss: Loss) -> None:
        held, marks = parts.held, parts.in_long_gap
        groups = [held] if marks is None else [held.subset(marks), held.subset(~marks)]
        self._groups = [group for group in groups if group.total()]
        self.loss, self.count = loss, held.total()
        self._shares = np.array([group.total() for group in self._groups]) / self.count
        self._weights = np.array([group.joined(group.weights_or_ones()).sum() for group in self._groups])

    def losses(self, model: Model) -> list[Array]:
        """Those of each group's cells, from which the other methods work."""
        return [
            held.joined(held.weights_or_ones() * self.loss.value(model.at(held.rows, held.cols), held.values))
            for held in self._groups
        ]

    def error(self, losses: list[Array]) -> float:
        means = np.array([each.sum() for each in losses]) / self._weights
        return math.prod(
            self.loss.held_out_error(float(mean)) ** share
            for mean, share in zip(means, self._shares, strict=True)
        )

    def noise(self, losses: list[Array], best: list[Array]) -> float:
        """The standard error of the share by which one model's error is below the other's."""
        return math.hypot(*(self._shares * list(map(self._noise, losses, best))))

    def _noise(self, own: Array, others: Array) -> float:
        changes = own - others
        total, change, squares = others.sum(), changes.sum(), changes @ changes
        if not (0 < total < np.inf and squares < np.inf):
            return 0.0
        share = np.sqrt(max(squares - change**2 / len(own), 0.0)) / total
        return self.loss.held_out_error(1 + share) / self.loss.held_out_error(1.0) - 1


def _is_empty(kept: Cells) -> bool:
    return not kept.summed(len(kept) if kept.weights is None else int(np.count_nonzero(kept.weights)))


def split_few_zeros(cells: Cells, part: Part, seed: int) -> Split | None:
    """Hold cells out from among unlisted zeros, in time proportional to the listed cells.

    A tenth of all the cells would be far more than are listed. So a smaller share of the zeros is held out
    than of the listed cells, and weights make up for the difference on both sides of the split.
    """
    listed = cells.total()
    share = share_of(listed)
    zero_share = share * min(1.0, _ZEROS_PER_CELL * listed / math.prod(part.shape))
    kept, held = hashed_split(cells, part.own_sides(*cell_keys(part.shape, seed)), share)
    if _is_empty(kept):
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
