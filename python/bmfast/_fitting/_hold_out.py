"""Set cells aside to judge a fit by.

A hash of a cell's position and the seed decides, so the choice depends neither on the data's form, nor on the
order of its observations, nor on which process holds them.

Predicting them should be as hard as filling the gaps. Scattered cells stand for scattered gaps. Where a table
has long gaps, those are also moved along its longer side, and the cells that they then cover are hidden.
Copies of a row or a column lose the same cells, or each would give the others away.
"""

import math
from typing import NamedTuple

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
_FEWEST_IN_A_COPY = 3  # cells; shorter rows are often equal by chance
_IN_CACHE = 32  # numbers to allow for each cell of a chunk, so that its passes stay in the cache
# Long gaps are looked for where at least this share of the cells is observed, among at most so many.
_TABLE, LARGEST_TABLE = 0.25, 2**26
# A run of gaps is long if a scattered gap is followed by so many more at most this often.
_BY_CHANCE = 0.01
_LEAST_SHARE = 0.1  # of the gaps must lie in long runs, beyond those that chance puts there
_ENOUGH = 200  # cells, for which a few long gaps are moved several times
MOST_MOVES, _STRETCHES = 24, 32
GOLDEN = (math.sqrt(5) - 1) / 2  # moves by its multiples do not repeat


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


class Hidden(NamedTuple):
    """Masks of the cells to hide, and of those among them that stand for long gaps, if there are any."""

    cells: Array
    in_long_gap: Array | None


def hidden_cells(cells: Cells, seed: int) -> Hidden:
    """From this process's cells, by position in the whole matrix."""
    count = cells.summed(len(cells) + cells.unlisted)
    share, keys = share_of(count), cell_keys(cells.shape, seed)
    if cells.unlisted_zero:
        return Hidden(hashed_mask(cells, keys, share), None)
    rows, cols = _first_copies(cells, keys)
    keys = keys[0][rows], keys[1][cols]
    if (found := long_gaps(cells)) is None:
        return Hidden(hashed_mask(cells, keys, share), None)
    observed, long = found
    wanted = min(max(share * count * long.sum() / (~observed).sum(), _ENOUGH), share * count * 2 / 3)
    moved = _moved(long, observed, wanted, seed)[rows[cells.rows], cols[cells.cols]]
    scattered = hashed_mask(cells, keys, max(share - cells.summed(int(moved.sum())) / count, share / 3))
    return Hidden(moved | scattered, moved)


def long_gaps(cells: Cells) -> tuple[Array, Array] | None:
    """Matrices that mark the observed cells and the long gaps, if the table has more of those than chance."""
    count, size = cells.total(), math.prod(cells.shape)
    if cells.unlisted_zero or not _TABLE * size <= count < size <= LARGEST_TABLE:
        return None
    marks = np.zeros(cells.shape, np.uint8)
    marks[cells.rows, cells.cols] = 1
    observed = cells.summed(marks).view(bool)
    # A row or a column with no cell at all is not filled from the others.
    gaps = ~observed & observed.any(axis=1, keepdims=True) & observed.any(axis=0)
    total = np.count_nonzero(gaps)
    if not (share := total / (total + count)):
        return None
    length = max(3, 1 + math.ceil(math.log(_BY_CHANCE) / math.log(share)))
    long = _in_runs(gaps, length) | _in_runs(gaps.T, length).T
    expected = 2 * total * share ** (length - 1) * (length - (length - 1) * share)
    noise = 4 * math.sqrt(length * expected) + 2 * length
    return (observed, long) if long.sum() - expected > max(_LEAST_SHARE * total, noise) else None


def _in_runs(gaps: Array, length: int) -> Array:
    """Marks the gaps that lie in a run of at least this length down their column."""
    count = max(len(gaps) - length + 1, 0)
    starts, marks = gaps[:count].copy(order="K"), np.zeros_like(gaps)
    for step in range(1, length):
        starts &= gaps[step : step + count]
    for step in range(length):
        marks[step : step + count] |= starts
    return marks


def _moved(long: Array, observed: Array, wanted: float, seed: int) -> Array:
    """About `wanted` observed cells that the long gaps cover, when moved by a third and then further."""
    if long.shape[0] < long.shape[1]:
        return _moved(long.T, observed.T, wanted, seed).T
    hidden, size = np.zeros_like(long), len(long)
    # Whole stretches of rows are taken or left, so that a run down a column stays one.
    stretches = np.random.default_rng(seed).permutation(_STRETCHES)[np.arange(size) * _STRETCHES // size]
    for move in range(MOST_MOVES):
        if (left := wanted - np.count_nonzero(hidden)) <= 0:
            break
        covered = np.roll(long, round(size * (1 / 3 + move * GOLDEN)), axis=0) & observed
        covered &= ~hidden.any(axis=1, keepdims=True)
        totals = np.cumsum(np.bincount(stretches, covered.sum(axis=1), _STRETCHES))
        covered &= (stretches <= np.searchsorted(totals, left))[:, None]
        # No row and no column loses more than three quarters of its cells.
        for axis in (0, 1):
            lost, had = (each.sum(axis, keepdims=True) for each in (hidden | covered, observed))
            covered &= 4 * lost <= 3 * had
        hidden |= covered
    return hidden


def _first_copies(cells: Cells, keys: tuple[Array, Array]) -> list[Array]:
    """For each row, and for each column, the first that has the same cells with the same values."""
    row_hashes, col_hashes = hashes = [np.zeros(size, np.uint64) for size in cells.shape]
    for part in chunks(len(cells), _IN_CACHE):
        rows, cols = cells.rows[part].astype(np.intp), cells.cols[part].astype(np.intp)
        words = mixed(~cells.values[part].astype(np.float64).view(np.uint64))
        np.add.at(row_hashes, rows, words * keys[1].take(cols))
        np.add.at(col_hashes, cols, words * keys[0].take(rows))
    found = []
    for own, counts in zip(hashes, cells.counts(), strict=True):
        _, firsts, which = np.unique(cells.summed(own), return_index=True, return_inverse=True)
        found.append(np.where(cells.summed(counts) >= _FEWEST_IN_A_COPY, firsts[which], np.arange(len(own))))
    return found
