"""Constraints on a symmetric X whose matrices are known entry by entry, and what those entries imply."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import lsqr

from .._checks import Array
from .._native import thread_count
from ..operators import Entries, Operator
from ..operators._adjoint import Adjoint
from ..operators._cells import CellMatrix

_COLUMNS_AT_ONCE = 8
_MOST_COPIED = 2**21  # entries of a user's operator; the copies here take about 200 bytes for each
_LARGEST_DECOMPOSED = 500  # rows, which take about 10 ms
_MOST_DENSE = 1e8  # products in a dense Gram matrix of the constraints that takes less time than LSQR
_WELL_CONDITIONED = 1e-10  # the least reciprocal condition number of that matrix
_ROUNDING = 1e-12  # of a sum of up to some thousands of terms
_EXACTLY = {"atol": 1e-14, "btol": 1e-14, "iter_lim": 200}


class SparseConstraints(Operator):
    """Constraint k is row k of `A` times the cells (`rows`, `cols`) of X's upper triangle.

    The cells are in rising order, as the kernels hold them. The adjoint is upper triangular too, since
    a PSD program symmetrises every gradient.
    """

    is_complex = False

    def __init__(self, side: int, A: sp.csr_array, rows: Array, cols: Array) -> None:
        super().__init__((side, side), A.shape[0])
        self.A, self.rows, self.cols = A, rows, cols
        self.is_sparse = np.ones(self.size, bool)  # whether a constraint has nothing but these entries

    @classmethod
    def of_entries(
        cls, side: int, count: int, index: Array, row: Array, col: Array, value: Array
    ) -> SparseConstraints:
        """Entry j adds value[j] X[row[j], col[j]] to constraint index[j]."""
        keys = np.minimum(row, col).astype(np.int64) * side + np.maximum(row, col)
        cells, place = np.unique(keys, return_inverse=True)
        A = sp.csr_array((value, (index, place)), shape=(count, len(cells)), dtype=float)
        A.eliminate_zeros()
        return cls(side, A, *np.divmod(cells, side))

    @classmethod
    def of_operator(cls, operator: Operator) -> SparseConstraints | None:
        """None if the operator's matrices are not stored, or are too large to copy."""
        side, count = operator.shape[0], operator.size
        stored = operator.stored_rows()
        if stored is not None and stored.size <= _MOST_COPIED:
            flat = sp.coo_array(stored)
            row, col = np.divmod(flat.col, side)
            return cls.of_entries(side, count, flat.row, row, col, flat.data)
        return operator if isinstance(operator, cls) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseConstraints, (self.shape[0], self.A, self.rows, self.cols)

    def apply(self, U: Array, V: Array) -> Array:
        return self.A @ self._cells.products(U, V)

    def apply_adjoint(self, z: Array) -> Adjoint:
        return CellMatrix(self._cells, self._transpose @ z)

    def adjoint_products(self, z: Array, U: Array, V: Array) -> tuple[Array, Array]:
        """G V and G' U for the adjoint G at z, in one pass."""
        left, right = np.empty_like(U), np.empty_like(V)
        self._cells.layout.multiply(self._transpose @ z, U, V, left, right, thread_count())
        return left, right

    def scaled(self, scales: Array) -> SparseConstraints:
        """The same constraints on Z, where X = diag(scales) Z diag(scales)."""
        A = self.A.copy()
        A.data *= (scales[self.rows] * scales[self.cols])[A.indices]
        return SparseConstraints(self.shape[0], A, self.rows, self.cols)

    @property
    def with_terms(self) -> list[int]:
        return [int(k) for k in np.flatnonzero(~self.is_sparse)]

    def terms_of(self, k: int) -> tuple[Array, Array]:
        """The F and the weights such that constraint k is its entries plus F diag(weights) F'."""
        return np.zeros((self.shape[0], 0)), np.zeros(0)

    def combined(self, y: Array) -> sp.csr_array:
        """The sum of y[k] times constraint k's symmetric matrix of entries."""
        half = sp.csr_array((self._transpose @ y / 2, (self.rows, self.cols)), shape=self.shape)
        return half + half.T

    def magnitude(self, y: Array) -> float:
        """A bound on the norm of `combined` if nothing in it cancelled, which sets its rounding error."""
        halves = self._absolute.T @ np.abs(y) / 2
        return float(np.bincount(np.append(self.rows, self.cols), np.tile(halves, 2), 1).max())

    @cached_property
    def norms(self) -> Array:
        """The Frobenius norms of the symmetric matrices, or 1 for a matrix of zeros."""
        norms = np.sqrt(self._squares @ np.where(self.rows == self.cols, 1, 0.5))
        return np.where(norms > 0, norms, 1)

    @cached_property
    def least_coefficients(self) -> Array:
        """Each constraint's smallest that is not 0."""
        least, used = np.ones(self.size), np.diff(self.A.indptr) > 0
        least[used] = np.minimum.reduceat(np.abs(self.A.data), self.A.indptr[:-1][used])
        return least

    def terms(self, lengths: Array) -> Array:
        """The norm of the terms that each constraint adds up, for a factor whose rows have these lengths."""
        return np.sqrt(self._squares @ (lengths[self.rows] * lengths[self.cols]) ** 2)

    def diagonal(self, y: Array) -> Array:
        """That of `combined`."""
        return self._diagonals @ y

    def stiffness(self, U: Array, weights: Array) -> Array:
        """Twice the sum of weights[k] (A[k] U)^2: half the diagonal of a quadratic penalty's Hessian."""
        stacked, constraint_of, gather = self._stacked_rows
        each, total = 2 * weights[constraint_of, None], np.empty_like(U)
        for first in range(0, U.shape[1], _COLUMNS_AT_ONCE):
            part = np.s_[:, first : first + _COLUMNS_AT_ONCE]
            total[part] = gather @ (each * (stacked @ U[part]) ** 2)
        return total

    def diagonal_limits(self, rhs: Array, usable: Array) -> Array:
        """The most that each diagonal cell can be, by the usable constraints that add up diagonal cells."""
        A, limits = self.A, np.full(self.shape[0], np.inf)
        owner = np.repeat(np.arange(self.size), np.diff(A.indptr))
        misfits = np.bincount(owner, (self.rows != self.cols)[A.indices] | (A.data < 0), self.size)
        chosen = (usable & self.is_sparse & (misfits == 0) & (rhs > 0))[owner]
        np.minimum.at(limits, self.rows[A.indices[chosen]], rhs[owner[chosen]] / A.data[chosen])
        return limits

    def trace_limit(self, rhs: Array, inequalities: Array) -> float | None:
        """A bound on the trace of every feasible X, if one is found.

        Suppose that the sum of w[k] A[k] is at least d I, with d > 0 and w >= 0 on the inequalities. Then
        d tr X <= sum of w[k] <A[k], X> <= w' rhs. Each w tried is a least-squares fit to I, and d is proven.
        """
        identity = (self.rows == self.cols).astype(float)
        if identity.sum() < self.shape[0]:
            return None
        # The cells' own limits give a first bound. An inequality that is looser still could only spoil a fit.
        first = self.diagonal_limits(rhs, np.ones(self.size, bool)).sum() * (1 + _ROUNDING)
        limits, unit = [first], self._weighted(1 / self.norms, np.ones(len(identity)))
        diagonal = (self._absolute @ (1 - identity) == 0) & (rhs / self.norms <= first)
        choices = diagonal & ~inequalities, diagonal & inequalities.any(), ~inequalities
        for usable in filter(np.any, (each & self.is_sparse for each in choices)):
            w = np.zeros(self.size)
            fit, misfit = _least_squares(unit[usable], identity)
            w[usable] = fit / self.norms[usable]
            w[inequalities & (w < 0)] = 0
            if (self._transpose @ w)[identity > 0].min() <= 0:
                continue
            if (least := eigenvalue_floor(self.combined(w)) - _ROUNDING * self.magnitude(w)) > 0:
                limits.append(max(float(w @ rhs + _ROUNDING * np.abs(w) @ np.abs(rhs)), 0.0) / least)
                if misfit <= _ROUNDING and not inequalities[usable].any():  # they fix the trace
                    break
        return float(min(limits)) if min(limits) < np.inf else None

    @cached_property
    def isometric_rows(self) -> Any:
        """`A`, for coordinates of X whose length is its Frobenius norm."""
        return self._weighted(np.ones(self.size), np.sqrt(np.where(self.rows == self.cols, 1, 0.5)))

    def _weighted(self, left: Array, right: Array) -> Any:
        """diag(left) A diag(right), which is dense if it is small."""
        if self.size**2 * len(self.rows) <= _MOST_DENSE and self.size * len(self.rows) <= _MOST_COPIED:
            return left[:, None] * self.A.toarray() * right
        return sp.diags_array(left) @ self.A @ sp.diags_array(right)

    @cached_property
    def _cells(self) -> Entries:
        return Entries(self.rows, self.cols, self.shape)

    @cached_property
    def _transpose(self) -> sp.csr_array:
        return self.A.T.tocsr()

    @cached_property
    def _absolute(self) -> sp.csr_array:
        return abs(self.A)

    @cached_property
    def _squares(self) -> sp.csr_array:
        return self.A**2

    @cached_property
    def _diagonals(self) -> sp.csr_array:
        cells = np.flatnonzero(self.rows == self.cols)
        pick = sp.csr_array((np.ones(len(cells)), (self.rows[cells], cells)), (self.shape[0], len(self.rows)))
        return pick @ self._transpose

    @cached_property
    def _stacked_rows(self) -> tuple[sp.csr_array, Array, sp.csr_array]:
        """The symmetric matrices' rows that are not 0, the constraint of each, and a sum by row of X."""
        A, n = self.A.tocoo(), self.shape[0]
        row, col = self.rows[A.col], self.cols[A.col]
        keys = np.tile(A.row.astype(np.int64), 2) * n + np.append(row, col)
        keys, place = np.unique(keys, return_inverse=True)
        stacked = sp.csr_array((np.tile(A.data / 2, 2), (place, np.append(col, row))), shape=(len(keys), n))
        constraint_of, row_of = np.divmod(keys, n)
        gather = sp.csr_array((np.ones(len(keys)), (row_of, np.arange(len(keys)))), shape=(n, len(keys)))
        return stacked, constraint_of, gather


def _least_squares(rows: Any, target: Array) -> tuple[Array, float]:
    """The combination of some unit rows that is nearest the target, and its distance."""
    if sp.issparse(rows) or (fit := gram_solve(rows, rows @ target)) is None:
        fit = lsqr(rows.T, target, **_EXACTLY)[0]
    return fit, float(np.linalg.norm(fit @ rows - target))


def gram_solve(rows: Array, values: Array) -> Array | None:
    """The w with rows rows' w = values, if the rows are far from dependent."""
    root, failed = lapack.dpotrf(gram := rows @ rows.T)
    if failed or not lapack.dpocon(root, np.abs(gram).sum(axis=0).max())[0] > _WELL_CONDITIONED:
        return None
    return lapack.dpotrs(root, values)[0]


def eigenvalue_floor(matrix: sp.csr_array) -> float:
    """A lower bound on a symmetric matrix's eigenvalues: Gershgorin's, unless the matrix is small."""
    sums, diagonal = abs(matrix).sum(axis=1), matrix.diagonal()
    floor = (diagonal + np.abs(diagonal) - sums).min()
    if len(sums) <= _LARGEST_DECOMPOSED and diagonal.min() > max(2 * floor, 0):
        floor = np.linalg.eigvalsh(matrix.toarray())[0]
    return float(floor - 10 * _ROUNDING * sums.max())
