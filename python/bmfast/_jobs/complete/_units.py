"""Whether to standardise the columns, by the held-out errors of fits in both units."""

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
_LEAST_GAIN = 0.02  # for the data to leave its own units
_SLIGHT = 0.2  # spreads are added to each error, so that halving one that is already slight counts for little
_EXACT = 0.01  # of its column's spread: an error this small cannot be improved on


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
    def of(cls, held_out: HeldOut, units: Units, spreads: Array) -> "ColumnErrors":
        cols, errors = held_out.cols, np.abs(held_out.observed - held_out.predicted)
        errors = np.maximum(
            errors if units.scales is None else errors * spreads[cols], _EXACT * spreads[cols]
        )
        varies = spreads[cols] > 0
        (used, cols), errors = np.unique(cols[varies], return_inverse=True), errors[varies]
        counts = np.bincount(cols)
        return cls(cols, errors, counts, np.bincount(cols, errors) / counts, spreads[used])

    def promise_a_gain(self, *, standardized: bool) -> bool:
        """A fit takes the noise to be alike in all columns. Whether it is more so in the other units."""
        counts, spreads = self.counts, self.spreads
        if len(self.errors) < _FEWEST or (self.means < 2 * _EXACT * spreads).all():
            return False
        gain = unevenness(self.means, counts) - unevenness(self.means / spreads, counts)
        if standardized:
            return -gain > _MORE_EVEN
        shortfalls = np.log(np.maximum(np.median(spreads) / (_NARROW * spreads), 1.0))
        return gain > _MORE_EVEN or bool(np.average(shortfalls, weights=counts) > _DROWNED)


def gain_of_standardizing(own: ColumnErrors, standard: ColumnErrors, *, presumed: bool) -> float:
    """The share by which the mean error in columns' spreads falls, less a margin. Above 0, it pays.

    Noise counts in favour of the `presumed` units. To leave its own, the data must also make up for any rise
    of the error in those.
    """
    if len(own.errors) < _FEWEST:
        return math.inf if presumed else 0.0
    before, after = (_SLIGHT + each.errors / each.spreads[each.cols] for each in (own, standard))
    gain = math.log(before.mean() / after.mean()) - _LEAST_GAIN
    noise = float(np.std(before - after) / after.mean()) / math.sqrt(len(after))
    if presumed:
        return gain + noise
    return gain - noise - max(math.log(standard.errors.sum() / own.errors.sum()), 0.0)
