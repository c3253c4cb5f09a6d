"""How `impute` treats a column of each role. These words are saved, and users see them in the summary."""

from typing import Any

import pandas as pd

from ..._data._columns import plain
from ..._data._roles import FEW_LEVELS, Role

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


def kind_of(column: Any, role: Role) -> str:
    column = plain(column)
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
