"""Open a file, tell its format by its first bytes, and hand it to that format's reader."""

import codecs
import contextlib
import dataclasses
import gzip
import importlib
import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from .._memory import require_memory
from ._arrays import Array, read_npy, read_npz
from ._cells import as_labels, clean_label
from ._matrix_market import read_matrix_market
from ._options import ReadOptions
from ._table import Dialect, NoRows, Table, listed, sample_rows
from ._text import read_text

_BYTES_PER_BYTE = 8  # memory at the peak of parsing, for each byte of text
_EXTRAS = {"parquet": "pyarrow", "excel": "openpyxl"}


def read(
    path: str | os.PathLike[str], options: ReadOptions | None = None, *, size_line: bool = False
) -> Table | Array:
    """Read any file that bmfast knows, gzipped or not.

    "-" is standard input, and "book.xlsx:Sheet2" or "arrays.npz:flux" picks a sheet or an array. With
    `size_line`, a shorter line of numbers may stand above a text table; it is then in the table's `titles`.
    """
    options = options or ReadOptions()
    name, part = split_part(os.fspath(path))
    name, data = read_bytes(name)
    if data.startswith(b"\x93NUMPY"):
        with _damage(name, "NumPy"):
            return read_npy(name, data)
    if data.startswith(b"PK\x03\x04"):
        with _damage(name, ".npz or Excel"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            if "xl/workbook.xml" in archive.namelist():
                require_memory(sum(item.file_size for item in archive.infolist()), f"Unpacking {name}")
                return _read_excel(name, data, part, options)
            return read_npz(name, archive, part)
    if data.startswith(b"PAR1") and b"\0" in data:
        with _damage(name, "Parquet"):
            return _read_parquet(name, data, options)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{name} is in Excel's old format, or has a password. Save it as .xlsx or CSV.")
    if data.removeprefix(codecs.BOM_UTF8)[:14].lower() == b"%%matrixmarket":
        return read_matrix_market(name, data.removeprefix(codecs.BOM_UTF8))
    require_memory(_BYTES_PER_BYTE * len(data), f"Reading {name}")
    return read_text(name, data, options, size_line=size_line)


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Table:
    """Read a file that has to be a table."""
    table = read(path, options)
    if isinstance(table, Array):
        raise ValueError(f"{table.name} is an array, but a table is needed here: CSV, Excel or Parquet.")
    return table


def split_part(path: str) -> tuple[str, str | None]:
    """The file and the sheet or array in a path such as book.xlsx:Sheet2."""
    match = re.fullmatch(r"(?i)(.*\.(?:npz|xlsx|xlsm)):(.+)", path)
    return (match[1], match[2]) if match and not os.path.exists(path) else (path, None)


def read_bytes(path: str) -> tuple[str, bytes]:
    """A file's name for messages, and its bytes, unpacked if they are gzipped. "-" is standard input."""
    name, data = ("standard input", sys.stdin.buffer.read()) if path == "-" else (path, _read_bytes(path))
    if data.startswith(b"\x1f\x8b"):
        with _damage(name, "gzip"):
            data = _gunzip(name, data)
    return name, data


def _read_bytes(name: str) -> bytes:
    """A file's bytes, or an error that names it."""
    try:
        require_memory(os.path.getsize(name), f"Reading {name}")
        return Path(name).read_bytes()
    except OSError as error:
        raise OSError(error.errno, f"cannot read {name}: {error.strerror}") from None


def require_extra(extra: str) -> None:
    """Raise an ImportError that says how to install a format's library, if it is absent."""
    try:
        importlib.import_module(_EXTRAS[extra])
    except ImportError:
        raise ImportError(
            f"{extra.title()} files need {_EXTRAS[extra]}. Install it with: pip install 'bmfast[{extra}]'"
        ) from None


@contextlib.contextmanager
def _damage(name: str, kind: str) -> Iterator[None]:
    """Name the file in the errors of libraries, which raise many types on a damaged one."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, ValueError) and str(error).startswith(name):
            raise
        raise ValueError(f"{name} is not a whole {kind} file ({error}). Copy or save it again.") from error


def _gunzip(name: str, data: bytes) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while block := file.read(1 << 24):
            require_memory(_BYTES_PER_BYTE * (unpacked.tell() + len(block)), f"Reading the start of {name}")
            unpacked.write(block)
    return unpacked.getvalue()


def _read_excel(name: str, data: bytes, sheet: str | None, options: ReadOptions) -> Table:
    """A sheet, by way of text, since it has the same titles, blank rows and stray words."""
    require_extra("excel")
    with pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as book:
        sheet = sheet or book.sheet_names[0]
        if sheet not in book.sheet_names:
            raise ValueError(f"{name} has no sheet {sheet!r}. Its sheets are {listed(book.sheet_names)}.")
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    # A cell that shows an error such as #DIV/0! arrives as NaN; an empty one does not.
    cells = cells.map(lambda cell: "#ERROR" if cell != cell else str(cell).removesuffix(" 00:00:00"))
    text = cells.to_csv(header=False, index=False, lineterminator="\n").encode()
    table = read_text(name, text, dataclasses.replace(options, separator=",", encoding="utf-8"))
    form = table.form.replace("separated by commas", f"Excel sheet {sheet}").replace("line", "row")
    return dataclasses.replace(table, form=form, unit="row")


def _read_parquet(name: str, data: bytes, options: ReadOptions) -> Table:
    require_extra("parquet")
    import pyarrow.parquet

    size = pyarrow.parquet.read_metadata(io.BytesIO(data))
    require_memory(16 * size.num_rows * size.num_columns, f"The table in {name}")
    frame = pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise NoRows(f"{name} has no rows of data.")

    def fetch(columns: Sequence[int], rows: np.ndarray | slice = slice(None)) -> list[np.ndarray]:
        return [_raw(frame.iloc[rows, j]) for j in columns]

    sampled = fetch(range(frame.shape[1]), sample_rows(*frame.shape))
    sample = [list(row) for row in zip(*map(as_labels, sampled), strict=True)]
    columns = [clean_label(str(column)) for column in frame.columns]
    lines = np.arange(1, len(frame) + 1)
    return Table(name, columns, lines, sample, fetch, options, Dialect(), "Parquet", unit="row")


def _raw(column: pd.Series) -> np.ndarray:
    """A typed column for NumPy. Whole numbers with gaps stay whole, since they may be labels."""
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return column.to_numpy(dtype=object, na_value=None) if column.hasnans else column.to_numpy()
