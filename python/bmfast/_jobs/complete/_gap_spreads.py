"""How much wider one gap's interval should be than another's, after a fit with a smooth side.

The logarithm of a held-out error's size is regressed on how far its series' nearest values are, on how much
they move, on how much else is missing at its time, and on its series. The intervals take their quantiles from
the errors over these spreads, so on average a poor regression costs only width.
"""

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._fitting._model import Model
from ._hold_out import HeldOut, Split
from ._order import Order

# The slopes are drawn towards these, with the weight of this many errors. A spread that were all due to the
# distance would have a slope of a half, as it has in a blackout.
_USUAL_SLOPES, _FIRMNESS = np.array([0.5, 0.3, 0.5, 0.0, 0.0]), 30.0
_LEVEL_FIRMNESS = 10.0  # the same for a series' level, towards 0
_SMALLEST = 0.2  # of a series' mean error, which is added to each so that its logarithm has no long tail
_NEARBY = 10  # values on either side of a gap, whose changes say how much the series moves there
_PASSES = 3


def held_out_in_order(splits: list[Split], models: list[Model], order: Order) -> HeldOut:
    """The held-out cells of some splits, each with its own model."""
    found = []
    for (kept, held, *_), model in zip(splits, models, strict=True):
        place = held.rows, held.cols
        found.append((*place, held.values, model.at(*place), _described(kept, order, *place)))
    rows, cols, observed, predicted, surroundings = map(np.concatenate, zip(*found, strict=True))
    return HeldOut(rows, cols, observed, predicted, surroundings=surroundings)


def lacks_blackouts(held: HeldOut) -> bool:
    """Whether these cells of a smooth fit say nothing of the errors at a time with no observation."""
    return held.surroundings is not None and not held.surroundings[:, -1].any()


def gap_spreads(
    cells: Cells, order: Order, held: HeldOut, errors: Array, asked: tuple[Array, Array], level: float
) -> tuple[Array, Array]:
    """The spreads of the held-out `errors`, and those for the intervals of the cells that are `asked`."""
    if not errors.any():
        return np.ones(len(errors)), np.ones(len(asked[0]))
    assert held.surroundings is not None
    known, wanted = held.surroundings, _described(cells, order, *asked)
    (at, series), count = order.oriented(held.rows, held.cols), order.oriented(*cells.shape)[1]
    slopes, levels = _regressed(np.abs(errors), known, series, count)
    usual = np.exp(known @ slopes + levels[series])
    own = np.exp(wanted @ slopes + levels[order.oriented(*asked)[1]])
    sizes, places = np.abs(errors) / usual, np.argsort(order.sequence)[at]
    for in_blackout in (False, True):
        alike = known[:, -1] == in_blackout
        # The cells of one gap err together, and a blackout is one gap.
        flat = np.unique(places[alike] + (not in_blackout) * series[alike] * (len(order.times) + 1))
        gaps = int(np.count_nonzero(np.diff(flat, prepend=-2) > 1))
        own[wanted[:, -1] == in_blackout] *= _allowance(sizes, alike, gaps, level)
    return usual, own


def _regressed(sizes: Array, known: Array, series: Array, count: int) -> tuple[Array, Array]:
    """The slopes, and each series' level."""
    counts = np.bincount(series, minlength=count)
    means = (np.bincount(series, sizes, count) + sizes.mean()) / (counts + 1)
    logs = np.log(sizes + _SMALLEST * means[series])
    logs, known, levels = logs - logs.mean(), known - known.mean(axis=0), np.zeros(count)
    normal = known.T @ known + _FIRMNESS * np.eye(known.shape[1])
    prior = _FIRMNESS * _USUAL_SLOPES
    for _ in range(_PASSES):
        slopes = np.linalg.solve(normal, known.T @ (logs - levels[series]) + prior).clip(0)
        levels = np.bincount(series, logs - known @ slopes, count) / (counts + _LEVEL_FIRMNESS)
    return slopes, levels


def _allowance(sizes: Array, alike: Array, gaps: int, level: float) -> float:
    """By what to widen the intervals of a kind of gap, of which so many were held out.

    Their share of misses is known only roughly, so it is aimed about a standard error lower.
    """
    if not (gaps and (pooled := np.quantile(sizes, level))):
        return 1.0
    misses = (1 - level) / (1 + 1 / np.sqrt(gaps * (1 - level)))
    return max(float(np.quantile(sizes[alike], 1 - misses) / pooled), 1.0)


def _described(cells: Cells, order: Order, rows: Array, cols: Array) -> Array:
    """The regressors of some cells, given the others that are observed."""
    (length, count), (at, series) = order.oriented(*cells.shape), order.oriented(rows, cols)
    ranks, times = np.argsort(order.sequence), order.placed[order.sequence]
    seen_at, seen_series = order.oriented(cells.rows, cells.cols)
    # The series end to end, between two cells that belong to none.
    seen = np.append(seen_series.astype(np.int64) * length + ranks[seen_at], [-1, count * length])
    in_order = np.argsort(seen)
    seen, values = seen[in_order], np.append(cells.values, [0.0, 0.0])[in_order]
    places, lost = series.astype(np.int64) * length + ranks[at], []
    for nearest in seen[np.searchsorted(seen, places) - 1], seen[np.searchsorted(seen, places, "right")]:
        distances = np.where(nearest // length == series, times[nearest % length] - order.placed[at], np.inf)
        lost.append(-np.expm1(-2 * np.maximum(np.abs(distances), 0.5) / order.span))
    # The variance of the metric's process, given its values on either side.
    variances = lost[0] * lost[1] / (lost[0] + lost[1] - lost[0] * lost[1])
    present = np.bincount(seen_at, minlength=length)[at]
    logs, is_blackout = np.log(variances / -np.expm1(-2 / order.span)), present == 0
    moves = np.log(_activity(values, seen // length, np.searchsorted(seen, places), series))
    return np.column_stack([moves, logs * ~is_blackout, logs * is_blackout, 1 - present / count, is_blackout])


def _activity(values: Array, owners: Array, places: Array, series: Array) -> Array:
    """The mean change between a series' values around some places, as a share of that over all its values."""
    totals = np.append(0.0, np.cumsum(np.abs(np.diff(values)) * (np.diff(owners) == 0)))
    first, last = np.searchsorted(owners, series), np.searchsorted(owners, series, "right") - 1

    def mean(start: Array, stop: Array) -> Array:
        return (totals[stop] - totals[start]).clip(0) / np.maximum(stop - start, 1)

    near = mean(np.maximum(places - _NEARBY, first), np.minimum(places + _NEARBY - 1, last))
    overall = mean(first, last)
    return _SMALLEST + np.divide(near, overall, out=np.ones(len(near)), where=overall > 0)
