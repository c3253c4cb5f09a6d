"""SDPA sparse files (.dat-s): maximise <F0, Y> over block-diagonal PSD Y with <Fi, Y> = c[i]."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._memory import require_memory
from ._bytes import read_bytes
from ._text import decode

_SEPARATORS = bytes.maketrans(b",(){}", b"     ")
_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?")
_FORTRAN = bytes.maketrans(b"dD", b"ee")
_LARGEST_SIDE = 2**31 - 1
_BYTES_PER_ROW = 400  # what the least solve takes for each row of Y

Lines = Iterator[tuple[int, list[bytes]]]


class SDPA(NamedTuple):
    """The file's program as a minimisation, in the arguments of `sdp`. The cost is -F0."""

    cost: sp.coo_array
    constraints: sp.coo_array
    rhs: np.ndarray
    blocks: list[int]


def read_sdpa(path: str | os.PathLike[str], encoding: str = "utf-8") -> SDPA:
    name, data, _ = read_bytes(path)
    text = decode(name, data, encoding).translate(_SEPARATORS)
    numbered = enumerate((line.replace(b"=", b" =").split() for line in text.split(b"\n")), start=1)
    lines = ((number, fields) for number, fields in numbered if fields and fields[0][0] not in b'"*')
    # Each number takes two bytes of the file, which bounds the counts before anything is allocated.
    count = _count(name, lines, "constraints", len(text) // 2, 0)
    line, sizes = _numbers(name, lines, _count(name, lines, "blocks", len(text) // 2, 1), "block sizes")
    if (sizes != np.floor(sizes)).any() or not sizes.all():
        raise ValueError(f"{name}, line {line}: a block's size must be a whole number other than 0.")
    side = float(np.abs(sizes).sum())
    if side > _LARGEST_SIDE:
        raise ValueError(
            f"{name}, line {line}: the blocks have {side:.3g} rows; the limit is {_LARGEST_SIDE:,}."
        )
    require_memory(_BYTES_PER_ROW * side, f"{name}, line {line}: a matrix of {side:,.0f} rows")
    _, rhs = _numbers(name, lines, count, "right-hand sides")
    n, blocks = int(side), sizes.astype(np.int64)
    matrix, row, col, value = _entries(name, lines, count, blocks)
    off = row != col
    matrix, value = np.append(matrix, matrix[off]), np.append(value, value[off])
    row, col = np.append(row, col[off]), np.append(col, row[off])
    cost, rest = matrix == 0, matrix > 0
    return SDPA(
        sp.coo_array((-value[cost], (row[cost], col[cost])), shape=(n, n)),
        sp.coo_array((value[rest], (matrix[rest] - 1, row[rest] * n + col[rest])), shape=(count, n * n)),
        rhs,
        blocks.tolist(),
    )


def _number(field: bytes) -> float:
    """The field's value, or NaN."""
    return float(field.translate(_FORTRAN)) if _NUMBER.fullmatch(field) else math.nan


def _numbers(name: str, lines: Lines, count: int, what: str) -> tuple[int, np.ndarray]:
    """The last line's number and `count` values, from as many lines as it takes. Words may follow them."""
    values: list[float] = []
    line = 0
    while len(values) < count:
        line, fields = next(lines, (line, []))
        if not fields:
            raise ValueError(f"{name} ends before its {what}. Is it a whole SDPA sparse file?")
        numbers = [*map(_number, fields), math.nan]
        found = next(k for k, number in enumerate(numbers) if not math.isfinite(number))
        values += numbers[:found]
        if len(values) < count and found < len(fields):
            word = fields[found][:30].decode(errors="replace")
            raise ValueError(f"{name}, line {line}: expected the {what}, but found {word!r}.")
        if len(values) > count:
            raise ValueError(
                f"{name}, line {line}: the {what} should be {count:,} in all, but there are more."
            )
    return line, np.array(values)


def _count(name: str, lines: Lines, what: str, most: int, least: int) -> int:
    line, fields = next(lines, (0, []))
    if not fields:
        raise ValueError(f"{name} ends before its number of {what}. Is it a whole SDPA sparse file?")
    count = _number(fields[0])
    if not (count >= least and count.is_integer()) or (fields[1:] and _NUMBER.fullmatch(fields[1])):
        raise ValueError(f"{name}, line {line}: expected the number of {what}, as in an SDPA sparse file.")
    if count > most:
        raise ValueError(f"{name}, line {line}: the file is too short to hold {count:,.0f} {what}.")
    return int(count)


def _entries(name: str, lines: Lines, count: int, blocks: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each entry's matrix, its row and column in the upper triangle of the whole Y, and its value."""

    def parse(line: int, fields: list[bytes]) -> tuple[float, ...]:
        if len(fields) < 5 or (fields[5:] and fields[5][0] not in b'"*'):
            raise ValueError(
                f"{name}, line {line}: expected five numbers: matrix, block, row, column and value."
            )
        return line, *map(_number, fields[:5])

    table: np.ndarray = np.fromiter((parse(*line) for line in lines), np.dtype((float, 6)))

    def refuse(wrong: Any, complaint: str) -> None:
        if wrong.any():
            raise ValueError(f"{name}, line {table[wrong.argmax(), 0]:.0f}: {complaint}")

    refuse(~np.isfinite(table).all(axis=1), "expected five finite numbers.")
    refuse((table[:, :5] % 1).any(axis=1), "the matrix, block, row and column must be whole numbers.")
    line, matrix, block, row, col = np.clip(table[:, :5], -1, 2**62).astype(np.int64).T
    refuse((matrix < 0) | (matrix > count), f"the matrix must be from 0 to {count:,}.")
    refuse((block < 1) | (block > len(blocks)), f"the block must be from 1 to {len(blocks):,}.")
    row, col, size = np.minimum(row, col), np.maximum(row, col), blocks[block - 1]
    refuse((row < 1) | (col > np.abs(size)), "the row or column is outside its block, counting from 1.")
    refuse((size < 0) & (row != col), "this block is diagonal, but the entry is off its diagonal.")
    start = (np.cumsum(np.abs(blocks)) - np.abs(blocks))[block - 1] - 1
    keys = np.array([col + start, row + start, matrix])
    order = np.lexsort(keys)
    for k in np.flatnonzero(~np.diff(keys[:, order]).any(axis=0))[:1]:
        raise ValueError(
            f"{name}, line {line[order[k + 1]]}: this entry or its mirror is on line {line[order[k]]} "
            "too. Solvers differ on what that means, so list each once."
        )
    return matrix, keys[1], keys[0], table[:, 5]
