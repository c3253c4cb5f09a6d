"""The saved-model file: a zip of one JSON header and plain .npy arrays. docs/saved-models.md defines it."""

import io
import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from ._atomic import atomic_write
from ._schema import Unknown
from ._values import Decoder, Encoder

FORMAT = "bmfast"
VERSION = 2
_HEADER = "bmfast.json"
# A zip file opens with 30 bytes of fixed fields and then its first member's name.
_NAME_OFFSET = 30


class TooNew(ValueError):
    """The file comes from a later version, and is not damaged."""


def save(result: object, path: str | os.PathLike[str]) -> None:
    """Write a result or a checkpoint, whole or not at all."""
    encoder = Encoder()
    header = {"format": FORMAT, "version": VERSION, "result": encoder.encode(result)}
    # A bare ZipInfo is uncompressed and has a fixed date, so equal results give equal bytes.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this version of the format or an earlier one."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        if file.read(_NAME_OFFSET + len(_HEADER))[_NAME_OFFSET:] != _HEADER.encode():
            raise ValueError(
                f"{name} is not a bmfast model, or is truncated to almost nothing. "
                "Models are written by a result's save(path), or by a command's --model option."
            )
        try:
            return _read(file, name)
        except (TooNew, MemoryError, ImportError):
            raise
        except Unknown as error:
            raise TooNew(
                f"{name} holds {error}, which this bmfast does not know. "
                "It was probably written by a newer version: upgrade bmfast."
            ) from None
        except Exception as error:  # zipfile, json, NumPy and pandas each fail in their own ways
            raise ValueError(
                f"{name} is truncated or damaged ({error}). Copy or save the model again."
            ) from error


def _read(file: io.BufferedReader, name: str) -> Any:
    with zipfile.ZipFile(file) as archive:
        # Together with the check on each array, this bounds the memory taken by the size of the file.
        if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
            raise ValueError("its members claim more bytes than it has")
        header = json.loads(archive.read(_HEADER))
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] > VERSION:
            raise TooNew(
                f"{name} has format version {header['version']}, which is newer than the version "
                f"{VERSION} that this bmfast reads. Upgrade bmfast."
            )
        arrays = [_read_array(archive, f"{number}.npy") for number in range(len(archive.infolist()) - 1)]
    return Decoder(arrays, header["version"]).decode(header["result"])


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(name).file_size - member.tell()
        if dtype.itemsize == 0 or math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"the shape of {name} does not match its size")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
