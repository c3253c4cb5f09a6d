"""Draw the gaps of categories, and of columns with two values, under one Gaussian.

An indicator's conditional mean is a probability, but a linear one, which blurs strong relations. So it gives
only the start of a Gibbs sampler. That draws each level from its linear discriminant's posterior, in which
the level's own frequency takes the place of the Gaussian density of its indicators.
"""

from collections.abc import Iterator

import numpy as np

from ..._checks import Array
from ._candidate import Candidate
from ._coding import Coding
from ._columns import TableColumns
from ._mixture import Mixture

# At the start, a row's gaps are drawn in turn, each given the earlier ones. More than this many share turns.
_TURNS = 8
_SWEEPS = 5  # in simulations with 30% missing, 4 and 16 gave the same estimates
_RAREST = 1e-9  # the frequency of a level that no row has


def draw_levels(
    columns: TableColumns,
    gaussian: Candidate,
    values: Array,
    gaps: Array,
    weights: Array,
    rng: np.random.Generator,
) -> None:
    """Fills these gaps of `values`, whose rows have these weights in the model."""
    _start(columns, gaussian, values, gaps, rng)
    coding, model = gaussian.coding, gaussian.model
    if not isinstance(model, Mixture):  # a wide table has no precision matrix, and keeps the start
        return
    for _ in range(_SWEEPS):
        table = model.draw(coding.encode(values), 1.0, rng)
        mean, covariance = model.means[0], model.covariances[0]
        precision = np.linalg.inv(covariance)
        for column, block, corners, frequencies in _levelled(columns, coding, mean):
            if len(rows := np.flatnonzero(gaps[:, column])) == 0:
                continue
            others, own = table[rows] - mean, corners - mean[block]
            others[:, block] = 0.0
            curvature = precision[block, block] - np.linalg.inv(covariance[block, block])
            logs = (
                np.log(frequencies)
                - others @ precision[:, block] @ own.T
                - (own @ curvature * own).sum(axis=1) / 2
            )
            picked = _pick(np.exp(logs - logs.max(axis=1, keepdims=True)), rng)
            table[rows, block] = corners[picked]
            values[rows, column] = _values_of(columns, column, picked, len(corners), rng)
        model = model.step(coding.encode(values), weights)[0]


def pick_levels(columns: TableColumns, column: int, chances: Array, rng: np.random.Generator) -> Array:
    """A level for each row of a category's indicators' means."""
    return _values_of(columns, column, _pick(chances.clip(0), rng), chances.shape[1], rng)


def _start(
    columns: TableColumns, gaussian: Candidate, values: Array, gaps: Array, rng: np.random.Generator
) -> None:
    turns = (gaps.cumsum(axis=1, dtype=np.uint8) - 1) % _TURNS
    for turn in range(_TURNS):
        due = gaps & (turns == turn)
        if len(rows := np.flatnonzero(due.any(axis=1))) == 0:
            return
        means = gaussian.moments(values[rows])[0]
        chances = means[:, : columns.numbers] - columns.low
        levels = [columns.low + (rng.random(chances.shape) < chances)]
        for column, block in gaussian.coding.categories():
            levels.append(pick_levels(columns, column, means[:, block], rng))
        values[rows] = np.where(due[rows], np.column_stack(levels), values[rows])


def _levelled(
    columns: TableColumns, coding: Coding, mean: Array
) -> Iterator[tuple[int, slice, Array, Array]]:
    """Each column with levels: its place, its coordinates, its coded levels, and their frequencies."""
    for column in np.flatnonzero(columns.binary).tolist():
        corners = columns.low[column] - coding.centres[column] + np.arange(2)
        frequencies = np.array([corners[1] - mean[column], mean[column] - corners[0]])
        yield column, slice(column, column + 1), corners[:, None], frequencies.clip(_RAREST)
    for column, block in coding.categories():
        centres = coding.centres[block]
        yield column, block, np.eye(len(centres)) - centres, (mean[block] + centres).clip(_RAREST)


def _pick(odds: Array, rng: np.random.Generator) -> Array:
    totals = odds.cumsum(axis=1)
    return (totals[:, :-1] <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)


def _values_of(
    columns: TableColumns, column: int, picked: Array, choices: int, rng: np.random.Generator
) -> Array:
    """The levels that share a category's last indicator are drawn by their counts."""
    if column < columns.numbers:
        return columns.low[column] + picked
    counts = columns.level_counts[column - columns.numbers][choices - 1 :]
    return picked + (picked == choices - 1) * rng.choice(len(counts), len(picked), p=counts / counts.sum())
