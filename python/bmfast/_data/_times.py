"""Dates, periods and years, as text too: which labels and columns hold them, and where they lie in time."""

import itertools
import re
from typing import Any

import numpy as np

from .._checks import Array
from .._objects import plain
from ._columns import numbers_of, read_number
from ._labels import show
from ._names import TIME_UNITS, names_clock, names_identifier, names_time, names_year, words_of

YEARS = 1500, 2200
_UNIX_SECONDS = 3e8, 4.2e9  # from 1979 to 2103
_FEWEST_STEPS = 8  # rising numbers, before their order is taken for more than chance
_FEWEST_TIMES = 4  # columns, for their order to count
_JUDGED = 1000  # distinct dates, by which their format is chosen
SECONDS_PER_DAY = 86400
_TIME_OBJECTS = ("date", "datetime", "datetime64", "time", "period", "timedelta", "timedelta64")

_ISO = "ISO8601"
_COULD_BE_DATE = re.compile(r"\d+[-/.:]\d|\d+[-/. ]*[A-Za-z]{3}|[A-Za-z]{3,9}[-/., ]+\d")
# These apply once every separator is a space. Where month and day both fit, the month comes first.
_DAYS = (
    *("%m %d %Y", "%d %m %Y", "%m %d %y", "%d %m %y", "%Y %m %d", "%Y %m", "%m %Y"),
    *("%d %b %Y", "%d %b %y", "%d%b%Y", "%b %d %Y", "%b %Y", "%b %y", "%Y %b", ""),
)
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_SEPARATORS = r"[-/., ]+"
_PERIOD = re.compile(r"(?P<year>\d{4})[-_ :]?(?P<unit>[QM])(?P<count>\d\d?)", re.IGNORECASE)
_QUARTER_FIRST = re.compile(r"(?P<unit>Q)(?P<count>[1-4])[-_ /]?(?P<year>\d{4})", re.IGNORECASE)
_WEEK = re.compile(r"(\d{4})[-_ ]?W(\d\d?)", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월](?: ?(\d\d?) ?[日일])?")
# X1990, gdp_1990, 1990 [YR1990], and the season 1990/91.
_YEAR_IN_A_LABEL = re.compile(r"(\D*)(\d{4})(?: \[YR\d{4}\]|[-/]\d\d|[-/]\d{4})?(\D*)")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
# In English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTHS = (
    "jan january januar jänner janvier janv enero ene janeiro gennaio januari",
    "feb february februar février févr fév febrero fevereiro fev febbraio februari",
    "mar march märz mär mrz mars marzo março maart mrt",
    "apr april avril avr abril abr aprile",
    "may mai mayo maio maggio mei",
    "jun june juni juin junio junho giugno",
    "jul july juli juillet juil julio julho luglio",
    "aug august août agosto ago augustus",
    "sep september sept septembre septiembre setembro settembre",
    "oct october oktober okt octobre octubre outubro ottobre",
    "nov november novembre noviembre novembro",
    "dec december dezember dez décembre déc diciembre dic dezembro dicembre",
)
_IDLE_WORDS = "de of mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday"
_IN_ENGLISH = {name: names[:3] for names in _MONTHS for name in names.split()} | dict.fromkeys(
    _IDLE_WORDS.split(), ""
)
_MOST_MISTYPED = 0.02  # of the distinct dates of a column


def checked_order(ordered: Any) -> Any:
    if isinstance(ordered, bool | np.bool_):
        return bool(ordered)
    if not (isinstance(ordered, str) and ordered in ("auto", "columns")):
        raise ValueError(f'ordered must be "auto", True, "columns" or False, not {ordered!r}.')
    return ordered


def could_be_times(labels: Any, name: Any) -> bool:
    """False for most arrays of numbered labels, at no cost and without pandas."""
    if name is not None or not (isinstance(labels, np.ndarray) and labels.dtype.kind in "iuf"):
        return True
    return _within(labels, *YEARS)


def times_of(labels: Any) -> Array | None:
    """Where each item of an Index or a Series lies in time, or None if they are not times.

    The earliest is at 0, the usual step is 1, and a gap is NaN. Months count as equally long.
    """
    import pandas as pd

    if isinstance(labels, pd.MultiIndex):
        return None
    column = plain(pd.Series(labels))
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column), name=column.name)
    if holds_dates(column):
        return _on_a_line(_counted(time_values(column)))
    numbers = _label_numbers(column)
    if numbers is None or names_identifier(column.name):
        return None
    if not (names_time(column.name) or _within(numbers, *YEARS)):
        return None
    days = _packed_days(numbers)
    return _on_a_line(numbers if days is None else _counted(days))


def timed_labels(columns: Any) -> tuple[Array, Array] | None:
    """The places of those of a table's columns whose labels are times, earliest first, and those times."""
    import pandas as pd

    dated = np.flatnonzero([any(map(str.isdigit, str(label))) for label in columns.tolist()])
    labels = pd.Index(columns[dated].tolist(), name=columns.names[0], tupleize_cols=False)
    times = times_of(labels) if len(dated) >= _FEWEST_TIMES else None
    if times is None or len(np.unique(times)) < len(times) or np.isnan(times).any():
        return None
    return dated[np.argsort(times)], np.sort(times)


def time_axis(labels: Any) -> Any:
    """Times as a figure shows them: as dates or numbers, or else as their positions."""
    import pandas as pd

    column = pd.Series(labels)
    if holds_dates(column) and column.dtype.kind != "m":
        return pd.to_datetime(time_values(column), unit="D")
    numbers = _label_numbers(column)
    return np.arange(len(column)) if numbers is None or np.isnan(numbers).any() else numbers


def joined_times(parts: Any) -> tuple[Array, str] | None:
    """The times that columns named as units, such as year and month, give together, and their names."""
    timed = list(parts.items())
    if TIME_UNITS["month"] in [time_unit(name) for name, _ in timed]:  # a month implies its quarter
        timed = [each for each in timed if time_unit(each[0]) not in (TIME_UNITS["qtr"], TIME_UNITS["week"])]
    times = _on_a_line(np.sum([time_unit(name) * numbers_of(column) for name, column in timed], axis=0))
    return None if times is None else (times, " and ".join(show(name) for name, _ in timed))


def time_unit(name: Any) -> float:
    """The days in the unit that a column is named as, or 0."""
    return TIME_UNITS.get("".join(words_of(name)), 0.0)


def holds_dates(column: Any) -> bool:
    """Whether a column holds dates, periods, durations or times of day, as such or as text."""
    from pandas.api.types import infer_dtype

    if column.dtype.kind not in "OU":
        return column.dtype.kind in "mM"
    return infer_dtype(column.dropna()) in _TIME_OBJECTS or date_format(column) is not None


def are_times(name: Any, numbers: Array) -> bool:
    """Whether a column's numbers say when, and not how long: years, Unix times, or steps in order."""
    if names_year(name) and _within(numbers, *YEARS):
        return True
    if not names_time(name):
        return False
    if are_unix_times(numbers) or _packed_days(numbers) is not None:
        return True
    steps = np.diff(numbers)
    moves = steps[steps != 0]
    if len(numbers) < _FEWEST_STEPS or len(moves) < 2 or np.isnan(steps).any():
        return False
    if names_clock(name) and ((steps > 0).all() or (steps < 0).all()):
        return True
    # A panel starts again for each unit, or stays at one time for all its units.
    usual = np.median(moves)
    is_regular = np.isclose(moves, usual, rtol=0.01, atol=0)
    if 2 * len(moves) > len(steps):
        return bool(is_regular.mean() >= 0.6)
    runs = np.diff(np.flatnonzero(np.concatenate([[True], steps != 0, [True]])))
    return bool(is_regular.mean() >= 0.6 and np.ptp(runs) <= 0.25 * runs.max())


def are_unix_times(numbers: Array) -> bool:
    """Whether these could count the seconds since 1970, or thousandths of them and so on."""
    return any(_within(numbers / scale, *_UNIX_SECONDS) for scale in (1, 1e3, 1e6, 1e9))


def date_format(column: Any) -> str | None:
    """The format of a column of dates as text, or None if it is not one."""
    first = next(iter(column.dropna()[:1]), None)
    if not isinstance(first, str) or read_number(first) is not None:
        return None
    if not _COULD_BE_DATE.match(first := _tidied(first)):
        return None
    texts = column.dropna().astype(str).drop_duplicates()
    texts = texts.iloc[:: len(texts) // _JUDGED + 1]
    if re.match(r"\d{4}-\d\d", first) and _parsed(texts, _ISO).isna().mean() <= _MOST_MISTYPED:
        return _ISO
    spaced = re.sub(_SEPARATORS, " ", first)
    faults = {}
    for day, clock in itertools.product(_DAYS, _CLOCKS):
        form = f"{day} {clock}".strip()
        if form.count(" ") == spaced.count(" ") and form.count(":") == spaced.count(":") and form:
            dates = _parsed(texts[:1], form)
            if dates.notna().all() and (dates := _parsed(texts, form)).isna().mean() <= _MOST_MISTYPED:
                steps = np.diff(np.unique(_days(dates.dropna())))
                faults[form] = dates.isna().sum(), round(steps.max() / np.median(steps)) if len(steps) else 1
    # 01/02/2020, 01/03/2020... are months if that spaces them more evenly.
    return min(faults, key=faults.__getitem__, default=None)


def time_values(column: Any, form: str | None = None) -> Array:
    """A column of times as numbers: days since 1970 for dates, and a year as itself.

    `form` is the `date_format` of the column that was fitted, since a few new dates may fit several.
    """
    import pandas as pd

    column = plain(column)
    held = pd.api.types.infer_dtype(column.dropna())
    if isinstance(column.dtype, pd.PeriodDtype) or held == "period":
        return _days(pd.Series(pd.PeriodIndex(column).start_time))
    if column.dtype.kind == "m" or held.startswith("timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan) / SECONDS_PER_DAY
    if held == "time":
        return _days(_parsed(column.astype(object).map(str, na_action="ignore").str[:8], "%H:%M:%S"))
    if column.dtype.kind == "M" or held in _TIME_OBJECTS:
        return _days(pd.to_datetime(column, utc=True, errors="coerce"))
    if held == "string" and (form := form or date_format(column)):
        return _days(_parsed(column, form))
    numbers = numbers_of(column)
    days = _packed_days(numbers)
    return numbers if days is None else days


def _parsed(texts: Any, form: str) -> Any:
    import pandas as pd

    codes, distinct = texts.factorize()
    tidy = [_tidied(text) for text in distinct.tolist()]
    if form != _ISO:
        tidy = [re.sub(_SEPARATORS, " ", text) for text in tidy]
    dates = pd.to_datetime([*tidy, None], format=form, errors="coerce", utc=True)
    return pd.Series(dates[codes])


def _tidied(text: str) -> str:
    """2020Q2, Q2 2020, 2020M04, 2020-W14 and 2020年4月 as ISO dates, and other text with English months."""
    text = text.strip()
    if found := _PERIOD.fullmatch(text) or _QUARTER_FIRST.fullmatch(text):
        count = int(found["count"])
        return f"{found['year']}-{3 * count - 2 if found['unit'] in 'Qq' else count:02}-01"
    if found := _WEEK.fullmatch(text):  # the first week is that of 4 January
        monday = np.busday_offset(f"{found[1]}-01-04", int(found[2]) - 1, "backward", "Mon")
        return str(monday)
    if found := _YEAR_FIRST.fullmatch(text):
        return f"{found[1]}-{found[2]:0>2}-{found[3] or 1:0>2}"
    return _LETTERS.sub(lambda word: _IN_ENGLISH.get(word[0].lower(), word[0]), text).strip(", ")


def _days(dates: Any) -> Array:
    """Days since 1970, by the clock in UTC."""
    moments = (dates if dates.dt.tz is None else dates.dt.tz_convert(None)).astype("datetime64[us]")
    return (moments.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _packed_days(numbers: Array) -> Array | None:
    """The days of numbers such as 20200131 or 202001, or None if they are not all such."""
    import pandas as pd

    for form, scale in (("%Y%m%d", 1e4), ("%Y%m", 1e2)):
        if _within(numbers / scale, *YEARS) and not (numbers % 1 > 0).any():
            texts = pd.Series(numbers).astype("Int64").astype("string")
            days = _days(pd.to_datetime(texts, format=form, errors="coerce"))
            return days if np.array_equal(np.isnan(days), np.isnan(numbers)) else None
    return None


def _label_numbers(column: Any) -> Array | None:
    """The labels as numbers, or as the years in them if that is all that tells them apart."""
    if column.dtype.kind not in "OU":
        return numbers_of(column) if column.dtype.kind in "iuf" else None
    labels = column.astype(object).where(column.notna(), np.nan).tolist()
    if read_number(next(iter(labels), None)) is not None:
        numbers = [read_number(label) for label in labels]
        return None if None in numbers else np.array(numbers)
    years, affixes = [], set()
    for label in labels:
        if not (isinstance(label, str) and (found := _YEAR_IN_A_LABEL.fullmatch(label))):
            return None
        years.append(float(found[2]))
        affixes.add((found[1], found[3]))
    return np.array(years) if len(affixes) == 1 else None


def _counted(days: Array) -> Array:
    """Days as months, if no two of them are much less than a month apart."""
    known = ~np.isnan(days)
    distinct = np.unique(days[known])
    if len(distinct) < 2 or np.diff(distinct).min() < 26:
        return days
    return np.rint((days - distinct[0]) / TIME_UNITS["month"])


def _on_a_line(times: Array) -> Array | None:
    distinct = np.unique(times[np.isfinite(times)])
    if len(distinct) < 2:
        return None
    steps = np.sort(np.diff(distinct))
    usual = steps[(len(steps) - 1) // 2]
    # Hours as fractions of a day, and months as rounded fractions of a year, are nearly whole steps.
    counts = np.diff(distinct) / usual
    counts = np.where(np.abs(counts - np.rint(counts)) < 0.02 * np.rint(counts), np.rint(counts), counts)
    positions = np.concatenate([[0.0], np.cumsum(counts), [np.nan]])
    return np.where(np.isfinite(times), positions[np.searchsorted(distinct, times)], np.nan)


def _within(numbers: Array, low: float, high: float) -> bool:
    return len(numbers) > 0 and bool(low <= np.fmin.reduce(numbers) <= np.fmax.reduce(numbers) <= high)
