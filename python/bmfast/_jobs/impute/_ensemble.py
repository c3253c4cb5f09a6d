"""The weighted candidates, and the fills and intervals that they give for a matrix of values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._native._pieces import chunks
from ..._storage._schema import stored
from ._bounds import single_one
from ._candidate import Candidate, blended, shrunk
from ._columns import TableColumns
from ._errors import Errors
from ._layout import NO_KEYS, Keys, Layout
from ._structure import Structure, mixed

_FEWEST_ROWS = 256  # in a block, over which a wide model's set-up is spread


@stored("ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """A coordinate's mean keeps the share `trust` of its distance from its column's mean, in `centres`.

    `low` and `high` bound each number's fills, and the two rows of `natural` its intervals and draws. Of each
    `exclusive` set of indicators only one is 1. The `structure` adds what other rows say, by the `keys`.
    """

    columns: TableColumns
    candidates: tuple[Candidate, ...]
    trust: Array
    centres: Array
    errors: Errors
    low: Array
    high: Array
    natural: Array | None = None
    exclusive: tuple[tuple[Array, bool], ...] = ()
    keys: Keys = NO_KEYS
    structure: Structure | None = None

    def fills(self, values: Array, layout: Layout) -> Array:
        """The values with each gap's expected number, or its likeliest level."""
        values = layout.with_constants(values)
        filled = values.copy()
        for rows, means, _ in self._moments(values, layout):
            fills = [self._filled_numbers(values[rows], means)]
            for column, block in self.candidates[0].coding.categories():
                fills.append(self.columns.likeliest(column, means[:, block])[:, None])
            filled[rows] = np.where(np.isnan(values[rows]), np.hstack(fills), values[rows])
        layout.unify(filled, np.isnan(values), drawn=False)
        return filled

    def ends(self, values: Array, layout: Layout, level: float) -> tuple[Array, Array]:
        """The values with the lower and with the upper end of each gap's interval."""
        values = layout.with_constants(values)
        columns, both = self.columns, (values.copy(), values.copy())
        reach, numbers = self.errors.reach(level), slice(columns.numbers)
        for rows, means, variances in self._moments(values, layout):
            centres = means[:, numbers].clip(*self._natural)
            fills, deviations = self._filled_numbers(values[rows], means), np.sqrt(variances[:, numbers])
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
                chances = means[:, block].clip(np.finfo(float).tiny)
                chances *= columns.indicator_shares(column, chances.shape[1]) / chances.sum(
                    axis=1, keepdims=True
                )
                levels.append(np.where(chances.max(axis=1) >= level, chances.argmax(axis=1), np.nan))
            for table, end in zip(both, (np.minimum(low, fills), np.maximum(high, fills)), strict=True):
                ends = np.column_stack([self._possible(end, *self._natural), *levels])
                table[rows] = np.where(np.isnan(values[rows]), ends, values[rows])
        for table in both:
            layout.unify(table, np.isnan(values), drawn=False)
        return both

    def weights(self) -> dict[str, float]:
        """Each model's mean share of a fill, by its name."""
        weights = {each.name: each.weight for each in self.candidates}
        return weights if self.structure is None else self.structure.weights_beside(weights)

    def possible_draws(self, numbers: Array) -> Array:
        """The nearest numbers that can occur. A positive column stays so, since users take its logarithm."""
        (least, most), low = self._natural, self.columns.low
        is_small = (least == 0) & (numbers < low) & (low > 0)
        return self._possible(
            np.divide(low * low, 2 * low - numbers, out=numbers.copy(), where=is_small), least, most
        )

    @property
    def _natural(self) -> Array:
        return np.array([self.low, self.high]) if self.natural is None else self.natural

    def _possible(self, numbers: Array, low: Array, high: Array) -> Array:
        numbers = numbers.clip(low, high)
        return np.rint(numbers, out=numbers, where=self.columns.whole) + 0.0  # which turns -0 into 0

    def _filled_numbers(self, values: Array, means: Array) -> Array:
        fills = self._possible(means[:, : self.columns.numbers], self.low, self.high)
        for members, is_whole in self.exclusive:
            chances = np.where(np.isnan(values[:, members]), means[:, members], 0.0)
            none = -np.inf if is_whole else 1 - chances.sum(axis=1)
            fills[:, members] = single_one(values[:, members], chances, none)
        return fills

    def _moments(self, values: Array, layout: Layout) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of the rows that have gaps, with their means and variances by coordinate."""
        with_gaps = np.flatnonzero((np.isnan(values) & self.columns.is_filled).any(axis=1))
        weights, structure = [candidate.weight for candidate in self.candidates], self.structure
        if structure is not None and len(with_gaps):
            said, lines = structure.moments(values, layout), structure.interpolated(values, layout)
        for part in chunks(len(with_gaps), min(len(self.centres), 2**20 // _FEWEST_ROWS)):
            rows = with_gaps[part]
            means, variances = blended(weights, [each.moments(values[rows]) for each in self.candidates])
            moments = shrunk(means, variances, self.centres, self.trust)
            if structure is not None:
                shares = structure.shares[structure.strata(values[rows])]
                moments = mixed(shares, [each[rows] for each in said], moments)
                moments = shrunk(*moments, lines[rows], structure.trust)
            yield rows, *moments
