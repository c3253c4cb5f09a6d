"""Write a table or a matrix, whole or not at all, in the format that the path's suffix names."""

import contextlib
import csv
import gzip
import io
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import scipy.io

from .._storage._atomic import atomic_write, check_writable, standard_output
from ._cells import FORMULA_STARTS, as_labels, value_of
from ._read import require_extra
from ._table import Dialect
from ._wide import Wide

_ARRAY_SUFFIXES = (".npy", ".npz", ".mtx")
_EXTRAS = {".parquet": "parquet", ".xlsx": "excel"}
_UNWRITTEN = (".xls", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".h5", ".mat", ".feather", ".pkl")
_SHEET = (1_048_575, 16_384)
_CELLS_AT_ONCE = 200_000

Pathlike = str | os.PathLike[str]


def check_table_path(path: Pathlike, shape: tuple[int, ...] = ()) -> None:
    """Raise what writing a table of this shape would, so that no long solve is spent first."""
    suffix = _suffix(path)
    if suffix in _UNWRITTEN:
        known = ", ".join([".csv", ".tsv", ".csv.gz", *_EXTRAS, *_ARRAY_SUFFIXES])
        raise ValueError(f"cannot write {os.fspath(path)} as {suffix}. End it with one of {known}.")
    if suffix in (".npz", *_EXTRAS) and os.fspath(path).lower().endswith(".gz"):
        raise ValueError(
            f"cannot write {os.fspath(path)}: {suffix} files are not gzipped. Leave out the .gz."
        )
    if suffix in _EXTRAS:
        require_extra(_EXTRAS[suffix])
    if len(shape) > 2 and suffix not in (".npy", ".npz"):
        raise ValueError(
            f"cannot write a stack of shape {shape} to {os.fspath(path)}. End it with .npy or .npz."
        )
    if suffix == ".xlsx" and any(side > most for side, most in zip(shape, _SHEET, strict=False)):
        raise ValueError(
            f"cannot write {os.fspath(path)}: the table is too large for Excel. Use .csv or .parquet."
        )
    if os.fspath(path) != "-":
        check_writable(path)


def write_table(path: Pathlike, frame: pd.DataFrame, dialect: Dialect | None = None) -> None:
    """Write a frame without its index; "-" is standard output. Array formats take its numeric columns."""
    dialect = _dialect_for(path, dialect or Dialect())
    suffix = _suffix(path)
    if suffix in _ARRAY_SUFFIXES:
        return write_matrix(path, frame.select_dtypes("number").to_numpy())
    check_table_path(path, frame.shape)
    with _opened(path) as file:
        if suffix == ".parquet":
            frame.set_axis(_distinct(frame.columns), axis=1).to_parquet(file, index=False)
        elif suffix == ".xlsx":
            _write_sheet(file, frame, dialect.header)
        else:
            _write_text(file, frame, dialect)


def write_matrix(path: Pathlike, values: np.ndarray) -> None:
    """Write an array that has no labels: as a table with no header, unless the suffix names an array."""
    check_table_path(path, values.shape)
    suffix = _suffix(path)
    if suffix not in _ARRAY_SUFFIXES:
        return write_table(path, pd.DataFrame(values), Dialect(header=False))
    with _opened(path) as file:
        {".npy": np.save, ".npz": np.savez, ".mtx": scipy.io.mmwrite}[suffix](file, values)


def write_wide(path: Pathlike, wide: Wide, values: np.ndarray) -> None:
    """Write a wide table with new numbers. Its text, its order and each unchanged number stay as typed."""
    dialect = _dialect_for(path, wide.dialect)
    columns: dict[int, Any] = {**wide.text, **dict(zip(wide.positions, values.T, strict=True))}
    same = values == wide.frame.to_numpy()
    if _suffix(path) not in (*_EXTRAS, *_ARRAY_SUFFIXES) and dialect.decimal == wide.dialect.decimal:
        for j, raw, kept in zip(wide.positions, wide.table.fetch(wide.positions), same.T, strict=True):
            columns[j] = np.where(kept, np.asarray(as_labels(raw)), columns[j].astype(object))
    frame = pd.DataFrame({j: columns[j] for j in sorted(columns)})
    write_table(path, frame.set_axis(wide.table.columns, axis=1), dialect)


def _suffix(path: Pathlike) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def _dialect_for(path: Pathlike, dialect: Dialect) -> Dialect:
    """The input's dialect, as far as the output's suffix allows."""
    separator = dialect.separator
    if _suffix(path) in (".tsv", ".tab"):
        separator = "\t"
    elif len(separator) > 1 or (_suffix(path) == ".csv" and separator != ";"):
        separator = ","
    return Dialect(separator, "." if separator == "," else dialect.decimal, dialect.encoding, dialect.header)


@contextlib.contextmanager
def _opened(path: Pathlike) -> Iterator[BinaryIO]:
    if os.fspath(path) == "-":
        with standard_output() as file:
            yield file
        return
    with atomic_write(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file


def _distinct(names: Sequence[Any]) -> list[str]:
    """Names that Parquet accepts: an empty or repeated one gets its position."""
    taken = pd.Index(names).duplicated()
    return [f"{name}_{j + 1}" if taken[j] or name == "" else str(name) for j, name in enumerate(names)]


def _rows(frame: pd.DataFrame) -> Iterator[list[list[Any]]]:
    step = max(1, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        yield frame.iloc[start : start + step].to_numpy(dtype=object).tolist()


def _write_text(file: BinaryIO, frame: pd.DataFrame, dialect: Dialect) -> None:
    gap = "NA" if dialect.separator == " " else ""

    def spelt(cell: Any) -> str:
        if isinstance(cell, float):
            return gap if math.isnan(cell) else str(cell).replace(".", dialect.decimal)
        text = gap if cell is None or cell is pd.NA else str(cell)
        # A lone sign or a signed number is no formula.
        if text.lstrip().startswith(FORMULA_STARTS) and len(text) > 1 and math.isnan(value_of(text)):
            return "'" + text
        return text or gap

    stream = io.TextIOWrapper(file, dialect.encoding, newline="")
    try:
        writer = csv.writer(stream, delimiter=dialect.separator, lineterminator="\n")
        if dialect.header:
            # Between spaces, an empty first name is left out, as R does.
            writer.writerow(
                [spelt(str(name)) for j, name in enumerate(frame.columns) if j or name != "" or not gap]
            )
        for rows in _rows(frame):
            writer.writerows(map(spelt, row) for row in rows)
    finally:
        stream.detach()


def _write_sheet(file: BinaryIO, frame: pd.DataFrame, header: bool) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type = "s"  # or a label that starts with = becomes a formula
        return cell

    if header:
        sheet.append([typed(str(name)) for name in frame.columns])
    for rows in _rows(frame):
        for row in rows:
            sheet.append([typed(value) for value in row])
    book.save(file)
