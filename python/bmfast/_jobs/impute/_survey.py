"""Look over a table: what each column is taken for, its levels and range, and which cells are wild."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._checks import SMALLEST, Array
from ..._data._clock import Clock
from ..._data._columns import plain
from ..._data._gap_codes import refuse_gap_codes
from ..._data._labels import Labels, show
from ..._data._roles import FEW_LEVELS, Role, roles_of
from ..._data._suspects import Suspects, find_wild
from ..._data._times import date_format, timed_labels
from ..._memory import require_memory
from ._columns import TableColumns, read_values

# What a column is taken for. These words are saved, and users see them in the summary.
NUMBER, INTEGER, ORDERED, CATEGORY = "number", "integer", "ordered", "category"
IDENTIFIER, TEXT, DATE, EMPTY, OTHER, EXCLUDED = "identifier", "text", "date", "empty", "other", "excluded"

_OF_ROLES = {
    Role.AMOUNT: NUMBER,
    Role.COUNT: INTEGER,
    Role.CATEGORY: CATEGORY,
    Role.LABEL: IDENTIFIER,
    Role.IDENTIFIER: IDENTIFIER,
    Role.TIME: DATE,
}
_COPIES = 4  # of the values that a fit holds at once: the table's, the matrix, its coding, and the fill
_FENCE = 10.0  # a new row's number is wild if it lies so many times its column's range beyond that range


class Survey(NamedTuple):
    """`values` has gaps for the `wild` cells. `timeline` has the columns that are times, and their times."""

    columns: TableColumns
    values: Array
    roles: list[Role]
    wild: Suspects
    timeline: tuple[Array, Array] | None


def survey(
    frame: Any,
    categorical: Collection[int],
    exclude: Collection[int],
    ordered: bool | str,
    *,
    has_codes: bool,
) -> Survey:
    """`categorical` and `exclude` hold the user's places. If it `has_codes`, those for gaps are refused."""
    require_memory(8 * _COPIES * frame.size, f"Imputing {len(frame):,} x {frame.shape[1]:,} cells")
    roles, kinds = _roles_and_kinds(frame, categorical, exclude)
    timed, times = _timed_columns(frame, roles, kinds, ordered)
    kinds[timed] = NUMBER if NUMBER in kinds[timed] else INTEGER
    levels, counts = {}, {}
    for place in np.flatnonzero(np.isin(kinds, [ORDERED, CATEGORY])).tolist():
        levels[place], counts[place] = _levels(plain(frame.iloc[:, place]), kinds[place])
    categories = [place for place in levels if kinds[place] == CATEGORY and len(levels[place]) > 2]
    is_number = np.isin(kinds, [NUMBER, INTEGER, ORDERED, CATEGORY])
    dated = [
        place
        for place in np.flatnonzero(kinds == DATE).tolist()
        if is_number.any() and frame.iloc[:, place].nunique() > 1
    ]
    is_number[categories], is_number[dated] = False, True
    places = np.append(np.flatnonzero(is_number), categories).astype(np.intp)
    positions = {place: k for k, place in enumerate(places.tolist())}
    levels = {positions[place]: each for place, each in levels.items()}
    dates = {positions[place]: date_format(plain(frame.iloc[:, place])) for place in dated}
    values = read_values(frame, places, levels, dates)

    numbers, kinds_of_numbers = values[:, : is_number.sum()], kinds[is_number]
    wild = _set_aside(frame, numbers, places, kinds_of_numbers, has_codes)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    timeline = np.searchsorted(places[: len(low)], timed)
    if len(timeline):  # they hold one quantity, of which few rows show a poor range at any one time
        low[timeline], high[timeline] = np.nanmin(low[timeline]), np.nanmax(high[timeline])
    magnitudes = np.maximum(-low, high)
    if (tiny := (magnitudes > 0) & (magnitudes < SMALLEST)).any():
        name = frame.columns[places[tiny.argmax()]]
        raise ValueError(f"Column {show(name)} is all below {SMALLEST:g}. Rescale it.")
    columns = TableColumns(
        names=frame.columns,
        kinds=tuple(kinds),
        places=places,
        levels=levels,
        level_counts=tuple(counts[place] for place in categories),
        low=low,
        high=high,
        whole=~np.isin(kinds_of_numbers, [NUMBER, DATE]),
        dates=dates,
        fences=_fences(low, high, np.isin(kinds_of_numbers, [NUMBER, INTEGER]), wild),
    )
    return Survey(columns, values, roles, wild, (timeline, times) if len(timeline) else None)


def _roles_and_kinds(
    frame: Any, categorical: Collection[int], exclude: Collection[int]
) -> tuple[list[Role], Array]:
    roles, kinds = roles_of(frame), np.empty(frame.shape[1], dtype=object)
    for place, dtype in enumerate(frame.dtypes.tolist()):
        if place in exclude:
            roles[place], kinds[place] = Role.UNUSED, EXCLUDED
        elif place in categorical and frame.iloc[:, place].notna().any():
            roles[place], kinds[place] = Role.CATEGORY, CATEGORY
        elif dtype.kind in "iuf" and roles[place] in (Role.AMOUNT, Role.COUNT):
            kinds[place] = _OF_ROLES[roles[place]]
        else:
            kinds[place] = _kind_of(plain(frame.iloc[:, place]), roles[place])
    return roles, kinds


def _kind_of(column: Any, role: Role) -> str:
    if column.dtype.kind == "c":
        return OTHER
    if role is Role.CATEGORY and getattr(column.dtype, "ordered", False):
        return ORDERED
    if role is Role.TIME and column.dtype.kind in "iuf":  # a year is a value too
        return NUMBER if (column.dropna() % 1).any() else INTEGER
    if role is Role.LABEL and " " in str(column.dropna().iloc[0]):
        return TEXT
    if role not in (Role.COUNT, Role.UNUSED):
        return _OF_ROLES[role]
    held = pd.api.types.infer_dtype(column.dropna())
    if role is Role.UNUSED:
        return EMPTY if column.isna().all() else TEXT if held == "string" else OTHER
    # A few whole numbers that are held as text are codes, between which there is nothing.
    return CATEGORY if held == "boolean" or (held == "string" and column.nunique() <= FEW_LEVELS) else INTEGER


def _timed_columns(
    frame: Any, roles: Sequence[Role], kinds: Array, ordered: bool | str
) -> tuple[Array, Array]:
    """The places of the columns that are times, in order, and those times. An empty one is among them."""
    none = np.empty(0, np.intp), np.empty(0)
    if ordered not in ("auto", "columns"):
        return none
    places = np.flatnonzero(np.isin(kinds, [NUMBER, INTEGER, EMPTY]))
    if found := timed_labels(frame.columns[places]):
        places, times = places[found[0]], found[1]
    elif ordered == "columns":
        times = np.arange(len(places), dtype=float)
    else:
        return none
    if (kinds[places] != EMPTY).sum() < 2 or (ordered == "auto" and Clock.of(frame, roles)):
        return none
    return places, times


def _levels(column: Any, kind: str) -> tuple[Any, Array]:
    """A column's levels and their counts. Ordered ones, and a pair, keep their own order."""
    if kind == ORDERED:
        return column.array.categories, np.empty(0)
    codes, distinct = pd.factorize(column, sort=True)
    counts = np.bincount(codes[codes >= 0])
    order = np.argsort(-counts, kind="stable") if len(counts) > 2 else np.arange(len(counts))
    return pd.Index(np.asarray(distinct)[order]), counts[order]


def _set_aside(frame: Any, numbers: Array, places: Array, kinds: Array, has_codes: bool) -> Suspects:
    """Refuses a code for a gap among the amounts, and makes gaps of their wild cells and of wild dates."""
    own, dated = np.flatnonzero(np.isin(kinds, [NUMBER, INTEGER])), np.flatnonzero(kinds == DATE)
    amounts = numbers if len(own) == len(kinds) else numbers[:, own]
    if has_codes and len(own):
        labels = Labels("row", len(amounts)), Labels.of_index("column", frame.columns[places[own]])
        refuse_gap_codes(amounts, labels, is_mixed=True)
    found = (find_wild(amounts), own), (find_wild(numbers[:, dated]), dated)
    parts = [(each.rows, at[each.cols], each.values, each.expected) for each, at in found]
    wild = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
    numbers[wild.rows, wild.cols] = np.nan
    return wild


def _fences(low: Array, high: Array, is_amount: Array, wild: Suspects) -> Array:
    """From where on a new row's numbers are wild. Any as far out as the table's own wild cells are too."""
    reach = np.where(is_amount & (high > low), _FENCE * (high - low), np.inf)
    fences, is_high = np.array([low - reach, high + reach]), wild.values > high[wild.cols]
    is_low = wild.values < low[wild.cols]
    np.maximum.at(fences[0], wild.cols[is_low], (wild.values + low[wild.cols])[is_low] / 2)
    np.minimum.at(fences[1], wild.cols[is_high], (wild.values + high[wild.cols])[is_high] / 2)
    return fences
