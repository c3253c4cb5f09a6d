"""A semidefinite program's data, checked, and what its structure implies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._checks import Array, matrix_shape, real_array
from ..._memory import require_memory
from ..._program._constrain import inequality_mask
from ..._program._linear import sparse_matrix
from ..._program._low_rank import LowRank, LowRankConstraints, checked_terms, low_rank
from ..._program._sparse_constraints import SparseConstraints

FORMED_BYTES = 200  # for each entry of a matrix that is formed, with the copies that a solve makes
_SAME = 1e-14  # the share by which two constraints on one cell may differ
# Diagonal cells whose sizes differ by more than this are rescaled. The solver copes with less by itself.
_MOST_UNEVEN = 1e3


@dataclass(frozen=True)
class Data:
    """Minimise <cost, X> with constraints(X) = rhs, or <= rhs.

    The cost is symmetric, and `cost_terms` is more of it, with no entries of its own.
    """

    cost: sp.csr_array
    constraints: SparseConstraints
    rhs: Array
    inequalities: Array
    blocks: tuple[int, ...]
    cost_terms: LowRank | None = None

    @property
    def size(self) -> int:
        return int(self.cost.shape[0])

    @property
    def entries(self) -> int:
        return int(self.cost.nnz + self.constraints.A.nnz)

    @property
    def has_terms(self) -> bool:
        return bool(self.cost_terms) or not self.constraints.is_sparse.all()

    @cached_property
    def formed_entries(self) -> float:
        """About how many entries `formed` adds."""
        factors = [self.constraints.terms_of(k)[0] for k in self.constraints.with_terms]
        factors += [self.cost_terms.factor] if self.cost_terms else []
        return float(sum(np.count_nonzero(factor.any(axis=1)) ** 2 for factor in factors))

    def formed(self) -> Data:
        """The same program, entry by entry."""
        if not self.has_terms:
            return self
        require_memory(
            FORMED_BYTES * self.formed_entries, "Forming the LowRank matrices", 'Use method="factored".'
        )
        constraints, A = self.constraints, self.constraints.A.tocoo()
        parts = [(A.row, constraints.rows[A.col], constraints.cols[A.col], A.data)]
        for k in constraints.with_terms:
            matrix = _formed(*constraints.terms_of(k))
            parts.append((np.full(matrix.nnz, k), matrix.row, matrix.col, matrix.data))
        entries = map(np.concatenate, zip(*parts, strict=True))
        cost = (
            self.cost + _formed(self.cost_terms.factor, self.cost_terms.weights)
            if self.cost_terms
            else self.cost
        )
        return replace(
            self,
            cost=cost,
            cost_terms=None,
            constraints=SparseConstraints.of_entries(self.size, len(self.rhs), *entries),
        )

    def with_slack_rows(self, limits: Array, traces: Array) -> Data:
        """Those inequalities become equalities, each with a new cell of up to that trace for its room."""
        old, size = self.constraints, self.size + len(limits)
        A, new = old.A.tocoo(), np.arange(self.size, size)
        entries = (
            (A.row, limits),
            (old.rows[A.col], new),
            (old.cols[A.col], new),
            (A.data, self.rhs[limits] / traces),
        )
        sparse = SparseConstraints.of_entries(size, old.size, *map(np.concatenate, entries))

        def padded(factor: Array, weights: Array) -> LowRank:
            return low_rank(np.pad(factor, ((0, len(new)), (0, 0))), weights, sp.csr_array((size, size)))

        terms = {k: padded(*old.terms_of(k)) for k in old.with_terms}
        return Data(
            sp.csr_array(sp.block_diag([self.cost, sp.csr_array((len(new),) * 2)])),
            with_terms(sparse, terms),
            self.rhs,
            self.inequalities & ~np.isin(np.arange(old.size), limits),
            (*self.blocks, -len(new)),
            self.cost_terms and padded(self.cost_terms.factor, self.cost_terms.weights),
        )

    def scaled(self, scales: Array) -> Data:
        """The program for Z, where X = diag(scales) Z diag(scales). It has the same multipliers."""
        cost = self.cost.copy()
        cost.data *= np.repeat(scales, np.diff(cost.indptr)) * scales[cost.indices]
        terms = self.cost_terms
        terms = terms and low_rank(scales[:, None] * terms.factor, terms.weights, terms.rest)
        return replace(self, cost=cost, cost_terms=terms, constraints=self.constraints.scaled(scales))

    @cached_property
    def fixed_blocks(self) -> tuple[int, Array] | None:
        """If the constraints only fix X's diagonal blocks, at a positive diagonal: their side, and it.

        The blocks must have one size. A fixed diagonal has blocks of side 1.
        """
        A, rows, cols = self.constraints.A, self.constraints.rows, self.constraints.cols
        if self.has_terms:
            return None
        side, rest = divmod(2 * len(rows) - self.size, self.size)  # each block has side (side + 1) / 2 cells
        if rest or side < 1 or self.size % side or self.inequalities.any() or (np.diff(A.indptr) != 1).any():
            return None
        stated, values = self.rhs / A.data, np.full(len(rows), np.nan)
        values[A.indices] = stated
        agree = np.abs(stated - values[A.indices]) <= _SAME * np.abs(stated)
        fits = (rows // side == cols // side) & np.where(rows == cols, values > 0, values == 0)
        return (side, values[rows == cols]) if agree.all() and fits.all() else None

    def row_scales(self) -> Array:
        """The rough lengths of a factor's rows, as powers of 2, if they differ hugely. Otherwise ones."""
        constraints = self.constraints
        fixed = np.isfinite(constraints.diagonal_limits(self.rhs, ~self.inequalities))
        limits = constraints.diagonal_limits(self.rhs, np.ones(len(self.rhs), bool))
        # An inequality may have any amount of room, so its limit can only make a row smaller than its part.
        sizes = np.where(fixed, limits, np.minimum(limits, self._part_sizes()))
        known = sizes[np.isfinite(sizes)]
        if not known.size or known.max() <= _MOST_UNEVEN * known.min():
            return np.ones(self.size)
        return 2 ** np.round(np.log2(np.where(np.isfinite(sizes), sizes, known.min())) / 2)

    def _part_sizes(self) -> Array:
        """For each row, the size that its part of the program would be taken to have alone, or infinity.

        Rows are in one part if the cost or a constraint links them. A part must be as large as its largest
        constraint that 0 does not meet. With none, it grows to its tightest limit, unless the cost holds it
        down.
        """
        from scipy.sparse.csgraph import connected_components

        n, constraints, entries, cost = (
            self.size,
            self.constraints,
            self.constraints.A.tocoo(),
            self.cost.tocoo(),
        )
        rows = np.concatenate([cost.row, constraints.rows, constraints.rows[entries.col]])
        cols = np.concatenate([cost.col, constraints.cols, n + entries.row])
        links = sp.coo_array((np.ones(len(rows)), (rows, cols)), shape=(n + len(self.rhs),) * 2)
        count, parts = connected_components(links, directed=False)
        if self.has_terms:  # which are taken to link everything
            count, parts = 1, 0 * parts
        sizes, unmet = np.abs(self.rhs) / constraints.norms, ~self.inequalities | (self.rhs < 0)
        needed, tightest, cheapest = np.zeros(count), np.full(count, np.inf), np.full(count, np.inf)
        np.maximum.at(needed, parts[n:], sizes * unmet)
        np.minimum.at(tightest, parts[n:], np.where(sizes > 0, sizes, np.inf))
        np.minimum.at(cheapest, parts[:n], self.cost.diagonal())
        held_down = np.minimum(tightest, needed.max() or tightest.min())
        return np.where(needed > 0, needed, np.where(cheapest > 0, held_down, tightest))[parts[:n]]


@dataclass(frozen=True)
class Statement:
    """A program as it was given, real or complex. Entry j belongs to constraint index[j]."""

    cost: sp.coo_array
    cost_terms: LowRank | None
    index: Array
    row: Array
    col: Array
    value: Array
    terms: dict[int, LowRank]  # of the constraints that have any
    rhs: Array
    inequalities: Array
    blocks: tuple[int, ...]

    def data(self) -> Data:
        """Of a real one."""
        n, terms = self.cost.shape[0], self.cost_terms
        entries = SparseConstraints.of_entries(n, len(self.rhs), self.index, self.row, self.col, self.value)
        half = self.cost.tocsr(copy=True)
        half.data /= 2
        cost_terms = (
            low_rank(terms.factor, terms.weights, sp.csr_array((n, n)))
            if terms and terms.weights.size
            else None
        )
        operator = with_terms(entries, self.terms)
        return Data(half + half.T, operator, self.rhs, self.inequalities, self.blocks, cost_terms)


def checked_data(cost: Any, constraints: Any, rhs: Any, inequalities: Any, blocks: Any) -> Data:
    return checked_statement(cost, constraints, rhs, inequalities, blocks).data()


def checked_statement(cost: Any, constraints: Any, rhs: Any, inequalities: Any, blocks: Any) -> Statement:
    terms = checked_terms(cost, "cost") if isinstance(cost, LowRank) else None
    cost = sparse_matrix(terms.rest if terms else cost, "cost")
    n = matrix_shape(cost.shape)[0]
    if cost.shape != (n, n):
        raise ValueError(f"cost must be square, not {cost.shape}.")
    require_memory(400 * n, f"A matrix of {n:,} rows")
    if isinstance(constraints, LowRank):
        raise TypeError("constraints must be a list of matrices. Put a single LowRank in one.")
    products = (
        {}
        if sp.issparse(constraints)
        else {
            k: checked_terms(each, f"constraints[{k}]")
            for k, each in enumerate(constraints)
            if isinstance(each, LowRank)
        }
    )
    if products:
        constraints = [products[k].rest if k in products else each for k, each in enumerate(constraints)]
    count, index, row, col, value = _entries(constraints, n)
    rhs = np.atleast_1d(real_array(rhs, "rhs"))
    if rhs.shape != (count,):
        raise ValueError(
            f"rhs must have one value for each of the {count:,} constraints, not shape {rhs.shape}."
        )
    blocks = _block_sizes(blocks, n)
    sizes = dense_sizes(blocks)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    row, col, index, value = (part[value != 0] for part in (row, col, index, value))
    for k in np.flatnonzero((owner[cost.row] != owner[cost.col]) & (cost.data != 0))[:1]:
        raise ValueError(f"cost[{cost.row[k]}, {cost.col[k]}] is not 0, but lies outside the blocks.")
    for k in np.flatnonzero(owner[row] != owner[col])[:1]:
        raise ValueError(
            f"constraints[{index[k]}][{row[k]}, {col[k]}] is not 0, but lies outside the blocks."
        )
    named = {f"constraints[{k}]": each for k, each in products.items()} | ({"cost": terms} if terms else {})
    for name, matrix in named.items() if len(sizes) > 1 else ():
        if any(np.ptp(owner[column != 0]) for column in matrix.factor.T):
            raise ValueError(f"{name} is a LowRank whose factor has a column in more than one block.")
    if not max(np.abs(part).max(initial=0) for part in (cost.data, value, rhs)) < 1e100:
        raise ValueError(
            "The data holds a number of 1e100 or more. Leave out a constraint that has no limit."
        )
    mask = inequality_mask(inequalities, count)
    return Statement(cost, terms, index, row, col, value, products, rhs, mask, blocks)


def with_terms(sparse: SparseConstraints, terms: dict[int, LowRank]) -> SparseConstraints:
    """The constraints, some of which also have the terms of a LowRank. Its other entries play no part."""
    owners = np.repeat(list(terms), [len(each.weights) for each in terms.values()]) if terms else np.zeros(0)
    if not len(owners):
        return sparse
    factors, weights = zip(*((each.factor, each.weights) for each in terms.values()), strict=True)
    return LowRankConstraints(sparse, np.hstack(factors), np.concatenate(weights), owners)


def _formed(factor: Array, weights: Array) -> sp.coo_array:
    rows = np.flatnonzero(factor.any(axis=1))
    product = factor[rows] * weights @ factor[rows].T
    entries = sp.coo_array((product + product.T) / 2)
    return sp.coo_array((entries.data, (rows[entries.row], rows[entries.col])), shape=(len(factor),) * 2)


def dense_sizes(blocks: tuple[int, ...]) -> Array:
    """The sizes with each diagonal block taken as blocks of size 1."""
    sizes = np.array(blocks)
    return np.repeat(np.maximum(sizes, 1), np.maximum(-sizes, 1))


def _block_sizes(blocks: Any, n: int) -> tuple[int, ...]:
    sizes = np.asarray([n] if blocks is None else blocks)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not sizes.all() or np.abs(sizes).sum() != n:
        raise ValueError(f"blocks must be whole numbers other than 0 whose sizes sum to {n}, not {blocks!r}.")
    return tuple(sizes.tolist())


def _entries(constraints: Any, n: int) -> tuple[int, Array, Array, Array, Array]:
    """The number of constraints, and each entry's constraint, row, column and value."""
    if sp.issparse(constraints) and constraints.ndim == 2:
        flat = sparse_matrix(constraints, "constraints")
        if flat.shape[1] != n * n:
            raise ValueError(
                f"constraints must be a list of matrices, or have one flattened {n} x {n} matrix in each row."
            )
        row, col = np.divmod(flat.col.astype(np.int64), n)
        return flat.shape[0], flat.row, row, col, flat.data
    parts = [sparse_matrix(matrix, f"constraints[{k}]") for k, matrix in enumerate(constraints)]
    for k, part in enumerate(parts):
        if part.shape != (n, n):
            raise ValueError(f"constraints[{k}] has shape {part.shape}, but the cost has {(n, n)}.")
    row, col, value = (
        np.concatenate([np.zeros(0, np.int64), *(getattr(part, name) for part in parts)])
        for name in ("row", "col", "data")
    )
    index = np.repeat(np.arange(len(parts)), np.array([part.nnz for part in parts], int))
    return len(parts), index, row, col, value.astype(np.result_type(value, float))
