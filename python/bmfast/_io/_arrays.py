"""Arrays: .npy and .npz. Each declared size is checked before anything is allocated."""

import io
import math
import zipfile
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse

from .._data._gap_codes import with_gaps
from .._memory import require_memory
from ._cells import value_of
from ._table import listed

# Whatever its entries, a job keeps a label, a count, an offset and some factor for each row and column.
_BYTES_PER_ROW_OR_COLUMN = 128


@dataclass(frozen=True)
class Array:
    """A NumPy array of any dimension, or a sparse COO array whose repeated entries are not summed."""

    name: str
    values: Any
    form: str
    first_index: int = 0  # Matrix Market numbers rows and columns from 1
    missing: tuple[str, ...] = ()

    def matrix(self) -> Any:
        """The values as a matrix of real floats, with NaN in place of the `missing` codes."""
        if self.values.ndim != 2 or 0 in self.values.shape:
            raise ValueError(f"{self.name} has shape {self.values.shape}, but a matrix is needed.")
        if self.values.dtype.kind == "c":
            raise ValueError(f"{self.name} holds complex numbers, but real ones are needed.")
        values = self.values
        sparse = scipy.sparse.issparse(values)
        codes = tuple(map(value_of, self.missing))
        numbers = with_gaps((values.data if sparse else values).astype(float), codes)
        return scipy.sparse.coo_array((numbers, values.coords), shape=values.shape) if sparse else numbers


def read_npy(name: str, data: bytes) -> Array:
    """The array in a .npy file."""
    return Array(name, _load_npy(name, io.BytesIO(data), len(data)), "NumPy array")


def read_npz(name: str, archive: zipfile.ZipFile, key: str | None) -> Array:
    """One array of a .npz file: the one named, or the only one that is a matrix or a stack of them."""
    members = {item.filename[:-4]: item for item in archive.infolist() if item.filename.endswith(".npy")}

    def load(member: str) -> np.ndarray:
        require_memory(members[member].file_size, f"The array {member} in {name}")
        with archive.open(members[member]) as file:
            return _load_npy(name, file, members[member].file_size)

    if key is None and {"format", "shape", "data"} <= members.keys():
        require_memory(sum(item.file_size for item in members.values()), f"The matrix in {name}")
        check_shape(name, *load("shape").tolist())
        assert archive.fp is not None
        archive.fp.seek(0)
        matrix = scipy.sparse.load_npz(archive.fp)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return Array(name, scipy.sparse.coo_array(matrix), "SciPy sparse matrix")
    keys = list(members)
    if key is None and len(keys) > 1:
        keys = [one for one in keys if len(_shape_and_type(archive.open(members[one]))[0]) > 1] or keys
    if key is None and len(keys) == 1:
        key = keys[0]
    if key not in members:
        raise ValueError(f"{name} holds the arrays {listed(keys)}. Name one, as in {name}:{keys[0]}.")
    return Array(name, load(key), f"NumPy array {key}")


def check_shape(name: str, *shape: int) -> None:
    """Refuse a sparse matrix whose declared sides alone would not fit in memory."""
    size = " x ".join(f"{side:,}" for side in shape)
    require_memory(_BYTES_PER_ROW_OR_COLUMN * sum(shape), f"The {size} matrix that {name} declares")


def _shape_and_type(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type in a .npy header."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _load_npy(name: str, file: IO[bytes], size: int) -> np.ndarray:
    shape, dtype = _shape_and_type(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"{name} holds values of type {dtype}, not numbers. Save an array of numbers.")
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"{name} declares the shape {shape} but holds less. Was it cut short?")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
