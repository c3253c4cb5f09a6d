"""The rows on which candidates are tried, and the cells among them that are held out."""

import math
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._fitting._hold_out import cell_keys, hashed_split, share_of
from ._coding import Coding, cells_of, column_means

# A small table is split again, with other seeds, until it has this many held-out cells for each column.
_HELD_PER_COLUMN, _MOST_FOLDS = 150, 3
_PLENTY = 6000  # in all, at which one split is enough
_SAMPLED_ROWS = 20_000
_SAMPLED_PER_COLUMN = 1000  # observed cells, which a column that is mostly empty needs rows added for


def informative(values: Array) -> Array:
    """The rows in which something is observed. The others would only slow EM."""
    is_empty = np.isnan(values).all(axis=1)
    return values[~is_empty] if is_empty.any() else values


def sample_rows(values: Array, seed: int) -> Array:
    """The table, or as much of a long one as is needed to choose among the candidates."""
    if len(values) <= _SAMPLED_ROWS:
        return values
    rng, chosen = np.random.default_rng(seed), np.zeros(len(values), dtype=bool)
    chosen[rng.choice(len(values), _SAMPLED_ROWS, replace=False)] = True
    for column in np.flatnonzero((~np.isnan(values[chosen])).sum(axis=0) < _SAMPLED_PER_COLUMN):
        chosen[rng.permutation(np.flatnonzero(~np.isnan(values[:, column])))[:_SAMPLED_PER_COLUMN]] = True
    return values[chosen]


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
    def of(cls, values: Array, coding: Coding, seed: int) -> "Folds":
        cells, expanded = cells_of(values), coding.expand(values)
        wanted = min(_HELD_PER_COLUMN * values.shape[1], _PLENTY)
        count = min(math.ceil(wanted / (share_of(len(cells)) * len(cells))), _MOST_FOLDS)
        left, held, means = [], [], []
        for fold in range(count):
            hidden = np.zeros(values.shape, dtype=bool)
            keys = cell_keys(cells.shape, _MOST_FOLDS * seed + fold)
            _, drawn = hashed_split(cells, keys, share_of(len(cells)))
            hidden[drawn.rows, drawn.cols] = True
            hidden[:, (hidden | np.isnan(values)).all(axis=0)] = False  # no column is left empty
            left.append(np.where(hidden, np.nan, values))
            held.append(np.nonzero(hidden[:, coding.sources]))
            means.append(column_means(coding.expand(left[-1]))[held[-1][1]])
        rows, coordinates = np.hstack(held)
        return cls(left, held, coordinates, expanded[rows, coordinates], np.concatenate(means))
