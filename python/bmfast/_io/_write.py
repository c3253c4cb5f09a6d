"""Write a table or a matrix, whole or not at all, in the format that the path's suffix names."""

import contextlib
import csv
import datetime
import decimal
import gzip
import io
import json
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import scipy.io

from .._data._columns import with_fills
from .._storage._atomic import atomic_write, check_writable, standard_output
from ._cells import FORMULA_STARTS, factorize, texts_of, value_of
from ._read import require_extra
from ._table import Dialect, Table

_ARRAY_SUFFIXES = (".npy", ".npz", ".mtx")
_EXTRAS = {".parquet": "parquet", ".xlsx": "excel"}
_UNWRITTEN = {".xls", ".xlsm", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".h5", ".hdf5", ".mat", ".pkl"}
_UNWRITTEN |= {".feather", ".arrow", ".dta", ".rds", ".sas7bdat", ".sav"}
_SHEET = (1_048_575, 16_384)
_SHEET_TYPES = (numbers.Real, datetime.date, datetime.time, datetime.timedelta)
_DIGITS_IN_A_SHEET = 15
_LARGEST_IN_A_SHEET = 10**_DIGITS_IN_A_SHEET
_LONGEST_IN_A_SHEET = 32_767
_FIRST_MONTH_IN_A_SHEET = (1900, 3)  # before it, Excel's calendar is wrong or has no dates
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
        return write_matrix(path, frame.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan))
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


def write_filled(
    path: Pathlike, table: Table, frame: pd.DataFrame, filled: pd.DataFrame, changed: np.ndarray
) -> None:
    """Write a table back with some cells changed. Every other cell stays as its file had it.

    `frame` is the table as it was read. `filled` has some of its columns, named by their positions, and
    `changed` marks the cells to take from it.
    """
    suffix, dialect = _suffix(path), _dialect_for(path, table.spelling)
    if suffix in _ARRAY_SUFFIXES:
        return write_table(path, filled)
    if suffix in _EXTRAS:
        return write_table(path, _typed_frame(table, frame, filled, changed), dialect)
    check_table_path(path)
    with _opened(path) as file:
        _write_text(file, table.columns, _filled_rows(table, frame, filled, changed, dialect), dialect)


def holds_array(path: Pathlike) -> bool:
    """Whether the path's format has only numbers."""
    return _suffix(path) in _ARRAY_SUFFIXES


def keeps_types(path: Pathlike) -> bool:
    """Whether the path's format is a table whose cells have types."""
    return _suffix(path) in _EXTRAS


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


def _typed_frame(
    table: Table, frame: pd.DataFrame, filled: pd.DataFrame, changed: np.ndarray
) -> pd.DataFrame:
    """The table with its changes. A column keeps its file's type wherever that can hold them."""
    fills = {j: k for k, j in enumerate(filled.columns) if changed[:, k].any()}
    columns = dict(enumerate(table.typed or _as_typed(table, frame, set(fills))))
    for j, k in fills.items():
        own, new, where = pd.Series(columns[j], dtype=columns[j].dtype), filled.iloc[:, k], changed[:, k]
        values = (
            new[where].to_numpy(float, na_value=np.nan) if new.dtype.kind in "iuf" else new[where].to_numpy()
        )
        held = pd.api.types.infer_dtype(own)
        needs_floats = values.dtype.kind == "f" and held != "floating" and not _can_hold(held, values)
        columns[j] = new.array if needs_floats else with_fills(own, where, values).array
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)


def _can_hold(held: str, values: np.ndarray) -> bool:
    """Whether a column of what pandas calls `held` can take these numbers."""
    if held in ("decimal", "string", "categorical"):
        return bool(np.isfinite(values).all())
    return held == "integer" and bool((values % 1 == 0).all())


def _as_typed(table: Table, frame: pd.DataFrame, filled: set[int]) -> list[Any]:
    """A text file's columns with types. A code for a gap stays in any column that is not `filled`."""
    columns, texts = [], []
    for j, (_, column) in enumerate(frame.items()):
        if j not in filled and (column.dtype == object or (table.options.missing and column.hasnans)):
            texts.append(j)
        elif column.dtype.kind == "f" and len(known := column.dropna()) and (known % 1 == 0).all():
            column = column.astype("Int64") if known.abs().max() < _LARGEST_IN_A_SHEET else column
        columns.append(column.array)
    for j, text in zip(texts, table.texts(texts), strict=True):
        columns[j] = text.astype("string")
    return columns


def _write_parquet(file: BinaryIO, frame: pd.DataFrame) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    frame = frame.set_axis(_distinct(frame.columns), axis=1)
    # A sheet's column may mix numbers with text, which Parquet can hold only as text.
    mixed = [
        name
        for name, dtype in frame.dtypes.items()
        if dtype == np.dtype(object)
        and pd.api.types.infer_dtype(frame[name]) != "string"
        and str in map(type, frame[name])
    ]
    table = pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
    # pandas cannot read back the names that it gives to Arrow's compound types.
    about = table.schema.pandas_metadata
    for column in about["columns"]:
        if column["numpy_type"].endswith("[pyarrow]"):
            column["numpy_type"] = "object"
    pyarrow.parquet.write_table(table.replace_schema_metadata({"pandas": json.dumps(about)}), file)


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
    codes, distinct = factorize(labels)
    return np.array([_spelt_label(text.strip(), dialect) for text in distinct], dtype=object)[codes]


def _spelt_rows(frame: pd.DataFrame, dialect: Dialect) -> Iterator[list[str]]:
    is_float = np.array([dtype.kind == "f" for dtype in frame.dtypes], dtype=bool)
    for part in _parts(frame):
        cells = np.empty(part.shape, dtype=object)
        cells[:, is_float] = _spelt_numbers(part.iloc[:, is_float].to_numpy(float, na_value=np.nan), dialect)
        for j in np.flatnonzero(~is_float):
            cells[:, j] = _spelt_labels(part.iloc[:, j].array, dialect)
        yield from cells.tolist()


def _filled_rows(
    table: Table, frame: pd.DataFrame, filled: pd.DataFrame, changed: np.ndarray, dialect: Dialect
) -> Iterator[list[str]]:
    """The file's own rows, with new text in the cells that have changed."""
    is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], dtype=bool)
    raw = table.fetch(range(frame.shape[1]))
    cells = np.column_stack(
        [
            texts_of(column) if is_numeric[j] else _spelt_labels(column, dialect)
            for j, column in enumerate(raw)
        ]
    )
    if dialect.decimal != table.spelling.decimal:
        for j in np.flatnonzero(is_numeric):
            marked = np.array(["," in cell or "." in cell for cell in cells[:, j]])
            cells[marked, j] = _spelt_numbers(
                frame.iloc[:, j].to_numpy(float, na_value=np.nan)[marked], dialect
            )
    places = filled.columns.to_numpy()
    is_number = np.array([dtype.kind in "iuf" for dtype in filled.dtypes], dtype=bool)
    for k in np.flatnonzero(~is_number & changed.any(axis=0)):
        # A level is spelt as the file spells it, such as TRUE.
        spelt = dict(zip(frame.iloc[:, places[k]].tolist(), cells[:, places[k]], strict=True))
        levels = filled.iloc[changed[:, k], k].tolist()
        cells[changed[:, k], places[k]] = [
            spelt.get(level) or _spelt_label(level, dialect) for level in levels
        ]
    numbers, changed = filled.iloc[:, is_number].to_numpy(float, na_value=np.nan), changed[:, is_number]
    step = max(1, _CELLS_AT_ONCE // cells.shape[1])
    for start in range(0, len(cells), step):
        part = cells[start : start + step].copy()
        row, col = np.nonzero(changed[start : start + step])
        fills = _spelt_numbers(numbers[start + row, col], dialect)
        part[row, places[is_number][col]] = [text.removesuffix(f"{dialect.decimal}0") for text in fills]
        yield from ([cell.strip() for cell in line] for line in part.tolist())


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


def _fits_a_cell(value: Any) -> bool:
    """Whether Excel has a type that holds a value exactly. If not, it is written as text."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, decimal.Decimal):
        return len(value.as_tuple().digits) <= _DIGITS_IN_A_SHEET
    if isinstance(value, numbers.Integral):
        return abs(int(value)) < _LARGEST_IN_A_SHEET
    if isinstance(value, datetime.date) and (value.year, value.month) < _FIRST_MONTH_IN_A_SHEET:
        return False
    finest = getattr(value, "microsecond", getattr(value, "microseconds", 0)) % 1000
    if finest or getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)):  # it counts milliseconds
        return False
    return isinstance(value, _SHEET_TYPES) and getattr(value, "tzinfo", None) is None


def _write_sheet(file: BinaryIO, frame: pd.DataFrame, header: bool) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: Any) -> Any:
        if pd.isna(value) is True:
            return None
        is_native = _fits_a_cell(value)
        if is_native and not isinstance(value, float):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value))
        if len(text) > _LONGEST_IN_A_SHEET:
            raise ValueError(
                f"A cell of {len(text):,} characters is too long for Excel. Use .csv or .parquet."
            )
        cell = WriteOnlyCell(sheet, text)
        # openpyxl would round a float to 16 digits, and take text that starts with = for a formula.
        cell.data_type = "n" if is_native else "s"
        return cell

    if header:
        sheet.append([typed(str(name)) for name in frame.columns])
    for part in _parts(frame):
        for row in zip(*(column.tolist() for _, column in part.items()), strict=True):
            sheet.append([typed(value) for value in row])
    book.save(file)
