"""A table whose cells stay as typed until a job says which are labels and which are numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ._cells import CellError, NumberReader, as_labels, clean_label
from ._options import ReadOptions


class NoRows(ValueError):
    """A file with no data, which is no fault in one part of several."""


@dataclass(frozen=True)
class Dialect:
    """How a table is spelt, so that its output can be spelt the same way."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    header: bool = True


@dataclass(frozen=True)
class Records:
    """Chosen columns of a table: one array of text for each label column, and a block of numbers."""

    labels: list[pd.Categorical]
    numbers: np.ndarray
    decimal: str


@dataclass(frozen=True)
class Table:
    """A rectangle of cells, with no title, comment or blank line left in it."""

    name: str
    columns: list[str]  # "1", "2", ... where there is no header
    lines: np.ndarray  # each row's line in the file
    sample: list[list[str]]  # rows from all through the table, the first ones first
    fetch: Callable[[Sequence[int]], list[np.ndarray]]  # raw columns, parsed in one pass
    options: ReadOptions
    dialect: Dialect
    form: str  # how the file was understood, for the summary
    titles: list[list[str]] = field(default_factory=list)  # the lines above the table, comments apart
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, *rows: int) -> str:
        """Where rows stand in the file, to open a message with."""
        numbers = " and ".join(str(self.lines[row]) for row in rows)
        return f"{self.name}, {self.unit}{'s' if len(rows) > 1 else ''} {numbers}"

    def called(self, column: int) -> str:
        """A column's name for a message."""
        return (
            self.columns[column] if self.dialect.header and self.columns[column] else f"column {column + 1}"
        )

    def find(self, *names: str) -> int | None:
        """The first column with one of these names, whatever the case, spacing and punctuation."""
        keys = [name_key(column) for column in self.columns]
        return next((keys.index(key) for key in map(name_key, names) if key and key in keys), None)

    def position(self, column: str) -> int:
        """The column that a user means by a name, or by a number counted from 1."""
        column = clean_label(column)
        found = self.columns.index(column) if column in self.columns else self.find(column)
        if found is not None:
            return found
        if column.isdecimal() and 1 <= int(column) <= len(self.columns):
            return int(column) - 1
        raise ValueError(f"{self.name} has no column {column!r}. Its columns are {listed(self.columns)}.")

    def select(
        self,
        labels: Sequence[int] = (),
        numbers: Sequence[int] = (),
        *,
        blank_labels: bool = False,
        gaps: bool = True,
        advice: str = "",
    ) -> Records:
        """Read some columns as text and some as floats, with NaN for a gap unless `gaps` is false.

        `advice` ends the message about a bad cell.
        """
        raw = self.fetch([*labels, *numbers])
        reader = NumberReader(self.options.missing, self.options.decimal, self.dialect.separator)
        texts, block = [], np.empty((len(self), len(numbers)), order="F")
        for k, column in enumerate([*labels, *numbers]):
            try:
                if k < len(labels):
                    texts.append(as_labels(raw.pop(0), blanks=blank_labels))
                else:
                    block[:, k - len(labels)] = reader.read(raw.pop(0), gaps=gaps)
            except CellError as error:
                place = f"{self.place(error.row)}, column {self.columns[column] or column + 1}"
                raise ValueError(f"{place}: {error} {advice}".rstrip()) from None
        return Records(texts, block, reader.decimal)


def name_key(name: str) -> str:
    """A column name less case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names for a message, cut short where there are many."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def sample_rows(count: int, width: int) -> np.ndarray:
    """The rows by which a table's layout is judged: its first ones, and as many spread through the rest."""
    half = int(np.clip(30_000 // width, 20, 1000))
    return np.union1d(np.arange(min(count, half)), np.linspace(0, count - 1, half).astype(int))
