"""Split the lines of a table's body into rows of text, or into raw columns.

A raw column holds bytes in whole 64-bit words, which hash quickly, or else Python strings if they are long.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ._lines import split_records

_WIDEST_BYTES = 64
_FEW_ROWS = 500  # pandas spends as long on setting up a column as the csv module does on this many cells
_BYTES_AT_ONCE = 1 << 18  # a block and its positions stay in the cache
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], "<u8")  # masks for the start of a word


@dataclass(frozen=True)
class Body:
    """`count` records of `width` fields, in the UTF-8 text that `opened` gives. `sample` has some of them."""

    opened: Callable[[], io.BytesIO]
    separator: str
    count: int
    width: int
    sample: list[list[str]]

    def rows(self) -> Iterator[list[str]]:
        records = split_records(io.TextIOWrapper(self.opened(), "utf-8", newline="\n"), self.separator)
        return (cells[: self.width] for cells in records)

    def columns(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Each is read a little wider than its sample, and again if that cut a cell."""
        if self.count < _FEW_ROWS:
            chosen = ([row[j].encode() for j in columns] for row in self.rows())
            return [_packed(cells) for cells in zip(*chosen, strict=True)]
        sizes = {j: (max(len(row[j].encode()) for row in self.sample) + 3) // 8 * 8 + 8 for j in columns}
        raw: dict[int, np.ndarray] = {}
        while sizes:
            raw |= self._sliced(sizes) or self._parsed(sizes)
            cut = [
                j for j in sizes if raw[j].dtype.kind == "S" and raw[j][:, None].view(np.uint8)[:, -1].any()
            ]
            sizes = {j: max(_WIDEST_BYTES, sizes[j] + 1) for j in cut}
        return [raw[j] for j in columns]

    def _parsed(self, sizes: dict[int, int]) -> dict[int, np.ndarray]:
        types = {j: f"S{size}" if size <= _WIDEST_BYTES else "O" for j, size in sizes.items()}
        frame = pd.read_csv(
            self.opened(),
            sep=self.separator,
            header=None,
            usecols=list(types),
            dtype=types,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        return {j: frame[j].to_numpy().astype(kind, copy=False) for j, kind in types.items()}

    def _sliced(self, sizes: dict[int, int]) -> dict[int, np.ndarray] | None:
        """The same without a parser, and sooner, where there are no quotes and each separator ends a cell."""
        if max(sizes.values()) > _WIDEST_BYTES:
            return None
        groups = {size: [j for j in sizes if sizes[j] == size] for size in set(sizes.values())}
        words = {size: np.empty((len(group), self.count, size // 8), "<u8") for size, group in groups.items()}
        file, done = self.opened(), 0
        while block := file.read(_BYTES_AT_ONCE) + file.readline():
            # A line feed in front makes the first cell like the others: it lies between two marks.
            letters = np.frombuffer(b"".join([b"\n", block, bytes(_WIDEST_BYTES)]), np.uint8)
            is_end = letters == ord("\n")
            lines = int(np.count_nonzero(is_end)) - 1
            marks = np.flatnonzero(is_end | (letters == ord(self.separator)))
            if b'"' in block or len(marks) != lines * self.width + 1:
                return None
            before, after = marks[:-1].reshape(lines, -1).T, marks[1:].reshape(lines, -1).T
            after_each_byte: np.ndarray = np.ndarray(len(letters) - 8, "<u8", letters, 1, (1,))
            for size, group in groups.items():
                for k in range(size // 8):
                    at = before[group] + 8 * k
                    masks = _FIRST_BYTES.take(after[group] - at - 1, mode="clip")
                    np.bitwise_and(after_each_byte[at], masks, out=words[size][:, done : done + lines, k])
            done += lines
        return {
            j: cells.view(f"S{size}")[:, 0]
            for size, group in groups.items()
            for j, cells in zip(group, words[size], strict=True)
        }


def _packed(cells: tuple[bytes, ...]) -> np.ndarray:
    size = max(map(len, cells)) // 8 * 8 + 8
    return (
        np.array(cells, f"S{size}")
        if size <= _WIDEST_BYTES
        else np.array([*map(bytes.decode, cells)], object)
    )
