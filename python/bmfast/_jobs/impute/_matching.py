"""Redraw gaps from observed cells that were predicted alike, which keeps a column's spikes and its shape.

This is predictive mean matching (Little, 1988). A donor's value alone cannot extrapolate, so it moves by the
difference between the two predictions, unless it is common and the gap's prediction is among the donors'.
"""

import numpy as np

from ..._checks import Array
from ._candidate import Candidate

_SWEEPS = 2
_DONORS = 10  # of about this many nearest, one is picked
_COMMON, _FEWEST_COMMON = 0.02, 5  # the share and the number of a column's cells that make a value common
# A common value is a spike if it has this share of the cells, or so many times as many as its neighbours.
_SPIKE, _ABOVE_NEIGHBOURS = 0.1, 3.0


def match(gaussian: Candidate, drawn: Array, gaps: Array, weights: Array, rng: np.random.Generator) -> None:
    """Redraws these gaps among the numbers of `drawn`, whose rows have these weights in the model."""
    coding = gaussian.coding
    mean, diagonal, factor = gaussian.model.precision()
    table = np.asfortranarray(coding.encode(drawn) - mean)
    scores = table @ factor
    for column in np.tile(np.flatnonzero(gaps.any(axis=0)), _SWEEPS).tolist():
        own, loadings = table[:, column], factor[column]
        predicted = own - (diagonal[column] * own - scores @ loadings) / (
            diagonal[column] - loadings @ loadings
        )
        rows, donors = np.flatnonzero(gaps[:, column]), np.flatnonzero(~gaps[:, column] & (weights > 0))
        donors = donors[np.argsort(predicted[donors])]
        picked = donors[_near(predicted[donors], predicted[rows], weights[donors], rng)]
        is_among = (predicted[donors[0]] <= predicted[rows]) & (predicted[rows] <= predicted[donors[-1]])
        stays = is_among & np.isin(drawn[picked, column], _common(drawn[donors, column]))
        moved = own[picked] + np.where(stays, 0.0, predicted[rows] - predicted[picked])
        scores[rows] += np.outer(moved - own[rows], loadings)
        own[rows] = moved
        numbers = coding.decode(moved[:, None] + mean[column], slice(column, column + 1))[:, 0]
        drawn[rows, column] = np.where(stays, drawn[picked, column], numbers)


def has_spikes(values: Array) -> bool:
    """Whether some value has more cells than a smooth distribution, rounded, would give it."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if counts.max(initial=0) < (enough := max(_COMMON * counts.sum(), _FEWEST_COMMON)):
        return False
    neighbours = np.convolve(counts, [0.25, 0.25, 0, 0.25, 0.25])[2:-2]
    stands_out = (counts >= _SPIKE * counts.sum()) | (counts > _ABOVE_NEIGHBOURS * neighbours)
    return bool((stands_out & (counts >= enough)).any())


def _common(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts >= max(_COMMON * counts.sum(), _FEWEST_COMMON)]


def _near(ordered: Array, wanted: Array, weights: Array, rng: np.random.Generator) -> Array:
    """For each wanted prediction, the place of a near one, picked by weight. Equal ones are all near."""
    totals = np.append(0.0, np.cumsum(weights))
    tolerance = 1e-6 * max(np.ptp(ordered), 1.0)
    first = totals[np.searchsorted(ordered, wanted - tolerance)] - _DONORS / 2
    last = totals[np.searchsorted(ordered, wanted + tolerance)] + _DONORS / 2
    picks = rng.uniform(
        first.clip(0, max(totals[-1] - _DONORS, 0)), last.clip(min(_DONORS, totals[-1]), totals[-1])
    )
    return (np.searchsorted(totals, picks, "right") - 1).clip(0, len(ordered) - 1)
