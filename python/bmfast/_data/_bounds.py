"""The bounds that `clip` puts on predictions: one pair for all the columns, or a pair for each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._objects import native_beside
from .._team import Team
from ._arrays import as_numbers
from ._cells import Cells
from ._labels import Labels, describe


def bounds_of(clip: Any, cells: Cells, team: Team) -> tuple[Any, Any]:
    """Two numbers, or two arrays. Their last entries, for unknown columns, are the widest of the others."""
    if clip is None or isinstance(clip, bool | np.bool_):
        return cells.extremes(team) if clip else (-math.inf, math.inf)
    try:
        low, high = map(native_beside, [clip] if isinstance(clip, str | Mapping) else clip)
        is_shared = not any(isinstance(end, Mapping) or np.ndim(end) for end in (low, high))
        if is_shared:
            low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low, high, is_shared = math.nan, math.nan, True
    if not is_shared:
        lows, highs = _for_each(low, -math.inf, cells.col_labels), _for_each(high, math.inf, cells.col_labels)
        if len(crossed := np.flatnonzero(lows > highs)):
            raise ValueError(f"clip has its low above its high in {cells.col_labels.describe(crossed)}.")
        return np.append(lows, lows.min()), np.append(highs, highs.max())
    if not low <= high:
        raise ValueError(
            f"clip must be True (the observed range) or (low, high) with low <= high, not {clip!r}. "
            "None leaves one end open, and an array, a Series or a dict gives each column its own."
        )
    return low, high


def _for_each(end: Any, unbounded: float, cols: Labels) -> np.ndarray:
    """One end for each column. None, NaN and a column that is not named leave it open."""
    if isinstance(end, Mapping) or (hasattr(end, "iloc") and end.ndim == 1 and not cols.by_position):
        named = dict(end.items())
        strangers = [name for name in named if name not in cols.index]
        # A Series such as table.min() may well have the text columns too.
        if strangers and (isinstance(end, Mapping) or len(strangers) == len(named)):
            raise ValueError(f"clip names {describe('column', strangers)} that the data does not have.")
        end = [named.get(name) for name in cols.index]
    ends = as_numbers(unbounded if end is None else end, "clip")
    if ends.shape not in ((), (cols.size,), (1, cols.size)):
        raise ValueError(f"clip has bounds of the shape {ends.shape}, but there are {cols.size:,} columns.")
    return np.where(np.isnan(ends), unbounded, ends).ravel() + np.zeros(cols.size)
