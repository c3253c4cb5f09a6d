"""A linear semidefinite program as dense diagonal blocks, and the proof that a dual point is feasible."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from .._checks import Array
from ._sparse_constraints import SparseConstraints

_EPS = np.finfo(float).eps
_MOST_FORMED, _LARGEST_DECOMPOSED = 10**6, 500  # cells that are formed for a proof alone; a block's rows
_DEPENDENT = 1e-13  # free variables whose columns are dependent to this many digits were meant to be


class BlockLayout:
    """The finest diagonal blocks that hold some cells. A matrix of such blocks is one flat vector.

    `groups` has a table for each size of block, from the smallest, whose k-th row lists block k's rows.
    """

    def __init__(self, side: int, rows: Array, cols: Array) -> None:
        from scipy.sparse.csgraph import connected_components

        links = sp.csr_array((np.ones(len(rows)), (rows, cols)), shape=(side, side))
        owner = connected_components(links, directed=False)[1]
        sizes = np.bincount(owner)[owner]
        order = np.lexsort((owner, sizes))
        self.groups = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
        self.length = int(sizes.sum())
        self._row_start, self._column = np.empty(side, np.int64), np.empty(side, np.int64)
        self._row_start[order] = np.cumsum(sizes[order]) - sizes[order]
        for table in self.groups:
            self._column[table] = np.arange(table.shape[1])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The number of blocks and their side, for each group."""
        return [table.shape for table in self.groups]

    def place(self, rows: Array, cols: Array) -> Array:
        return self._row_start[rows] + self._column[cols]


def stacks(flat: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    """Views of a flat vector, as one stack of square matrices for each group."""
    views, start = [], 0
    for count, side in shapes:
        views.append(flat[start : (start := start + count * side * side)].reshape(count, side, side))
    return views


class DenseBlocks:
    """Minimise `cost` x with `A` x = rhs, where x is flat. Both hold each cell and its mirror.

    Nothing as large as the blocks is made until it is asked for.
    """

    def __init__(self, cost: Any, lam: float, constraints: SparseConstraints) -> None:
        self._cost, self._lam, self._constraints = cost, lam, constraints

    def belongs_to(self, cost: Any, lam: float) -> bool:
        return cost is self._cost and lam == self._lam

    @cached_property
    def layout(self) -> BlockLayout:
        constraints, (rows, cols) = self._constraints, self._cost.nonzero()
        return BlockLayout(
            constraints.shape[0], np.append(rows, constraints.rows), np.append(cols, constraints.cols)
        )

    @property
    def is_at_hand(self) -> bool:
        """Whether the blocks are small, or have been formed already."""
        return "cost" in vars(self) or self.layout.length <= _MOST_FORMED

    @cached_property
    def cost(self) -> Array:
        """With lam added to its diagonal."""
        cost, place, rows = sp.coo_array(self._cost), self.layout.place, np.arange(self._cost.shape[0])
        row, col, value = (part[cost.data != 0] for part in (cost.row, cost.col, cost.data))
        places = np.concatenate([place(row, col), place(col, row), place(rows, rows)])
        return np.bincount(places, np.concatenate([value / 2, value / 2, np.full(len(rows), self._lam)]))

    @cached_property
    def A(self) -> sp.csr_array:
        constraints, place, entries = self._constraints, self.layout.place, self._constraints.A.tocoo()
        rows, cols = constraints.rows[entries.col], constraints.cols[entries.col]
        cells = np.tile(entries.row, 2), np.append(place(rows, cols), place(cols, rows))
        return sp.csr_array(
            (np.tile(entries.data / 2, 2), cells), shape=(constraints.size, self.layout.length)
        )

    @cached_property
    def free(self) -> FreeVariables:
        count, side = self.layout.shapes[0]
        scalars = count if side == 1 else 0
        return FreeVariables(self.A[:, :scalars].tocsc(), self.cost[:scalars], self._constraints.norms)


class DualPoint:
    """Multipliers y, with the slack cost - A' y and its rounding error in each cell."""

    def __init__(self, blocks: DenseBlocks, y: Array, rhs: Array, inequalities: Array) -> None:
        self.blocks, self.y, self.rhs, self.inequalities = blocks, y, rhs, inequalities
        self.slack, self._absolute = blocks.cost - y @ blocks.A, abs(blocks.A)
        counts = np.bincount(blocks.A.indices, minlength=len(self.slack))
        self.error = (counts + 4) * _EPS * (np.abs(blocks.cost) + np.abs(y) @ self._absolute)

    def proven_value(self) -> float:
        """rhs' y, if the slack is proven to be positive semidefinite. Otherwise -inf.

        That is a lower bound whatever the trace of X. Rounding is allowed for cell by cell, so large rows do
        not hide the definiteness of small ones.
        """
        y, free, shapes = self.y, self.blocks.free, self.blocks.layout.shapes
        moved = free.correction_limit(y)
        if not np.isfinite(moved).all() or (y + moved)[self.inequalities].max(initial=0) > 0:
            return -math.inf
        slack, error = self.slack.copy(), self.error + moved @ self._absolute
        slack[free.cells] = error[free.cells] = 0
        if not all(map(_semidefinite, stacks(slack, shapes), stacks(error, shapes))):
            return -math.inf
        return math.fsum(self.rhs * y) - float(np.abs(self.rhs) @ (4 * _EPS * np.abs(y) + moved))

    def eigenvalue_floor(self) -> float | None:
        """No eigenvalue of the slack is lower. None if a block is too large to decompose."""
        shapes, floors = self.blocks.layout.shapes, []
        if shapes[-1][1] > _LARGEST_DECOMPOSED or not np.isfinite(self.error).all():
            return None
        for slack, error in zip(stacks(self.slack, shapes), stacks(self.error, shapes), strict=True):
            values = np.linalg.eigvalsh(slack)
            rounding = 4 * (slack.shape[1] + 8) * _EPS * np.abs(values).max(axis=1)
            floors.append((values[:, 0] - rounding - error.sum(axis=2).max(axis=1)).min())
        return float(min(floors))


def _semidefinite(blocks: Array, error: Array) -> bool:
    """Whether every matrix within `error` of these blocks, cell by cell, is positive semidefinite."""
    side = blocks.shape[1]
    if side == 1:
        return bool((blocks >= error).all())
    diagonal = np.einsum("kii->ki", blocks)
    if not (diagonal > 0).all():
        return False
    scales = 1 / np.sqrt(diagonal)
    scales = scales[:, :, None] * scales[:, None, :]
    # A computed factor is the exact one of a matrix within (side + 1) eps times the trace.
    margin = (error * scales).sum(axis=2).max(axis=1) + (side + 8) * side * _EPS
    try:
        return bool(
            np.isfinite(np.linalg.cholesky(blocks * scales - margin[:, None, None] * np.eye(side))).all()
        )
    except np.linalg.LinAlgError:
        return False


class FreeVariables:
    """Pairs of non-negative numbers with opposite columns and costs, whose difference has any sign.

    Their slacks are opposite too, so a dual point must meet the equalities F' y = c. Those are solved for
    the multipliers of the constraints in `pivots`: y[pivots] = `inverse` (c - F[others]' y[others]).
    """

    def __init__(self, columns: sp.csc_array, costs: Array, norms: Array) -> None:
        self.plus, self.minus, self.ratios = _opposite_pairs(columns, costs)
        self.count, self.cells = len(self.plus), np.append(self.plus, self.minus)
        self.F, self.costs = columns[:, self.plus].toarray(), costs[self.plus]
        self.pivots, self.inverse = np.zeros(0, int), np.zeros((0, self.count))
        if self.count:
            unit = self.F / norms[:, None]
            lengths = np.linalg.norm(unit, axis=0)
            Q, R, order = scipy.linalg.qr((unit / lengths).T, mode="economic", pivoting=True)
            rank = np.count_nonzero(np.abs(R.diagonal()) > _DEPENDENT * abs(R[0, 0]))
            self.pivots = order[:rank]
            inverse = scipy.linalg.solve_triangular(R[:rank, :rank], Q[:, :rank].T)
            self.inverse = inverse / lengths / norms[self.pivots, None]

    def corrected(self, y: Array, costs: Array | float) -> Array:
        """y with the pivots' multipliers moved so that F' y = costs."""
        y = y.copy()
        y[self.pivots] += self.inverse @ (costs - y @ self.F)
        return y

    def correction_limit(self, y: Array) -> Array:
        """How far each multiplier may be from those of a point that meets the equalities exactly."""
        limit, missed = np.zeros(len(y)), self.costs - y @ self.F
        terms = np.abs(self.costs) + np.abs(y) @ np.abs(self.F)
        rounding = (np.count_nonzero(self.F, axis=0) + 4) * _EPS * terms
        # The 2 allows for the inverse's own error.
        limit[self.pivots] = 2 * np.abs(self.inverse) @ (np.abs(missed) + rounding)
        left = missed - (self.inverse @ missed) @ self.F[self.pivots]  # by equalities that contradict others
        sizes = terms + (np.abs(self.inverse) @ terms) @ np.abs(self.F[self.pivots])
        consistent = (np.abs(left) <= _DEPENDENT * sizes).all()
        return limit if consistent or len(self.pivots) == self.count else np.full(len(y), np.inf)

    def values(self, shortfall: Array) -> Array:
        """The differences that make up what the other cells leave of the pivots' right-hand sides."""
        return shortfall[self.pivots] @ self.inverse


def _opposite_pairs(columns: sp.csc_array, costs: Array) -> tuple[Array, Array, Array]:
    """Places i and j, and a power of two r, for which column i and its cost are exactly -r times j's."""
    used = np.flatnonzero(np.diff(columns.indptr))
    columns.sort_indices()
    leading = columns.data[columns.indptr[used]]
    units = np.ldexp(np.sign(leading), np.frexp(leading)[1])
    waiting: dict[tuple[bool, float, bytes, bytes], int] = {}
    pairs = []
    probes = (np.cos(np.arange(columns.shape[0])) @ columns + costs)[used] / units  # equal within a pair
    for k in np.flatnonzero(np.isin(probes, np.intersect1d(probes[units < 0], probes[units > 0]))).tolist():
        part = slice(*columns.indptr[used[k] : used[k] + 2])
        key = (
            costs[used[k]] / units[k],
            columns.indices[part].tobytes(),
            (columns.data[part] / units[k]).tobytes(),
        )
        if (other := waiting.pop((units[k] < 0, *key), None)) is None:
            waiting[units[k] > 0, *key] = k
        else:
            pairs.append((other, k))
    first, second = np.array(pairs, int).reshape(-1, 2).T
    return used[first], used[second], -units[first] / units[second]
