"""Tell a file's format by its first bytes, and hand it to that format's reader."""

import codecs
import importlib
import io
import os
import re
import zipfile
from dataclasses import replace

from .._memory import require_memory
from .._warnings import warn
from ._arrays import Array, read_npy, read_npz
from ._body import read_text
from ._bytes import BYTES_PER_BYTE, ZIP, damage, read_bytes
from ._cells import Kind, kind_of
from ._excel import read_excel
from ._matrix_market import is_matrix_market, read_matrix_market
from ._table import ReadOptions, Table
from ._typed import read_feather, read_parquet, read_stata

_EXTRAS = {"parquet": "pyarrow", "excel": "openpyxl"}
# Stata's files open with a tag, or before its version 13 with the format's number and the byte order.
_STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0")


def read(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Table | Array:
    """Read any file that bmfast knows, compressed or not.

    "-" is standard input, and "book.xlsx:Sheet2" or "arrays.npz:flux" picks a sheet or an array.
    """
    return parse(*read_bytes(path), options or ReadOptions())


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Table:
    """Read a file that has to be a table."""
    table = read(path, options)
    if isinstance(table, Array):
        raise ValueError(f"{table.name} is an array, but a table is needed here: CSV, Excel or Parquet.")
    return table


def parse(
    name: str, data: bytes, part: str | None, options: ReadOptions, *, size_line: bool = False
) -> Table | Array:
    """The table or the array in a file's bytes. `size_line` is as for `read_text`."""
    source = _parse_unless_delimited(name, data, part, options)
    if source is None:
        require_memory(BYTES_PER_BYTE * len(data), f"Reading {name}")
        return read_text(name, data, options, size_line=size_line)
    _warn_of_idle_options(source, options, is_sheet=data.startswith(ZIP) and isinstance(source, Table))
    return replace(source, missing=options.missing) if isinstance(source, Array) else source


def require_extra(extra: str, kind: str = "") -> None:
    """Raise an ImportError that says how to install a format's library, if it is absent."""
    try:
        importlib.import_module(_EXTRAS[extra])
    except ImportError:
        raise ImportError(
            f"{kind or extra.title()} files need {_EXTRAS[extra]}. "
            f"Install it with: pip install 'bmfast[{extra}]'"
        ) from None


def _parse_unless_delimited(
    name: str, data: bytes, part: str | None, options: ReadOptions
) -> Table | Array | None:
    if data.startswith(b"\x93NUMPY"):
        with damage(name, "NumPy"):
            return read_npy(name, data)
    if data.startswith(ZIP):
        with damage(name, ".npz or Excel"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            if "xl/workbook.xml" not in archive.namelist():
                return read_npz(name, archive, part)
            require_extra("excel")
            require_memory(sum(item.file_size for item in archive.infolist()), f"Unpacking {name}")
            return read_excel(name, data, part, options)
    if data.startswith(b"PAR1") and b"\0" in data:
        require_extra("parquet")
        with damage(name, "Parquet"):
            return read_parquet(name, data, options)
    if data.startswith((b"ARROW1\0", b"FEA1\0")):
        require_extra("parquet", "Feather")
        with damage(name, "Feather"):
            return read_feather(name, data, options)
    if _STATA.match(data):
        with damage(name, "Stata"):
            return read_stata(name, data, options)
    if is_matrix_market(data):
        return read_matrix_market(name, data.removeprefix(codecs.BOM_UTF8))
    return None


def _warn_of_idle_options(source: Table | Array, options: ReadOptions, *, is_sheet: bool) -> None:
    """Name the options that are for delimited text, which this file is not."""
    is_array = isinstance(source, Array)
    given = {
        "--separator": options.separator is not None,
        "--encoding": options.encoding != ReadOptions.encoding,
        "--header" if options.header else "--no-header": options.header is not None and not is_sheet,
        "--decimal": options.decimal is not None and is_array,
    }
    given |= {f"--missing {code}": is_array and kind_of(code) is Kind.WORD for code in options.missing}
    if idle := [flag for flag, is_idle in given.items() if is_idle]:
        verb = "has" if len(idle) == 1 else "have"
        warn(f"{' and '.join(idle)} {verb} no effect on {source.name}, which is not delimited text.")
