"""Matrix Market files.

NumPy parses the entries. scipy.io.mmread would take 4,5 for 4, and corrupts memory on some malformed files.
"""

import io
import itertools
import re
import warnings
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from ._arrays import Array, check_shape

_BANNER = re.compile(
    rb"%+ ?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|complex|pattern)"
    rb"\s+(general|symmetric|skew-symmetric|hermitian)\s*"
)
_NUMBER = re.compile(rb"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)")
_NUMBERS_IN_A_VALUE = {"pattern": 0, "complex": 2}
_MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}


def is_matrix_market(data: bytes) -> bool:
    """Whether it opens with the banner. Many files in circulation have one percent sign in place of two."""
    return re.match(rb"(?i)(\xef\xbb\xbf)?\s*%+ ?matrixmarket", data[:1000]) is not None


def read_matrix_market(name: str, data: bytes) -> Array:
    """A sparse array from the coordinate format, or a dense one from the array format."""
    banner = _BANNER.fullmatch(next(filter(bytes.strip, io.BytesIO(data))).strip().lower())
    if banner is None or banner.group(1, 2) == (b"array", b"pattern"):
        raise ValueError(
            f"{name}, line 1: expected a line like %%MatrixMarket matrix coordinate real general."
        )
    layout, field, symmetry = (word.decode() for word in banner.groups())
    sparse = layout == "coordinate"
    size_line, sizes = next(_lines(data), (1, []))
    if len(sizes) != 2 + sparse or not all(size.isdigit() and len(size) < 30 for size in sizes):
        wanted = "rows, columns and entries" if sparse else "rows and columns"
        raise ValueError(f"{name}, line {size_line}: expected the numbers of {wanted}.")
    rows, cols, *declared = map(int, sizes)
    if symmetry != "general" and rows != cols:
        raise ValueError(f"{name}, line {size_line}: a {symmetry} matrix must be square.")
    check_shape(name, rows, cols)
    skew = symmetry == "skew-symmetric"
    stored = rows * cols if symmetry == "general" else rows * (rows + 1) // 2 - skew * rows
    count = declared[0] if sparse else stored
    entries = _entries(name, data, size_line, 2 * sparse + _NUMBERS_IN_A_VALUE.get(field, 1))
    if len(entries) != count:
        raise ValueError(f"{name} declares {count:,} entries but holds {len(entries):,}. Is it whole?")
    if field == "pattern":
        values = np.ones(count)
    else:
        values = entries[:, -2] + 1j * entries[:, -1] if field == "complex" else entries[:, -1].copy()
    if sparse:
        row, col = _positions(name, data, entries[:, :2], (rows, cols))
    elif symmetry == "general":
        col, row = np.divmod(np.arange(count), max(rows, 1))
    else:
        col, row = np.triu_indices(rows, skew)
    if symmetry != "general":
        off = row != col
        row, col = np.append(row, col[off]), np.append(col, row[off])
        values = np.append(values, _MIRRORS[symmetry](values[off]))
    matrix = scipy.sparse.coo_array((values, (row, col)), shape=(rows, cols))
    form = f"Matrix Market ({layout}, {field}, {symmetry})"
    return Array(name, matrix if sparse else matrix.toarray(), form, first_index=1)


def _lines(data: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """The number and the fields of each line that is not blank or a comment."""
    numbered = enumerate((line.partition(b"%")[0].split() for line in io.BytesIO(data)), start=1)
    return ((number, fields) for number, fields in numbered if fields)


def _entries(name: str, data: bytes, size_line: int, width: int) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):  # that there are no entries
            entries = np.loadtxt(
                io.BytesIO(data), comments="%", skiprows=size_line, ndmin=2, encoding="latin-1"
            )
        if entries.shape[1] == width or not entries.size:
            return entries.reshape(-1, width)
    except ValueError:
        pass
    wrong = (
        number
        for number, fields in itertools.islice(_lines(data), 1, None)
        if len(fields) != width or not all(map(_NUMBER.fullmatch, fields))
    )
    place = f"{name}, line {line}" if (line := next(wrong, None)) else name
    raise ValueError(f"{place}: expected {width} plain number{'s' * (width > 1)} on each line of entries.")


def _positions(name: str, data: bytes, indices: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Rows and columns, counted from 0."""
    inside = ((indices >= 1) & (indices <= shape) & (indices == np.floor(indices))).all(axis=1)
    if not inside.all():
        line, _ = next(itertools.islice(_lines(data), 1 + int(inside.argmin()), None))
        raise ValueError(
            f"{name}, line {line}: this is no cell of a {shape[0]:,} x {shape[1]:,} matrix, counting from 1."
        )
    return indices.T.astype(np.int64, order="C") - 1
