"""Delimited text as records: its encoding, its separator, and each record's line and number of fields.

pandas parses the cells. It would pad a short record in silence and knows no line numbers, so the fields are
counted here.
"""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._cells import USUAL_GAPS, are_plain
from ._other_formats import BINARY, refuse_format

# In order of preference where several fit: a semicolon or a tab beside commas means decimal commas.
SEPARATOR_NAMES = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_UNIT_SEPARATOR = "\x1f"  # stands in for a separator of several bytes
_COMMENT_STARTS = ("#", "%", "```", "sep=")
_QUOTED = re.compile(r'(?<![^\s,;|:])"(?:[^"]++|"")*+"')
_LINES_JUDGED, _BYTES_JUDGED = 100, 1 << 18
_NEWLINE = ord("\n")
_LINES_AT_ONCE, _BYTES_AT_ONCE = 1 << 14, 1 << 20
_MOST_FIELDS = 1_000_000  # each column costs some kB and some time, however few its rows
_LONGEST_CELL = 1 << 17  # the csv module's limit
_SHORT = np.dtype("S8")  # such a cell is hashed as one integer
# Before its version 3.1, pandas rounds some numbers wrongly unless it is asked not to.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
_TALL = 1 << 16  # records
_RECORDS_KEPT = 1 << 11  # the few by which a table is judged are asked for again and again


def decode(name: str, data: bytes, encoding: str) -> bytes:
    """The text as UTF-8, with each line ended by a line feed."""
    if (
        encoding == "utf-8"
        and data.isascii()
        and data.endswith(b"\n")
        and not (b"\r" in data or b"\0" in data)
    ):
        return data  # as it would come back, after two copies
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        refuse_format(name, data, BINARY)
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(
            f"{name}, line {line}: this is not {encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    if (position := text.find("\0")) >= 0:
        refuse_format(name, data, BINARY)
        line = text.count("\n", 0, position) + 1
        raise ValueError(f"{name}, line {line}: there is a NUL byte. Remove it, or check --encoding.")
    return (text if text.endswith("\n") else text + "\n").encode()


def guess_separator(text: bytes) -> str:
    """The separator that splits the first lines most evenly."""
    if stated := re.match(rb'"?sep=([ -~\t])"?\n', text):
        return stated[1].decode()
    head = _QUOTED.sub("q", text[: text.find(b"\n", _BYTES_JUDGED) + 1 or None].decode()).split("\n")
    filled = (line.strip(" ") for line in head if line.strip() and not is_comment(line))
    sample = list(itertools.islice(filled, _LINES_JUDGED))

    def evenness(separator: str) -> float:
        counts = [len(line.split()) - 1 if separator == " " else line.count(separator) for line in sample]
        share = max(Counter(filter(None, counts)).values(), default=0) / max(len(counts), 1)
        if separator != " ":
            # A separator on nearly every line is the one, even if some lines have too few or too many.
            return 1.0 if np.count_nonzero(counts) > 0.9 * len(counts) else share
        return 0.5 * share  # labels hold spaces far more often than commas

    best = max(SEPARATOR_NAMES, key=evenness)
    if best in ",\t" and _is_spaced(sample, best):
        return " "
    return best if evenness(best) > 0 else ","


def _is_spaced(sample: list[str], rival: str) -> bool:
    """Whether spaces separate numbers too, so that the rival is a decimal comma or more white space."""
    spaced = re.compile(r"\S+ +(\S+ +)*-?\d+,\d+( +\S+)*" if rival == "," else r"\s*[-\d.]+ +[-\d.]+\s.*")
    rows = [line for line in sample if rival in line]
    if rival == "," and sample and rival in sample[0] and not spaced.fullmatch(sample[0]):
        return False
    even = len({len(line.split()) for line in rows}) == 1
    return even and all(len(line.split()) > 2 and spaced.fullmatch(line) for line in rows)


def is_comment(text: str) -> bool:
    """Whether a line that does not fit the table may be passed over."""
    return text.lstrip().startswith(_COMMENT_STARTS)


def _split_records(lines: Iterable[str], separator: str) -> Any:
    """A csv reader of the fields in these lines."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _as_categories(cells: np.ndarray) -> pd.Categorical | None:
    """Short cells as text, or None if one fills its bytes, and so may have been cut."""
    codes, distinct = pd.factorize(cells.view(np.uint64), size_hint=1 << 12)
    texts = distinct.view(_SHORT).tolist()
    if max(map(len, texts)) == _SHORT.itemsize:
        return None
    return pd.Categorical.from_codes(codes, pd.Index([text.decode() for text in texts], dtype=object))


class Lines:
    """The records of UTF-8 text. A record is one line, or several where a quoted cell holds a line break."""

    def __init__(self, name: str, text: bytes, separator: str) -> None:
        self.name = name
        if len(separator.encode()) > 1:
            text, separator = text.replace(separator.encode(), _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
        if separator == " ":
            text = text.replace(b"\t", b" ")
            if b" \n" in text:
                text = b"\n".join(line.rstrip(b" ") for line in text.split(b"\n"))
        self.separator = separator
        self._text = text
        self._cells: dict[int, list[str]] = {}
        self._bytes = np.frombuffer(text, dtype=np.uint8)
        bounds = self._line_bounds()
        for line in np.flatnonzero(np.diff(bounds) > _LONGEST_CELL).tolist():
            self._check_length(line + 1, self._bytes[bounds[line] : bounds[line + 1]])
        self.numbers, self.widths = self._survey(bounds)
        is_plain = len(self.numbers) == len(bounds) - 1
        self._bounds = bounds if is_plain else np.append(bounds[self.numbers - 1], len(text))
        self._initials = self._bytes[self._bounds[:-1]]

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, record: int) -> str:
        """Where a record starts, to open a message with."""
        return f"{self.name}, line {self.numbers[record]}"

    def cells(self, record: int) -> list[str]:
        """One record's fields, stripped."""
        if record not in self._cells:
            if len(self._cells) == _RECORDS_KEPT:
                self._cells.clear()
            fields = next(_split_records([self.text(record)], self.separator))
            self._cells[record] = list(map(str.strip, fields))
        return self._cells[record]

    def text(self, record: int) -> str:
        return self._text[self._bounds[record] : self._bounds[record + 1]].decode()

    def repeats(self, record: int) -> np.ndarray:
        """The later records that are the same as this one."""
        same, starts = b"\n" + self.text(record).encode(), []
        # Most headers open with a letter and most rows with a digit, which leaves little to search.
        alike = record + np.flatnonzero(self._initials[record:] == self._initials[record])
        found, end = int(self._bounds[record]), int(self._bounds[alike[-1] + 1])
        while found := self._text.find(same, found, end) + 1:
            starts.append(found)
        return np.flatnonzero(np.isin(self._bounds, starts)) if starts else np.empty(0, np.intp)

    def blank(self) -> np.ndarray:
        """Which records hold nothing but separators, spaces and empty quotes."""
        filler = b' \t\n"' + self.separator.encode()
        starts, ends = self._bounds[:-1], self._bounds[1:]
        is_filler, blank = np.isin(np.arange(256), list(filler)), np.zeros(len(self), dtype=bool)
        suspects = np.flatnonzero(is_filler[self._initials])
        first, last = starts[suspects], ends[suspects] - 1
        probes = self._bytes[np.array([np.minimum(first + 1, last), np.maximum(last - 2, first)])]
        suspects = suspects[is_filler[probes].all(axis=0)]
        blank[suspects] = [not self._text[starts[i] : ends[i]].strip(filler) for i in suspects]
        return blank

    def columns(
        self, records: np.ndarray, sample: np.ndarray, columns: Sequence[int], floats: Collection[int] = ()
    ) -> list[Any]:
        """Some fields of some records, which are in order. `sample` has the cells of some of those.

        Making a string of each cell would take most of the time. So the columns `floats` come as numbers if
        all their cells are plain, and the short cells of a tall table are parsed as bytes.
        """
        if len(sample) == len(records) or not columns:
            return [sample[:, j] for j in columns]
        types: dict[int, Any] = dict.fromkeys(columns, object)
        if len(records) >= _TALL:
            types |= {j: _SHORT for j in columns if max(map(len, sample[:, j])) < _SHORT.itemsize}
        if floats and all(are_plain(sample[:, j]) for j in floats):
            with contextlib.suppress(ValueError):  # a cell that is not plain lies outside the sample
                return self._parsed(records, types | dict.fromkeys(floats, float), columns)
        return self._parsed(records, types, columns)

    def _parsed(self, records: np.ndarray, types: dict[int, Any], columns: Sequence[int]) -> list[Any]:
        file = io.BytesIO(self._text)
        file.seek(self._bounds[records[0]])
        if len(breaks := np.flatnonzero(np.diff(records) > 1)):
            firsts, lasts = records[np.append(0, breaks + 1)], records[np.append(breaks, -1)]
            runs = zip(self._bounds[firsts], self._bounds[lasts + 1], strict=True)
            file = io.BytesIO(b"".join(self._text[start:end] for start, end in runs))
        parts = pd.read_csv(
            file,
            sep=self.separator,
            header=None,
            nrows=len(records),
            chunksize=_TALL,  # joining the parts itself, pandas would hold every cell twice
            usecols=sorted(types),
            dtype=types,  # as categories, 007 and 7 would be one
            na_values={j: USUAL_GAPS for j, kind in types.items() if kind is float},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=len(records) > len(types),
            **_EXACT_FLOATS,
        )
        cells: dict[int, Any] = {j: np.empty(len(records), kind) for j, kind in types.items()}
        with parts:
            for start, part in zip(range(0, len(records), _TALL), parts, strict=True):
                for j, column in part.items():
                    cells[j][start : start + _TALL] = column.to_numpy(types[j])
        cells |= {j: _as_categories(cells[j]) for j in types if types[j] is _SHORT}
        if cut := [j for j in cells if cells[j] is None]:
            cells |= zip(cut, self._parsed(records, dict.fromkeys(cut, object), cut), strict=True)
        return [cells[j] for j in columns]

    def _line_bounds(self) -> np.ndarray:
        """Where each line starts, and where the last ends. The text is searched in parts, to save memory."""
        kind = np.int32 if len(self._text) < 2**31 - 1 else np.int64
        ends = (
            (np.flatnonzero(self._bytes[start : start + _BYTES_AT_ONCE] == _NEWLINE) + start + 1).astype(kind)
            for start in range(0, len(self._text), _BYTES_AT_ONCE)
        )
        return np.concatenate([np.zeros(1, kind), *ends])

    def _check_length(self, number: int, line: np.ndarray) -> None:
        is_separator = line == ord(self.separator)
        count = np.count_nonzero(
            is_separator[1:] & ~is_separator[:-1] if self.separator == " " else is_separator
        )
        if count >= _MOST_FIELDS:
            raise ValueError(
                f"{self.name}, line {number} is too long: it has {count + 1:,} fields, and the limit is "
                f"{_MOST_FIELDS:,}. Check that the lines have ends, or save so wide a matrix as .npy."
            )
        if np.diff(np.flatnonzero(is_separator), prepend=-1, append=len(line)).max() > _LONGEST_CELL:
            raise ValueError(
                f"{self.name}, line {number} is too long: it has a cell of over {_LONGEST_CELL >> 10} kB. "
                "Check that the file is a table, and name its separator with --separator."
            )

    def _survey(self, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each record's first line, counted from 1, and its number of fields."""
        text = self._text
        numbers = np.arange(1, len(bounds), dtype=bounds.dtype)
        padded = self.separator == " " and (b"  " in text or b"\n " in text or text.startswith(b" "))
        if padded:
            return self._survey_by_parsing(len(numbers))
        widths = np.ones(len(numbers), dtype=np.int32)
        for first in range(0, len(numbers), _LINES_AT_ONCE):
            part = bounds[first : first + _LINES_AT_ONCE + 1]
            marks = self._bytes[part[0] : part[-1]] == ord(self.separator)
            widths[first : first + _LINES_AT_ONCE] += np.add.reduceat(
                marks, part[:-1] - part[0], dtype=np.int32
            )
        # Only the lines from the first quote to the last need a parser: often, just the header.
        quoted = np.searchsorted(bounds, bounds.dtype.type(text.rfind(b'"')), side="right")
        if not quoted:
            return numbers, widths
        head_numbers, head_widths = self._survey_by_parsing(int(quoted))
        return np.append(head_numbers, numbers[quoted:]), np.append(head_widths, widths[quoted:])

    def _survey_by_parsing(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for the first `count` lines, minding quotes."""
        lines = itertools.islice(io.TextIOWrapper(io.BytesIO(self._text), "utf-8", newline="\n"), count)
        # The extra blank line is a record of its own unless a quote is still open.
        reader = _split_records(itertools.chain(lines, ["\n"]), self.separator)
        numbers, widths = [1], []
        try:
            for fields in reader:
                numbers.append(reader.line_num + 1)
                widths.append(len(fields))
        except csv.Error:  # a cell of over 128 kB
            numbers.append(0)
            widths.append(1)
        if widths[-1]:
            raise ValueError(
                f"{self.name}, line {numbers[-2]}: a cell here never ends. Is a closing quote missing?"
            )
        return np.array(numbers[:-2], dtype=int), np.array(widths[:-1], dtype=np.int32)
