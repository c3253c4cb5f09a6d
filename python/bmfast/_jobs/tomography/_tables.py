"""Counts and expectation values in a DataFrame or a Series, read by their labels."""

import re
from typing import Any

import numpy as np

from ..._data._arrays import as_numbers
from ..._objects import has_default_labels

_BASIS = re.compile(r"[XYZ ]+", re.IGNORECASE)
_OUTCOME = re.compile(r"[01 ]+")
_PAULI = re.compile(r"[IXYZ ]+", re.IGNORECASE)


def count_lines(table: Any) -> tuple[list[Any], list[Any], np.ndarray]:
    """Each count's basis, outcome and value. A gap is an outcome that was never seen."""
    if table.ndim == 1:
        table = table.rename(None).reset_index(allow_duplicates=True)
    elif not has_default_labels(table.index) and _all_match(_BASIS, table.index.get_level_values(0)):
        table = table.reset_index(allow_duplicates=True)
    if _all_match(_BASIS, table.columns):  # as pandas makes it from {basis: {outcome: count}}
        table = table.T.reset_index(allow_duplicates=True)
    columns = [column for _, column in table.items()]
    bases = _only_match(_BASIS, columns, "a basis such as 'XZ'")
    rest = [column for column in columns if column is not bases]
    if any(_all_match(_OUTCOME, column) for column in rest) or not _all_name_outcomes(rest):
        outcomes = _only_match(_OUTCOME, rest, "an outcome as text, such as '01'")
        lines, numbers = (bases.tolist(), outcomes.tolist()), _values(table, [bases, outcomes], "count")
    else:
        lines = bases.tolist() * len(rest), [str(column.name) for column in rest for _ in bases]
        numbers = np.concatenate([as_numbers(column, "the counts") for column in rest])
    return *lines, np.where(np.isnan(numbers), 0.0, numbers)


def by_pauli_string(table: Any, name: str) -> list[tuple[Any, Any]]:
    """The strings and values of a Series, or of a table with one column of each."""
    if table.ndim == 2:
        table = table.reset_index() if _all_match(_PAULI, table.index) else table
        strings = _only_match(_PAULI, [column for _, column in table.items()], "a Pauli string such as 'XI'")
        return list(zip(strings, _values(table, [strings], name).tolist(), strict=True))
    return list(table.items())


def _all_match(pattern: re.Pattern[str], labels: Any) -> bool:
    return len(labels) > 0 and all(
        isinstance(label, str) and pattern.fullmatch(label) for label in labels.unique()
    )


def _all_name_outcomes(columns: list[Any]) -> bool:
    return bool(columns) and all(_OUTCOME.fullmatch(str(column.name)) for column in columns)


def _only_match(pattern: re.Pattern[str], columns: list[Any], what: str) -> Any:
    found = [column for column in columns if _all_match(pattern, column)]
    if len(found) != 1:
        raise ValueError(f"The table needs one column with {what} in every row, but has {len(found)}.")
    return found[0]


def _values(table: Any, labels: list[Any], name: str) -> np.ndarray:
    """The one other column, or the one with this name."""
    rest = table.drop(columns=[column.name for column in labels])
    named = [column for column in rest if str(column).lower().removesuffix("s") == name]
    if rest.shape[1] != 1 and len(named) != 1:
        raise ValueError(f"The table has {rest.shape[1]} other columns. Keep one, or name one {name!r}.")
    return as_numbers(rest[named[0]] if named else rest.iloc[:, 0], f"the {name}s")
