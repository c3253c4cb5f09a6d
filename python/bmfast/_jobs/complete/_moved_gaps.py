"""Which cells to hide from the search for a smoothness: those that the table's own gaps cover, when moved.

A gap moves whole, be it a run in one series or a blackout of all. It moves in time, unless it opens or closes
its series. Then it has a neighbour on one side only, and to stay so it moves to another series, or inwards.
"""

import math

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._fitting._hold_out import GOLDEN, LARGEST_TABLE, MOST_MOVES, cell_keys, hashed_mask, share_of
from ._order import Order

_END_SHARE = 10  # a blackout at either end hides at most one in this many times
_SPARSE = 0.05  # with a smaller share of the cells observed, the moved gaps would cover whole series
# The cells of one gap err together, so more of them are needed than of scattered ones.
_SHARE, _MORE = 0.25, 2.5
# Scattered cells make up any shortfall from this share of those wanted, or from this many.
_LEAST_COVERED, _FEWEST = 0.2, 50


def under_moved_gaps(cells: Cells, order: Order, seed: int, fold: int = 0) -> Array:
    """Marks the cells to hide. Each fold has others."""
    share, size = min(_SHARE, _MORE * share_of(len(cells))), math.prod(cells.shape)
    hidden = np.zeros(len(cells), dtype=bool)
    if _SPARSE * size <= len(cells) and size <= LARGEST_TABLE:
        times, series = order.oriented(cells.rows, cells.cols)
        places = series, np.argsort(order.sequence)[times]
        observed = np.zeros(order.oriented(*cells.shape)[::-1], dtype=bool)
        observed[places] = True
        hidden = _covered(observed, share * len(cells), np.random.default_rng([seed, fold]), fold)[places]
    least = max(_LEAST_COVERED * share, min(_FEWEST / len(cells), _SHARE))
    if (shortfall := least - hidden.mean()) > 0:
        hidden |= hashed_mask(cells, cell_keys(cells.shape, seed + fold), shortfall)
    return hidden


def _covered(observed: Array, wanted: float, rng: np.random.Generator, fold: int) -> Array:
    """About `wanted` of the observed cells of a matrix that has one series in each row."""
    count, length = observed.shape
    gaps, is_blackout = ~observed & observed.any(axis=1, keepdims=True), np.count_nonzero(observed, 0) == 0
    runs, blackouts = _numbered(gaps), _numbered(is_blackout[None])[0]
    is_own, at_end = np.zeros((2, runs.max() + 1), dtype=bool)
    is_own[runs[gaps & ~is_blackout]] = True
    at_end[runs[:, [0, -1]]] = count > 1
    hidden = np.zeros_like(observed)
    for way in (1, -1):
        opening = int(np.argmin(is_blackout[::way]))
        inside = slice(
            opening, opening + min(opening, (length - np.count_nonzero(is_blackout)) // _END_SHARE)
        )
        hidden[:, ::way][:, inside] = observed[:, ::way][:, inside]

    def moved(taken_runs: Array, taken_blackouts: Array, turn: float) -> Array:
        inside = np.roll((taken_runs & ~at_end)[runs] | taken_blackouts[blackouts], round(length * turn), 1)
        return (inside | np.roll((taken_runs & at_end)[runs], round(count * turn), 0)) & observed & ~hidden

    is_listed = np.arange(blackouts.max() + 1) > 0
    for move in range(MOST_MOVES):
        turn, left = 1 / 3 + (move + fold * MOST_MOVES) * GOLDEN, wanted - np.count_nonzero(hidden)
        if left < wanted / 10 or not is_own.any() | is_listed.any():
            break
        chance = left / (np.count_nonzero(moved(is_own, is_listed, turn)) or 1)
        taken_runs, taken_blackouts = (
            kind & (rng.random(len(kind)) < chance) for kind in (is_own, is_listed)
        )
        covered = moved(taken_runs, taken_blackouts, turn)
        # No series loses more than three quarters of its cells.
        hidden |= covered & (4 * (hidden | covered).sum(axis=1) <= 3 * observed.sum(axis=1))[:, None]
    return hidden


def _numbered(gaps: Array) -> Array:
    """For each gap the number of its run along its row, from 1, and 0 elsewhere."""
    starts = gaps.copy()
    starts[:, 1:] &= ~gaps[:, :-1]
    return np.cumsum(starts, dtype=np.int32).reshape(gaps.shape) * gaps
