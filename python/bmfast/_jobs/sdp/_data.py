"""A semidefinite program's data, checked, and what its structure implies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._memory import require_memory
from ..._program import PSD, Program, constrained
from ..._program._linear import LinearObjective
from ..._program._low_rank import LowRank, LowRankConstraints, low_rank
from ..._program._sparse_constraints import SparseConstraints, eigenvalue_floor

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

    def program(self, trace_bound: float | None) -> Program:
        """The blocks share the factor's columns. What U U' has outside the blocks is never read."""
        # A positive definite cost bounds the trace itself: it is a penalty on the trace, plus a PSD cost.
        terms_are_positive = not (self.cost_terms and (self.cost_terms.weights < 0).any())
        lam = max(eigenvalue_floor(self.cost), 0.0) if terms_are_positive else 0.0
        entries = self.cost - lam * sp.eye_array(self.size) if lam else self.cost
        f = LinearObjective(self.cost_terms + entries if self.cost_terms else entries)
        is_positive_diagonal = (
            self.cost.diagonal() > 0
        ).sum() == self.cost.count_nonzero()  # it has no rounding
        if lam or (is_positive_diagonal and terms_are_positive):
            f = f.with_facts(infimum=0.0)
        sizes = dense_sizes(self.blocks)
        starts = np.cumsum(sizes) - sizes
        blocks = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
        free = Program(
            f, PSD(self.size, blocks=blocks if len(sizes) > 1 else ()), lam, trace_bound=trace_bound
        )
        return constrained(free, self.constraints, self.rhs, self.inequalities)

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
