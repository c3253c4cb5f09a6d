"""pandas' labels, columns and tables as plain parts, and back, with their types kept."""

import datetime
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ._schema import Unknown


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """The kind and the parts of a pandas value, or None for any other value."""
    for kind, (cls, to_parts, _) in _KINDS.items():
        if isinstance(value, cls):
            return kind, to_parts(value)
    return None


def put_together(kind: str, parts: list[Any]) -> Any:
    if kind not in _KINDS:
        raise Unknown(f"a {kind!r}")
    return _KINDS[kind][2](*parts)


def _contents(column: pd.Index | pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _frame(index: pd.Index, columns: pd.Index, contents: list[Any]) -> pd.DataFrame:
    # The dtype is repeated so that pandas does not infer another for a column of objects.
    series = {at: pd.Series(column, dtype=column.dtype) for at, column in enumerate(contents)}
    frame = pd.DataFrame(series, index=None if series else range(len(index)))
    return frame.set_axis(index).set_axis(columns, axis=1)


def _zone(moment: Any) -> str | datetime.timedelta | None:
    """A time zone's name in the IANA database, or its fixed offset, or UTC if it has neither."""
    zone = moment.tz
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or zone.utcoffset(None) or datetime.timedelta(0)


def _in_zone(moment: Any, zone: str | datetime.timedelta | None) -> Any:
    if zone is None:
        return moment
    if isinstance(zone, datetime.timedelta):
        return moment.tz_localize("UTC").tz_convert(datetime.timezone(zone))
    if zone.startswith("dateutil/"):  # pandas would open the rest as a path
        raise ValueError(f"{zone!r} is not a time zone")
    return moment.tz_localize("UTC").tz_convert(zone)


def _dtype_name(dtype: Any) -> str:
    # pandas prints Arrow's string type under the name of another of its own.
    return "string" if str(dtype) == "string[pyarrow]" else str(dtype)


def _extension_array(items: np.ndarray, name: str) -> Any:
    if re.match(r"decimal|fixed_size|\w+<", name):  # pandas cannot read the names of these Arrow types
        return items
    # Before pandas 3, "str" is NumPy's text type, which would spell each gap as "nan".
    dtype = pd.api.types.pandas_dtype(name)
    return items if isinstance(dtype, np.dtype) else pd.array(items, dtype)


# kind: (type, to parts, from them). Each type comes before any that it derives from.
_KINDS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "pandas.NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "pandas.NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "pandas.Timestamp": (
        pd.Timestamp,
        lambda moment: [moment.to_datetime64(), _zone(moment)],
        lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    ),
    "pandas.Timedelta": (pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    "pandas.Period": (
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.Interval": (pd.Interval, lambda span: [span.left, span.right, span.closed], pd.Interval),
    "pandas.Categorical": (
        pd.Categorical,
        lambda column: [column.codes, column.categories, column.ordered],
        pd.Categorical.from_codes,
    ),
    "pandas.DatetimeArray": (
        pd.arrays.DatetimeArray,
        lambda column: [column.to_numpy(f"datetime64[{column.unit}]"), _zone(column)],
        lambda utc, zone: _in_zone(pd.array(utc), zone),
    ),
    "pandas.IntervalArray": (
        pd.arrays.IntervalArray,
        lambda column: [column.left, column.right, column.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    "pandas.ExtensionArray": (
        pd.api.extensions.ExtensionArray,
        lambda column: [column.to_numpy(dtype=object), _dtype_name(column.dtype)],
        _extension_array,
    ),
    "pandas.RangeIndex": (
        pd.RangeIndex,
        lambda index: [index.start, index.stop, index.step, index.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "pandas.MultiIndex": (
        pd.MultiIndex,
        lambda index: [list(index.levels), list(index.codes), list(index.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "pandas.Index": (
        pd.Index,
        lambda index: [_contents(index), index.name],
        lambda contents, name: pd.Index(contents, dtype=contents.dtype, name=name, tupleize_cols=False),
    ),
    "pandas.Series": (
        pd.Series,
        lambda series: [series.index, _contents(series), series.name],
        lambda index, contents, name: pd.Series(contents, index, dtype=contents.dtype, name=name),
    ),
    "pandas.DataFrame": (
        pd.DataFrame,
        lambda frame: [frame.index, frame.columns, [_contents(column) for _, column in frame.items()]],
        _frame,
    ),
}
