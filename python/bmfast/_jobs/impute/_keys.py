"""Find the keys that are worth trying: an order in time, the series of a panel, and groups.

These tests only save time on tables that have no such structure. Held-out cells decide what is used.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..._checks import Array
from ..._data._clock import Clock
from ..._data._columns import numbers_of, plain
from ..._data._names import names_time
from ..._data._roles import FEW_LEVELS, NUMBERS, Role, places_of
from ..._data._times import times_of
from ._coding import column_means
from ._columns import TableColumns
from ._layout import Grouping, Keys, Layout

_COLUMNS_TESTED, _KEYS_TESTED, _MOST_GROUPINGS = 24, 8, 3
_ROWS_PER_NUMBER = 3  # at the least, for whole numbers to be groups
_NUMBERS_TESTED, _ROWS_TESTED = 200, 2000
_ALIKE = 0.7  # rows are alike if they differ less than this share as much as any two
_SIGNIFICANT = 4.0  # standard errors
_FIRST_ROWS = 500
_MOST_TIES = 0.05  # the share of a series' rows that may repeat the time before
_LEAST_PLACED = 0.5  # the share of the rows that must have a key
_CHANCE = 0.01  # with which a table that has no structure passes a test
_LEAST_SHARED = 0.03  # of a column's variance, for groups or neighbours in time to count
_SMOOTHER = 0.8  # a panel's series must differ less than one series does from row to row, by this factor
_ROWS_PER_PERIOD = 3  # at the least, for each time to have an effect
_CHANCE_DIFFERENCES = 10  # that a column would show within groups by chance, before none means "constant"


@dataclass(frozen=True, eq=False)
class _Found:
    grouping: Grouping
    codes: Array
    column: int = -1  # among the values, for a category


def find_keys(
    frame: Any, roles: Sequence[Role], columns: TableColumns, values: Array, ordered: bool | str
) -> tuple[Keys, Layout] | None:
    """The keys, and the layout that they give these rows."""
    identifiers, categories = _identifiers(frame, roles, columns, values), _categories(columns, values)
    large = [each for each in categories if len(each.grouping.levels) > FEW_LEVELS]
    read = _clock(frame, roles, identifiers, categories) if ordered == "auto" else None
    clock, times = read or (None, np.arange(len(frame), dtype=float))
    # The order-blind models have the effects of a few levels, but do not keep constants exactly.
    settling = [each for each in categories if _may_settle_gaps(each, values)]
    if clock is None and ordered is not True and not (identifiers or large or settling):
        return None

    tested, series = _tested(columns, values, clock.places if clock else []), None
    if clock is not None and _repeat(times):
        tiers = _units(frame, roles, columns, identifiers + categories)
        series = next(filter(None, (_best_series(tested, times, units, False) for units in tiers)), None)
    elif clock is not None or ordered is True:
        series = _best_series(tested, times, identifiers + large, ordered is True)
    unit, step = series or (None, None)
    found = [_with_constants(unit, columns, values)] if unit else []
    for each in dict.fromkeys(identifiers + ([] if series else large + settling)):
        if each is not unit and len(found) < _MOST_GROUPINGS:
            own = _with_constants(each, columns, values)
            if len(own.grouping.fixed) or (each in identifiers + large and _differ(tested, own)):
                found.append(own)

    has_periods = clock is not None and len(frame) >= _ROWS_PER_PERIOD * len(clock.times)
    if clock is not None and has_periods and series is None:
        periods = _Found(Grouping((), clock.times), pd.Index(clock.times).get_indexer(times))
        has_periods = len(clock.times) > FEW_LEVELS and _differ(tested, periods)
    if not (found or series or has_periods):
        return None
    groupings = tuple(each.grouping for each in found)
    keys = Keys(groupings, clock if series or has_periods else None, step, unit is not None, has_periods)
    return keys, keys.layout(times, [each.codes for each in found])


def _identifiers(frame: Any, roles: Sequence[Role], columns: TableColumns, values: Array) -> list[_Found]:
    """The groupings by identifiers, by whole numbers that act as such, and by recurring row labels."""
    index, sources = frame.index, places_of(roles, Role.IDENTIFIER)[:_KEYS_TESTED].tolist()
    sources += _numbering_groups(roles, columns, values)
    if index.nlevels > 1 or index.name is not None or index.dtype.kind not in "iuf":
        levels = map(index.get_level_values, range(index.nlevels))
        sources += [
            -1 - k for k, labels in enumerate(levels) if not labels.is_unique and times_of(labels) is None
        ]
    return _usable([_Found(*Grouping.of(frame, columns, [source])) for source in sources])


def _numbering_groups(roles: Sequence[Role], columns: TableColumns, values: Array) -> list[int]:
    """The place of the first named column, if any, whose many whole numbers mark runs or act as names."""
    for k in np.flatnonzero(columns.whole & (columns.high - columns.low >= FEW_LEVELS))[:_KEYS_TESTED]:
        place, numbers = int(columns.places[k]), values[:, k]
        name = columns.names[place]
        is_eligible = roles[place] is Role.COUNT and isinstance(name, str) and not names_time(name)
        if not is_eligible or np.isnan(numbers).any():
            continue
        distinct = np.sort(pd.unique(numbers))
        if FEW_LEVELS < len(distinct) <= len(values) / _ROWS_PER_NUMBER:
            is_in_runs = np.count_nonzero(np.diff(numbers)) < len(distinct)
            rows = np.flatnonzero(numbers <= distinct[:_NUMBERS_TESTED][-1])
            rows = rows[:: len(rows) // _ROWS_TESTED + 1]
            if is_in_runs or _act_as_names(numbers[rows], values[rows, : columns.numbers]):
                return [place]
    return []


def _act_as_names(numbers: Array, table: Array) -> bool:
    """Whether, in some column with gaps, rows of one number are alike and those of the next are not."""
    order = np.argsort(numbers, kind="stable")
    for column in table[:, np.isnan(table).any(axis=0)][order, :_COLUMNS_TESTED].T:
        is_seen = ~np.isnan(column)
        seen, is_next = column[is_seen], np.diff(numbers[order][is_seen]) > 0
        if FEW_LEVELS <= is_next.sum() <= len(is_next) - FEW_LEVELS:
            changes, apart = np.abs(np.diff(seen)), np.abs(seen - np.roll(seen, len(seen) // 3)).mean()
            within, between = changes[~is_next].mean(), changes[is_next].mean()
            noise = _SIGNIFICANT * changes.std() / np.sqrt(is_next.sum())
            if within < _ALIKE * apart < between and between - within > noise:
                return True
    return False


def _clock(
    frame: Any, roles: Sequence[Role], identifiers: list[_Found], categories: list[_Found]
) -> tuple[Clock, Array] | None:
    """A time that never varies within a group, like a date of birth, does not order the rows.

    If no other time does, a number may, which is named like a time and rises within each group.
    """
    roles, timed = list(roles), places_of(roles, Role.TIME).tolist()
    # A category may only name the one time again.
    groups = identifiers + [
        each for each in categories if len(timed) > 1 and len(each.grouping.levels) > FEW_LEVELS
    ]
    for place, each in itertools.product(timed, groups):
        codes = pd.Series(plain(frame.iloc[:, place]).factorize()[0])[each.codes >= 0]
        if codes[codes >= 0].groupby(pd.Series(each.codes)).nunique().max() == 1:
            roles[place] = Role.UNUSED
    if (read := Clock.of(frame, roles)) or not identifiers + categories:
        return read
    for place in places_of(roles, *NUMBERS).tolist():
        if names_time(frame.columns[place]):
            changes = np.diff(numbers_of(frame.iloc[:, place]))
            for within in (changes[np.diff(each.codes) == 0] for each in identifiers + categories):
                if len(within) >= _LEAST_PLACED * len(frame) and np.mean(within > 0) >= 1 - _MOST_TIES:
                    roles[place] = Role.TIME
    return Clock.of(frame, roles)


def _categories(columns: TableColumns, values: Array) -> list[_Found]:
    found = []
    for k, levels in columns.levels.items():
        codes = np.nan_to_num(values[:, k], nan=-1).astype(np.intp)
        found.append(_Found(Grouping((int(columns.places[k]),), levels), codes, k))
    return _usable(found)[-_KEYS_TESTED:]


def _usable(found: list[_Found]) -> list[_Found]:
    """Those that put most rows into groups, with the coarsest first."""
    usable = [
        each
        for each in found
        if 1 < len(each.grouping.levels) < np.sum(each.codes >= 0) >= _LEAST_PLACED * len(each.codes)
    ]
    return sorted(usable, key=lambda each: len(each.grouping.levels))


def _may_settle_gaps(found: _Found, values: Array) -> bool:
    """Whether the first rows leave it possible that some other column with gaps is constant within levels."""
    rows = np.argsort(found.codes[:_FIRST_ROWS], kind="stable")
    codes, table = found.codes[rows], values[rows]
    varies = (np.abs(np.diff(table, axis=0))[(np.diff(codes) == 0) & (codes[1:] >= 0)] > 0).any(axis=0)
    varies[found.column] = True
    return len(found.grouping.levels) > 2 and bool(np.isnan(values[:, ~varies]).any())


def _repeat(times: Array) -> bool:
    known = times[~np.isnan(times)]
    return len(np.unique(known)) < (1 - _MOST_TIES) * len(known)


def _units(
    frame: Any, roles: Sequence[Role], columns: TableColumns, singles: list[_Found]
) -> Iterator[list[_Found]]:
    """What could tell apart the rows of one time, the plainest first: one key, a number, or several keys."""
    yield singles
    numbered = places_of(roles, Role.COUNT)[:_KEYS_TESTED].tolist()
    yield [_Found(*Grouping.of(frame, columns, [place])) for place in numbered]
    complete = sorted(each.grouping.sources[0] for each in singles if each.codes.min() >= 0)
    for count in range(2, min(len(complete), _MOST_GROUPINGS) + 1):
        yield [_Found(*Grouping.of(frame, columns, complete[:count]))]


def _tested(columns: TableColumns, values: Array, timed: Any) -> pd.DataFrame:
    """Some standardised columns of numbers, by their places. Those with the most gaps matter most."""
    usable = (
        columns.is_filled[: columns.numbers]
        & ~columns.constant
        & ~np.isin(columns.places[: columns.numbers], timed)
    )
    own = np.flatnonzero(usable)
    own = own[np.argsort(-np.isnan(values[:, own]).sum(axis=0), kind="stable")[:_COLUMNS_TESTED]]
    table, places = values[:, own], columns.places[own]
    commonest = values[:, columns.numbers :][:, :_KEYS_TESTED].clip(max=1)  # is a category at its commonest?
    table = np.hstack([table, commonest])
    places = np.append(places, columns.places[columns.numbers :][:_KEYS_TESTED])
    table = table - column_means(table)
    spreads = np.sqrt(column_means(np.square(table)))
    return pd.DataFrame(table / np.where(spreads > 0, spreads, 1.0), columns=places)


def _best_series(tested: Any, times: Array, units: Any, is_told: bool) -> tuple[_Found | None, float] | None:
    """The unit, if any, within which rows follow each other most closely, and its usual step."""
    best, least = None, np.inf
    for unit in (None, *units):
        layout = Layout(times, np.zeros(len(times), np.intp) if unit is None else unit.codes)
        steps = layout.steps[np.isfinite(layout.steps)]
        if len(steps) < max(_LEAST_PLACED**2 * len(times), 3) or np.mean(steps == 0) > _MOST_TIES:
            continue
        table = tested.drop(columns=list(unit.grouping.sources if unit else ()), errors="ignore").to_numpy()
        correlations, pairs = _neighbours(table[layout.rows], np.cumsum(np.isinf(layout.steps)))
        threshold = special.ndtri(1 - _CHANCE / max(len(pairs), 1))
        # Rows that stand in order of time are a series, even if they are too few to prove it.
        is_plain = is_told or (unit is None and len(np.unique(np.diff(layout.rows))) == 1)
        is_shown = (np.abs(correlations) * np.sqrt(pairs) > threshold) & (correlations**2 > _LEAST_SHARED)
        roughness = np.log((1 - correlations).clip(_LEAST_SHARED)).sum() / max(len(pairs), 1)
        roughness -= np.log(_SMOOTHER) * (unit is not None)
        if (is_plain or is_shown.any()) and roughness < least:
            best, least = (unit, float(np.median(steps))), roughness
    return best


def _neighbours(table: Array, series: Array) -> tuple[Array, Array]:
    """Each standardised column's correlation of successive observations, and its number of such pairs."""
    correlations, pairs = np.zeros((2, table.shape[1]))
    for k, column in enumerate(table.T):
        seen = ~np.isnan(column)
        changes = np.diff(column[seen])[np.diff(series[seen]) == 0]
        if len(changes):
            correlations[k], pairs[k] = 1 - np.square(changes).mean() / 2, len(changes)
    return correlations, pairs


def _differ(tested: Any, found: _Found) -> bool:
    """Whether the groups' means differ in some column, by the analysis of variance."""
    table = tested.drop(columns=list(found.grouping.sources), errors="ignore")[found.codes >= 0]
    grouped = table.groupby(found.codes[found.codes >= 0])
    counts, sums = grouped.count().to_numpy(), grouped.sum().to_numpy()
    rows, levels = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    overall = sums.sum(axis=0) ** 2 / np.maximum(rows, 1)
    between = (np.square(sums) / np.maximum(counts, 1)).sum(axis=0) - overall
    total = np.nansum(np.square(table.to_numpy()), axis=0) - overall
    own = (levels > 1) & (rows > levels) & (total > 0)
    share, rows, levels = (between[own] / total[own]).clip(0, 1), rows[own], levels[own]
    chances = special.betainc((rows - levels) / 2, (levels - 1) / 2, 1 - share)
    is_large = 1 - (1 - share) * (rows - 1) / (rows - levels) > _LEAST_SHARED
    return bool((is_large & (chances * own.sum() < _CHANCE)).any())


def _with_constants(found: _Found, columns: TableColumns, values: Array) -> _Found:
    """The grouping, with the columns that never vary within a level, though by chance they would."""
    grouping, rows = found.grouping, found.codes >= 0
    grouped = pd.DataFrame(values if rows.all() else values[rows], copy=False).groupby(found.codes[rows])
    lowest, highest, counts = (
        each.reindex(range(len(grouping.levels))).to_numpy(dtype=float)
        for each in (grouped.min(), grouped.max(), grouped.count())
    )
    never_vary = ~(highest > lowest).any(axis=0) & ~np.isin(columns.places, grouping.sources)
    fixed = []
    for column in np.flatnonzero(never_vary):
        seen = counts[:, column] > 0
        shares = np.unique(lowest[seen, column], return_counts=True)[1] / max(seen.sum(), 1)
        if (counts[seen, column] - 1).sum() * (1 - shares @ shares) >= _CHANCE_DIFFERENCES:
            fixed.append(column)
    return _Found(replace(grouping, fixed=np.array(fixed, np.intp), constants=lowest[:, fixed]), found.codes)
