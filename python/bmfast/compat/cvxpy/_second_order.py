"""Second-order cones, |u| <= t, as readings of PSD blocks.

For a PSD Z, the vector t = tr Z, u[0] = 2 Z[0, 0] - tr Z, u[i] = 2 Z[0, i] lies in the cone, and a Z of
rank 1 gives any point on its boundary. So a cone costs one block, and no constraint.
"""

from functools import cache

import numpy as np
import scipy.sparse as sp

from ..._checks import Array

_LONGEST = 17  # a block's cost is cubic in its size, so a longer cone becomes a tree of these


def block_size(length: int) -> int:
    return max(length - 1, 2)


@cache
def cone_reading(length: int) -> sp.coo_array:
    """The matrix that gives (t, u) from the block's upper triangle, column by column."""
    index = np.arange(block_size(length))
    tops = index * (index + 1) // 2
    reading = np.zeros((len(index) + 1, tops[-1] + len(index)))
    reading[0, tops + index], reading[1, tops + index] = 1, np.where(index, -1, 1)
    reading[1 + index[1:], tops[1:]] = 2
    return sp.coo_array(reading[:length])


def distances(entries: Array, lengths: tuple[int, ...]) -> Array:
    """By how much |u| exceeds t in each cone."""
    heads = np.cumsum(lengths, dtype=int) - np.array(lengths, int)
    squares = entries**2
    squares[heads] = 0
    return np.maximum(np.sqrt(np.add.reduceat(squares, heads)) - entries[heads], 0)


def shortened(lengths: tuple[int, ...]) -> tuple[sp.csr_array, tuple[int, ...]]:
    """Short cones that say the same. Each part of a long u gets a new variable that bounds its norm.

    The matrix gives their entries from the old entries followed by the new variables.
    """
    count = sum(lengths)
    short: list[list[int]] = []
    for head, *tail in np.split(np.arange(count), np.cumsum(lengths, dtype=int))[:-1]:
        while len(tail) >= _LONGEST:
            parts = np.array_split(tail, -(-len(tail) // (_LONGEST - 1)))
            tail = list(range(count, count := count + len(parts)))
            short += [[bound, *part] for bound, part in zip(tail, parts, strict=True)]
        short.append([head, *tail])
    sources = [entry for cone in short for entry in cone]
    return sp.eye_array(max(count, 1), format="csr")[sources][:, :count], tuple(map(len, short))
