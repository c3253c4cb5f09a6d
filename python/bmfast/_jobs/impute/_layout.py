"""Where a table's rows stand in time and in groups, and how that is read from its keys.

A key is a column or a level of the index. Its source is the column's place, or -1 less the level's number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._checks import Array
from ..._data._clock import Clock
from ..._data._columns import plain
from ..._storage._schema import stored
from ._columns import TableColumns

_LONGEST_SKIP, _MOST_GROWTH = 50, 2  # the steps that empty rows may span, and their factor on the rows


@dataclass(frozen=True, eq=False)
class Layout:
    """Each row's time and series, if there is an order, and its code in each grouping, or -1.

    The fit knew `sizes` levels of each grouping. If it `has_periods`, the last grouping is the times.
    """

    times: Array | None
    series: Array
    groups: tuple[Array, ...] = ()
    sizes: tuple[int, ...] = ()
    has_periods: bool = False
    groupings: "tuple[Grouping, ...]" = ()

    @property
    def links_rows(self) -> bool:
        return self.times is not None or bool(self.groups)

    @cached_property
    def rows(self) -> Array:
        """The rows that have a place, in order."""
        if self.times is None:
            rows = np.flatnonzero(np.max(self.groups, axis=0) >= 0)
            return rows[np.argsort(self.groups[0][rows], kind="stable")]
        rows = np.flatnonzero(~np.isnan(self.times) & (self.series >= 0))
        return rows[np.lexsort((self.times[rows], self.series[rows]))]

    @cached_property
    def steps(self) -> Array:
        """For each of `rows`, the time since the one before, or infinity where a series starts."""
        if self.times is None:
            return np.full(len(self.rows), np.inf)
        continues = np.diff(self.series[self.rows], prepend=-1) == 0
        return np.where(continues, np.diff(self.times[self.rows], prepend=0.0), np.inf)

    def take(self, rows: Array) -> "Layout":
        times = None if self.times is None else self.times[rows]
        return replace(
            self, times=times, series=self.series[rows], groups=tuple(each[rows] for each in self.groups)
        )

    def on_grid(self) -> tuple["Layout", Array]:
        """The placed rows in order, with an empty one for each time that is skipped, and where they went.

        That keeps a season in step. It is done if the times fill much of a grid, unless the skips are
        themselves regular, as weekends are.
        """
        own, steps = self.take(self.rows), np.where(self.steps <= _LONGEST_SKIP, self.steps, 1.0)
        counts = np.rint(steps).astype(np.intp)
        is_grid = np.allclose(steps, counts) and counts.all() and counts.sum() <= _MOST_GROWTH * len(counts)
        if own.times is None or not is_grid or _is_regular(np.flatnonzero(counts > 1)):
            return own, np.arange(len(counts))
        places, later = np.cumsum(counts) - 1, np.repeat(np.arange(len(counts)), counts)
        early = places[later] - np.arange(len(later))
        groups = tuple(np.where(early > 0, -1, each[later]) for each in own.groups)
        return replace(own, times=own.times[later] - early, series=own.series[later], groups=groups), places

    def followed_by(self, other: "Layout") -> "Layout":
        times = None if self.times is None or other.times is None else np.append(self.times, other.times)
        groups = tuple(map(np.append, self.groups, other.groups))
        return replace(self, times=times, series=np.append(self.series, other.series), groups=groups)

    def with_constants(self, values: Array) -> Array:
        """The values, with the gaps filled that the groups' constants settle."""
        if any(len(each.fixed) for each in self.groupings):
            values = values.copy()
            for grouping, codes in zip(self.groupings, self.groups, strict=False):
                grouping.fill_constants(values, codes)
        return values

    def unify(self, filled: Array, gaps: Array, *, drawn: bool) -> None:
        """Keeps constant within a group what is so, where none of its cells was observed."""
        for grouping, codes in reversed(list(zip(self.groupings, self.groups, strict=False))):
            grouping.unify(filled, gaps, codes, drawn=drawn)


@stored("grouping")
@dataclass(frozen=True, eq=False)
class Grouping:
    """Rows whose keys agree. `constants` has each level's values in the columns `fixed`, which never vary."""

    sources: tuple[int, ...]
    levels: Any
    fixed: Array = field(default_factory=lambda: np.empty(0, np.intp))
    constants: Array = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def of(cls, frame: Any, columns: TableColumns, sources: Sequence[int]) -> tuple["Grouping", Array]:
        """The grouping by these keys, and each row's code."""
        labels, known = _labels(frame, columns, sources)
        grouping = cls(tuple(sources), labels[known].unique())
        return grouping, grouping.levels.get_indexer(labels)

    def codes(self, frame: Any, columns: TableColumns, *, alone: bool = False) -> Array:
        """A level that the fit never saw gets a further code, unless each row stands `alone`."""
        labels, known = _labels(frame, columns, self.sources)
        codes = np.full(len(frame), -1)
        if known.any():
            codes[known] = self.levels.get_indexer(labels[known])
        if not alone and (is_new := known & (codes < 0)).any():
            codes[is_new] = len(self.levels) + labels[is_new].factorize()[0]
        return codes

    def fill_constants(self, values: Array, codes: Array) -> None:
        """Fills the gaps of the columns that never vary, from the fit's or these rows' own cells."""
        if len(self.fixed) == 0:
            return
        cells = values[:, self.fixed]
        own = pd.DataFrame(cells).groupby(codes).transform("first").to_numpy()
        fitted = np.vstack([self.constants, np.full(len(self.fixed), np.nan)])  # the last is for new levels
        for source in (own, fitted[codes.clip(max=len(self.levels))]):
            cells = np.where(np.isnan(cells) & (codes[:, None] >= 0), source, cells)
        values[:, self.fixed] = cells

    def unify(self, filled: Array, gaps: Array, codes: Array, *, drawn: bool) -> None:
        """Gives one value to a level's gaps in each such column: the first draw, or the middle fill."""
        for column in self.fixed:
            rows = np.flatnonzero(gaps[:, column] & (codes >= 0))
            rows = rows[np.lexsort((rows if drawn else filled[rows, column], codes[rows]))]
            _, starts, counts = np.unique(codes[rows], return_index=True, return_counts=True)
            filled[rows, column] = np.repeat(
                filled[rows[starts + (0 if drawn else counts // 2)], column], counts
            )


@stored("row keys")
@dataclass(frozen=True, eq=False)
class Keys:
    """How a table's layout is read. Ordered rows have a usual `step`, and with no clock stay as they stand.

    In a panel, each level of the first grouping has a series of its own.
    """

    groupings: tuple[Grouping, ...] = ()
    clock: Clock | None = None
    step: float | None = None
    is_panel: bool = False
    has_periods: bool = False

    @property
    def places(self) -> Array:
        """Of the columns that are keys."""
        sources = [source for grouping in self.groupings for source in grouping.sources]
        sources += [] if self.clock is None else self.clock.places.tolist()
        return np.array([source for source in sources if source >= 0], dtype=np.intp)

    def read(self, frame: Any, columns: TableColumns, *, alone: bool = False) -> Layout:
        times = np.arange(len(frame), dtype=float)
        if self.clock is not None:
            times = self.clock.read(
                [_key(frame, columns, source) for source in self.clock.places], len(frame)
            )
        return self.layout(times, [each.codes(frame, columns, alone=alone) for each in self.groupings])

    def of_constants(self) -> "Keys":
        """Only the groupings within which something is constant."""
        return Keys(tuple(each for each in self.groupings if len(each.fixed)))

    def layout(self, times: Array, groups: Sequence[Array]) -> Layout:
        groups, sizes = [*groups], [len(each.levels) for each in self.groupings]
        series = groups[0] if self.is_panel else np.zeros(len(times), dtype=np.intp)
        if self.has_periods and self.clock is not None:  # a new time has the effect of the nearest known one
            known = self.clock.times
            groups.append(np.where(np.isnan(times), -1, np.searchsorted((known[1:] + known[:-1]) / 2, times)))
            sizes.append(len(known))
        ordered = None if self.step is None else times / self.step
        return Layout(ordered, series, tuple(groups), tuple(sizes), self.has_periods, self.groupings)


NO_KEYS = Keys()


def _is_regular(skips: Array) -> bool:
    """Whether there are none of these places, or most are equally far apart."""
    return len(skips) == 0 or bool(np.bincount(np.diff(skips), minlength=1).max() > len(skips) / 2 + 2)


def _key(frame: Any, columns: TableColumns, source: int) -> Any:
    """A key as an Index, or None if these rows lack it."""
    if source < 0:
        return frame.index.get_level_values(-1 - int(source)) if -source <= frame.index.nlevels else None
    place = columns.locate(frame, np.array([source]))[0]
    return None if place < 0 else pd.Index(plain(frame.iloc[:, place]), tupleize_cols=False)


def _labels(frame: Any, columns: TableColumns, sources: Sequence[int]) -> tuple[Any, Array]:
    """Each row's keys, and whether it has them all."""
    parts = [_key(frame, columns, source) for source in sources]
    if any(part is None for part in parts):
        return None, np.zeros(len(frame), dtype=bool)
    # A categorical's unused levels are no part of the model.
    parts = [part.astype(object) if part.dtype.name == "category" else part for part in parts]
    known = ~np.any([part.isna() for part in parts], axis=0)
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts), known
