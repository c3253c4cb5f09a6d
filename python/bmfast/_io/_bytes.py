"""A file's bytes, unpacked if they are compressed."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._memory import require_memory
from ._table import listed

BYTES_PER_BYTE = 12  # memory at the peak of parsing, for each byte of text
ZIP = b"PK\x03\x04"
_COMPRESSIONS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bz2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
}


def split_part(path: str) -> tuple[str, str | None]:
    """The file and the sheet, array or member in a path such as book.xlsx:Sheet2."""
    match = re.fullmatch(r"(?i)(.*\.(?:npz|xlsx|xlsm|zip)):(.+)", path)
    return (match[1], match[2]) if match and not os.path.exists(path) else (path, None)


def read_bytes(path: str | os.PathLike[str]) -> tuple[str, bytes, str | None]:
    """A file's name for messages, its unpacked bytes, and the sheet or array that the path names.

    "-" is standard input.
    """
    name, part = split_part(os.fspath(path))
    name, data = ("standard input", sys.stdin.buffer.read()) if name == "-" else (name, _stored(name))
    if data.startswith(ZIP):
        with damage(name, "zip, .npz or Excel"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            if (member := _member(name, archive.namelist(), part)) is not None:
                name, data, part = f"{name}:{member}", _unpacked(name, archive.open(member)), None
    for kind, (signature, opener) in _COMPRESSIONS.items():
        if re.match(signature, data):
            with damage(name, kind):
                return name, _unpacked(name, opener(io.BytesIO(data))), part
    return name, data, part


@contextlib.contextmanager
def damage(name: str, kind: str) -> Iterator[None]:
    """Name the file in the errors of libraries, which raise many types on a damaged one."""
    try:
        yield
    except (MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        if isinstance(error, ValueError) and str(error).startswith(name):
            raise
        raise ValueError(f"{name} is not a whole {kind} file ({error}). Copy or save it again.") from error


def _stored(name: str) -> bytes:
    try:
        require_memory(os.path.getsize(name), f"Reading {name}")
        return Path(name).read_bytes()
    except OSError as error:
        raise OSError(error.errno, f"cannot read {name}: {error.strerror}") from None


def _member(name: str, members: list[str], chosen: str | None) -> str | None:
    """The file to take from a zip archive, or None if the archive is itself a workbook or a .npz file."""
    if "bmfast.json" in members:
        raise ValueError(f"{name} is a saved model or a checkpoint, but data is needed here.")
    if "xl/workbook.xml" in members or any(member.endswith(".npy") for member in members):
        return None
    if "xl/workbook.bin" in members or "content.xml" in members:
        kind = "an OpenDocument file" if "content.xml" in members else "a binary Excel workbook"
        raise ValueError(f"{name} is {kind}, which bmfast does not read. Save it as .xlsx or CSV.")
    # macOS adds hidden files to the archives that it makes.
    files = [member for member in members if re.search(r"(^|/)[^./][^/]*$", member)]
    found = [file for file in files if chosen in (None, file, file.rpartition("/")[2])]
    if len(found) == 1:
        return found[0]
    if not files:
        raise ValueError(f"{name} is a zip archive with no file in it.")
    raise ValueError(f"{name} holds the files {listed(files)}. Name one, as in {name}:{files[0]}.")


def _unpacked(name: str, packed: Any) -> bytes:
    unpacked = io.BytesIO()
    with packed:
        while block := packed.read(1 << 24):
            require_memory(BYTES_PER_BYTE * (unpacked.tell() + len(block)), f"Reading the start of {name}")
            unpacked.write(block)
    return unpacked.getvalue()
