"""The one exchange at loading: from parts that are split in any way, to whole rows on each process."""

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import Labels, number
from ..._native._pieces import tally
from ..._team import Team
from ._part import Part


def exchanged(cells: Cells, team: Team) -> tuple[Cells, Part]:
    """The cells that this process is to fit, among every process's labels, and the part that they lie in.

    They arrive in the order of the processes, and then in each one's own order.
    """
    rows, row_labels = _renumbered(cells.rows, cells.row_labels, team)
    cols, col_labels = _renumbered(cells.cols, cells.col_labels, team)
    shape = row_labels.size, col_labels.size
    long = cols if shape[0] < shape[1] else rows

    # A row costs about as much as one more observation in it.
    work = np.cumsum(team.sum(tally(long, max(shape))) + 1)
    owners = ((work - 1) * team.size // work.max(initial=1)).astype(np.min_scalar_type(team.size))
    first, stop = np.searchsorted(owners, [team.index, team.index + 1])
    destinations = owners[long]
    order, sent = np.argsort(destinations, kind="stable"), tally(destinations, team.size)

    def routed(array: Array, dtype: type) -> Array:
        return team.dealt(array[order].astype(dtype, copy=False), sent)

    weights = None
    if team.max(int(cells.weights is not None)):
        weights = routed(np.ones(len(cells)) if cells.weights is None else cells.weights, np.float64)
    own = routed(rows, np.int32), routed(cols, np.int32), routed(cells.values, np.float64)
    mine = Cells(*own, row_labels, col_labels, weights, unlisted_zero=cells.unlisted_zero)
    return mine, Part(shape, int(first), int(stop), team)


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
