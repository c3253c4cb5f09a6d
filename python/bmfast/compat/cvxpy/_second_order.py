"""Second-order cones, |u| <= t, as readings of PSD blocks.

For a PSD Z, the vector t = tr Z, u[0] = 2 Z[0, 0] - tr Z, u[i] = 2 Z[0, i] lies in the cone, and a Z of
rank 1 gives any point on its boundary. So a cone costs one block, and no constraint.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ._elimination import first_alike

_LONGEST = 17  # a block's cost is cubic in its size, so a longer cone becomes a tree of these
# If it has more entries than this, and each reads a few variables of its own, it becomes blocks of side 2.
# They are twice as many constraints, but splitting takes quick steps on them.
_FEWEST_PAIRS, _MOST_READ = 150, 4
_LEAST_SHARE = 1 / 8  # entries for each variable, below which splitting would not be chosen
_PAIR_STRETCH = 4  # times the root mean square of u
_ROUNDING = 1e-14


def block_size(length: int) -> int:
    return max(length - 1, 2)


def cones_reading(lengths: list[int]) -> sp.coo_array:
    """The matrix that gives each (t, u) from its block's upper triangle, column by column."""
    runs = [
        sp.kron(sp.eye_array(len(list(run))), _reading(length), "coo") for length, run in groupby(lengths)
    ]
    return sp.block_diag(runs)


def _reading(length: int) -> sp.coo_array:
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


class Shortened(NamedTuple):
    """Short cones that say what one cone does.

    Their entries are `old` times its entries, `new` times new variables, and `fixed` times its constants.
    """

    old: sp.sparray
    new: sp.sparray
    fixed: sp.sparray
    lengths: list[int]


def _shortened(A: sp.csr_array, b: Array) -> Shortened:
    """For the cone of b - A x. Entries of u that move alike become one, and so do all the constants left."""
    moves = np.flatnonzero(np.diff(A.indptr)[1:]) + 1
    first, place, repeats = np.unique(first_alike(A[moves]), return_inverse=True, return_counts=True)
    count, A = len(first) + 1, A[moves[first]]
    cells = np.append(0, place + 1), np.append(0, moves)
    merger = sp.csr_array((np.append(1, repeats[place] ** -0.5), cells), shape=(count + 1, len(b)))
    rest = b - (merger @ b) @ merger
    rest *= np.abs(rest) > _ROUNDING * np.abs(b)
    is_entrywise = A.nnz <= _MOST_READ * count and 2 * len(np.unique(A.indices)) > count
    is_long = count > max(_FEWEST_PAIRS, _LEAST_SHARE * A.shape[1])
    split, lengths = _pairs(count - 1) if is_entrywise and is_long else _tree(count)
    fixed = split[:, [count]] @ sp.csr_array(rest[None] / (np.linalg.norm(rest) or 1))
    return Shortened(split[:, : count + 1] @ merger, split[:, count + 1 :], fixed, lengths)


def _pairs(count: int) -> tuple[sp.csr_array, list[int]]:
    """u[i]^2 <= s[i] t / k, and r^2 <= t (t - sum(s) / k) for a last entry r, in the columns t, u, r and s.

    Splitting is slow on a block whose u[i] is well above t / k, so k puts that above most of them.
    """
    share, one = np.full((count, 1), _PAIR_STRETCH / count**0.5), sp.eye_array(count, format="csr")
    first, difference, last = np.array([[1.0, 1, 0], [1, -1, 0], [0, 0, 2]])[:, :, None]
    pairs = [sp.kron(share, first, "coo"), sp.kron(one, last, "coo"), None, sp.kron(one, difference, "coo")]
    total = [first + difference, None, last, -difference * share.T]
    return sp.block_array([pairs, total], format="csr"), [3] * (count + 1)


def _tree(count: int) -> tuple[sp.csr_array, list[int]]:
    """Each part of a long u gets a new variable that bounds its norm."""
    tail, size, short = list(range(1, count + 1)), count + 1, []
    while len(tail) >= _LONGEST:
        parts = np.array_split(tail, -(-len(tail) // (_LONGEST - 1)))
        tail = list(range(size, size := size + len(parts)))
        short += [[bound, *part] for bound, part in zip(tail, parts, strict=True)]
    short.append([0, *tail])
    return sp.eye_array(size, format="csr")[np.concatenate(short)], list(map(len, short))


def shortened(A: sp.csr_array, b: Array, lengths: list[int]) -> tuple[Shortened, tuple[int, ...]]:
    """The same for all the cones, and how many entries each of them now has."""
    if not lengths:
        return Shortened(nothing := sp.coo_array((0, 0)), nothing, nothing, []), ()
    parts, wholes, start = [], [], 0
    for length, run in groupby(lengths):
        starts = range(start, start := start + length * len(list(run)), length)
        if length > _FEWEST_PAIRS:
            parts += (found := [_shortened(A[k : k + length], b[k : k + length]) for k in starts])
            wholes += [sum(part.lengths) for part in found]
        else:
            (split, short), each = _tree(length - 1), sp.eye_array(len(starts))
            old, new = sp.kron(each, split[:, :length], "coo"), sp.kron(each, split[:, length:], "coo")
            parts.append(Shortened(old, new, sp.coo_array(old.shape), short * len(starts)))
            wholes += [sum(short)] * len(starts)
    old, new, fixed = (sp.block_diag([part[k] for part in parts]) for k in range(3))
    return Shortened(old, new, fixed, [length for part in parts for length in part.lengths]), tuple(wholes)
