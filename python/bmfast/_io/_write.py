"""Write a table or a matrix, whole or not at all, in the format that the path's suffix names."""

import contextlib
import csv
import datetime
import decimal
import gzip
import io
import itertools
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import scipy.io

from .._storage._atomic import atomic_write, check_writable, standard_output
from ._cells import FORMULA_STARTS, value_of
from ._read import require_extra
from ._table import Dialect
from ._wide import Wide

_ARRAY_SUFFIXES = (".npy", ".npz", ".mtx")
_EXTRAS = {".parquet": "parquet", ".xlsx": "excel"}
_UNWRITTEN = {".xls", ".xlsm", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".h5", ".hdf5", ".mat", ".pkl"}
_UNWRITTEN |= {".feather", ".arrow", ".dta", ".rds", ".sas7bdat", ".sav"}
_SHEET = (1_048_575, 16_384)
_SHEET_TYPES = (numbers.Real, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)
_CELLS_AT_ONCE = 200_000
# What one number of 17 digits takes, as measured on filled ratings.
_TEXT_BYTES, _ZIPPED_TEXT_BYTES, _SHEET_BYTES, _BINARY_BYTES = 19, 9, 13, 8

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


def written_size(path: Pathlike, shape: tuple[int, ...]) -> int:
    """About how many bytes a matrix of this shape takes in the path's format."""
    each = {".npy": _BINARY_BYTES, ".npz": _BINARY_BYTES, ".parquet": _BINARY_BYTES, ".xlsx": _SHEET_BYTES}
    text = _ZIPPED_TEXT_BYTES if os.fspath(path).lower().endswith(".gz") else _TEXT_BYTES
    return each.get(_suffix(path), text) * math.prod(shape)


def write_table(path: Pathlike, frame: pd.DataFrame, dialect: Dialect | None = None) -> None:
    """Write a frame without its index; "-" is standard output. Array formats take its numeric columns."""
    dialect = _dialect_for(path, dialect or Dialect())
    suffix = _suffix(path)
    if suffix in _ARRAY_SUFFIXES:
        return write_matrix(path, frame.select_dtypes("number").to_numpy())
    check_table_path(path, frame.shape)
    with _opened(path) as file:
        if suffix == ".parquet":
            _write_parquet(file, frame)
        elif suffix == ".xlsx":
            _write_sheet(file, frame, dialect.header)
        else:
            _write_text(file, frame.columns, _spelt_rows(frame, dialect), dialect)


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
    suffix, dialect = _suffix(path), _dialect_for(path, wide.dialect)
    if suffix in _ARRAY_SUFFIXES:
        return write_matrix(path, values)
    if suffix in _EXTRAS:
        return write_table(path, _typed_frame(wide, values), dialect)
    check_table_path(path)
    with _opened(path) as file:
        _write_text(file, wide.table.columns, _mended_rows(wide, values, dialect), dialect)


def keeps_types(path: Pathlike) -> bool:
    """Whether the path's format is a table whose cells have types."""
    return _suffix(path) in _EXTRAS


def holds_text(path: Pathlike) -> bool:
    """Whether the path's format is delimited text."""
    return _suffix(path) not in (*_EXTRAS, *_ARRAY_SUFFIXES)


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


def _typed_frame(wide: Wide, values: np.ndarray) -> pd.DataFrame:
    """The table with new numbers. A column keeps its file's type, unless whole numbers had to be filled."""
    typed, before = wide.table.typed, wide.frame.to_numpy()
    columns: dict[int, Any] = {j: text if typed is None else typed[j] for j, text in wide.text.items()}
    for k, j in enumerate(wide.positions):
        columns[j] = values[:, k]
        if typed is not None and typed[j].dtype.kind == "f":
            columns[j] = pd.array(values[:, k], dtype=typed[j].dtype)
        elif typed is not None and np.array_equal(values[:, k], before[:, k]):
            columns[j] = typed[j]
    return pd.DataFrame({j: columns[j] for j in sorted(columns)}).set_axis(wide.table.columns, axis=1)


def _write_parquet(file: BinaryIO, frame: pd.DataFrame) -> None:
    frame = frame.set_axis(_distinct(frame.columns), axis=1)
    # A sheet's column may mix numbers with text, which Parquet can hold only as text.
    mixed = [
        name
        for name, dtype in frame.dtypes.items()
        if dtype == np.dtype(object)
        and pd.api.types.infer_dtype(frame[name]) != "string"
        and str in map(type, frame[name])
    ]
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)


def _parts(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    step = max(1, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    return (frame.iloc[start : start + step] for start in range(0, len(frame), step))


def _gap(dialect: Dialect) -> str:
    return "NA" if dialect.separator == " " else ""


def _spelt_numbers(values: np.ndarray, dialect: Dialect) -> np.ndarray:
    """Floats as the shortest text that reads back exactly."""
    texts = list(map(repr, values.ravel().tolist()))
    if dialect.decimal != ".":
        texts = [text.replace(".", dialect.decimal) for text in texts]
    spelt = np.array(texts, dtype=object).reshape(values.shape)
    spelt[np.isnan(values)] = _gap(dialect)
    return spelt


def _spelt_label(label: Any, dialect: Dialect) -> str:
    text = str(label)
    # A lone sign or a signed number is no formula.
    if text.lstrip().startswith(FORMULA_STARTS) and len(text) > 1 and math.isnan(value_of(text)):
        return "'" + text
    return text or _gap(dialect)


def _spelt_labels(labels: Any, dialect: Dialect) -> np.ndarray:
    """Any column but one of floats. Each distinct cell is spelt once."""
    codes, distinct = pd.factorize(labels)
    return np.array([*(_spelt_label(label, dialect) for label in distinct), _gap(dialect)], dtype=object)[
        codes
    ]


def _spelt_rows(frame: pd.DataFrame, dialect: Dialect) -> Iterator[list[str]]:
    is_float = np.array([dtype.kind == "f" for dtype in frame.dtypes], dtype=bool)
    for part in _parts(frame):
        cells = np.empty(part.shape, dtype=object)
        cells[:, is_float] = _spelt_numbers(part.iloc[:, is_float].to_numpy(float, na_value=np.nan), dialect)
        for j in np.flatnonzero(~is_float):
            cells[:, j] = _spelt_labels(part.iloc[:, j], dialect)
        yield from cells.tolist()


def _mended_rows(wide: Wide, values: np.ndarray, dialect: Dialect) -> Iterator[list[str]]:
    """The file's own rows, with new text for the numbers that have changed."""
    rows, before, positions = wide.table.rows(), wide.frame.to_numpy(), np.array(wide.positions, int)
    labels = {j: _spelt_labels(text, dialect) for j, text in wide.text.items()}
    step = max(1, _CELLS_AT_ONCE // len(wide.table.columns))
    for start in range(0, len(values), step):
        part = slice(start, start + step)
        cells = np.array(
            [[cell.strip() for cell in row] for row in itertools.islice(rows, step)], dtype=object
        )
        row, col = np.nonzero((values[part] != before[part]) | (dialect.decimal != wide.dialect.decimal))
        cells[row, positions[col]] = _spelt_numbers(values[part][row, col], dialect)
        for j, texts in labels.items():
            cells[:, j] = texts[part]
        yield from cells.tolist()


def _write_text(file: BinaryIO, names: Iterable[Any], rows: Iterable[list[str]], dialect: Dialect) -> None:
    stream = io.TextIOWrapper(file, dialect.encoding, newline="")
    try:
        writer = csv.writer(stream, delimiter=dialect.separator, lineterminator="\n")
        if dialect.header:
            # Between spaces, an empty first name is left out, as R does.
            kept = (name for j, name in enumerate(names) if j or name != "" or not _gap(dialect))
            writer.writerow([_spelt_label(name, dialect) for name in kept])
        writer.writerows(rows)
    finally:
        stream.detach()


def _write_sheet(file: BinaryIO, frame: pd.DataFrame, header: bool) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: Any) -> Any:
        if pd.isna(value) is True:
            return None
        # Excel has no lists and no time zones, so those become text.
        if isinstance(value, _SHEET_TYPES) and getattr(value, "tzinfo", None) is None:
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value)))
        cell.data_type = "s"  # or a label that starts with = becomes a formula
        return cell

    if header:
        sheet.append([typed(str(name)) for name in frame.columns])
    for part in _parts(frame):
        for row in part.to_numpy(dtype=object).tolist():
            sheet.append([typed(value) for value in row])
    book.save(file)
