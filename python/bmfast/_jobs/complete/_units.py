"""Whether to standardise the columns, by a measure that no unit changes: the ratios of their errors."""

import math
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._data._scales import unevenness
from ..._data._units import Units
from ._hold_out import HeldOut

_FEWEST = 40  # held-out cells, to overrule what the columns' spreads and levels suggest
_MORE_EVEN = 0.1  # the fall in the errors' unevenness that is worth a second search
# A column this many times narrower than the typical one may be drowned whatever the errors look like. It is
# worth a second search if the logarithm of the further shortfall, averaged over all columns, is this large.
_NARROW, _DROWNED = 5.0, 0.02
_LEAST_GAIN = 0.03  # in the logarithm of the typical column's error, for the data to leave its own units
_STANDARD_ERRORS = 1.0


@dataclass(frozen=True, eq=False)
class ColumnErrors:
    """The absolute errors of held-out cells in the user's units, and each column's count and mean of them."""

    cols: Array
    errors: Array
    counts: Array
    means: Array

    @classmethod
    def of(cls, held_out: HeldOut, units: Units, size: int) -> "ColumnErrors":
        cols, errors = held_out.cols, np.abs(held_out.observed - held_out.predicted)
        errors = errors if units.scales is None else errors * units.scales[cols]
        counts = np.bincount(cols, minlength=size)
        return cls(cols, errors, counts, np.bincount(cols, errors, size) / np.maximum(counts, 1))

    def promise_a_gain(self, units: Units, others: Units) -> bool:
        """A fit takes the noise to be alike in all columns. Whether it is more so in the other units."""
        scales = others.scales if units.scales is None else units.scales
        assert scales is not None
        counts = self.counts * (scales[:-1] > 0)
        if counts.sum() < _FEWEST:
            return False
        spreads = np.where(counts > 0, scales[:-1], scales[-1] or 1.0)
        gain = unevenness(self.means, counts) - unevenness(self.means / spreads, counts)
        if units.scales is not None:
            return -gain > _MORE_EVEN
        shortfalls = np.log(np.maximum(np.median(spreads) / (_NARROW * spreads), 1.0))
        return gain > _MORE_EVEN or bool(np.average(shortfalls, weights=counts) > _DROWNED)


def gain_of_standardizing(own: ColumnErrors, standard: ColumnErrors, *, presumed: bool) -> float:
    """The fall in the logarithm of the typical column's error, less a margin and any loss in the total.

    It is positive if standardising pays. Noise counts in favour of the `presumed` units.
    """
    pooled = own.means + standard.means
    used = pooled > 0
    if own.counts[used].sum() < _FEWEST:
        return math.inf if presumed else 0.0
    # A column that one fit gets exactly right, such as a constant one, counts as a gain of 100 times.
    floors = pooled[used] / 100
    ratios = np.maximum(own.means[used], floors) / np.maximum(standard.means[used], floors)
    gain = np.average(np.log(ratios), weights=own.counts[used])
    if not presumed and standard.errors.sum() > own.errors.sum():
        gain -= 1 - own.errors.sum() / standard.errors.sum()
    changes = 2 * (own.errors - standard.errors) / np.where(used, pooled, 1.0)[own.cols]
    noise = _STANDARD_ERRORS * changes.std() / math.sqrt(len(changes))
    return float(gain - _LEAST_GAIN + (noise if presumed else -noise))
