"""The rows on which candidates are tried, and the cells among them that are held out.

Held-out cells must be as hard to fill as the gaps. Where gaps come together, in blocks or in runs, they are
the table's own pattern of gaps, moved to other rows, or inwards from the ends of a series. Otherwise they
are scattered.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._fitting._hold_out import drawn_among_all, mixed, share_of
from ._coding import Coding, column_means
from ._layout import Layout

# A small table is split again, with other seeds, until it has this many held-out cells for each column.
_HELD_PER_COLUMN, _MOST_FOLDS = 150, 3
_PLENTY = 6000  # in all, at which one split is enough
_SAMPLED_ROWS = 20_000
_SAMPLED_PER_COLUMN = 1000  # observed cells, which a column that is mostly empty needs rows added for
_STRETCH = 1000  # rows in order, which are sampled together
# Gaps come together if the rows' counts of them vary so many times as much as if they were independent.
_CLUSTERED = 1.5
_MOST_MOVES, _MOST_HELD = 8, 0.25  # of the pattern, and the share of a column's cells that it may cover
_GOLDEN = (3 - math.sqrt(5)) / 2  # its multiples are spread evenly around a circle
_CHANCE_COPIES = 0.01  # a row's expected number of copies by chance, below which a copy is a duplicate


def informative(values: Array) -> Array:
    """The rows in which something is observed. The others would only slow EM."""
    is_empty = np.isnan(values).all(axis=1)
    return values[~is_empty] if is_empty.any() else values


def sample_of(values: Array, layout: Layout, seed: int) -> tuple[Array, Layout]:
    """The table in its order, or as much of a long one as is needed to choose among the candidates."""
    if not layout.links_rows:
        values = informative(values)
        values = values[_sampled(values, 1, seed)] if len(values) > _SAMPLED_ROWS else values
        return values, layout.take(np.arange(len(values)))
    order = np.append(layout.rows, np.setdiff1d(np.arange(len(values)), layout.rows))
    if len(values) <= _SAMPLED_ROWS:
        return values[order], layout.take(order)
    chosen = np.flatnonzero(_sampled(values[order], _STRETCH, seed))
    layout = layout.take(order[chosen])
    starts = (np.diff(chosen, prepend=0) != 1) | (np.diff(layout.series, prepend=0) != 0)
    return values[order[chosen]], replace(layout, series=np.where(layout.series < 0, -1, np.cumsum(starts)))


def _sampled(values: Array, stretch: int, seed: int) -> Array:
    rng, is_chosen = np.random.default_rng(seed), np.zeros(-(-len(values) // stretch), dtype=bool)
    is_chosen[rng.choice(len(is_chosen), max(_SAMPLED_ROWS // stretch, 1), replace=False)] = True
    is_chosen = np.repeat(is_chosen, stretch)[: len(values)]
    for column in np.flatnonzero((~np.isnan(values[is_chosen])).sum(axis=0) < _SAMPLED_PER_COLUMN):
        is_chosen[rng.permutation(np.flatnonzero(~np.isnan(values[:, column])))[:_SAMPLED_PER_COLUMN]] = True
    return is_chosen


@dataclass(frozen=True, eq=False)
class Folds:
    """For each fold, the values that are left and the places of the others in the coded table.

    The flat arrays run over every fold's held-out places. A category's cell has one for each indicator.
    """

    values: list[Array]
    held: list[tuple[Array, ...]]
    coordinates: Array
    observed: Array
    means: Array  # of the column, in what is left

    @classmethod
    def of(cls, values: Array, layout: Layout, coding: Coding, is_filled: Array, seed: int) -> "Folds":
        """A group's constants are held out together, and so are copies of a row, or one would tell all."""
        expanded, gaps = coding.expand(values), np.isnan(values)
        series = None if layout.times is None else layout.series
        tied = [(each.fixed, codes) for each, codes in zip(layout.groupings, layout.groups, strict=False)]
        cells = int(np.count_nonzero(~gaps))
        wanted = min(_HELD_PER_COLUMN * values.shape[1], _PLENTY)
        count = min(math.ceil(wanted / (share_of(cells) * cells)), _MOST_FOLDS)
        if series is None and (copies := _duplicates(values)) is not None:
            tied = [(np.arange(values.shape[1]), copies), *tied]
        left, held, means = [], [], []
        for fold in range(count):
            hidden = np.zeros(gaps.shape, dtype=bool)
            hidden[:, is_filled] = _like_gaps(gaps[:, is_filled], series, _MOST_FOLDS * seed + fold)
            for columns, codes in tied:
                _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
                hidden[:, columns] = hidden[
                    np.ix_(np.where(codes < 0, np.arange(len(codes)), firsts[places]), columns)
                ]
            hidden &= ~gaps
            hidden[:, (hidden | gaps).all(axis=0)] = False  # no column is left empty
            left.append(np.where(hidden, np.nan, values))
            held.append(np.nonzero(hidden[:, coding.sources]))
            means.append(column_means(coding.expand(left[-1]))[held[-1][1]])
        rows, coordinates = np.hstack(held)
        return cls(left, held, coordinates, expanded[rows, coordinates], np.concatenate(means))

    def at_held(self, tables: Iterable[Array]) -> Array:
        """The flat array of what a coded table for each fold has at that fold's held-out places."""
        return np.concatenate([table[held] for table, held in zip(tables, self.held, strict=True)])


def _like_gaps(gaps: Array, series: Array | None, seed: int) -> Array:
    """A mask of observed cells that resemble the gaps."""
    counts = (~gaps).sum(axis=0)
    share, scattered = share_of(counts.sum()), np.zeros(gaps.shape, dtype=bool)
    scattered[drawn_among_all(gaps.shape, seed, share)] = True
    if series is None and not _come_together(gaps):
        return scattered & ~gaps
    moved, has_gaps = np.zeros(gaps.shape, dtype=bool), gaps.any(axis=0)
    for move in range(_MOST_MOVES):
        moved |= (
            np.roll(gaps, int(len(gaps) * ((1 + seed + _MOST_FOLDS * move) * _GOLDEN % 1)), axis=0) & ~gaps
        )
        if moved.sum() >= share * counts[has_gaps].sum() / 2:
            break
    # Too many are thinned by whole rows, and in a series by one stretch, which keeps the patterns whole.
    if series is not None:
        rows, most = np.roll(np.arange(len(gaps)), int(len(gaps) * (seed * _GOLDEN % 1))), _MOST_HELD
    else:
        rows, most = np.random.default_rng(seed).permutation(len(gaps)), min(1.5 * share, _MOST_HELD)
    moved[rows] &= np.cumsum(moved[rows], axis=0) <= most * counts
    moved |= scattered & ~gaps & (moved.sum(axis=0) < share * counts / 4)
    if series is not None:
        moved |= _after_opening_gaps(gaps, series) | _after_opening_gaps(gaps[::-1], series[::-1])[::-1]
    return moved


def _after_opening_gaps(gaps: Array, series: Array) -> Array:
    """As many cells again as each series lacks at its start. Those too have values on one side only."""
    is_start = np.diff(series, prepend=series[0] - 1) != 0
    starts, own = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    counts = np.add.reduceat(~gaps, starts, dtype=np.intp)
    seen = np.cumsum(~gaps, axis=0) - (np.cumsum(counts, axis=0) - counts)[own]
    lacking = np.add.reduceat(seen == 0, starts, dtype=np.intp)
    return ~gaps & (seen <= np.minimum(lacking, np.ceil(_MOST_HELD / 2 * (counts - 1)))[own])


def _come_together(gaps: Array) -> bool:
    shares = gaps.mean(axis=0)
    noise = 3 * math.sqrt(2 / len(gaps))  # three standard errors of the ratio
    return bool(gaps.sum(axis=1).var() > (_CLUSTERED + noise) * (shares @ (1 - shares)))


def _duplicates(values: Array) -> Array | None:
    """A code for each row that has copies which chance does not explain, and -1 for the others."""
    words = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    hashes = mixed(words + mixed(np.arange(values.shape[1], dtype=np.uint64) + np.uint64(1))).sum(axis=1)
    _, codes, copies = np.unique(hashes, return_inverse=True, return_counts=True)
    if copies.max() == 1:
        return None
    logs = np.full(len(values), math.log(len(values)))
    for column in words.T:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        logs += np.log(counts[places] / len(values))
    is_duplicate = (copies[codes] > 1) & (logs < np.log(_CHANCE_COPIES * copies[codes]))
    return np.where(is_duplicate & (copies[codes] <= len(values) * _MOST_HELD / 4), codes, -1)
