"""SDPA files, sparse (.dat-s) or dense (.dat): maximise <F0, Y> over PSD blocks Y with <Fi, Y> = c[i]."""

import io
import itertools
import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._memory import require_memory
from ._bytes import read_bytes
from ._lines import decode

# Brackets and commas only separate numbers, and a comment starts with either of two marks.
_PLAIN = bytes.maketrans(b',(){}\x1c\x1d\x1e\x1f"', b"         *")  # NumPy splits at those four codes too
_FORTRAN = bytes.maketrans(b"dD", b"ee")
_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?")
# SCIP-SDP's extensions, which other readers take for comments: a heading, and then one number on each line.
_EXTENSION = re.compile(rb"\*[ \t]*(INTEGER|RANK1)[ \t*]*\n\s*\*[ \t]*\d", re.IGNORECASE)
_LARGEST_SIDE = 2**31 - 1
_BYTES_PER_ROW = 400  # what the least solve takes for each row of Y


class SDPA(NamedTuple):
    """The file's program as a minimisation, in the arguments of `sdp`. The cost is -F0."""

    cost: sp.coo_array
    constraints: sp.coo_array
    rhs: Array
    blocks: list[int]


class _Entries(NamedTuple):
    """Each entry's matrix, its row and column in the upper triangle of the whole Y, and its value."""

    matrix: Array
    row: Array
    col: Array
    value: Array


def read_sdpa(path: str | os.PathLike[str], encoding: str = "utf-8") -> SDPA:
    name, data, _ = read_bytes(path)
    text = decode(name, data, encoding)
    file = _File(name, text.translate(_PLAIN))
    file.refuse_extensions()
    count = file.count("constraints", least=0)
    blocks = file.block_sizes()
    rhs = file.numbers(count, "right-hand sides")
    bracketed = text.find(b"{", file.stream.tell()) >= 0
    body = _Body(name, file.stream.read().translate(_FORTRAN), file.line + 1, count, blocks)
    matrix, row, col, value = body.dense_entries() if body.is_dense(bracketed) else body.sparse_entries()
    n, off = int(np.abs(blocks).sum()), row != col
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


class _File:
    """Reads the header, line by line."""

    def __init__(self, name: str, text: bytes) -> None:
        self.name, self.text, self.stream, self.line = name, text, io.BytesIO(text), 0

    def refuse_extensions(self) -> None:
        if found := _EXTENSION.search(self.text):
            self.line = self.text.count(b"\n", 0, found.start()) + 1
            kind = "integer variables" if found[1].upper() == b"INTEGER" else "blocks of rank 1"
            raise self._fault(
                f"this section asks for {kind}, which bmfast cannot enforce. Use a solver such as SCIP-SDP, "
                "or delete the section in a copy of the file to solve its relaxation."
            )

    def count(self, what: str, *, least: int) -> int:
        fields = self._next_fields(f"number of {what}")
        count = _number(fields[0])
        if not (count >= least and count.is_integer()) or (fields[1:] and _NUMBER.fullmatch(fields[1])):
            raise self._fault(f"expected the number of {what}, as in an SDPA file.")
        if count > len(self.text) // 2:  # each number takes two bytes of the file
            raise self._fault(f"the file is too short to hold {count:,.0f} {what}.")
        return int(count)

    def block_sizes(self) -> Array:
        sizes = self.numbers(self.count("blocks", least=1), "block sizes")
        if (sizes != np.floor(sizes)).any() or not sizes.all():
            raise self._fault("a block's size must be a whole number other than 0.")
        side = sum(map(abs, sizes.tolist()))
        if side > _LARGEST_SIDE:
            raise self._fault(f"the blocks have {side:.3g} rows; the limit is {_LARGEST_SIDE:,}.")
        require_memory(_BYTES_PER_ROW * side, f"{self.name}, line {self.line}: a matrix of {side:,.0f} rows")
        return sizes.astype(np.int64)

    def numbers(self, count: int, what: str) -> Array:
        """`count` values, from as many lines as it takes. Words may follow them."""
        values: list[float] = []
        while len(values) < count:
            fields = self._next_fields(what)
            numbers = list(itertools.takewhile(math.isfinite, map(_number, fields)))
            values += numbers
            if len(values) < count and len(numbers) < len(fields):
                word = fields[len(numbers)][:30].decode(errors="replace")
                raise self._fault(f"expected the {what}, but found {word!r}.")
            if len(values) > count:
                raise self._fault(f"the {what} should be {count:,} in all, but there are more.")
        return np.array(values)

    def _next_fields(self, what: str) -> list[bytes]:
        for line in self.stream:
            self.line += 1
            fields = line.replace(b"=", b" =").split()
            if fields and not fields[0].startswith(b"*"):
                return fields
        raise ValueError(f"{self.name} ends before its {what}. Is it a whole SDPA file?")

    def _fault(self, complaint: str) -> ValueError:
        return ValueError(f"{self.name}, line {self.line}: {complaint}")


class _Body:
    """The matrices. NumPy parses them at once, and single lines are looked at only to name a fault."""

    def __init__(self, name: str, text: bytes, first_line: int, count: int, blocks: Array) -> None:
        self.name, self.first_line, self.count, self.blocks = name, first_line, count, blocks
        # A mark that touches a number is damage, and stays to be refused.
        self.text = re.sub(rb"(?<!\S)\*.*", b"", text) if b"*" in text else text
        self.starts = np.cumsum(np.abs(blocks)) - np.abs(blocks)
        self.dense_length = (count + 1) * sum(size * size if size > 0 else -size for size in blocks.tolist())

    def is_dense(self, bracketed: bool) -> bool:
        """A sparse file has five numbers on each line, and a dense one has its matrices in braces."""
        like_sparse = any(len(fields) == 5 for _, fields in self._lines())
        if bracketed and not like_sparse:
            return any(self._lines())
        return (bracketed or not like_sparse) and len(self.text.split()) == self.dense_length

    def sparse_entries(self) -> _Entries:
        table = self._table()
        self._refuse(~np.isfinite(table).all(axis=0), "expected five finite numbers.")
        places = np.clip(table[:4], -1, 2**62)
        indices = places.astype(np.int64)
        self._refuse(
            (indices != places).any(axis=0), "the matrix, block, row and column must be whole numbers."
        )
        matrix, block, row, col = indices
        self._refuse((matrix < 0) | (matrix > self.count), f"the matrix must be from 0 to {self.count:,}.")
        self._refuse(
            (block < 1) | (block > len(self.blocks)), f"the block must be from 1 to {len(self.blocks):,}."
        )
        row, col, size = np.minimum(row, col), np.maximum(row, col), self.blocks[block - 1]
        self._refuse(
            (row < 1) | (col > np.abs(size)), "the row or column is outside its block, counting from 1."
        )
        self._refuse((size < 0) & (row != col), "this block is diagonal, but the entry is off its diagonal.")
        start = self.starts[block - 1] - 1
        entries = _Entries(matrix, row + start, col + start, table[4])
        self._refuse_repeats(entries)
        return entries

    def dense_entries(self) -> _Entries:
        fields = self.text.split()
        if len(fields) != self.dense_length:
            raise ValueError(
                f"{self.name} looks like a dense SDPA file, whose {self.count + 1:,} matrices should have "
                f"{self.dense_length:,} numbers, but it has {len(fields):,}."
            )
        values = np.fromiter(map(_number, fields), float, len(fields))
        for k in np.flatnonzero(~np.isfinite(values))[:1]:
            line = next(line for line, words in self._lines() if fields[k] in words)
            raise ValueError(f"{self.name}, line {line}: expected the finite numbers of a dense SDPA file.")
        cells = [
            np.indices((size, size)).reshape(2, -1) if size > 0 else np.tile(np.arange(-size), (2, 1))
            for size in self.blocks
        ]
        row, col = np.hstack([each + start for each, start in zip(cells, self.starts, strict=True)])
        values = values.reshape(self.count + 1, -1)
        for k, cell in np.argwhere(values != values[:, np.lexsort((row, col))])[:1]:
            raise ValueError(
                f"{self.name} is a dense SDPA file, but its matrix {k} is not symmetric: see row "
                f"{row[cell] + 1} and column {col[cell] + 1}, counting from 1 through all the blocks."
            )
        matrix, cell = np.nonzero(values * (row <= col))
        return _Entries(matrix, row[cell], col[cell], values[matrix, cell])

    def _table(self) -> Array:
        """The five columns of a sparse file."""
        if not any(self._lines()):
            return np.zeros((5, 0))
        try:
            table = np.loadtxt(io.BytesIO(self.text), comments=None, ndmin=2, encoding="ascii")
        except ValueError:
            table = np.zeros((0, 0))
        if table.shape[1] == 5:
            return table.T.copy()
        line = next(
            line
            for line, fields in self._lines()
            if len(fields) != 5 or not all(map(_NUMBER.fullmatch, fields))
        )
        raise ValueError(
            f"{self.name}, line {line}: expected five numbers: matrix, block, row, column and value."
        )

    def _refuse_repeats(self, entries: _Entries) -> None:
        cell = entries.row * _LARGEST_SIDE + entries.col
        order = np.lexsort((cell, entries.matrix))
        for k in np.flatnonzero((np.diff(cell[order]) == 0) & (np.diff(entries.matrix[order]) == 0))[:1]:
            raise ValueError(
                f"{self.name}, line {self._line_of(order[k + 1])}: this entry or its mirror is on line "
                f"{self._line_of(order[k])} too. Solvers differ on what that means, so list each once."
            )

    def _refuse(self, wrong: Any, complaint: str) -> None:
        if wrong.any():
            raise ValueError(f"{self.name}, line {self._line_of(wrong.argmax())}: {complaint}")

    def _lines(self) -> Iterator[tuple[int, list[bytes]]]:
        """The number and the fields of each line that has any."""
        numbered = enumerate(map(bytes.split, io.BytesIO(self.text)), self.first_line)
        return ((line, fields) for line, fields in numbered if fields)

    def _line_of(self, entry: int | np.integer) -> int:
        return next(itertools.islice(self._lines(), int(entry), None))[0]
