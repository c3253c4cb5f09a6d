"""What the text of a cell means: a label, a number, a gap or a word.

A raw column is an array of fixed-width UTF-8 bytes, of str, or of a Parquet file's own type. Plain numbers
are converted in bulk, and each other distinct cell is interpreted once.
"""

import contextlib
import enum
import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

_GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "missing", "\\n"}
    | {"?", ".", "..", "...", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
_CELLS_JUDGED = 1000
_FEW_DISTINCT = 32  # as in ratings, where it is quickest to read each distinct cell once
_TRUTHS = {"true": 1.0, "false": 0.0}
# Full-width forms, the typographic minus and no-break spaces. NFKC would also turn 10 squared into 102.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: 45, 0xA0: 32, 0x202F: 32}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# Grouped thousands, by the decimal mark that goes with them.
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*(?:,\d+)?"),
}
# Digits with grouping, a currency, a percent sign or brackets: meant as a number, if not always read as one.
_DRESSED_NUMBER = re.compile(r"[^\w\[{]{0,3}(\d+|\d{1,3}([.,' ]\d{3})+)([.,]\d+)?\W{0,3}")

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


def kind_of(text: str, missing: Iterable[str] = ()) -> Kind:
    """What a cell is meant as."""
    if text.lstrip("-").replace(".", "", 1).isdecimal():  # most cells, and five times as quick
        return Kind.NUMBER
    text = _plain(text)
    if text.lower() in _GAPS or (text in missing and math.isnan(value_of(text))):
        return Kind.GAP
    if not math.isnan(value_of(text)) or _DRESSED_NUMBER.fullmatch(text):
        return Kind.NUMBER
    return Kind.WORD


def value_of(text: str) -> float:
    """A cell's number with either decimal mark, or NaN."""
    if "_" in text:  # float() would read the label 1_2 as twelve
        return math.nan
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return _TRUTHS.get(text.lower(), math.nan)


def clean_label(text: str) -> str:
    """A label less what cannot be seen: outer spaces, the encoding of accents, a spreadsheet's text mark."""
    text = text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip())
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def as_labels(raw: np.ndarray, *, blanks: bool = True) -> pd.Categorical:
    """The cells as text, with the categories in order of first appearance."""
    codes, distinct = _factorize(raw)
    merged, labels = pd.factorize(np.array([clean_label(text) for text in texts_of(distinct)], dtype=object))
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
        self._comma_is_decimal = bool(decimal) or separator == ";"

    @property
    def decimal(self) -> str:
        """The decimal mark of what has been read."""
        return self._given or ("," if "," in self._marks_seen else ".")

    def read(self, raw: np.ndarray, *, gaps: bool = True) -> np.ndarray:
        """The cells as floats, with NaN for gaps."""
        if raw.dtype.kind in "biuf":
            values = raw.astype(float)
        else:
            if self._separator == ";" and not self._given and not self._marks_seen:
                _refuse_grouping_points([*map(str.strip, texts_of(raw[:_CELLS_JUDGED]))])
            values, rest = self._convert_in_bulk(raw)
            codes, distinct = _factorize(raw[rest])
            try:
                converted = self._convert(distinct)[codes]
            except CellError as error:
                row = np.arange(len(raw))[rest][np.argmax(codes == error.row)]
                raise CellError(int(row), str(error), is_word=error.is_word) from None
            if len(converted) == len(raw):
                values = converted
            else:
                values[rest] = converted
        for code in self._missing_values:
            values[values == code] = np.nan
        if np.isinf(values).any():
            raise CellError(
                int(np.argmax(np.isinf(values))),
                "the value is infinite. Correct it, or pass --missing inf (or -inf) to make it a gap.",
            )
        if not gaps and np.isnan(values).any():
            raise CellError(int(np.argmax(np.isnan(values))), "the value is missing. Fill it in.")
        return values

    def _convert_in_bulk(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
        """The cells that hold a digit, and the rows that are left: the others, and some with each mark."""
        values = np.empty(len(raw))
        if raw.dtype.kind != "S" or len(set(raw[:: 1 + len(raw) // _CELLS_JUDGED].tolist())) <= _FEW_DISTINCT:
            return values, slice(None)
        text = raw.tobytes()
        if len({mark for mark in ".," if mark.encode() in text} | set(self._given or "")) > 1:
            return values, slice(None)  # one mark groups thousands, or is a slip
        letters = np.frombuffer(text, np.uint8).reshape(len(raw), -1)
        bulk = np.asarray((letters - ord("0") < 10).any(axis=1))
        for mark in b".,":
            if mark in text:
                unsure = mark == ord(",") and not self._comma_is_decimal
                bulk[
                    np.flatnonzero((letters == mark).any(axis=1) & bulk)[: _CELLS_JUDGED if unsure else 1]
                ] = False
        if b"_" not in text:
            with contextlib.suppress(ValueError):
                values[bulk] = np.frombuffer(text.replace(b",", b"."), raw.dtype)[bulk].astype(float)
                return values, ~bulk
        return values, slice(None)

    def _convert(self, distinct: np.ndarray) -> np.ndarray:
        texts = [_plain(text) for text in texts_of(distinct)]
        self._given = self._given or _proven_mark(texts)
        texts = [_ungrouped(text, self._given) for text in texts]
        values = np.array([value_of(text) for text in texts], dtype=float)
        for row in np.flatnonzero(np.isnan(values)):
            if texts[row].lower() not in _GAPS and texts[row] not in self._missing:
                raise _not_a_number(int(row), texts[row])
        self._check_marks({row: text for row, text in enumerate(texts) if not math.isnan(values[row])})
        return values

    def _check_marks(self, numbers: dict[int, str]) -> None:
        """Refuse a comma or a point that might be grouping thousands."""
        first: dict[str, int] = {}
        for row, text in numbers.items():
            for mark in {".", ","}.intersection(text):
                first.setdefault(mark, row)
        for mark, row in first.items():
            self._marks_seen.add(mark)
            if self._given not in (None, mark) or len(self._marks_seen) > 1:
                raise CellError(
                    row,
                    f"{numbers[row]!r} has {mark!r} in a table whose decimal mark seems to be the other one. "
                    "Use one decimal mark, and name it with --decimal if the other groups thousands.",
                )
        if "," not in first or self._given or self._comma_is_decimal:
            return
        self._comma_is_decimal = any(
            "," in text and not _THOUSANDS.fullmatch(text) for text in numbers.values()
        )
        if not self._comma_is_decimal:
            raise CellError(
                first[","],
                f"the comma in {numbers[first[',']]!r} may mark decimals or thousands. "
                "Pass --decimal comma or --decimal point.",
            )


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
    hundreds = any(re.fullmatch(r"-?\d{3}", text) for text in texts)
    if pointed and hundreds and all(_THOUSANDS.fullmatch(texts[row]) for row in pointed):
        raise CellError(
            pointed[0],
            f"the point in {texts[pointed[0]]!r} may mark decimals or thousands. "
            "Pass --decimal point or --decimal comma.",
        )


def _not_a_number(row: int, text: str) -> CellError:
    """The complaint. It never advises making a gap of a cell that holds a value."""
    shown = repr(text if len(text) <= 40 else text[:37] + "...")
    if _DRESSED_NUMBER.fullmatch(text):
        return CellError(
            row, f"{shown} is not a plain number. Save it without symbols, brackets or grouping."
        )
    numbers = re.findall(r"(?<![\w/.,])\d", text)  # none in #DIV/0! or in an identifier such as A7
    if len(numbers) == 1:
        return CellError(
            row, f"{shown} is not a plain number. Keep the number alone, and move any flag or unit elsewhere."
        )
    advice = "Correct it." if numbers else f"Correct it, or pass --missing {shown} if it stands for a gap."
    return CellError(row, f"{shown} is not a number. {advice}", is_word=True)


def _plain(text: str) -> str:
    """A number as float() wants it."""
    return (text if text.isascii() else text.translate(_ASCII_FORMS)).strip()


def _factorize(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and the distinct cells in order of first appearance."""
    if raw.dtype.kind != "S":
        return pd.factorize(raw, use_na_sentinel=False)
    # Hashing the bytes as 64-bit words makes no Python object for a cell, and is several times as fast.
    words = np.ascontiguousarray(raw).view(np.uint64).reshape(len(raw), raw.itemsize // 8)
    hint = min(len(raw), 1 << 12)  # by default the hash table starts as large as the column
    codes, distinct = pd.factorize(words[:, 0], size_hint=hint)
    if words.shape[1] == 1:
        return codes, distinct.view(raw.dtype)
    for word in words.T[1:]:
        if word.any():
            part, seen = pd.factorize(word, size_hint=hint)
            codes, distinct = pd.factorize(codes * len(seen) + part, size_hint=hint)
    rows = np.empty(len(distinct), dtype=np.intp)
    rows[codes] = np.arange(len(raw))
    return codes, raw[rows]


def texts_of(raw: np.ndarray) -> list[str]:
    """A raw column's cells as text, which is empty for a typed column's gaps."""
    if raw.dtype.kind == "S":
        return [cell.decode() for cell in raw.tolist()]
    cells = pd.Series(raw).astype(str) if raw.dtype.kind in "mM" else raw.tolist()
    return ["" if gap else str(cell) for cell, gap in zip(cells, pd.isna(raw).tolist(), strict=True)]
