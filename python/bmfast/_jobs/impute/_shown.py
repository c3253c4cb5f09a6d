"""Choose what the figure of a table in time shows: the series with the longest gaps, around those gaps."""

from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._times import holds_dates, time_axis
from ..._objects import has_default_labels
from ..._plot._series import LEVEL, Series, around_longest_gaps
from ._columns import TableColumns
from ._ensemble import Ensemble
from ._layout import Layout
from ._survey import IDENTIFIER, TEXT


def shown_series(ensemble: Ensemble, frame: Any, values: Array, layout: Layout) -> list[Series]:
    """There are none if the fit used no order."""
    structure, keys, columns = ensemble.structure, ensemble.keys, ensemble.columns
    cells, names = np.arange(values.size).reshape(values.shape), columns.used_names
    if structure is None:
        return []
    if structure.times is not None:
        paths, starts = cells[:, structure.coordinates], np.arange(len(values)) * len(structure.times)
    elif layout.times is not None:
        flat = [*columns.levels, *columns.dates, *(keys.groupings[0].fixed if keys.is_panel else ())]
        own = np.setdiff1d(np.arange(columns.numbers), flat)
        paths = cells[np.ix_(layout.rows, own)].T
        starts = np.flatnonzero(np.tile(np.isinf(layout.steps), len(own)))
    else:
        return []
    paths = paths.ravel()
    gaps = np.isnan(values.ravel()[paths])
    if not gaps.any():
        return []
    tables = values, ensemble.fills(values, layout), *ensemble.ends(values, layout, LEVEL)
    shown = []
    for stretch in around_longest_gaps(gaps, starts):
        at = np.divmod(paths[stretch], values.shape[1])
        if layout.times is None:
            title, times = _row_name(columns, frame, at[0][0]), time_axis(names[at[1]].to_flat_index())
        else:
            unit = f", {keys.groupings[0].levels[layout.series[at[0][0]]]}" if keys.is_panel else ""
            title, times = f"{names[at[1][0]]}{unit}", _row_axis(ensemble, frame, layout, at[0])
        shown.append(Series(title, times, *(table[at] for table in tables)))
    return shown


def _row_name(columns: TableColumns, frame: Any, row: int) -> str:
    """Its label, or if the rows have none, what the first column of names says."""
    named = [place for place in columns.passed if columns.kinds[place] in (IDENTIFIER, TEXT)]
    if named and has_default_labels(frame.index) and frame.columns.equals(columns.names):
        return str(frame.iloc[row, named[0]])
    return str(frame.index[row])


def _row_axis(ensemble: Ensemble, frame: Any, layout: Layout, rows: Array) -> Any:
    if (clock := ensemble.keys.clock) is None:
        return rows
    if clock.places[0] < 0:
        return time_axis(frame.index.get_level_values(-1 - int(clock.places[0]))[rows])
    for place in ensemble.columns.locate(frame, clock.places):
        if (column := frame.iloc[rows, place]).is_unique and (
            holds_dates(column) or column.is_monotonic_increasing
        ):
            return time_axis(column)
    return layout.take(rows).times
