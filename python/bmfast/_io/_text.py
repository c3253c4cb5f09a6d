"""Find the table in delimited text: its width, its header, and the lines that are no part of it."""

import codecs
import io
import re
from collections import Counter

import numpy as np

from .._warnings import warn
from ._body import Body
from ._cells import Kind, clean_label, kind_of
from ._foreign import refuse_binary, refuse_markup
from ._header import Header, judge_header
from ._lines import SEPARATOR_NAMES, Lines, guess_separator, is_comment
from ._options import ReadOptions
from ._table import Dialect, NoRows, Table, sample_rows

_MOST_TITLES = 30
_TOTALS = ("total", "totals", "grand total", "sum")
_SIZES = re.compile(r"\s*(\d{1,30})[\s,;|]+(\d{1,30})\s*")
# Other ways to split a line whose separator is not the table's.
_SPLITS = (re.compile(r"[\s,;|]+|::"), re.compile(r"\s{2,}|[\t,;|]|::"))


def read_text(name: str, data: bytes, options: ReadOptions, *, size_line: bool = False) -> Table:
    """The table in a file's bytes. `size_line` allows a line of two whole numbers above a wider table."""
    text = decode(name, data, options.encoding)
    refuse_markup(name, text)
    separator = options.separator or guess_separator(text)
    lines = Lines(name, text, separator)
    blank = lines.blank()
    head = {record: lines.cells(record) for record in _head(lines, blank)}
    if not head:
        raise NoRows(f"{name} is empty.")
    width = _usual_width(list(head.values()))
    start, header = _find_start(lines, head, width, options)
    titles = {record: cells for record, cells in head.items() if record < start}
    above = [record for record, cells in titles.items() if not is_comment(cells[0])]
    sizes = _SIZES.fullmatch(lines.text(above[-1])) if size_line and above and width > 2 else None
    if header is None:
        _check_titles(lines, above[:-1] if sizes else above, start, len(head) - len(titles), width)
    records = _body(lines, blank, start + (header is not None), width)
    totals = len(records) > 1 and _is_totals(lines.cells(records[-1]), list(head.values())[:-1])
    notes = [f"separated by {SEPARATOR_NAMES.get(separator, repr(separator))}"]
    notes.append("no header" if header is None else f"header on line {lines.numbers[start]}")
    if titles:
        notes.append(f"{len(titles)} line{'s' * (len(titles) > 1)} above the table skipped")
    if totals:
        warn(f"{lines.place(records[-1])} is left out, as a row of totals. If it is data, relabel it.")
        notes.append(f"totals on line {lines.numbers[records[-1]]} skipped")
        records = records[:-1]
    if not len(records):
        raise NoRows(f"{name} has a header but no rows of data.")
    if header is not None and _opens_with_units(lines, records):
        notes.append(f"units on line {lines.numbers[records[0]]} skipped")
        records = records[1:]
    if not _has_labels(lines, records):
        records = _with_empty_rows(lines, blank, records, width)
    sample = [_fitted(lines.cells(record), width) for record in records[sample_rows(len(records), width)]]
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else options.encoding
    body = Body(lines.opener(records), lines.separator, len(records), width, sample)
    return Table(
        name=name,
        columns=[str(j + 1) for j in range(width)] if header is None else list(map(clean_label, header)),
        lines=lines.numbers[records],
        sample=sample,
        fetch=body.columns,
        rows=body.rows,
        options=options,
        dialect=Dialect(separator, options.decimal or ".", encoding, header is not None),
        form=", ".join(notes),
        sizes=sizes and (int(sizes[1]), int(sizes[2])),
    )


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
        refuse_binary(name, data)
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(
            f"{name}, line {line}: this is not {encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    if (position := text.find("\0")) >= 0:
        refuse_binary(name, data)
        line = text.count("\n", 0, position) + 1
        raise ValueError(f"{name}, line {line}: there is a NUL byte. Remove it, or check --encoding.")
    return (text if text.endswith("\n") else text + "\n").encode()


def _head(lines: Lines, blank: np.ndarray) -> list[int]:
    """The first records: any opening comments, and enough after them to judge by."""
    head: list[int] = []
    comments = 0
    for record in (record for record in range(len(lines)) if not blank[record]):
        comments += comments == len(head) and is_comment(lines.cells(record)[0])
        head.append(record)
        if len(head) == comments + 2 * _MOST_TITLES:
            break
    return head


def _usual_width(rows: list[list[str]]) -> int:
    rows = [row for row in rows if not is_comment(row[0])] or rows
    # Titles are narrow and hold no number, so neither sort of row decides unless there is no other.
    rows = [row for row in rows if len(row) > 1] or rows
    rows = [row for row in rows if any(kind_of(cell) is Kind.NUMBER for cell in row)] or rows
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _fitted(cells: list[str], width: int) -> list[str]:
    """A row less any empty cells past the table's width."""
    return cells if any(cells[width:]) else cells[:width]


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
    starts = [(record, rows[record]) for record in dict.fromkeys([_past_titles(rows), first])]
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
        splits = [pattern.split(lines.text(record).strip()) for pattern in _SPLITS]
        is_numeric = all(kind_of(cell) is Kind.NUMBER for cell in splits[0] if cell)
        adjoins = lines.widths[record] > 1 and record == start - 1
        if is_numeric or adjoins or len(titles) > below or any(len(cells) == width for cells in splits):
            raise _ragged(lines, record, width)
    for record in titles:
        warn(f"{lines.place(record)} is passed over, as a title. Start it with # if it is one.")


def _body(lines: Lines, blank: np.ndarray, start: int, width: int) -> np.ndarray:
    """The records that hold data."""
    keep = ~blank
    keep[:start] = False
    for record in np.flatnonzero(keep & (lines.widths != width)).tolist():
        cells = lines.cells(record)
        if is_comment(cells[0]):
            keep[record] = False
        elif len(_fitted(cells, width)) != width:
            raise _ragged(lines, record, width)
    return np.flatnonzero(keep)


def _is_totals(cells: list[str], above: list[list[str]]) -> bool:
    """Whether a last row holds sums. A label that recurs, as in a long table, is an ordinary one."""
    first, *rest = list(filter(None, cells)) or [""]
    named = first.lower() in _TOTALS and not any(first in row[:2] and row is not above[0] for row in above)
    return named and bool(rest) and all(kind_of(cell) is Kind.NUMBER for cell in rest)


def _opens_with_units(lines: Lines, records: np.ndarray) -> bool:
    """Whether the first row has neither a label nor a number, above rows that have both."""
    if len(records) < 3 or not _has_labels(lines, records[1:]):
        return False
    first, second = ([kind_of(cell) for cell in lines.cells(record)] for record in records[:2])
    return not lines.cells(records[0])[0] and Kind.NUMBER not in first and Kind.NUMBER in second


def _has_labels(lines: Lines, records: np.ndarray) -> bool:
    """Whether each row opens with a label, as words or as whole numbers with no gap."""
    firsts = [lines.cells(record)[0] for record in records[:100]]
    return all(cell.isdecimal() for cell in firsts) or any(kind_of(cell) is Kind.WORD for cell in firsts)


def _with_empty_rows(lines: Lines, blank: np.ndarray, records: np.ndarray, width: int) -> np.ndarray:
    """Put back the rows of bare separators: with no labels, dropping one would renumber those after it."""
    empty = np.flatnonzero(blank & (lines.widths == width) & (width > 1))
    return np.union1d(records, empty[(records[0] < empty) & (empty < records[-1])])


def _ragged(lines: Lines, record: int, width: int) -> ValueError:
    count, text = lines.widths[record], lines.text(record).strip()
    if count > width:
        advice = "Quote any cell that holds the separator, or name the separator with --separator."
    elif count == 1 and text.endswith(":"):
        advice = f"If {text[:40]!r} heads a block of lines, put its label in a column of each of them."
    else:
        advice = "Use one separator all through, and give each gap an empty field or NA."
    return ValueError(
        f"{lines.place(record)} has {count} field{'s' * int(count != 1)}, but most lines have {width}. "
        f"{advice} If the line is only a note, start it with #."
    )
