"""Set cells aside to judge a fit by.

A hash of a cell's position and the seed decides, so the choice depends neither on the data's form, nor on the
order of its observations, nor on which process holds them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._checks import Array
from .._data._cells import Cells
from .._data._chunks import chunks
from .._team import Team
from ..losses import Loss, Poisson, Squared
from ..operators import Entries
from ._model import Model
from ._part import Part
from ._program import Program, Recipe

# A tenth of the cells is held out; up to a fifth to reach _FEW of them, and less where _PLENTY are.
_SHARE, _LARGEST_SHARE = 0.1, 0.2
_FEW, _PLENTY = 1000, 1_000_000
# The multipliers of SplitMix64's finaliser (Steele, Lea and Flood, 2014).
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Cells that a fit did not see, with their values and its predictions before the link, in its units."""

    rows: Array
    cols: Array
    observed: Array
    predicted: Array

    @classmethod
    def of(cls, held: Cells, model: Model, part: Part) -> "HeldOut":
        """From each process's own cells and model."""
        own = *part.turn(held.rows + part.first, held.cols), held.values, model.at(held.rows, held.cols)
        return cls(*map(part.joined, own))


def split(cells: Cells, part: Part, recipe: Recipe, seed: int) -> tuple[Program, Cells] | None:
    """The program of most of the cells, and the others. None if no cell would be left to fit."""
    count = math.prod(cells.shape) if recipe.unlisted_zero else part.team.sum(len(cells))
    share = min(max(_SHARE, _FEW / count), _LARGEST_SHARE, _PLENTY / count)
    row_keys, col_keys = part.own_sides(*cell_keys(part.shape, seed))
    hidden = np.empty(len(cells), dtype=bool)
    for chunk in chunks(len(cells)):
        hidden[chunk] = _drawn(row_keys.take(cells.rows[chunk]), col_keys.take(cells.cols[chunk]), share)
    held, kept = cells.at(np.flatnonzero(hidden)), ~hidden
    # In one order, whatever the input's, so that sums over them round alike.
    held = replace(
        held.at(np.argsort(np.ravel_multi_index((held.rows, held.cols), held.shape))), origins=None
    )
    weights = None if cells.weights is None else cells.weights[kept]
    if not part.team.max(int((kept if weights is None else weights).any())):
        return None
    if not recipe.unlisted_zero:
        entries = Entries(cells.rows[kept], cells.cols[kept], cells.shape)
        return Program(entries, cells.values[kept], weights, recipe, part), held

    # The held-out zeros too must be listed, as gaps.
    rows, cols = _drawn_among_all(row_keys, col_keys, share)
    entries = Entries(np.append(cells.rows[kept], rows), np.append(cells.cols[kept], cols), cells.shape)
    nothing = np.zeros(len(rows))
    weights = np.append(np.ones(np.count_nonzero(kept)) if weights is None else weights, nothing)
    program = Program(entries, np.append(cells.values[kept], nothing), weights, recipe, part)
    return program, _with_zeros(held, rows, cols)


def error(held: Cells, predicted: Array, loss: Loss, team: Team) -> float:
    """The weighted mean loss, as an RMSE for the squared loss and as a deviance for counts."""
    weights = np.ones(len(held)) if held.weights is None else held.weights
    mean = team.sum(float(weights @ loss.value(predicted, held.values))) / team.sum(float(weights.sum()))
    return math.sqrt(2 * mean) if type(loss) is Squared else 2 * mean if type(loss) is Poisson else mean


def cell_keys(shape: tuple[int, int], seed: int) -> tuple[Array, Array]:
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


def _drawn_among_all(row_keys: Array, col_keys: Array, share: float) -> tuple[Array, Array]:
    """The drawn cells of the whole matrix, row by row."""
    places = [
        np.flatnonzero(_drawn(row_keys[part, None], col_keys, share)) + part.start * len(col_keys)
        for part in chunks(len(row_keys), len(col_keys))
    ]
    rows, cols = np.divmod(np.concatenate(places), len(col_keys))
    return rows.astype(np.int32), cols.astype(np.int32)


def _with_zeros(listed: Cells, rows: Array, cols: Array) -> Cells:
    """The cells (rows, cols), which are sorted and include the listed ones, less the gaps among those."""
    places = np.searchsorted(
        np.ravel_multi_index((rows, cols), listed.shape),
        np.ravel_multi_index((listed.rows, listed.cols), listed.shape),
    )
    values, weights = np.zeros(len(rows)), np.ones(len(rows))
    values[places], weights[places] = listed.values, 1.0 if listed.weights is None else listed.weights
    return replace(listed, rows=rows, cols=cols, values=values, weights=weights, origins=None).take(
        weights > 0
    )
