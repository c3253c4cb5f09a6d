"""A file's table. Its cells stay as typed until they are asked for, as labels, numbers or a DataFrame."""

import contextlib
import fnmatch
import functools
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data._columns import TRUTHS
from .._data._gap_codes import with_gaps
from .._data._names import words_of
from .._data._roles import LARGEST_EXACT, are_codes, declared
from ._cells import (
    CellError,
    Kind,
    NumberReader,
    as_labels,
    clean_label,
    factorize,
    is_numeric,
    kind_of,
    value_of,
)

# A table of many short columns is converted some at a time, since each call costs as much as 1,000 cells.
_CELLS_AT_ONCE = 1 << 16
_FEWEST_CALLS = 100
_COLUMNS_JUDGED = 200
_SHARE_OF_WORDS = 0.1
_ROWS_SHOWING_TRUTHS = 50
_MOST_NAMED = 100  # columns in one message


class NoRows(ValueError):
    """A file with no data, which is no fault in one part of several."""


class WrongShape(ValueError):
    """A file whose lines have too many or too few fields, and which may be of another form."""


@dataclass(frozen=True)
class ReadOptions:
    """What a user may say about a file. None leaves the choice to the reader."""

    missing: tuple[str, ...] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    names: tuple[str, ...] = ()  # column names that the caller expects: a row with one is a header
    expects_header: bool = False  # whether words above other words are a header, with no further evidence

    @property
    def codes(self) -> tuple[float, ...] | None:
        """The numbers that stand for a gap, as a job's `missing=` takes them, if any are spoken of."""
        numbers = tuple(number for number in map(value_of, self.missing) if np.isfinite(number))
        return numbers if numbers or "" in self.missing else None


@dataclass(frozen=True)
class Dialect:
    """How a table is spelt, so that its output can be spelt the same way."""

    separator: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    header: bool = True


class Records(NamedTuple):
    """Chosen columns of a table: one array of text for each label column, and a block of numbers."""

    labels: list[pd.Categorical]
    numbers: np.ndarray


@dataclass(frozen=True)
class Table:
    """A rectangle of cells, with no title, comment or blank line left in it."""

    name: str
    columns: list[str]  # "1", "2", ... where there is no header
    lines: np.ndarray  # each row's line in the file
    sample: np.ndarray  # the text of rows from all through the table, the first ones first
    fetch: Callable[..., list[Any]]  # (columns, those that may come as floats) -> raw columns, in one pass
    options: ReadOptions
    dialect: Dialect
    form: str  # how the file was understood, for the summary
    sizes: tuple[int, int] | None = None  # a graph's numbers of vertices and edges, from the line above
    unit: str = "line"
    typed: list[Any] | None = None  # each column as a pandas array, if the file gives its cells types

    def __len__(self) -> int:
        return len(self.lines)

    @functools.cached_property
    def preview(self) -> pd.DataFrame:
        """The sample's first columns, by which a layout is judged. With no header, they have no names."""
        sample = self.sample[:, :_COLUMNS_JUDGED]
        part = replace(
            self,
            columns=self.columns[:_COLUMNS_JUDGED],
            lines=self.lines[: len(sample)],
            sample=sample,
            fetch=lambda columns, floats=(): [sample[:, j] for j in columns],
            typed=None,
        )
        codes = set(self.options.missing) - {""}  # in a column of labels, a code is a label
        frame, _ = part.frame([j for j, cells in enumerate(sample.T) if set(cells) <= codes])
        return frame if self.dialect.header else frame.set_axis(range(frame.shape[1]), axis=1)

    @functools.cached_property
    def _numbers(self) -> NumberReader:
        return NumberReader(self.options.missing, self.options.decimal, self.dialect.separator)

    @property
    def spelling(self) -> Dialect:
        """The dialect, with the decimal mark of the numbers that have been read."""
        return replace(self.dialect, decimal=self._numbers.decimal)

    def released(self) -> "Table":
        """The table without its cells, to free their memory once they are read. It still names its lines."""
        return replace(self, fetch=lambda columns, floats=(): [], typed=None)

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
        keys, wanted = (["".join(words_of(name)) for name in some] for some in (self.columns, names))
        return next((keys.index(key) for key in wanted if key and key in keys), None)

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
    ) -> Records:
        """Read some columns as text and some as floats, with NaN for a gap unless `gaps` is false."""
        raw = self._raw(labels, numbers)
        texts = []
        for column in labels:
            try:
                texts.append(as_labels(raw.pop(0), blanks=blank_labels))
            except CellError as error:
                raise ValueError(self._complaint(column, error)) from None
        block, faults = self._block(raw, numbers, gaps)
        self.refuse(faults)
        return Records(texts, block)

    def texts(self, columns: Sequence[int]) -> list[pd.Categorical]:
        """Columns as they were typed, to be written again. An empty cell is a gap."""
        texts = []
        for codes, distinct in map(factorize, self.fetch(columns)):
            merged, cells = pd.factorize(np.array([text.strip() or None for text in distinct], dtype=object))
            texts.append(pd.Categorical.from_codes(merged[codes], pd.Index(cells, dtype=object)))
        return texts

    def frame(self, as_text: Collection[int] = ()) -> tuple[pd.DataFrame, dict[int, CellError]]:
        """The table as a DataFrame, and the first fault in each column that is only nearly numeric.

        A column keeps its file's type. Text becomes numbers or booleans, unless it is among `as_text`, holds
        codes or has a fault.
        """
        columns = self._own_columns()
        rest = [j for j in range(len(self.columns)) if j not in columns]
        numeric = [j for j in rest if j not in as_text and self._holds_numbers(j)]
        worded = sorted(set(rest) - set(numeric))
        raw = self._raw(worded, numeric)
        block, faults = self._block(raw[len(worded) :], numeric, gaps=True)
        is_whole = (block == np.rint(block)).all(axis=0)
        is_inexact = (np.abs(block) >= LARGEST_EXACT).any(axis=0)
        is_binary = ((block == 0) | (block == 1) | np.isnan(block)).all(axis=0)
        kinds: dict[type, list[int]] = {float: [], np.int64: []}
        for k, j in enumerate(numeric):
            is_digits = (is_whole[k] or is_inexact[k]) and not re.search("[.,eE]", "".join(self.sample[:, j]))
            if j in faults or (is_digits and is_inexact[k]):
                continue
            if is_binary[k] and self._holds_truths(j):
                columns[j] = pd.array(block[:, k], "boolean")
            else:
                kinds[np.int64 if is_digits else float].append(k)
        blocks = [
            pd.DataFrame(
                block[:, some].astype(kind, copy=False), columns=[numeric[k] for k in some], copy=False
            )
            for kind, some in kinds.items()
        ]
        unread = sorted(set(numeric).difference(columns, *(part.columns for part in blocks)))
        for j, cells in zip(worded + unread, raw[: len(worded)] + self.fetch(unread), strict=True):
            columns[j] = pd.Series(_text_or_none(as_labels(cells)), dtype=object)
        parts = [*blocks, pd.DataFrame(columns, blocks[0].index)]
        frame = pd.concat([part for part in parts if part.shape[1]], axis=1).sort_index(axis=1)
        return frame.set_axis(self.columns, axis=1), faults

    def refuse(self, faults: dict[int, CellError], option: str | None = None) -> None:
        """Raise the first column's fault in full, and name the other columns.

        `option` is the one by which a user says that a column holds no numbers.
        """
        if not faults:
            return
        names = {j: self.columns[j] or str(j + 1) for j in faults}
        first, *others = faults
        row, message = faults[first].row, self._complaint(first, faults[first])
        if not any(Kind.NUMBER in map(kind_of, self.sample[:, j]) for j in faults):
            message = (
                f"{self.name}, {self.called(first)}: numbers are needed, not words. Write it as numbers."
            )
        elif sum(fault.row == row for fault in faults.values()) > max(1, len(self.columns) / 2):
            message += (
                f" If the {self.unit} is not data, such as units or a second table's header, delete it."
            )
        if others:
            also = listed([names[j] for j in others], most=_MOST_NAMED)
            message += f" These columns also have cells that are not plain numbers: {also}."
        # One slip among many numbers is no reason to give up a column.
        words = {j: [*map(kind_of, self.sample[:, j])].count(Kind.WORD) for j in faults if faults[j].is_word}
        worded = [names[j] for j, count in words.items() if count >= _SHARE_OF_WORDS * len(self.sample)]
        if option and 0 < len(worded) <= _MOST_NAMED:
            quoted = ",".join(f'"{name}"' if "," in name else name for name in worded)
            message += f" Columns that are not numbers go in {option}, as in {option} {shlex.quote(quoted)}."
        raise ValueError(message)

    def _raw(self, labels: Sequence[int], numbers: Sequence[int]) -> list[Any]:
        """Numbers are left to pandas, unless a point in them might group thousands."""
        are_floats = self.spelling.decimal == "." and self.dialect.separator != ";"
        return self.fetch(
            [*labels, *numbers], numbers if are_floats and set(labels).isdisjoint(numbers) else ()
        )

    def _holds_numbers(self, column: int) -> bool:
        cells = self.sample[:, column]
        return not are_codes(cells) and is_numeric(cells, self.options.missing)

    def _holds_truths(self, column: int) -> bool:
        return any(cell.lower() in TRUTHS for cell in self.sample[:_ROWS_SHOWING_TRUTHS, column])

    def _own_columns(self) -> dict[int, Any]:
        """The typed columns that need no parsing, with gaps for the user's codes."""
        own = {j: cells for j, cells in enumerate(self.typed or ()) if not _has_text(cells)}
        if not (own and self.options.missing):
            return own
        frame = pd.DataFrame(own).set_axis([self.columns[j] for j in own], axis=1)
        masked = with_gaps(declared(frame), (*self.options.missing, *(self.options.codes or ())))
        return {j: column.array for j, (_, column) in zip(own, masked.items(), strict=True)}

    def _block(
        self, raw: list[Any], columns: Sequence[int], gaps: bool
    ) -> tuple[np.ndarray, dict[int, CellError]]:
        """Raw columns as floats, and the first fault of each that has one."""
        block, faults = np.zeros((len(raw), len(self))), {}
        step = max(1, min(_CELLS_AT_ONCE // len(self), len(raw) // _FEWEST_CALLS))
        for first in range(0, len(raw), step):
            some = raw[first : first + step]
            if len(some) > 1 and all(isinstance(cells, np.ndarray) for cells in some):
                with contextlib.suppress(CellError):  # each column then answers for itself
                    together = self._numbers.read(np.concatenate(some), gaps=gaps)
                    block[first : first + step] = together.reshape(len(some), -1)
                    continue
            for k, cells in enumerate(some, first):
                try:
                    block[k] = self._numbers.read(cells, gaps=gaps)
                except CellError as error:
                    faults[columns[k]] = error
        return block.T, faults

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


def _has_text(cells: Any) -> bool:
    """Whether a typed column has text in it, and is not declared to be a category."""
    is_plain = not isinstance(cells, pd.Categorical) and cells.dtype.kind in "OU"
    return is_plain and str in map(type, cells)


def _text_or_none(labels: pd.Categorical) -> np.ndarray:
    """Labels as objects, with None for the empty ones."""
    return np.array([label or None for label in labels.categories], dtype=object)[labels.codes]


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names for a message, cut short where there are many."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def sample_rows(count: int, width: int) -> np.ndarray:
    """The rows by which a table's layout is judged: its first ones, and as many spread through the rest."""
    half = int(np.clip(30_000 // width, 20, 1000))
    return np.union1d(np.arange(min(count, half)), np.linspace(0, count - 1, half).astype(int))
