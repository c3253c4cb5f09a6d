"""What one process fits of a matrix: all of it, or under MPI a run of whole rows of the longer side."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import Labels
from ..._fitting._model import Model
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

    @classmethod
    def whole(cls, shape: tuple[int, int]) -> "Part":
        return cls(shape, 0, shape[0])

    @property
    def is_shared(self) -> bool:
        return self.team.size > 1

    @property
    def transposed(self) -> bool:
        return self.is_shared and self.shape[0] < self.shape[1]

    @property
    def own_shape(self) -> tuple[int, int]:
        if not self.is_shared:
            return self.shape
        return max(self.stop - self.first, min(self.shape)), min(self.shape)

    @property
    def padding(self) -> int:
        return self.own_shape[0] - (self.stop - self.first)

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
        return Cells(
            rows - np.int32(self.first), cols, cells.values, *labels, cells.weights, None, cells.unlisted_zero
        )

    def own_model(self, model: Model) -> Model:
        U, V = self.own_sides(model.U, model.V)
        return Model(U, V, model.intercept, *self.own_sides(model.row_offsets, model.col_offsets))

    def whole_model(self, model: Model) -> Model:
        U, V = self.whole_sides(model.U, model.V)
        rows, cols = self.whole_sides(model.row_offsets, model.col_offsets)
        return replace(model, U=U, V=V, row_offsets=rows, col_offsets=cols)
