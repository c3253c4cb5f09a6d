"""The times of a fit's rows, kept so that new rows can be placed among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array
from .._storage._schema import stored
from ._labels import show
from ._roles import Role, places_of
from ._times import joined_times, time_unit, times_of


@stored("clock")
@dataclass(frozen=True, eq=False)
class Clock:
    """The fit's distinct `times`, in order, and the `keys` at the sources `places` that say each.

    A source is a column's place, or -1 less the number of a level of the index.
    """

    places: Array
    keys: Any
    times: Array
    name: str

    @classmethod
    def of(cls, frame: Any, roles: Sequence[Role]) -> tuple["Clock", Array] | None:
        """The clock and each row's time, from the index, or else the finest column or parts of a date."""
        import pandas as pd

        for level in range(frame.index.nlevels):
            keys = pd.DataFrame(index=frame.index.get_level_values(level))
            if found := cls._of_keys(np.array([-1 - level]), keys):
                return found
        if len(timed := places_of(roles, Role.TIME)) == 0:
            return None
        choices = list(timed[:, None])
        parts = [k for k in places_of(roles, Role.TIME, Role.COUNT) if time_unit(frame.columns[k])]
        parts = [k for k in parts if frame.dtypes.iloc[k].kind in "iuf"]
        if len(parts) > 1 and np.isin(parts, timed).any():
            choices.append(np.array(parts))
        clocks = (cls._of_keys(places, frame.iloc[:, places].reset_index(drop=True)) for places in choices)
        return max(filter(None, clocks), key=lambda pair: len(pair[0].times), default=None)

    @classmethod
    def _of_keys(cls, places: Array, keys: Any) -> tuple["Clock", Array] | None:
        if (found := _times(keys)) is None:
            return None
        times, name = found
        distinct, firsts = np.unique(times, return_index=True)
        known = ~np.isnan(distinct)
        keys = keys.take(firsts[known]).reset_index(drop=True) if keys.shape[1] else keys.take(firsts[known])
        return cls(places, keys, distinct[known], name), times

    def read(self, parts: Sequence[Any], count: int) -> Array:
        """The times of new rows on the fit's scale, or NaN, from an Index or None for each of the keys."""
        import pandas as pd

        if any(part is None or part.isna().all() for part in parts):
            return np.full(count, np.nan)
        own = [self.keys.index] if self.places[0] < 0 else [pd.Index(each) for _, each in self.keys.items()]
        joined = pd.concat([_joined(*pair) for pair in zip(own, parts, strict=True)], axis=1)
        if self.places[0] < 0:
            joined = pd.DataFrame(index=pd.Index(joined.iloc[:, 0]).rename(self.keys.index.name))
        if (found := _times(joined)) is None:
            return np.full(count, np.nan)
        known, new = np.split(found[0], [len(self.times)])
        if not (np.diff(known) > 0).all():
            return np.full(count, np.nan)
        beyond = new - new.clip(known[0], known[-1])
        return np.interp(new, known, self.times) + beyond * np.ptp(self.times) / np.ptp(known)


def _times(keys: Any) -> tuple[Array, str] | None:
    """The times that a table's columns give together, or its index if it has none, and their name."""
    if keys.shape[1] > 1:
        return joined_times(keys)
    times = times_of(keys.iloc[:, 0] if keys.shape[1] else keys.index)
    return None if times is None else (times, show(keys.columns[0]) if keys.shape[1] else "the index")


def _joined(own: Any, new: Any) -> Any:
    """The fit's times and then the new rows', which may be held in another type."""
    import pandas as pd

    if own.dtype.kind == "M" and new.dtype.kind in "OM":
        own, new = (pd.to_datetime(each, utc=True, errors="coerce") for each in (own, new))
    return own.append(new).to_series(index=range(len(own) + len(new)), name=own.name)
