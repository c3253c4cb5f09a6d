"""The level and the spread of each column. One lam cannot suit columns in thousands and in fractions."""

from dataclasses import dataclass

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


def unevenness(sizes: Array, counts: Array) -> float:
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
    return bool(is_judged and unevenness(columns.spreads, counts) > _UNEVEN)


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
