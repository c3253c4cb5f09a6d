"""What the text of a cell means: a label, a number, a gap or a word.

A raw column is a NumPy array of text, a Categorical of text, or a pandas array of a Parquet file's own type.
Each distinct cell is interpreted once.
"""

import enum
import math
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._data._columns import GAP_WORDS, TRUTHS
from .._data._roles import FORMATTED_NUMBER

_LONGEST_SHOWN = 40  # characters of a cell in a message
# Full-width forms, the typographic minus and no-break spaces. NFKC would also turn 10 squared into 102.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: 45, 0xA0: 32, 0x202F: 32}
USUAL_GAPS = ("", "NA", "NaN", "nan")
_PLAIN_CELLS = re.compile(rf"(?:(?:-?\d++(?:\.\d++)?(?:[eE][+-]?\d+)?|{'|'.join(USUAL_GAPS)})\0)*+")
_MARK_NAMES = {".": "point", ",": "comma"}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Grouped thousands, by the decimal mark that goes with them.
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*(?:,\d+)?"),
}

# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@")


class Kind(enum.Enum):
    GAP = enum.auto()
    NUMBER = enum.auto()
    WORD = enum.auto()


class CellError(ValueError):
    """A fault in one cell of a raw column, which the table completes with the file, line and column."""

    def __init__(self, row: int, problem: str, *, is_word: bool = False) -> None:
        super().__init__(problem)
        self.row = row
        self.is_word = is_word  # the cell holds no number, so its column may not be data


class NotANumber(CellError):
    """A cell that is no plain number under either decimal mark."""


def kind_of(text: str, missing: Iterable[str] = ()) -> Kind:
    """What a cell is meant as."""
    if text.lstrip("-").replace(".", "", 1).isdecimal():  # most cells, and five times as quick
        return Kind.NUMBER
    text = _plain(text)
    if text.lower() in GAP_WORDS or (text in missing and math.isnan(value_of(text))):
        return Kind.GAP
    if not math.isnan(value_of(text)) or FORMATTED_NUMBER.fullmatch(text):
        return Kind.NUMBER
    return Kind.WORD


def value_of(text: str) -> float:
    """A cell's number with either decimal mark, or NaN."""
    if "_" in text:  # float() would read the label 1_2 as twelve
        return math.nan
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return TRUTHS.get(text.lower(), math.nan)


def clean_label(text: str) -> str:
    """A label less what cannot be seen: outer spaces, the encoding of accents and spaces, a text mark."""
    text = text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def are_plain(cells: Iterable[str]) -> bool:
    """Whether each cell is a usual gap, or a number as a program would write it."""
    return _PLAIN_CELLS.fullmatch("\0".join([*cells, ""])) is not None


def is_numeric(cells: Collection[str], missing: Iterable[str] = ()) -> bool:
    """Whether a column's words, if it has any, are strays among its numbers."""
    if are_plain(cells):
        return True
    kinds = [kind_of(cell, missing) for cell in cells]
    return kinds.count(Kind.NUMBER) >= kinds.count(Kind.WORD)


def texts_of(raw: Any) -> np.ndarray:
    """A raw column's cells as text, which is empty for a typed column's gaps."""
    if isinstance(raw, np.ndarray):
        return raw
    if isinstance(raw, pd.Categorical):
        return np.append(texts_of(raw.categories.array), "")[raw.codes]
    column = pd.Series(raw, dtype=raw.dtype, copy=False)
    # pandas spells dates without a midnight, and float32 without the digits that float64 would add.
    cells = column.astype(str) if column.dtype.kind in "fmM" else column
    pairs = zip(cells.tolist(), column.isna().tolist(), strict=True)
    return np.array(["" if gap else str(cell) for cell, gap in pairs], object)


def as_labels(raw: Any, *, blanks: bool = True) -> pd.Categorical:
    """The cells as text, with the categories in order of first appearance."""
    codes, distinct = factorize(raw)
    if raw.dtype.kind == "f":  # pandas makes floats of whole numbers with a gap
        distinct = [text.removesuffix(".0") for text in distinct]
    merged, labels = pd.factorize(np.array([clean_label(text) for text in distinct], dtype=object))
    if not blanks and "" in labels:
        raise CellError(int(np.argmax((labels == "")[merged[codes]])), "the label is empty. Fill it in.")
    return pd.Categorical.from_codes(
        merged.astype(np.min_scalar_type(-len(labels) - 1))[codes], pd.Index(labels, dtype=object)
    )


class NumberReader:
    """Reads the numeric columns of one table, and holds them all to one decimal mark."""

    def __init__(self, missing: tuple[str, ...], decimal: str | None, separator: str) -> None:
        self._missing = missing
        self._missing_values = [value_of(text) for text in missing]
        self._given = decimal
        self._separator = separator
        self._marks_seen: set[str] = set()

    @property
    def decimal(self) -> str:
        """The decimal mark of what has been read."""
        return self._given or ("," if "," in self._marks_seen else ".")

    def read(self, raw: Any, *, gaps: bool = True) -> np.ndarray:
        """The cells as floats, with NaN for gaps."""
        if raw.dtype.kind in "biuf":
            values = pd.Series(raw, copy=False).to_numpy(float, na_value=np.nan, copy=True)
        else:
            codes, distinct = factorize(raw)
            try:
                values = self._convert(distinct, gaps)[codes]
            except CellError as error:
                error.row = int(np.argmax(codes == error.row))
                raise
        for code in self._missing_values:
            values[values == code] = np.nan
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            advice = f", or pass --missing={values[row]} to make it a gap" * gaps
            raise CellError(row, f"the value is infinite. Correct it{advice}.")
        if not gaps and np.isnan(values).any():
            raise CellError(int(np.argmax(np.isnan(values))), "the value is missing. Fill it in.")
        return values

    def _convert(self, texts: list[str], gaps: bool) -> np.ndarray:
        if self._separator == ";" and not self._given and not self._marks_seen:
            _refuse_grouping_points(texts)
        values = np.fromiter(map(value_of, texts), float, len(texts))
        unread = np.flatnonzero(np.isnan(values)).tolist()
        self._given = self._given or _proven_mark([_plain(texts[row]) for row in unread])
        if self._given:
            grouping = ".,".replace(self._given, "")
            unread = sorted({*unread, *(row for row, text in enumerate(texts) if grouping in text)})
        for row in unread:
            texts[row] = _ungrouped(_plain(texts[row]), self._given)
            values[row] = value_of(texts[row])
            if math.isnan(values[row]):
                if texts[row].lower() not in GAP_WORDS and texts[row] not in self._missing:
                    raise _not_a_number(row, texts[row], gaps)
                texts[row] = ""
        self._check_marks(texts)
        return values

    def _check_marks(self, numbers: list[str]) -> None:
        """Refuse a comma or a point that might be grouping thousands."""
        joined = "".join(numbers)
        marks = sorted((mark for mark in ".," if mark in joined), key=joined.index)
        first = {mark: next(row for row, text in enumerate(numbers) if mark in text) for mark in marks}
        decimal = self._given or next(iter([*self._marks_seen, *marks]), ".")
        for mark in set(marks) - {decimal}:
            raise CellError(
                first[mark],
                f"{numbers[first[mark]]!r} has {mark!r} in a table whose decimal mark seems to be the other "
                f"one. Use one mark, or pass --decimal {_MARK_NAMES[decimal]} if this one groups thousands.",
            )
        is_undecided = "," in marks and not (self._given or self._marks_seen or self._separator == ";")
        if is_undecided and all(_THOUSANDS.fullmatch(text.strip()) for text in numbers if "," in text):
            raise CellError(
                first[","],
                f"the comma in {numbers[first[',']]!r} may mark decimals or thousands. "
                "Pass --decimal comma or --decimal point.",
            )
        self._marks_seen.update(marks)


def _proven_mark(texts: list[str]) -> str | None:
    """The decimal mark of the first number that has both marks, as 1,234.5 does."""
    both = (text for text in texts if "." in text and "," in text)
    return next((mark for text in both for mark in _GROUPED if _GROUPED[mark].fullmatch(text)), None)


def _ungrouped(text: str, decimal: str | None) -> str:
    """A number less its thousands separators. A point or a comma is one only if the decimal mark is known."""
    for mark, pattern in _GROUPED.items():
        if (match := pattern.fullmatch(text)) and (mark == decimal or match[1] not in ".,"):
            return text.replace(match[1], "")
    return text


def _refuse_grouping_points(texts: list[str]) -> None:
    """Where semicolons separate fields, 1.234 beside 987 is as likely to be over a thousand."""
    pointed = [row for row, text in enumerate(texts) if "." in text]
    could_group = pointed and all(_THOUSANDS.fullmatch(texts[row].strip()) for row in pointed)
    if could_group and any(re.fullmatch(r"-?\d{3}", text.strip()) for text in texts):
        raise CellError(
            pointed[0],
            f"the point in {texts[pointed[0]]!r} may mark decimals or thousands. "
            "Pass --decimal point or --decimal comma.",
        )


def _not_a_number(row: int, text: str, gaps: bool) -> CellError:
    """The complaint. It never advises making a gap of a cell that holds a value."""
    shown = repr(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")
    if FORMATTED_NUMBER.fullmatch(text):
        return NotANumber(
            row, f"{shown} is not a plain number. Save it without symbols, brackets or grouping."
        )
    numbers = re.findall(r"(?<![\w/.,])\d", text)  # none in #DIV/0! or in an identifier such as A7
    if len(numbers) == 1:
        return NotANumber(
            row, f"{shown} is not a plain number. Keep the number alone, and move any flag or unit elsewhere."
        )
    advice = "Correct it."
    if gaps and not numbers and len(text) <= _LONGEST_SHOWN:
        word = shlex.quote(text) if "'" in text else f"'{text}'"
        advice = f"Correct it, or pass --missing {word} if it stands for a gap."
    return NotANumber(row, f"{shown} is not a number. {advice}", is_word=True)


def _plain(text: str) -> str:
    """A number as float() wants it."""
    return (text if text.isascii() else text.translate(_ASCII_FORMS)).strip()


def factorize(raw: Any) -> tuple[np.ndarray, list[str]]:
    """Codes, and the distinct cells as text, in order of first appearance."""
    if raw.dtype.kind == "O" and not isinstance(raw, pd.Categorical):
        raw = texts_of(raw)  # lists cannot be hashed
    # Text has no gaps to look for, and a small table of hashes stays in the cache.
    if isinstance(raw, np.ndarray):
        codes, distinct = pd.factorize(raw, size_hint=1 << 12)
    else:
        codes, distinct = raw.factorize(use_na_sentinel=False)
    return codes, texts_of(distinct).tolist()
