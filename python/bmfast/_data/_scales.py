"""Whether columns have different units: by their levels and spreads, and by a fit's errors in each.

One lam cannot suit columns in thousands and in fractions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._native._pieces import chunks, medians
from ._cells import Cells

# Columns differ in their units if the widest spread is this many times the lower quartile of the spreads, or
# this many times the least, or if their levels are this many spreads apart. Those of ratings, of spectra
# and of random low-rank matrices stay within all three.
_OVER_QUARTILE, _OVER_LEAST, _APART = 30, 1000, 30
# Row offsets carry one column's errors into the others, so in a table whose columns differ in level too, by
# this many spreads, this ratio already does harm.
_SOMEWHAT_APART, _SOMEWHAT_WIDER = 3, 4
_STANDARD_ERRORS = 5  # spreads over the root of the count: about three standard errors of a median
_SKEWED = 0.6  # spreads, by which the mean lies above the median
_DENSE = 0.25  # the share of observed cells from which data is taken to be a table
_ENOUGH = 10  # observations in a column, to judge its spread
_SAMPLE = 100_000  # observations are enough to judge by
_UNEVEN = 0.25  # as when half of the columns spread twice as widely as the others
_ROUNDING = 1e-13  # a spread this small beside the column's mean is rounding error

_FEWEST = 40  # held-out cells, to overrule what the columns' spreads and levels suggest
_MORE_EVEN = 0.1  # the fall in the errors' unevenness that is worth a second search
# A column this many times narrower than the typical one may be drowned whatever the errors look like. It is
# worth a second search if the logarithm of the further shortfall, averaged over all columns, is this large.
_NARROW, _DROWNED = 5.0, 0.02
_LEAST_GAIN = 0.02  # for the data to leave its own units
# A gain is beyond doubt if it is this large after two standard errors. With few held-out cells, a search may
# also be lucky in its lam, by this much over their number.
_LARGE_GAIN, _LUCK = 0.1, 8.0
_SLIGHT = 0.2  # spreads are added to each error, so that halving one that is already slight counts for little
_EXACT = 0.01  # of its column's spread: an error this small cannot be improved on


@dataclass(frozen=True, eq=False)
class Columns:
    """Each column's total weight, mean and standard deviation, which is exactly 0 if it is constant."""

    mass: Array
    means: Array
    spreads: Array

    @classmethod
    def of(cls, cells: Cells, weights: Array | None = None) -> "Columns":
        # The second pass sums about the first's means, so that a large mean costs no digits.
        means = np.zeros(cells.shape[1])
        for _ in range(2):
            sums = np.zeros((3, len(means)))
            for part in chunks(len(cells)):
                cols, each = cells.cols[part].astype(np.intp), None if weights is None else weights[part]
                deviations = cells.values[part] - means[cols]
                weighted = deviations if each is None else each * deviations
                sums += [
                    np.bincount(cols, terms, len(means)) for terms in (each, weighted, weighted * deviations)
                ]
            mass, *totals = cells.summed(sums)
            shifts, squares = totals / np.where(mass > 0, mass, 1.0)
            means += shifts
        spreads = np.sqrt(np.maximum(squares - shifts**2, 0.0))
        return cls(mass, means, np.where(spreads > _ROUNDING * np.abs(means), spreads, 0.0))


def _unevenness(sizes: Array, counts: Array) -> float:
    """The logarithm of the arithmetic over the geometric mean of the columns' squared sizes."""
    used = (sizes > 0) & (counts > 0)
    if not used.any():
        return 0.0
    logs, shares = 2 * np.log(sizes[used] / sizes[used].max()), counts[used] / counts[used].sum()
    return float(np.log(shares @ np.exp(logs)) - shares @ logs)


def spreads_differ(cells: Cells) -> bool:
    """Whether the columns are long enough to standardise, and unlike enough for that to matter."""
    columns = Columns.of(_sample(cells))
    counts = columns.mass * (columns.mass >= _ENOUGH)
    is_judged = 2 * np.count_nonzero(counts) > np.count_nonzero(columns.mass)
    return bool(is_judged and _unevenness(columns.spreads, counts) > _UNEVEN)


def _sample(cells: Cells) -> Cells:
    count, size = cells.total(), max(_SAMPLE, 5 * _ENOUGH * cells.shape[1])
    if count <= 2 * size:
        return cells
    return cells.subset(np.random.default_rng(0).integers(len(cells) or 1, size=size * len(cells) // count))


def mismatch(cells: Cells, *, free_means: bool = False) -> str | None:
    """If the columns seem to have different units, a phrase that describes two of them.

    It goes by medians and by distances from them, which outliers and heavy tails do not move. Unless the
    means are free, a ridge acts on them, so their levels matter too.
    """
    count, (n_rows, n_cols) = cells.total(), cells.shape
    cells = _sample(cells).whole()
    cols, values = cells.cols, cells.values
    levels, counts = medians(cols, values, n_cols)
    distances = np.abs(values - levels.take(cols))
    # Zeros are left out, so that a yes-or-no column has a spread.
    differs = distances > _ROUNDING * np.abs(values)
    spreads, evidence = medians(cols.compress(differs), distances.compress(differs), n_cols)
    used = np.flatnonzero(
        (counts >= min(_ENOUGH, max(3, n_rows // 2))) & (evidence >= np.maximum(counts / 20, 2))
    )
    if len(used) < 2:
        return None
    typical, least = np.quantile(spreads[used], 0.25, method="lower"), spreads[used].min()
    is_table = count >= _DENSE * n_rows * n_cols
    # Among many sparse columns, some look wide by chance.
    doubt = 1.0 if is_table else np.exp(4 / np.sqrt(evidence[used]))
    widths, gaps = (
        spreads[used] / doubt,
        np.abs(levels[used] - np.median(levels[used])) * (not free_means) / doubt,
    )
    gaps -= _STANDARD_ERRORS * spreads[used] / np.sqrt(counts[used])
    clearly = widths.max() > _OVER_QUARTILE * typical or gaps.max() > _APART * typical
    somewhat = widths.max() > _OVER_LEAST * least or (
        widths.max() > _SOMEWHAT_WIDER * typical and gaps.max() > _SOMEWHAT_APART * typical
    )
    if not (clearly or (somewhat and is_table and not free_means)):
        return None
    # Counts with a long upper tail, such as plays, are far larger in some columns, but in one unit.
    skew = np.clip((values - levels[cols])[differs] / spreads[cols[differs]], -10, 10).mean()
    if (
        skew > _SKEWED
        and values.min() >= 0
        and not (values % 1).any()
        and widths.max() <= _OVER_LEAST * typical
    ):
        return None
    narrow = used[spreads[used].argmin()]
    wide = used[np.where(used == narrow, 0.0, np.maximum(widths, gaps)).argmax()]
    return ", and ".join(
        f"column {cells.col_labels.show(col)} is about {levels[col]:.3g} +/- {spreads[col]:.3g}"
        for col in (wide, narrow)
    )


@dataclass(frozen=True, eq=False)
class ColumnErrors:
    """The absolute errors of held-out cells in the user's units, and each column's count and mean of them.

    Constant columns are left out.
    """

    cols: Array
    errors: Array
    counts: Array
    means: Array
    spreads: Array

    @classmethod
    def of(cls, cols: Array, errors: Array, spreads: Array) -> "ColumnErrors":
        errors = np.maximum(np.abs(errors), _EXACT * spreads[cols])
        varies = spreads[cols] > 0
        (used, cols), errors = np.unique(cols[varies], return_inverse=True), errors[varies]
        counts = np.bincount(cols)
        return cls(cols, errors, counts, np.bincount(cols, errors) / counts, spreads[used])

    def promise_a_gain(self, *, standardized: bool) -> bool:
        """A fit takes the noise to be alike in all columns. Whether it is more so in the other units."""
        counts, spreads = self.counts, self.spreads
        if len(self.errors) < _FEWEST or (self.means < 2 * _EXACT * spreads).all():
            return False
        gain = _unevenness(self.means, counts) - _unevenness(self.means / spreads, counts)
        if standardized:
            return -gain > _MORE_EVEN
        shortfalls = np.log(np.maximum(np.median(spreads) / (_NARROW * spreads), 1.0))
        return gain > _MORE_EVEN or bool(np.average(shortfalls, weights=counts) > _DROWNED)


class Gain(NamedTuple):
    """What standardising does to the errors of the same held-out cells.

    The mean error in columns' spreads falls by a `share`, less a margin, of which `noise` is the standard
    error. The mean error in the data's own units may `rise` by a share.
    """

    share: float
    noise: float
    rise: float
    cells: int

    @classmethod
    def of(cls, own: ColumnErrors, standard: ColumnErrors) -> "Gain":
        if not (count := len(own.errors)):
            return cls(0.0, 0.0, 0.0, 0)
        before, after = (_SLIGHT + each.errors / each.spreads[each.cols] for each in (own, standard))
        noise = float(np.std(before / before.mean() - after / after.mean())) / math.sqrt(count)
        rise = math.log(standard.errors.sum() / own.errors.sum())
        return cls(math.log(before.mean() / after.mean()) - _LEAST_GAIN, noise, rise, count)

    def pays(self, *, presumed: bool) -> bool:
        """Noise counts in favour of the presumed units. To leave its own, the data must make up the rise."""
        if self.cells < _FEWEST:
            return presumed
        return self.share + self.noise > 0 if presumed else self.share - self.noise > max(self.rise, 0)

    @property
    def is_beyond_doubt(self) -> bool:
        return self.share - 2 * self.noise > _LARGE_GAIN + _LUCK / max(self.cells, 1)
