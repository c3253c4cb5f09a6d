"""What the held-out cells say: each column's error, and how far errors reach in predicted deviations."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._checks import Array
from ..._storage._schema import stored
from ._coding import Coding
from ._columns import TableColumns
from ._folds import Folds

# A quantile is averaged with a broader one: a column's with the table's, and that with the Gaussian's. The
# broader counts as much as a sample with this many cells beyond the quantile. A column needs more of its own
# to narrow its interval than to widen it, since too narrow a one is the worse fault.
_TO_WIDEN, _TO_NARROW = 3.0, 15.0


@stored("column errors")
@dataclass(frozen=True, eq=False)
class Errors:
    """`counts`, `errors` and `baselines` have an entry for each column of the values.

    `scores` are the numbers' held-out errors over their predicted deviations, sorted by column and size.
    """

    counts: Array
    errors: Array
    baselines: Array
    scores: Array
    score_counts: Array

    @classmethod
    def of(
        cls, columns: TableColumns, coding: Coding, folds: Folds, means: Array, variances: Array
    ) -> "Errors":
        """From the predictions at the folds' held-out places."""
        is_number = folds.coordinates < columns.numbers
        at, observed = folds.coordinates[is_number], folds.observed[is_number]
        low, high, size = columns.low[at], columns.high[at], len(columns.places)
        counts, (errors, baselines) = np.bincount(at, minlength=size), np.zeros((2, size))
        sources = coding.sources[folds.coordinates]
        by_column = np.argsort(sources, kind="stable")
        starts = np.searchsorted(sources[by_column], np.arange(size + 1))
        for totals, predicted in ((errors, means), (baselines, folds.means)):
            fills = predicted[is_number].clip(low, high)
            fills = np.where(columns.whole[at], np.rint(fills), fills)
            totals += np.bincount(at, np.square(fills - observed), size)
            for column, block in coding.categories():
                own = by_column[starts[column] : starts[column + 1]]
                shape = -1, block.stop - block.start
                chosen = columns.likeliest(column, predicted[own].reshape(shape))
                right = folds.observed[own].reshape(shape)[np.arange(len(chosen)), chosen]
                # The last indicator may stand for several levels, of which only one is ever the fill.
                right = right * columns.indicator_shares(column, shape[1])[chosen]
                counts[column], totals[column] = len(chosen), len(chosen) - right.sum()
            totals /= np.where(counts > 0, counts, np.nan)
            totals[: columns.numbers] **= np.where(columns.binary, 1.0, 0.5)

        misses = observed - means[is_number].clip(low, high)
        measured = ~(columns.binary | columns.constant)[at] & (variances[is_number] > 0)
        scores, at = misses[measured] / np.sqrt(variances[is_number][measured]), at[measured]
        ordered = scores[np.lexsort((scores, at))]
        return cls(counts, errors, baselines, ordered, np.bincount(at, minlength=columns.numbers))

    def reach(self, level: float) -> Array:
        """For each number, the scores between which its errors fall with this probability: two rows."""
        tail = (1 - level) / 2
        gaussian = special.ndtri([[tail], [1 - tail]])
        pooled = _averaged(np.sort(self.scores), np.array([len(self.scores)]), tail, gaussian, _TO_WIDEN)
        both = [
            _averaged(self.scores, self.score_counts, tail, pooled, prior)
            for prior in (_TO_WIDEN, _TO_NARROW)
        ]
        return np.array([np.min(both, axis=0)[0], np.max(both, axis=0)[1]])


def _averaged(ordered: Array, counts: Array, tail: float, broader: Array, prior: float) -> Array:
    """Both tails' quantiles for each sorted run of these lengths."""
    if len(ordered) == 0:
        return broader + np.zeros(len(counts))
    # A further score falls below the k-th of n with probability k / (n + 1).
    within = (np.array([[tail], [1 - tail]]) * (counts + 1) - 1).clip(0, np.maximum(counts - 1, 0))
    own = np.interp(np.cumsum(counts) - counts + within, np.arange(len(ordered)), ordered)
    return broader + (own - broader) * (tail * counts / (tail * counts + prior))
