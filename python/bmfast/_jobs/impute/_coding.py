"""From a table's values to the coordinates in which it is modelled as Gaussian, and back.

A number is standardised, perhaps after a square or cube root. A category becomes one indicator for each of
its commonest levels, and the last of those stands for all the rarer ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._arrays import from_matrix
from ..._data._cells import Cells
from ..._data._labels import Labels
from ..._data._scales import Columns
from ..._memory import require_memory
from ..._native._pieces import chunks
from ..._storage._schema import stored
from ._columns import TableColumns

# A category has at most this many indicators: the first that leaves the table narrow enough for mixtures.
_MOST_INDICATORS, _NARROW = (64, 32, 16), 128
_BYTES_PER_COORDINATE = 16  # the coded table, and a draw of it
_SKEWED = 0.5  # the usual threshold of moderate skewness


@stored("column coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """Each array has an entry for each coordinate. `sources` is the column of the values that it codes."""

    sources: Array
    roots: Array
    centres: Array
    scales: Array
    numbers: int

    @classmethod
    def of(cls, columns: TableColumns, values: Array, rows: int) -> "Coding":
        """The coding that takes no roots, for a table of this many rows of which `values` is a sample."""
        levels = np.array([len(counts) for counts in columns.level_counts], dtype=np.intp)
        for most in _MOST_INDICATORS:
            widths = np.append(np.ones(columns.numbers, dtype=np.intp), np.minimum(levels, most))
            if widths.sum() <= _NARROW:
                break
        require_memory(_BYTES_PER_COORDINATE * rows * widths.sum(), f"Coding {rows:,} rows")
        sources = np.repeat(np.arange(len(widths)), widths)
        ones = np.ones(len(sources))
        return cls(sources, ones.astype(np.intp), 0 * ones, ones, columns.numbers).standardised(
            columns, values
        )

    def with_roots(self, columns: TableColumns, values: Array) -> "Coding":
        """The coding that takes, of each skewed column with no negative value, the root least skewed."""
        roots, numbers = self.roots.copy(), values[:, : self.numbers]
        is_skewed = (_skewness(numbers) > _SKEWED) & (columns.low >= 0)
        eligible = np.flatnonzero(is_skewed & ~columns.binary & columns.is_filled[: self.numbers])
        part = numbers[:, eligible]
        skews = [_skewness(each) for each in (part, np.sqrt(part), np.cbrt(part))]
        roots[eligible] = 1 + np.abs(skews).argmin(axis=0)
        return replace(self, roots=roots).standardised(columns, values)

    def bridged(self, values: Array, coordinates: Array, times: Array) -> "Coding":
        """With the centre and scale of an empty column taken from those at the times beside it."""
        is_empty = np.isnan(values[:, coordinates]).all(axis=0)
        centres, scales = self.centres.copy(), self.scales.copy()
        for each in (centres, scales):
            each[coordinates] = np.interp(times, times[~is_empty], each[coordinates[~is_empty]])
        return replace(self, centres=centres, scales=scales)

    def pooled(self, values: Array, coordinates: Array) -> "Coding":
        """With one centre and one scale for these columns of numbers."""
        own, centres, scales = values[:, coordinates], self.centres.copy(), self.scales.copy()
        centres[coordinates], scales[coordinates] = np.nanmean(own), np.nanstd(own) or 1.0
        return replace(self, centres=centres, scales=scales)

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def takes_roots(self) -> bool:
        return bool((self.roots > 1).any())

    def categories(self) -> Iterator[tuple[int, slice]]:
        """Each category's column among the values, and its indicators among the coordinates."""
        starts = np.searchsorted(self.sources, np.arange(self.numbers, self.sources[-1] + 2)).tolist()
        return enumerate(map(slice, starts, starts[1:]), self.numbers)

    def expand(self, values: Array) -> Array:
        """The numbers as they are, and the indicators."""
        table = np.empty((len(values), self.width))
        table[:, : self.numbers] = values[:, : self.numbers]
        for column, block in self.categories():
            size = block.stop - block.start
            # The offset from the level is capped at 1, which keeps a gap NaN.
            level = np.minimum(values[:, column, None], size - 1)
            table[:, block] = 1 - np.minimum(np.abs(level - np.arange(size)), 1)
        return table

    def encode(self, values: Array) -> Array:
        table = np.empty((len(values), self.width))
        for rows in chunks(*table.shape):
            table[rows] = (self._rooted(values[rows]) - self.centres) / self.scales
        return table

    def decode(self, table: Array, at: slice | None = None) -> Array:
        """The numbers that these rows code. `at` says which the columns are, if they are only some."""
        at = at or slice(self.numbers)
        roots = self.roots[at]
        numbers = table[:, : len(roots)] * self.scales[at] + self.centres[at]
        numbers[:, roots > 1] = np.maximum(numbers[:, roots > 1], 0) ** roots[roots > 1]
        return numbers

    def decode_moments(self, means: Array, variances: Array, at: Any = slice(None)) -> tuple[Array, Array]:
        """Moments in the columns' units. `at` gives the coordinates along the last axis, if not all."""
        means, variances = means * self.scales[at] + self.centres[at], variances * self.scales[at] ** 2
        for root in (2, 3) if self.takes_roots else ():
            own = (..., self.roots[at] == root)
            # The moments of a Gaussian's square and cube.
            m, v = np.maximum(means[own], 0), variances[own]
            s = m * m
            means[own] = s + v if root == 2 else m * (s + 3 * v)
            variances[own] = v * (4 * s + 2 * v if root == 2 else 9 * s * s + v * (36 * s + 15 * v))
        return means, variances

    def _rooted(self, values: Array) -> Array:
        table = self.expand(values)
        for root, function in ((2, np.sqrt), (3, np.cbrt)) if self.takes_roots else ():
            table[:, self.roots == root] = function(np.maximum(table[:, self.roots == root], 0))
        return table

    def standardised(self, columns: TableColumns, values: Array) -> "Coding":
        """What has two values keeps its scale. Dividing by its deviation would inflate a rare level."""
        moments = Columns.of(cells_of(self._rooted(values)))
        scaled = np.zeros(self.width, dtype=bool)
        scaled[: self.numbers] = ~columns.binary & ~columns.constant
        scales = np.where(scaled & (moments.spreads > 0), moments.spreads, 1.0)
        is_empty = moments.mass == 0  # a time at which nothing was observed, which keeps what it was given
        return replace(
            self,
            centres=np.where(is_empty, self.centres, moments.means),
            scales=np.where(is_empty, self.scales, scales),
        )


def cells_of(table: Array) -> Cells:
    return from_matrix(table, Labels("row", len(table)), Labels("column", table.shape[1]))


def column_means(table: Array) -> Array:
    """Of the observed cells, or 0 where there are none."""
    observed = ~np.isnan(table)
    return np.where(observed, table, 0).sum(axis=0) / np.maximum(observed.sum(axis=0), 1)


def _skewness(numbers: Array) -> Array:
    centred = numbers - column_means(numbers)
    squares = np.square(centred)
    return column_means(squares * centred) / np.maximum(column_means(squares) ** 1.5, np.finfo(float).tiny)
