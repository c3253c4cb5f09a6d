"""The series that the figure of a smooth fit shows."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..._checks import Array
from ..._data._times import time_axis
from ..._plot._series import Series, around_longest_gaps
from ._predictor import Predictor

_MOST_CELLS = 2**22  # among which the longest gaps are sought


def shown_series(predictor: Predictor, ends: Callable[[Array, Array], tuple[Array, Array]]) -> list[Series]:
    """`ends` gives the intervals of cells by position, or a ValueError if the fit has none."""
    order, cells = predictor.order, predictor.cells
    if not (order and order.span and predictor.has_cells):
        return []
    sequence = order.sequence[: np.count_nonzero(~np.isnan(order.times))]
    (at, series), (length, count) = order.oriented(cells.rows, cells.cols), order.oriented(*cells.shape)
    table = np.full((min(count, max(_MOST_CELLS // length, 1)), length), np.nan)
    taken = series < len(table)
    table[series[taken], at[taken]] = cells.values[taken]
    values, shown = table[:, sequence].ravel(), []
    time_labels, series_labels = order.oriented(cells.row_labels, cells.col_labels)
    axis = time_labels.index[sequence]
    if order.clock and len(order.clock.places) == 1 and len(keys := order.clock.keys) == len(sequence):
        axis = keys.iloc[:, 0] if keys.shape[1] else keys.index
    axis = time_axis(axis)
    for stretch in around_longest_gaps(np.isnan(values), np.arange(len(table)) * len(sequence)):
        which, steps = np.divmod(np.arange(stretch.start, stretch.stop), len(sequence))
        place, observed = order.oriented(sequence[steps], which), values[stretch]
        low = high = filled = predictor.units.in_coding(predictor.predict(*place))
        with suppress(ValueError):
            low, high = ends(*place)
        lines = (np.where(np.isnan(observed), line, observed) for line in (filled, low, high))
        shown.append(Series(str(series_labels.index[which[0]]), axis[steps], observed, *lines))
    return shown
