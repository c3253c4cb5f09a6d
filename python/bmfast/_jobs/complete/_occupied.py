"""The rows and columns that take part in a fit. A sparse matrix of raw IDs is nearly all empty ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import UNKNOWN, Labels
from ..._fitting._model import Model
from ..._native._pieces import tally
from ._part import Part


@dataclass(frozen=True, eq=False)
class Occupied:
    """For each side of a matrix of this shape, the positions that take part, or None if all do."""

    shape: tuple[int, int]
    positions: tuple[Array | None, ...] = (None, None)

    @classmethod
    def of(cls, cells: Cells, held: Cells | None, part: Part, whole_side: int | None = None) -> "Occupied":
        """A side's empty rows or columns are left out if they are most of it. `held` cells occupy theirs.

        Nothing is left out of the `whole_side`.
        """
        has_zeros = cells.unlisted_zero and not cells.confidence  # only events have empty rows among zeros
        if has_zeros or 2 * part.team.sum(len(cells)) >= math.prod(cells.shape):
            return cls(cells.shape)
        positions = []
        for side, labels in enumerate((cells.row_labels, cells.col_labels)):
            counts = sum(tally((each.rows, each.cols)[side], labels.size) for each in (cells, held) if each)
            used = np.flatnonzero(part.team.sum(np.zeros(labels.size, np.int64) + counts)).astype(np.int32)
            is_worth_it = 2 * len(used) < labels.size and (labels.by_position or labels.index.is_unique)
            positions.append(used if is_worth_it and side != whole_side else None)
        return cls(cells.shape, tuple(positions))

    def __bool__(self) -> bool:
        return any(used is not None for used in self.positions)

    def narrowed(self, cells: Cells) -> Cells:
        """The cells by position among the rows and columns that take part."""
        if not self:
            return cells
        sides = [(cells.rows, cells.row_labels), (cells.cols, cells.col_labels)]
        for side, used in enumerate(self.positions):
            if used is not None:
                own, labels = sides[side]
                sides[side] = self.places(side)[own], Labels.of_index(labels.side, labels.index[used])
        (rows, row_labels), (cols, col_labels) = sides
        return replace(cells, rows=rows, cols=cols, row_labels=row_labels, col_labels=col_labels)

    def narrowed_part(self, part: Part) -> Part:
        rows, cols = (
            size if used is None else len(used) for size, used in zip(self.shape, self.positions, strict=True)
        )
        first, stop = part.first, part.stop
        if (used := self.positions[part.transposed]) is not None:
            first, stop = np.searchsorted(used, [first, stop]).tolist()
        return replace(part, shape=(rows, cols), first=first, stop=stop)

    def places(self, side: int) -> Array:
        """Each row's or column's position among those that take part, or UNKNOWN."""
        if (used := self.positions[side]) is None:
            return np.arange(self.shape[side], dtype=np.int32)
        places = np.full(self.shape[side], UNKNOWN, np.int32)
        places[used] = np.arange(len(used))
        return places

    def original(self, side: int, places: Array) -> Array:
        """The inverse of `places`."""
        return places if (used := self.positions[side]) is None else used[places]

    def widened(self, side: int, items: Array) -> Array:
        """An item for every row or column, with zeros for those that took no part."""
        if (used := self.positions[side]) is None:
            return items
        whole = np.zeros((self.shape[side], *items.shape[1:]), items.dtype)
        whole[used] = items
        return whole

    def widened_model(self, model: Model) -> Model:
        offsets = self.widened(0, model.row_offsets), self.widened(1, model.col_offsets)
        return Model(self.widened(0, model.U), self.widened(1, model.V), model.intercept, *offsets)
