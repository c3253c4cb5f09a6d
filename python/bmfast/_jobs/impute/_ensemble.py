"""The weighted candidates, and the fills and intervals that they give for a matrix of values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._data._chunks import chunks
from ..._storage._schema import stored
from ._candidate import Candidate, blended
from ._columns import TableColumns
from ._errors import Errors

_FEWEST_ROWS = 256  # in a block, over which a wide model's set-up is spread


@stored("ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """A coordinate's mean keeps the share `trust` of its distance from its column's mean, in `centres`.

    `low` and `high` bound each number's fills.
    """

    columns: TableColumns
    candidates: tuple[Candidate, ...]
    trust: Array
    centres: Array
    errors: Errors
    low: Array
    high: Array

    def fills(self, values: Array) -> Array:
        """The values with each gap's expected number, or its likeliest level."""
        filled = values.copy()
        for rows, means, _ in self._moments(values):
            fills = [self.possible(means[:, : self.columns.numbers])]
            for column, block in self.candidates[0].coding.categories():
                fills.append(self.columns.likeliest(column, means[:, block])[:, None])
            filled[rows] = np.where(np.isnan(values[rows]), np.hstack(fills), values[rows])
        return filled

    def ends(self, values: Array, level: float) -> tuple[Array, Array]:
        """The values with the lower and with the upper end of each gap's interval."""
        columns, both = self.columns, (values.copy(), values.copy())
        reach, numbers = self.errors.reach(level), slice(columns.numbers)
        for rows, means, variances in self._moments(values):
            centres = means[:, numbers].clip(self.low, self.high)
            fills, deviations = self.possible(centres), np.sqrt(variances[:, numbers])
            low, high = (centres + scores * deviations for scores in reach)
            low, high = (
                np.where(columns.whole, np.ceil(low), low),
                np.where(columns.whole, np.floor(high), high),
            )
            # Of two values, the less likely is left out only if the other has the level's probability.
            low = np.where(columns.binary, columns.low + (centres - columns.low >= level), low)
            high = np.where(columns.binary, columns.high - (columns.high - centres >= level), high)
            levels = []
            for column, block in self.candidates[0].coding.categories():
                chances = means[:, block].clip(0) / means[:, block].clip(0).sum(axis=1, keepdims=True)
                chances *= columns.indicator_shares(column, chances.shape[1])
                levels.append(np.where(chances.max(axis=1) >= level, chances.argmax(axis=1), np.nan))
            for table, end in zip(both, (np.minimum(low, fills), np.maximum(high, fills)), strict=True):
                ends = np.column_stack([self.possible(end), *levels])
                table[rows] = np.where(np.isnan(values[rows]), ends, values[rows])
        return both

    def possible(self, numbers: Array) -> Array:
        """The nearest numbers that the columns can hold."""
        numbers = numbers.clip(self.low, self.high)
        return np.rint(numbers, out=numbers, where=self.columns.whole) + 0.0  # which turns -0 into 0

    def _moments(self, values: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of the rows that have gaps, with their means and variances by coordinate."""
        with_gaps = np.flatnonzero(np.isnan(values).any(axis=1))
        weights = [candidate.weight for candidate in self.candidates]
        for part in chunks(len(with_gaps), min(len(self.centres), 2**20 // _FEWEST_ROWS)):
            block = values[with_gaps[part]]
            means, variances = blended(weights, [each.moments(block) for each in self.candidates])
            yield with_gaps[part], *shrunk(means, variances, self.centres, self.trust)


def shrunk(means: Array, variances: Array, centres: Array, trust: Array) -> tuple[Array, Array]:
    """The means drawn towards the centres, and the mean squares about those."""
    moves = (1 - trust) * (centres - means)
    return means + moves, variances + np.square(moves)
