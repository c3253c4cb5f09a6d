"""The labels of a long table or an edge list: their order, and those that look alike."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._warnings import warn
from ._table import Table

# The curled quotes and the dashes that a word processor puts in.
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def in_order(labels: Iterable[str]) -> pd.Index:
    """Distinct labels, sorted so that the order of lines does not matter. 9 comes before 10."""
    names = sorted(labels)
    if "".join(names).isdecimal():
        names.sort(key=len)
    return pd.Index(names, dtype=object)


def warn_of_lookalikes(table: Table, *columns: pd.Categorical) -> None:
    """Labels stay as typed, so Heat and heat are two. That is more often a slip than meant."""
    names = [name for column in columns for name in column.categories.tolist()]
    if "".join(names).isdecimal():
        return
    seen: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().translate(_PLAIN_PUNCTUATION)
        key = " ".join(plain.split()).removesuffix(".0").rstrip(".")
        if (earlier := seen.setdefault(key, name)) != name:
            holds = (np.any([column == label for column in columns], axis=0) for label in (earlier, name))
            rows = dict.fromkeys(int(np.argmax(where)) for where in holds)
            warn(f"{table.place(*rows)}: {earlier!r} and {name!r} are taken as two labels. Are they one?")
            return
