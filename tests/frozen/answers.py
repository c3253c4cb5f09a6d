"""A result's answer to a question as plain JSON, and the comparison of two such answers."""

import math
import re
import warnings

import numpy as np
import pandas as pd


def answer(question, fit, names):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return plain(eval(question, {"fit": fit, **names}))


def plain(value):
    """Types are kept, except where versions of pandas differ: for text, its gaps, and the unit of times."""
    if isinstance(value, pd.DataFrame):
        contents = [_column(column) for _, column in value.items()]
        return {"index": plain(value.index), "columns": plain(value.columns), "contents": contents}
    if isinstance(value, pd.Series):
        return {"index": plain(value.index), **_column(value)}
    if isinstance(value, pd.Index):
        return {"name": plain(value.name), **_column(value)}
    if isinstance(value, np.ndarray):
        return {"dtype": str(value.dtype), "shape": list(value.shape), "array": plain(value.ravel().tolist())}
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, complex):
        return [value.real, value.imag]
    return value if isinstance(value, str | int | float | None) else str(value)


def _column(column):
    dtype = "object" if column.dtype == "str" else re.sub(r"\[[nmu]?s\b", "[unit", str(column.dtype))
    found = {"dtype": dtype, "values": [None if pd.isna(each) else plain(each) for each in column]}
    if dtype == "category":
        found |= {"categories": plain(column.dtype.categories), "ordered": column.dtype.ordered}
    return found


def differences(found, expected, tolerance, place="", size=0.0):
    """Where two answers differ. A dict may gain keys. `size` is the largest number of the enclosing list."""
    if isinstance(expected, dict) and isinstance(found, dict) and set(expected) <= set(found):
        for name, each in expected.items():
            yield from differences(found[name], each, tolerance, f"{place}[{name!r}]")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        size = max([size, *(abs(each) for each in expected if _is_finite_float(each))])
        for at, each in enumerate(expected):
            yield from differences(found[at], each, tolerance, f"{place}[{at}]", size)
    elif _is_finite_float(expected) and isinstance(found, float):
        if not abs(found - expected) <= tolerance * max(size, abs(expected), 1.0):
            yield f"{place} is {found!r}, not {expected!r}"
    elif found != expected and not (found != found and expected != expected):
        yield f"{place} is {found!r}, not {expected!r}"


def _is_finite_float(value):
    return isinstance(value, float) and math.isfinite(value)
