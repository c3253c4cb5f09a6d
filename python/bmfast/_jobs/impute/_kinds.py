"""What a column that is not plainly numeric holds: numbers, levels, or something that passes through."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..._data._arrays import is_number
from ..._data._labels import show

NUMBER, INTEGER, ORDERED, CATEGORY = "number", "integer", "ordered", "category"
IDENTIFIER, TEXT, DATE, EMPTY, OTHER, EXCLUDED = "identifier", "text", "date", "empty", "other", "excluded"

_FEW_LEVELS = (
    10  # up to here, one repeat shows that values are levels; beyond, each must occur twice on average
)
_MOST_TEXT_LEVELS = 100
_FEWEST_SERIAL = 10  # distinct whole numbers in a row, before they count as row numbers
_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$|^(id|Id|ID)[\W_]|^(rownames|Unnamed: 0)$")
_AXIS_NAME = re.compile(r"^[tx]$|time|hour|day|week|month|year|age$|step|period|round|dose", re.IGNORECASE)
_DATE = re.compile(r"(\d{4}-\d\d(-\d\d)?|\d{1,4}[/.-]\d\d?[/.-]\d{1,4}|\d\d?:\d\d(:\d\d)?)([ T]\d.*)?")
_INFERRED = {
    "integer": INTEGER,
    "integer-na": INTEGER,
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal"], NUMBER),
    **dict.fromkeys(["date", "datetime", "datetime64", "time", "period", "timedelta", "timedelta64"], DATE),
    "boolean": CATEGORY,
}


def kind_of(column: Any) -> str:
    """The kind of a column whose dtype is not that of real numbers."""
    dtype, present = column.dtype, column.dropna()
    if len(present) == 0:
        return EMPTY
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.ordered:
            return ORDERED
        distinct = present.nunique()
        return CATEGORY if distinct <= _FEW_LEVELS or _recur(distinct, len(present)) else IDENTIFIER
    inferred = pd.api.types.infer_dtype(present)
    if inferred in _INFERRED:
        return _INFERRED[inferred]
    if inferred != "string" and not (inferred.startswith("mixed") and all(map(np.isscalar, present))):
        return OTHER
    levels = np.asarray(present.unique(), dtype=object)
    if all(_DATE.fullmatch(str(level)) for level in levels[:_MOST_TEXT_LEVELS]):
        return DATE
    if inferred != "string":
        _refuse_stray_text(column, present)
    if len(levels) <= _MOST_TEXT_LEVELS and _recur(len(levels), len(present)):
        return CATEGORY
    return IDENTIFIER if len(levels) == len(present) and " " not in str(levels[0]) else TEXT


def is_identifier(name: Any, kind: str, numbers: np.ndarray) -> bool:
    """Whether a column of whole numbers is named as an identifier, or numbers the rows."""
    if not isinstance(name, str):  # an array's columns are all data
        return False
    if _ID_NAME.search(name):
        return True
    could_be_serial = kind == INTEGER and len(numbers) >= _FEWEST_SERIAL and not _AXIS_NAME.search(name)
    return could_be_serial and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _recur(distinct: int, count: int) -> bool:
    return distinct <= max(count / 2, min(_FEW_LEVELS, count - 1), 2)


def _refuse_stray_text(column: Any, present: Any) -> None:
    is_text = np.array([isinstance(item, str) for item in present])
    if is_text.any() and 2 * sum(map(is_number, present[~is_text])) > len(present):
        row, stray = present.index[is_text.argmax()], present.iloc[is_text.argmax()]
        raise ValueError(
            f"Column {show(column.name)} mixes numbers with {show(stray)}, in row {show(row)}. Convert it "
            "with pandas.to_numeric, or name it in categorical= or exclude=."
        )
