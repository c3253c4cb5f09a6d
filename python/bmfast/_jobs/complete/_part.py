"""What one process fits of a matrix: all of it, or under MPI a run of whole rows of the longer side."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import Labels, number
from ..._fitting._model import Model
from ..._native._pieces import as_indices, tally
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


def share_out(cells: Cells, team: Team) -> tuple[Cells, Part]:
    """The cells that this process is to fit, among every process's labels, and the part that they lie in.

    They arrive in the order of the processes, and then in each one's own order.
    """
    if team.size == 1:
        return cells, Part.whole(cells.shape)
    rows, row_labels = _renumbered(cells.rows, cells.row_labels, team)
    cols, col_labels = _renumbered(cells.cols, cells.col_labels, team)
    shape = row_labels.size, col_labels.size
    transposed = shape[0] < shape[1]
    long = cols if transposed else rows

    # A row costs about as much as one more observation in it.
    work = np.cumsum(team.sum(tally(long, max(shape))) + 1)
    owners = ((work - 1) * team.size // work.max(initial=1)).astype(np.min_scalar_type(team.size))
    first, stop = np.searchsorted(owners, [team.index, team.index + 1])
    destinations = owners[long]
    order, sent = np.argsort(destinations, kind="stable"), tally(destinations, team.size)

    def dealt(array: Array) -> Array:
        return team.dealt(array[order], sent)

    weights = None
    if team.max(int(cells.weights is not None)):
        weights = cells.weights_or_ones().astype(np.float64, copy=False)
    # Every process must send the same types.
    rows, cols, values = as_indices(rows), as_indices(cols), cells.values.astype(np.float64, copy=False)
    own = Cells(rows, cols, values, row_labels, col_labels, weights, unlisted_zero=cells.unlisted_zero)
    return own.map(dealt), Part(shape, int(first), int(stop), team, transposed)


def _renumbered(positions: Array, own: Labels, team: Team) -> tuple[Array, Labels]:
    """The positions among all the processes' labels. Unless all have the same, those are sorted."""
    import pandas as pd

    sides = [side for side in team.gathered(own) if side.size] or [own]
    if any(side.by_position for side in sides):
        if not all(side.by_position and side.size == sides[0].size for side in sides):
            raise ValueError(
                "An array or a sparse matrix is addressed by position, so every process must pass one of the "
                "whole matrix's shape. Or pass (rows, cols, values) on each."
            )
        return positions, sides[0]
    if not own.index.is_unique:
        raise ValueError(f"Several {own.side}s have one label, so they cannot be matched across processes.")
    if all(side.index.equals(sides[0].index) for side in sides):
        return positions, sides[0]
    listed = sides[0].index.append([side.index for side in sides[1:]])
    whole = number(own.side, pd.Index(listed.to_flat_index().to_numpy(), name=listed.name))[1]
    return whole.match(own.index).astype(np.int32)[positions], whole
