"""Which rows and columns of a matrix a process fits.

Under MPI its `Part` is a run of whole rows of the longer side. Only the `Occupied` rows and columns take part
at all, since a sparse matrix of raw IDs is nearly all empty ones.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import UNKNOWN, Labels
from ..._fitting._model import Model
from ..._program._factors import triangular_root
from ..._program._shared import shared_root
from ..._team import ALONE, Team

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Part:
    """The rows `first` to `stop` of a matrix of this shape, or of its transpose.

    A shared part is padded with empty rows so that it is never wide: kernels stream the longer side.
    """

    shape: tuple[int, int]
    first: int
    stop: int
    team: Team = ALONE
    transposed: bool = False

    @classmethod
    def whole(cls, shape: tuple[int, int]) -> "Part":
        return cls(shape, 0, shape[0])

    @property
    def is_shared(self) -> bool:
        return self.team.size > 1

    @property
    def own_shape(self) -> tuple[int, int]:
        if not self.is_shared:
            return self.shape
        width = self.turn(*self.shape)[1]
        return max(self.stop - self.first, width), width

    @property
    def padding(self) -> int:
        return self.own_shape[0] - (self.stop - self.first)

    def all_agree(self, item: object) -> bool:
        return all(other == item for other in self.team.gathered(item))

    def root(self, factor: Array) -> Array:
        """The triangular root of a factor of which this is a part's rows."""
        return shared_root(factor, self.team) if self.is_shared else triangular_root(factor)

    def turn(self, rows: _Item, cols: _Item) -> tuple[_Item, _Item]:
        """Swap a pair from the matrix's order to the part's, or back."""
        return (cols, rows) if self.transposed else (rows, cols)

    def own_side(self, side: int, items: Array) -> Array:
        """From an item for each row (side 0) or column (1) of the matrix, those of the part."""
        if not self.is_shared or side != self.transposed:
            return items
        own = np.zeros((self.own_shape[0], *items.shape[1:]), items.dtype)
        own[: self.stop - self.first] = items[self.first : self.stop]
        return own

    def whole_side(self, side: int, own: Array) -> Array:
        """The inverse of `own_side`, on every process."""
        return self.team.joined(own[: self.stop - self.first]) if side == self.transposed else own

    def own_sides(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        """The same for both sides, in the part's order."""
        return self.turn(self.own_side(0, rows), self.own_side(1, cols))

    def whole_sides(self, rows: Array, cols: Array) -> tuple[Array, Array]:
        rows, cols = self.turn(rows, cols)
        return self.whole_side(0, rows), self.whole_side(1, cols)

    def own_cells(self, cells: Cells) -> Cells:
        """This process's cells, by their positions in the part."""
        if not self.is_shared:
            return cells
        rows, cols = self.turn(cells.rows, cells.cols)
        labels = Labels("row", self.own_shape[0]), Labels("column", self.own_shape[1])
        own = Cells(rows - np.int32(self.first), cols, cells.values, *labels, cells.weights)
        return replace(own, unlisted_zero=cells.unlisted_zero).shared_with(self.team)

    def own_model(self, model: Model) -> Model:
        U, V = self.own_sides(model.U, model.V)
        return Model(U, V, model.intercept, *self.own_sides(model.row_offsets, model.col_offsets))

    def whole_model(self, model: Model) -> Model:
        U, V = self.whole_sides(model.U, model.V)
        rows, cols = self.whole_sides(model.row_offsets, model.col_offsets)
        return replace(model, U=U, V=V, row_offsets=rows, col_offsets=cols)


@dataclass(frozen=True, eq=False)
class Occupied:
    """For each side of a matrix of this shape, the positions that take part, or None if all do."""

    shape: tuple[int, int]
    positions: tuple[Array | None, ...] = (None, None)

    @classmethod
    def of(cls, cells: Cells, held: Cells | None, whole_side: int | None = None) -> "Occupied":
        """A side's empty rows or columns are left out if they are most of it. `held` cells occupy theirs.

        Nothing is left out of the `whole_side`.
        """
        has_zeros = cells.unlisted_zero and not cells.confidence  # only events have empty rows among zeros
        if has_zeros or 2 * cells.total() >= math.prod(cells.shape):
            return cls(cells.shape)
        positions = []
        for side, labels in enumerate((cells.row_labels, cells.col_labels)):
            counts = cells.listed(side) + (held.listed(side) if held else 0)
            used = np.flatnonzero(counts).astype(np.int32)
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
