"""Choose what the figure of a table in time shows: the series with the longest gaps, around those gaps."""

from typing import Any

import numpy as np
import pandas as pd

from ..._checks import Array
from ..._data._times import holds_dates, time_values
from ..._plot._imputation import Series
from ._ensemble import Ensemble
from ._layout import Layout

_MOST_SERIES, _MOST_TIMES, _LEVEL = 4, 200, 0.9


def shown_series(ensemble: Ensemble, frame: Any, values: Array, layout: Layout | None) -> list[Series]:
    """None, if the fit used no order."""
    structure, keys, columns = ensemble.structure, ensemble.keys, ensemble.columns
    cells, names = np.arange(values.size).reshape(values.shape), columns.used_names
    if structure is None:
        return []
    if structure.times is not None:
        paths, starts = cells[:, structure.coordinates], np.arange(len(values)) * len(structure.times)
    elif keys is not None and layout is not None and layout.times is not None:
        own = np.flatnonzero(
            columns.is_filled[: columns.numbers] & ~np.isin(np.arange(columns.numbers), list(columns.levels))
        )
        paths = cells[np.ix_(layout.rows, own)].T
        starts = np.flatnonzero(np.tile(np.isinf(layout.steps), len(own)))
    else:
        return []
    paths = paths.ravel()
    gaps = np.isnan(values.ravel()[paths])
    if not gaps.any():
        return []
    ends = np.append(starts[1:], len(paths))
    # Each gap's place in its run. A series that is mostly gaps shows little.
    is_break = ~gaps
    is_break[starts] = True
    runs = np.arange(len(paths)) - np.maximum.accumulate(np.where(is_break, np.arange(len(paths)), 0)) + gaps
    shares = np.add.reduceat(gaps, starts, dtype=float) / (ends - starts)
    scores = np.maximum.reduceat(runs, starts) * np.where(shares < 0.5, 1.0, (1 - shares) / _MOST_TIMES)
    tables = values, ensemble.fills(values, layout), *ensemble.ends(values, layout, _LEVEL)
    shown = []
    for k in np.sort(np.argsort(-scores, kind="stable")[: min(_MOST_SERIES, np.count_nonzero(shares))]):
        run = runs[starts[k] : ends[k]]
        size = max(_MOST_TIMES, 3 * run.max())
        first = max(min(run.argmax() - (run.max() + size) // 2, len(run) - size), 0)
        at = np.divmod(paths[starts[k] : ends[k]][first : first + size], values.shape[1])
        title, times = str(frame.index[at[0][0]]), _axis(names[at[1]])
        if keys is not None and layout is not None:
            unit = f", {keys.groupings[0].levels[layout.series[at[0][0]]]}" if keys.is_panel else ""
            title, times = f"{names[at[1][0]]}{unit}", _row_axis(ensemble, frame, layout, at[0])
        shown.append(Series(title, times, *(table[at] for table in tables)))
    return shown


def _row_axis(ensemble: Ensemble, frame: Any, layout: Layout, rows: Array) -> Any:
    clock = None if ensemble.keys is None else ensemble.keys.clock
    if clock is None:
        return rows
    if clock.places[0] < 0:
        return _axis(frame.index.get_level_values(-1 - clock.places[0])[rows])
    for place in ensemble.columns.locate(frame, clock.places):
        if (column := frame.iloc[rows, place]).is_unique and (
            holds_dates(column) or column.is_monotonic_increasing
        ):
            return _axis(column)
    return layout.take(rows).times


def _axis(labels: Any) -> Any:
    """Times as dates or numbers, or else as their positions."""
    column = pd.Series(labels)
    if holds_dates(column) and column.dtype.kind != "m":
        return pd.to_datetime(time_values(column), unit="D")
    numbers = pd.to_numeric(column, errors="coerce")
    return np.arange(len(column)) if numbers.hasnans else numbers.to_numpy(dtype=float)
