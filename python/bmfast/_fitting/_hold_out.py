"""Set cells aside to judge a fit by.

A hash of a cell's position and the seed decides, so the choice depends neither on the data's form, nor on the
order of its observations, nor on which process holds them.
"""

import numpy as np

from .._checks import Array
from .._data._cells import Cells
from .._native._pieces import chunks, filled

# A tenth of the cells is held out; up to a fifth to reach _FEW of them, and less where _PLENTY are.
_SHARE, _LARGEST_SHARE = 0.1, 0.2
_FEW, _PLENTY = 1000, 1_000_000
FEWEST_HELD_OUT = 5
# The multipliers of SplitMix64's finaliser (Steele, Lea and Flood, 2014).
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def share_of(count: int) -> float:
    """The share of this many observations that is held out."""
    return min(max(_SHARE, _FEW / count), _LARGEST_SHARE, _PLENTY / count)


def hashed_mask(cells: Cells, keys: tuple[Array, Array], share: float) -> Array:
    """Marks about this share of the cells, from the `cell_keys` of their rows and columns."""
    row_keys, col_keys = keys
    return filled(
        np.empty(len(cells), dtype=bool),
        lambda k: _drawn(row_keys.take(cells.rows[k]), col_keys.take(cells.cols[k]), share),
    )


def hashed_split(cells: Cells, keys: tuple[Array, Array], share: float) -> tuple[Cells, Cells]:
    """The cells to fit, and those of `hashed_mask`."""
    hidden = hashed_mask(cells, keys, share)
    return cells.sorted_subset(~hidden), cells.subset(in_order(cells, hidden))


def in_order(cells: Cells, mask: Array) -> Array:
    """The marked cells' positions, row by row, so that sums round alike whatever the input's order."""
    positions = np.flatnonzero(mask)
    return positions[cells.subset(positions).by_rows()[2]]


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
