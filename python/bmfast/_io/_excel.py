"""A sheet of a workbook, read by way of text, since it has the same titles, blank rows and stray words."""

import contextlib
import dataclasses
import datetime
import io
import shlex
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._memory import require_memory
from .._warnings import warn
from ._body import read_text
from ._table import NoRows, ReadOptions, Table, listed

_BYTES_PER_CELL = 100  # the value and its text, as Python objects


def read_excel(name: str, data: bytes, sheet: str | None, options: ReadOptions) -> Table:
    """The sheet named, or else the first that is not hidden, empty or one column of notes.

    An error cell is a gap.
    """
    with _opened(data, formulas=False) as book:
        sheet, others = _chosen_sheet(name, book, sheet)
        rows, valueless, errors = _values(book[sheet])
    if others:
        warn(
            f"{name} is read from its sheet {sheet}, but also has {listed(others)}. "
            f"Name the one that you mean, as in {shlex.quote(f'{name}:{others[0]}')}."
        )
    if valueless:
        _refuse_formulas(name, data, sheet, valueless)
    width = max(map(len, rows), default=0)
    require_memory(_BYTES_PER_CELL * len(rows) * width, f"The sheet in {name}")
    cells = pd.DataFrame([row + [None] * (width - len(row)) for row in rows], dtype=object)
    texts = cells.map(_spelt)
    text = texts.to_csv(header=False, index=False, lineterminator="\n").encode()
    table = read_text(name, text, dataclasses.replace(options, separator=",", encoding="utf-8"))
    # A cell may hold line breaks, so lines of the text are not always rows of the sheet.
    heights = [1 + "".join(row).count("\n") for row in texts.to_numpy().tolist()]
    positions = np.searchsorted(np.cumsum(heights), table.lines)
    form = table.form.replace("line", "row").replace("separated by commas", f"Excel sheet {sheet}")
    if errors:
        form += f", {errors:,} error cell{'s' * (errors > 1)} read as empty"
    typed = [_typed(column) for _, column in cells.iloc[positions].items()]
    return dataclasses.replace(table, lines=positions + 1, form=form, unit="row", typed=typed)


def _spelt(cell: Any) -> str:
    """A sheet has no type for dates, and gives each the time of midnight."""
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def _typed(column: pd.Series) -> Any:
    """Whole numbers stay whole beside a gap."""
    is_uniform = pd.api.types.infer_dtype(column) in ("integer", "boolean") and column.hasnans
    return (column.convert_dtypes() if is_uniform else column.infer_objects()).array


@contextlib.contextmanager
def _opened(data: bytes, *, formulas: bool) -> Iterator[Any]:
    import openpyxl

    # openpyxl warns of styles and extensions that it would lose in saving, which is of no concern here.
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=not formulas, keep_links=False
        )
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store wrong ones
        with contextlib.closing(book):
            yield book


def _chosen_sheet(name: str, book: Any, chosen: str | None) -> tuple[str, list[str]]:
    """The sheet to read, and the others that the user may have meant."""
    titles = [sheet.title for sheet in book.worksheets]
    if chosen in titles:
        return str(chosen), []
    if chosen is not None:
        raise ValueError(f"{name} has no sheet {chosen!r}. Its sheets are {listed(titles)}.")
    shown = [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible" and any(sheet.iter_rows(values_only=True))
    ]
    if not shown:
        raise NoRows(f"{name} has only empty or hidden sheets: {listed(titles)}.")
    tables = (
        title for title in shown if any(any(row[1:]) for row in book[title].iter_rows(values_only=True))
    )
    first = next(tables, shown[0])
    return first, [title for title in shown if title != first]


def _values(sheet: Any) -> tuple[list[list[Any]], set[str], int]:
    """The rows, the cells that are stored with no value, and the number of error cells."""
    from openpyxl.cell.read_only import EMPTY_CELL

    rows, valueless, errors = [], set(), 0
    for cells in sheet.iter_rows():
        row = [None if cell.data_type == "e" else cell.value for cell in cells]
        for cell, value in zip(cells, row, strict=True):
            if value is None and cell is not EMPTY_CELL:
                errors += cell.data_type == "e"
                if cell.data_type == "n":  # a formula whose result is "" has the type of text
                    valueless.add(cell.coordinate)
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
    return rows, valueless, errors


def _refuse_formulas(name: str, data: bytes, sheet: str, valueless: set[str]) -> None:
    """A program that writes a workbook does not compute it, and its formulas would pass for gaps."""
    with _opened(data, formulas=True) as book:
        formulas = (cell for row in book[sheet].iter_rows() for cell in row if cell.data_type == "f")
        for cell in (cell for cell in formulas if cell.coordinate in valueless):
            raise ValueError(
                f"{name}, sheet {sheet}, cell {cell.coordinate}: this formula has no stored value. "
                "Open the workbook in a spreadsheet program and save it, so that its formulas are computed."
            )
