"""A table whose cells stay as typed until a job says which are labels and which are numbers."""

import contextlib
import fnmatch
import functools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._cells import CellError, NumberReader, as_labels, clean_label
from ._options import ReadOptions
from ._profile import Profile

# A table of many short columns is converted some at a time, since each call costs as much as 1,000 cells.
_CELLS_AT_ONCE = 1 << 16
_FEWEST_CALLS = 100
_MOST_NAMED = 100  # columns in one message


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
    rows: Callable[[], Iterator[Sequence[str]]]  # every row's cells as text
    options: ReadOptions
    dialect: Dialect
    form: str  # how the file was understood, for the summary
    sizes: tuple[int, int] | None = None  # a graph's numbers of vertices and edges, from the line above
    unit: str = "line"
    typed: list[Any] | None = None  # each column as a pandas array, if the file gives its cells types

    def __len__(self) -> int:
        return len(self.lines)

    @functools.cached_property
    def profiles(self) -> list[Profile]:
        return [Profile.of(cells, self.options.missing) for cells in zip(*self.sample, strict=True)]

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
        found = self._lookup(column)
        if found is None:
            raise ValueError(f"{self.name} has no column {column!r}. Its columns are {listed(self.columns)}.")
        return found

    def positions(self, choices: Sequence[str]) -> list[int]:
        """The columns meant by names, numbers, ranges such as 1990:2000 and patterns such as "gene_*"."""
        return list(
            dict.fromkeys(j for choice in choices for j in self._span(choice) or [self.position(choice)])
        )

    def has_span(self, choices: Sequence[str]) -> bool:
        """Whether any of these is a range or a pattern."""
        return any(map(self._span, choices))

    def select(
        self,
        labels: Sequence[int] = (),
        numbers: Sequence[int] = (),
        *,
        blank_labels: bool = False,
        gaps: bool = True,
        optional: bool = False,
    ) -> Records:
        """Read some columns as text and some as floats, with NaN for a gap unless `gaps` is false.

        `optional` says that the user may take columns out of `numbers`, with --labels.
        """
        raw = self.fetch([*labels, *numbers])
        texts = []
        for column in labels:
            try:
                texts.append(as_labels(raw.pop(0), blanks=blank_labels))
            except CellError as error:
                raise ValueError(self._complaint(column, error)) from None
        reader = NumberReader(self.options.missing, self.options.decimal, self.dialect.separator)
        block, faults = np.empty((len(numbers), len(self))), {}
        step = max(1, min(_CELLS_AT_ONCE // len(self), len(numbers) // _FEWEST_CALLS))
        for first in range(0, len(numbers), step):
            some, raw[:step] = raw[:step], []
            if len(some) > 1 and len({cells.dtype.kind for cells in some}) == 1:
                with contextlib.suppress(CellError):  # each column then answers for itself
                    together = reader.read(np.concatenate(some), gaps=gaps)
                    block[first : first + step] = together.reshape(len(some), -1)
                    continue
            for k, cells in enumerate(some, first):
                try:
                    block[k] = reader.read(cells, gaps=gaps)
                except CellError as error:
                    faults[numbers[k]] = error
        if faults:
            raise ValueError(self._complaints(faults, optional))
        return Records(texts, block.T, reader.decimal)

    def _lookup(self, column: str) -> int | None:
        column = clean_label(column)
        found = self.columns.index(column) if column in self.columns else self.find(column)
        if found is None and column.isdecimal() and 1 <= int(column) <= len(self.columns):
            return int(column) - 1
        return found

    def _span(self, choice: str) -> list[int]:
        """The columns of a range or a pattern, or none if the choice is neither."""
        if choice in self.columns:
            return []
        if re.search(r"[*?]|\[.+\]", choice):
            matches = re.compile(fnmatch.translate(choice), re.IGNORECASE).match
            found = [j for j, name in enumerate(self.columns) if matches(name)]
            if not found and self._lookup(choice) is None:
                raise ValueError(
                    f"No column of {self.name} matches {choice!r}. They are {listed(self.columns)}."
                )
            return found
        if choice.count(":") != 1:
            return []
        start, end = choice.split(":")
        first, last = (
            self.position(start) if start else 0,
            self.position(end) if end else len(self.columns) - 1,
        )
        if first > last:
            raise ValueError(
                f"{self.name} has the column {start} after {end}. Write the range as {end}:{start}."
            )
        return list(range(first, last + 1))

    def _complaint(self, column: int, error: CellError) -> str:
        doubt = error.is_word and error.row == 0 and not self.dialect.header and self.options.header is None
        return (
            f"{self.place(error.row)}, column {self.columns[column] or column + 1}: {error}"
            + f" If this {self.unit} names the columns, pass --header." * doubt
        )

    def _complaints(self, faults: dict[int, CellError], optional: bool) -> str:
        """The first column's fault in full, and the names of all the others."""
        names = {j: self.columns[j] or str(j + 1) for j in faults}
        first, *others = faults
        message = self._complaint(first, faults[first])
        if others:
            also = listed([names[j] for j in others], most=_MOST_NAMED)
            message += f" These columns also have cells that are not plain numbers: {also}."
        worded = [names[j] for j in faults if faults[j].is_word]
        if optional and 0 < len(worded) <= _MOST_NAMED:
            quoted = ",".join(f'"{name}"' if "," in name else name for name in worded)
            message += f" Columns that are not data go in --labels, as in --labels {shlex.quote(quoted)}."
        return message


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
