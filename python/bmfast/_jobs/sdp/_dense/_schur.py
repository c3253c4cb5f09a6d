"""The Schur complement M[k, l] = tr(A[k] X A[l] W), with W = Z^-1, as a sum over the blocks.

Each block takes the cheapest of three ways: as a dense tensor, batched with others of its size; from the few
rows that hold each constraint's entries; or from X A[l] W in full, where that is less work.
They add to an H such that M = H + H'.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...._checks import Array

# Rough seconds on one core. Only their ratios matter here.
FLOP, _SPARSE_PRODUCT, _CELL, _TERM_PAIR, _SCATTER, _CALLS = 3e-11, 5e-10, 3e-9, 6e-9, 5e-9, 2e-4
_WRITE = 5e-10  # a cell that stays in the cache
_MOST_DENSE = 2**24  # cells of one group's dense tensors
_CHUNK = 2**15  # cells of a temporary array, so that several stay in the cache
_MOST_BANDS = 8
_LONGEST_TERM = 4  # entries, beyond which a term costs little more
_DENSE_SHARE = 1 / 8  # of its cells, above which a matrix is multiplied faster as a dense one


class Factors(NamedTuple):
    """For a stack of blocks: X = root_x root_x', and W = root_w' root_w."""

    X: Array
    W: Array
    root_x: Array
    root_w: Array


class _Entries(NamedTuple):
    """Of the constraints' matrices, in both triangles."""

    block: Array
    constraint: Array
    row: Array
    col: Array
    value: Array

    def chosen(self, which: Any) -> _Entries:
        return _Entries(*(part[which] for part in self))


def dense_if_full(matrix: sp.csr_array) -> Any:
    cells = matrix.shape[0] * matrix.shape[1]
    return matrix.toarray() if matrix.nnz > _DENSE_SHARE * cells or cells < _CHUNK / 4 else matrix


def plans(A: sp.csr_array, shapes: list[tuple[int, ...]]) -> Iterator[GroupPlan]:
    """One for each group of blocks, whose cells are A's columns in turn."""
    start = 0
    for count, side in shapes:
        yield GroupPlan(A[:, start : (start := start + count * side**2)], count, side)


class GroupPlan:
    """How the blocks of one size add to M. `A` has their cells as its columns."""

    def __init__(self, A: sp.csr_array, count: int, side: int) -> None:
        flat, self.side = A.tocoo(), side
        order = np.argsort(flat.col // side**2, kind="stable")
        block, cell = np.divmod(flat.col[order].astype(np.int64), side**2)
        self._entries = entries = _Entries(
            block, flat.row[order].astype(np.int64), *np.divmod(cell, side), flat.data[order]
        )
        # A pair is a block and a constraint that reads it.
        pairs, pair_of = np.unique(block * A.shape[0] + entries.constraint, return_inverse=True)
        owner = pairs // max(A.shape[0], 1)
        self._readers = readers = np.bincount(owner, minlength=count)
        self._position = (np.arange(len(pairs)) - (np.cumsum(readers) - readers)[owner])[pair_of]

        # An entry is filed under the fuller of its two rows, so a cross of a row and a column is one term.
        rows, row_of, fullness = np.unique(
            pair_of * side + entries.row, return_inverse=True, return_counts=True
        )
        mirror = np.empty(len(cell), np.int64)
        mirror[np.argsort(pair_of * side**2 + cell)] = np.argsort(
            pair_of * side**2 + entries.col * side + entries.row
        )
        precedence = fullness[row_of] * side - entries.row
        filed = precedence >= precedence[mirror]
        terms = np.bincount(
            pair_of[filed][np.unique(row_of[filed], return_index=True)[1]], minlength=len(pairs)
        )
        lengths = np.minimum(np.bincount(pair_of[filed], minlength=len(pairs)), _LONGEST_TERM * terms)
        by_terms = _TERM_PAIR * terms * np.bincount(owner, (2 * terms + lengths) / 3, count)[owner]
        heights = np.bincount(rows // side, minlength=len(pairs))  # the rows in which a pair has entries
        size = np.bincount(block, minlength=count)[owner]
        in_full = (
            (2 * FLOP * heights + _WRITE) * side**2
            + _SPARSE_PRODUCT * size
            + _CELL * np.minimum(size, side**2)
        )
        self._filed, self._in_full = filed, (in_full < by_terms)[pair_of]

        sparse = _CALLS + np.bincount(owner, np.minimum(by_terms, in_full), count)
        cells = readers * float(side**2)
        dense = cells * (FLOP * (4 * side + readers) + _CELL)
        self._dense = (dense < sparse) & (np.cumsum(cells * (dense < sparse)) <= max(_MOST_DENSE, 4 * A.nnz))
        scattered = min(_SCATTER * float(readers @ readers), FLOP * count * (side * A.shape[0]) ** 2)
        self.seconds = float(np.where(self._dense, dense, sparse).sum()) + scattered

    def parts(self) -> Iterator[_Batch | _Block]:
        entries, readers = self._entries, self._readers
        widths = np.where(self._dense & (readers > 0), np.frexp(readers)[1], 0)
        for width in np.unique(widths[widths > 0]):
            inside = widths[entries.block] == width
            yield _Batch(entries.chosen(inside), self._position[inside], self.side)
        for block in np.flatnonzero(~self._dense & (readers > 0)):
            inside = slice(*np.searchsorted(entries.block, [block, block + 1]))
            yield _Block(entries.chosen(inside), self._filed[inside], self._in_full[inside], self.side)


def _add(H: Array, rows: Array, cols: Array, part: Array) -> None:
    """Add the part for these constraints, in rising order, or a stack of parts for tables of them."""
    if cols.ndim == 1 and cols[-1] - cols[0] == len(cols) - 1:
        H[rows, cols[0] : cols[-1] + 1] += part
    else:
        np.add.at(H.reshape(-1), (rows[..., :, None] * len(H) + cols[..., None, :]).ravel(), part.ravel())


class _Batch:
    """Blocks that similar numbers of constraints read. M gains the Gram matrix of root_x' A[k] root_w'."""

    def __init__(self, entries: _Entries, position: Array, side: int) -> None:
        self.blocks, block = np.unique(entries.block, return_inverse=True)
        union, place = np.unique(entries.constraint, return_inverse=True)
        count, width = len(self.blocks), int(position.max()) + 1
        # Where they are mostly the same constraints, one product adds up all the blocks.
        together = len(union) * side**2 * (FLOP * len(union) + _CELL)
        apart = width * (side**2 * (FLOP * width + _CELL) + _SCATTER * width)
        if shared := together <= apart:
            position, width = place, len(union)
        self.tensor = np.zeros((count, width, side, side))
        self.tensor[block, position, entries.row, entries.col] = entries.value
        self.readers = np.zeros((count, width), np.int64)
        self.readers[block, position] = entries.constraint
        self.readers = union if shared else self.readers

    def add_to(self, H: Array, at: Factors) -> None:
        count, width, side, _ = shape = self.tensor.shape
        root_x, root_w = at.root_x[self.blocks] * np.sqrt(1 / 2), at.root_w[self.blocks]
        if side == 1:
            G = self.tensor * (root_x * root_w)[:, None]
        else:
            G = (self.tensor.reshape(count, -1, side) @ root_x).reshape(shape)
            G = G.swapaxes(2, 3).reshape(count, -1, side) @ root_w.swapaxes(1, 2)
        G = G.reshape(count, width, -1)
        if self.readers.ndim == 1:
            G = G.swapaxes(0, 1).reshape(width, -1)
        _add(H, self.readers, self.readers, G @ G.swapaxes(-1, -2))


class _Block:
    """One block with sparse constraints. A term of a constraint is e q' + q e', for a unit vector e."""

    def __init__(self, entries: _Entries, filed: Array, in_full: Array, side: int) -> None:
        self.block, (_, constraint, row, col, value) = entries.block[0], entries
        halved, light = np.where(row == col, value / 2, value), filed & ~in_full

        keys, term = np.unique((constraint * side + row)[light], return_inverse=True)
        self.owners, self.rows = np.divmod(keys, side)
        self.Q = dense_if_full(sp.csr_array((halved[light], (term, col[light])), shape=(len(keys), side)))
        count = min(len(keys) ** 2 // _CHUNK // 2 + 1, _MOST_BANDS, len(keys))
        edges = np.linspace(0, len(keys), count + 1).astype(int)
        self.bands = [
            (start, stop, self.Q[start:] if start else self.Q, *_summing(self.owners[start:]))
            for start, stop in itertools.pairwise(edges)
        ]

        self.heavy: list[tuple[Array, Array, Any]] = []  # as `_by_rows` gives them
        if in_full.any():
            self.heavy = list(_by_rows(entries.chosen(in_full), side))
            upper = row <= col
            self.readers, reader = np.unique(constraint[upper], return_inverse=True)
            self.cells, place = np.unique((row * side + col)[upper], return_inverse=True)
            self.mirrors = self.cells % side * side + self.cells // side
            shares = np.where(in_full, halved / 2, halved)[upper]  # two heavy constraints meet twice
            self.on_cells = dense_if_full(sp.csr_array((shares, (reader, place))))

    def add_to(self, H: Array, at: Factors) -> None:
        X, W = at.X[self.block], at.W[self.block]
        self._add_terms(H, X, W)
        for constraints, rows, stacked in self.heavy:
            G = (X[rows].swapaxes(1, 2) @ (stacked @ W).reshape(*rows.shape, -1)).reshape(len(rows), -1)
            columns = self.on_cells @ (G.take(self.cells, 1) + G.take(self.mirrors, 1)).T
            _add(H, constraints, self.readers, columns.T)

    def _add_terms(self, H: Array, X: Array, W: Array) -> None:
        """Each band of terms is paired with itself and the later ones, and symmetry gives the rest."""
        QX, QW = self.Q @ X, self.Q @ W
        for start, stop, Q, constraints, summing in self.bands:
            rows = self.rows[start:]
            step = max(_CHUNK // len(rows), 32)
            for first in range(start, stop, step):
                some = slice(first, min(first + step, stop))
                own, owners = self.rows[some], self.owners[some]
                Xe, Xq, We, Wq = (each.T.copy() for each in (X[own], QX[some], W[own], QW[some]))
                pairs = Wq.take(rows, 0)
                pairs *= Q @ Xe
                for left, right in (Xq, We), (Wq, Xe), (We, Xq):
                    product = Q @ left
                    product *= right.take(rows, 0)
                    pairs += product
                pairs[: stop - start] /= 2
                if summing is not None:
                    owners, firsts = np.unique(owners, return_index=True)
                    pairs = np.add.reduceat(summing @ pairs, firsts, axis=1)
                _add(H, owners, constraints, pairs.T)


def _by_rows(entries: _Entries, side: int) -> Iterator[tuple[Array, Array, Any]]:
    """A few constraints at a time, a table of their rows that are not 0, and those rows stacked."""
    keys, place = np.unique(entries.constraint * side + entries.row, return_inverse=True)
    rows = sp.csr_array((entries.value, (place, entries.col)), shape=(len(keys) + 1, side))  # the last pads
    constraints, firsts, heights = np.unique(keys // side, return_index=True, return_counts=True)
    order, step = np.argsort(heights, kind="stable"), max(4 * _CHUNK // side**2, 1)
    for some in np.split(order, range(step, len(order), step)):
        places = np.arange(heights[some].max())
        table = np.where(places < heights[some, None], firsts[some, None] + places, len(keys))
        yield constraints[some], np.append(keys % side, 0)[table], dense_if_full(rows[table.ravel()])


def _summing(owners: Array) -> tuple[Array, sp.csr_array | None]:
    """The constraints among the terms' owners, and the matrix that adds up their terms if any has several."""
    constraints, firsts = np.unique(owners, return_index=True)
    if len(constraints) == len(owners):
        return constraints, None
    return constraints, sp.csr_array(
        (np.ones(len(owners)), np.arange(len(owners)), np.append(firsts, len(owners)))
    )
