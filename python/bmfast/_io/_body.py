"""Find the table in delimited text. Its body is the long run of like lines.

Above the body stand titles, the header, and units or further header lines. Below it stand totals and notes.
A line that could be data is never passed over.
"""

import codecs
import functools
import re
from collections import Counter

import numpy as np

from .._data._names import is_usual_name
from .._warnings import warn
from ._cells import Kind, clean_label, is_numeric, kind_of, texts_of, value_of
from ._header import Header, has_only_new_words, judge_header
from ._lines import SEPARATOR_NAMES, Lines, decode, guess_separator, is_comment
from ._other_formats import MARKUP, refuse_format
from ._table import Dialect, NoRows, ReadOptions, Table, WrongShape, sample_rows

_MOST_MARGIN_LINES = 30  # above the body, and below it
_TOTALS = ("total", "totals", "grand total", "sum")
_COLUMNS_ADDED = 12  # in the search for totals that go by another name
_FEWEST_LINES, _FEWEST_TERMS = 5, 10  # with fewer, a sum could be chance
_SHARE_ADDED = 0.75  # of the columns; the others may hold rates or identifiers
_ROUNDING = 1e-3
_SIZES = re.compile(r"\s*(\d{1,30})[\s,;|]+(\d{1,30})\s*")
# Other ways to split a line whose separator is not the table's.
_SPLITS = (re.compile(r"[\s,;|]+|::"), re.compile(r"\s{2,}|[\t,;|]|::"))


def read_text(name: str, data: bytes, options: ReadOptions, *, size_line: bool = False) -> Table:
    """The table in a file's bytes. `size_line` allows a line of two whole numbers above a wider table."""
    lines, separator = split_lines(name, data, options)
    blank = lines.blank()
    head = {record: lines.cells(record) for record in _head(lines, blank)}
    if not head:
        raise NoRows(f"{name} is empty.")
    width = _usual_width(list(head.values()))
    start, header = _find_start(lines, head, width, options)
    titles = [record for record in head if record < start]
    above = [record for record in titles if not is_comment(head[record][0])]
    sizes = _SIZES.fullmatch(lines.text(above[-1])) if size_line and above and width > 2 else None
    if header is None:
        _check_titles(lines, above[:-1] if sizes else above, start, len(head) - len(titles), width)

    records = _uncommented(lines, blank, start + (header is not None), width)
    has_words = header is not None and Kind.WORD in map(kind_of, header)
    repeats = lines.repeats(start) if has_words else ()  # where files were joined end to end
    records = np.setdiff1d(records, repeats) if len(repeats) else records
    if not len(records):
        raise NoRows(f"{name} has a header but no rows of data. If that line is data, pass --no-header.")
    body = _Likeness(lines, records, width, options.missing)
    first = 0 if header is None else body.first()
    end = body.end(first)
    skipped = {
        "above the table": len(titles),
        "under the header": first,
        "like the header": len(repeats),
        "below the table": len(records) - end,
    }
    records = records[first:end]
    for record in records[lines.widths[records] != width]:
        if len(_fitted(lines.cells(record), width)) != width:
            raise _ragged(lines, record, width)
    sample = np.array(_sample(lines, records, width), dtype=object)
    if (totals := _find_totals(lines, records, sample, int(body.is_labelled))) is not None:
        warn(
            f"{lines.place(records[totals])} is left out, as a row of totals: the other rows add up to it. "
            "If it is data, move it between them."
        )
        records, skipped["of totals"] = np.delete(records, totals), 1
    if not body.is_labelled:
        records = _with_empty_rows(lines, blank, records, width)

    form = [f"separated by {SEPARATOR_NAMES.get(separator, repr(separator))}"]
    form.append("no header" if header is None else f"header on line {lines.numbers[start]}")
    form += [f"{count} line{'s' * (count > 1)} {where} skipped" for where, count in skipped.items() if count]
    sample = np.array(_sample(lines, records, width), dtype=object)
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else options.encoding
    return Table(
        name=name,
        columns=[str(j + 1) for j in range(width)] if header is None else list(map(clean_label, header)),
        lines=lines.numbers[records],
        sample=sample,
        fetch=functools.partial(lines.columns, records, sample),
        options=options,
        dialect=Dialect(separator, options.decimal or ".", encoding, header is not None),
        form=", ".join(form),
        sizes=sizes and (int(sizes[1]), int(sizes[2])),
    )


def split_lines(name: str, data: bytes, options: ReadOptions) -> tuple[Lines, str]:
    """A file's records, and what separates their fields."""
    text = decode(name, data, options.encoding)
    refuse_format(name, text, MARKUP)
    separator = options.separator or guess_separator(text)
    return Lines(name, text, separator), separator


class _Likeness:
    """What the lines of the body have in common, and where those that are unlike them stop and start."""

    def __init__(self, lines: Lines, records: np.ndarray, width: int, missing: tuple[str, ...]) -> None:
        self._lines, self._records, self._width, self._missing = lines, records, width, missing
        rows = [cells for cells in _sample(lines, records, width) if len(cells) == width]
        self._rows = rows
        numbered = [cells for cells in rows if Kind.NUMBER in map(kind_of, cells)]
        # The typical lines are those with a number or, in a table of words, those in the middle.
        margin = len(rows) // 4
        self._typical = numbered if 2 * len(numbered) > len(rows) else rows[margin : len(rows) - margin]

    @functools.cached_property
    def is_labelled(self) -> bool:
        """Whether each row opens with a label, as words or as whole numbers with no gap."""
        firsts = self._column(0)
        return all(cell.isdecimal() for cell in firsts) or Kind.WORD in map(kind_of, firsts)

    def first(self) -> int:
        """How many of the records are units or further header lines."""
        margin = self._records[: min(_MOST_MARGIN_LINES, len(self._records) - 2)]
        are_data = (not (self._is_unlike(record) or self._has_no_level(record)) for record in margin)
        return next((k for k, is_data in enumerate(are_data) if is_data), len(margin))

    def end(self, first: int) -> int:
        """Where the totals and notes start."""
        lines, records = self._lines, self._records
        end, earliest = len(records), max(first + 1, len(records) - _MOST_MARGIN_LINES)
        # Blank lines set notes apart, unless they part the body's lines too.
        breaks = np.flatnonzero(np.diff(records) > 1) + 1
        apart = min(breaks[breaks >= earliest], default=end) if 2 * len(breaks) < len(records) else end
        while end > earliest:
            record = records[end - 1]
            if self._is_totals(record):
                warn(f"{lines.place(record)} is left out, as a row of totals. If it is data, relabel it.")
            elif not self._is_unlike(record, is_apart=end > apart):
                break
            elif end <= apart and not is_comment(lines.cells(record)[0]):
                warn(f"{lines.place(record)} is passed over, as a note. Start it with # if it is one.")
            end -= 1
        return end

    def _is_unlike(self, record: int, *, is_apart: bool = False) -> bool:
        """Whether a line has no cell that its column could have, and some that it could not."""
        cells = _fitted(self._lines.cells(record), self._width)
        if len(cells) != self._width:
            is_text = len(cells) == 1 or is_apart or any(_marks(cell) > 1 for cell in cells)
            return is_text and not _could_be_data(self._lines, record, self._width)
        filled = {j: cell for j, cell in enumerate(cells) if kind_of(cell, self._missing) is not Kind.GAP}
        if self._width == 1 or any(self._is_familiar(j, cell) for j, cell in filled.items()):
            return False
        strange = sum(self._is_strange(j, cell) for j, cell in filled.items())
        lacks_label = self.is_labelled and not cells[0].strip("-") and all(self._column(0))
        return lacks_label or strange >= min(2, len(filled)) > 0 or (is_apart and len(filled) <= strange + 1)

    def _has_no_level(self, record: int) -> bool:
        """Whether a line has new words all through, where the other lines repeat a few, as answers do."""
        cells = self._lines.cells(record)
        if len(cells) != self._width or self._width < 3 or {*map(kind_of, cells)} != {Kind.WORD}:
            return False
        others = [row for row in self._rows if row != cells]
        return len(others) == len(self._rows) - 1 and has_only_new_words(cells, [*zip(*others, strict=True)])

    def _is_familiar(self, j: int, cell: str) -> bool:
        return cell in self._column(j) or (kind_of(cell) is Kind.NUMBER and is_numeric(self._column(j)))

    def _is_strange(self, j: int, cell: str) -> bool:
        """A word among numbers, or a sentence among shorter labels."""
        column = self._column(j)
        if is_numeric(column, self._missing) and Kind.NUMBER in map(kind_of, column):
            return True
        return _marks(cell) > 1 + max(map(_marks, column), default=0)

    def _is_totals(self, record: int) -> bool:
        """A label that recurs, as in a long table, is an ordinary one."""
        label, *rest = list(filter(None, self._lines.cells(record))) or [""]
        if label.lower().rstrip(":") not in _TOTALS or sum(label in cells[:2] for cells in self._typical) > 1:
            return False
        return bool(rest) and all(kind_of(cell) is Kind.NUMBER for cell in rest)

    def _column(self, j: int) -> list[str]:
        return [cells[j] for cells in self._typical]


def _marks(cell: str) -> int:
    """How many spaces and punctuation marks a cell has."""
    return len(re.findall(r"\W", cell))


def _could_be_data(lines: Lines, record: int, width: int) -> bool:
    """Whether a line of another width is all numbers, or a row with the wrong separator."""
    splits = [pattern.split(lines.text(record).strip()) for pattern in _SPLITS]
    kinds = [[kind_of(cell) for cell in cells] for cells in splits]
    is_row = any(len(each) == width and (Kind.NUMBER in each or width == 2) for each in kinds)
    return is_row or Kind.WORD not in kinds[0]


def _head(lines: Lines, blank: np.ndarray) -> list[int]:
    """The first records: any opening comments, and enough after them to judge by."""
    head: list[int] = []
    comments = 0
    for record in (record for record in range(len(lines)) if not blank[record]):
        comments += comments == len(head) and is_comment(lines.cells(record)[0])
        head.append(record)
        if len(head) == comments + 2 * _MOST_MARGIN_LINES:
            break
    return head


def _usual_width(rows: list[list[str]]) -> int:
    rows = [row for row in rows if not is_comment(row[0])] or rows
    # Titles are narrow and hold no number, so neither sort of row decides unless there is no other.
    rows = [row for row in rows if len(row) > 1] or rows
    rows = [row for row in rows if Kind.NUMBER in map(kind_of, row)] or rows
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _fitted(cells: list[str], width: int) -> list[str]:
    """A row less any empty cells past the table's width."""
    return cells if any(cells[width:]) else cells[:width]


def _sample(lines: Lines, records: np.ndarray, width: int) -> list[list[str]]:
    return [_fitted(lines.cells(record), width) for record in records[sample_rows(len(records), width)]]


def _find_start(
    lines: Lines, head: dict[int, list[str]], width: int, options: ReadOptions
) -> tuple[int, list[str] | None]:
    """The table's first record, and its cells if it is a header."""
    marks = ("#", "%") if lines.separator == " " else ()  # with other separators, # may name a column
    fitted = {record: _fitted(cells, width) for record, cells in head.items() if cells[0] not in marks}
    rows = {record: cells for record, cells in fitted.items() if len(cells) == width}
    if not rows:
        raise ValueError(f"{lines.name} holds only comments.")
    first = next(iter(rows))
    if options.header is False:
        return first, None
    full = _past_titles(rows)
    starts = [(full, rows[full])]
    upper = rows.get(full - 1, [])
    if not rows[full][0] and sum(map(bool, upper)) > 1 and all(joined := _joined_header(upper, rows[full])):
        starts.insert(0, (full, joined))
    if {full - 2, full - 1} <= rows.keys() and all(joined := _joined_header(rows[full - 2], rows[full - 1])):
        starts.append((full - 1, joined))
    if options.header is None and _are_titles([rows[record] for record in rows if record < full], rows[full]):
        first = full
    if first != full:
        starts.append((first, rows[first]))
    if padded := _padded_header(fitted.get(first - 1, []), list(rows.values())):
        starts.append((first - 1, padded))
    for record, names in starts:
        verdict = judge_header(names, [cells for other, cells in rows.items() if other > record], options)
        if verdict is Header.LIKELY and not options.header:
            warn(
                f"{lines.place(record)} is read as the columns' names, but may be data. "
                "Pass --header or --no-header to say which."
            )
        if verdict:
            return record, names
    return starts[-1] if options.header and padded else (first, rows[first] if options.header else None)


def _past_titles(rows: dict[int, list[str]]) -> int:
    """The first row that is no title. A spreadsheet pads its titles with empty cells to the table's width."""
    most = max(sum(map(bool, cells)) for cells in rows.values())
    for record, cells in rows.items():
        count = sum(map(bool, cells))
        numbers = sum(kind_of(cell) is Kind.NUMBER for cell in cells)
        if count >= most - (not cells[0]) or numbers > 1 or (numbers and count > 2):
            return record
    raise AssertionError("the fullest row is never a title")


def _are_titles(above: list[list[str]], row: list[str]) -> bool:
    """Whether each line has a lone word above a number, and so is neither a row's label nor a header."""
    if len(row) < 3 or kind_of(row[0]) is Kind.WORD:
        return False
    lone = (cells[0] if not any(cells[1:]) else "" for cells in above)
    return all(kind_of(cell) is Kind.WORD and not is_usual_name(cell) for cell in lone)


def _joined_header(upper: list[str], lower: list[str]) -> list[str]:
    """The names in two lines. The upper names each group of columns once, and the lower names its parts."""
    spans = [not (name and after) for name, after in zip(upper, [*upper[1:], "end"], strict=True)]
    return [(part or name) if span else name for name, part, span in zip(upper, lower, spans, strict=True)]


def _padded_header(names: list[str], rows: list[list[str]]) -> list[str] | None:
    """A line of names that is one short, with the empty name put where it belongs."""
    if len(names) < 2 or len(names) != len(rows[0]) - 1 or is_comment(names[0]):
        return None
    words = _SPLITS[0].split(" ".join(names))
    if len(words) == len(rows[0]) and kind_of(words[-1]) is Kind.NUMBER:  # data, with one odd separator
        return None
    if not any(cells[-1] for cells in rows):  # a separator closes each row of data
        return [*names, ""]
    sizes = len(names) <= 2 and all(name.isdecimal() for name in names)
    if len({cells[0] for cells in rows}) == len(rows) and not sizes:  # R leaves its row names unnamed
        return ["", *names]
    return None


def _check_titles(lines: Lines, titles: list[int], start: int, below: int, width: int) -> None:
    """With no header to end them, the lines above a table may be its data or its header, misspelt."""
    for record in titles:
        adjoins = any(lines.cells(record)[1:]) and record == start - 1
        if adjoins or len(titles) > below or _could_be_data(lines, record, width):
            raise _ragged(lines, record, width)
    if titles:
        more = f" So are {len(titles) - 1} more." * (len(titles) > 1)
        warn(f"{lines.place(titles[0])} is passed over, as a title. Start it with # if it is one.{more}")


def _uncommented(lines: Lines, blank: np.ndarray, start: int, width: int) -> np.ndarray:
    """The records from `start` on, less blank ones and comments that do not fit the table."""
    keep = ~blank
    keep[:start] = False
    for record in np.flatnonzero(keep & (lines.widths != width)).tolist():
        keep[record] = not is_comment(lines.cells(record)[0])
    return np.arange(len(lines), dtype=lines.numbers.dtype)[keep]  # in the least memory


def _find_totals(lines: Lines, records: np.ndarray, sample: np.ndarray, first_column: int) -> int | None:
    """The position of the last or the first record, if the others add up to it."""
    columns = range(first_column, min(sample.shape[1], _COLUMNS_ADDED))
    numbers = _numbers(sample[:, columns])
    for end in (-1, 0):
        if len(numbers) < len(records):
            largest = np.fmax.reduce(np.abs(np.delete(numbers, end, axis=0)))
            if np.count_nonzero(np.abs(numbers[end]) > 2 * largest) < 2:
                continue  # a sum of so many would stand out, so the rest need not be parsed
            numbers = _numbers(np.column_stack([*map(texts_of, lines.columns(records, sample, columns))]))
        if adds_up(numbers[end], np.delete(numbers, end, axis=0)):
            return end
    return None


def adds_up(totals: np.ndarray, parts: np.ndarray) -> bool:
    """Whether these are the sums of the columns of `parts`."""
    parts = np.where(np.isfinite(parts), parts, 0.0)
    terms = np.count_nonzero(parts, axis=0)
    is_telling = (terms > 1) & np.isfinite(totals) & (totals != 0)
    with np.errstate(over="ignore"):
        agrees = is_telling & np.isclose(totals, parts.sum(axis=0), rtol=_ROUNDING, atol=0)
    is_enough = len(parts) >= _FEWEST_LINES and terms[agrees].sum() >= _FEWEST_TERMS
    return bool(is_enough and agrees.sum() >= max(2, _SHARE_ADDED * is_telling.sum()))


def _numbers(cells: np.ndarray) -> np.ndarray:
    return np.fromiter(map(value_of, cells.flat), float, cells.size).reshape(cells.shape)


def _with_empty_rows(lines: Lines, blank: np.ndarray, records: np.ndarray, width: int) -> np.ndarray:
    """Put back the rows of bare separators: with no labels, dropping one would renumber those after it."""
    empty = np.flatnonzero(blank & (lines.widths == width) & (width > 1))
    return np.union1d(records, empty[(records[0] < empty) & (empty < records[-1])])


def _ragged(lines: Lines, record: int, width: int) -> WrongShape:
    count, text = lines.widths[record], lines.text(record).strip()
    if count > width:
        advice = "Quote any cell that holds the separator, or name the separator with --separator."
    elif count == 1 and text.endswith(":"):
        advice = f"If {text[:40]!r} heads a block of lines, put its label in a column of each of them."
    else:
        advice = "Use one separator all through, and give each gap an empty field or NA."
    return WrongShape(
        f"{lines.place(record)} has {count} field{'s' * int(count != 1)}, but most lines have {width}. "
        f"{advice} If the line is only a note, start it with #."
    )
