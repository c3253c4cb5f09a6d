"""The times of a fit's rows, kept so that new rows can be placed among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array
from .._storage._schema import stored
from ._names import TIME_UNITS, words_of
from ._roles import Role, places_of, row_times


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
        """The clock and each row's time, from the index, or else from one column or the parts of a date."""
        import pandas as pd

        for level in range(frame.index.nlevels):
            keys = pd.DataFrame(index=frame.index.get_level_values(level))
            if found := row_times(keys, []):
                return cls._of_distinct(np.array([-1 - level]), keys, *found)
        if len(timed := places_of(roles, Role.TIME)) == 0:
            return None
        is_part = ["".join(words_of(name)) in TIME_UNITS for name in frame.columns]
        parts = [
            place for place in np.flatnonzero(is_part).tolist() if roles[place] in (Role.TIME, Role.COUNT)
        ]
        choices = [timed[k : k + 1] for k in range(len(timed))] + [np.array(parts)] * (len(parts) > 1)
        clocks = []
        for places in choices:
            keys = frame.iloc[:, places].reset_index(drop=True)
            if found := row_times(keys, [roles[place] for place in places]):
                clocks.append(cls._of_distinct(places, keys, *found))
        return max(clocks, key=lambda pair: len(pair[0].times), default=None)

    @classmethod
    def _of_distinct(cls, places: Array, keys: Any, times: Array, name: str) -> tuple["Clock", Array]:
        distinct, firsts = np.unique(times, return_index=True)
        known = ~np.isnan(distinct)
        keys = keys.take(firsts[known])
        return cls(
            places, keys if places[0] < 0 else keys.reset_index(drop=True), distinct[known], name
        ), times

    def read(self, parts: Sequence[Any], count: int) -> Array:
        """The times of new rows on the fit's scale, or NaN, from an Index or None for each of the keys."""
        import pandas as pd

        if any(part is None or part.isna().all() for part in parts):
            return np.full(count, np.nan)
        own = [self.keys.index] if self.places[0] < 0 else [pd.Index(each) for _, each in self.keys.items()]
        joined = pd.concat([_joined(*pair) for pair in zip(own, parts, strict=True)], axis=1)
        if self.places[0] < 0:
            joined = pd.DataFrame(index=pd.Index(joined.iloc[:, 0]).rename(self.keys.index.name))
        if (found := row_times(joined, [Role.TIME] * joined.shape[1])) is None:
            return np.full(count, np.nan)
        known, new = np.split(found[0], [len(self.times)])
        if not (np.diff(known) > 0).all():
            return np.full(count, np.nan)
        beyond = new - new.clip(known[0], known[-1])
        return np.interp(new, known, self.times) + beyond * np.ptp(self.times) / np.ptp(known)


def _joined(own: Any, new: Any) -> Any:
    """The fit's times and then the new rows', which may be held in another type."""
    import pandas as pd

    if own.dtype.kind == "M" and new.dtype.kind in "OM":
        own, new = (pd.to_datetime(each, utc=True, errors="coerce") for each in (own, new))
    return own.append(new).to_series(index=range(len(own) + len(new)), name=own.name)
