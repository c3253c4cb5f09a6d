"""What a program's entries show: matrices of low rank, and constraints that a manifold can keep exactly."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._program._factors import ROUNDING
from ..._program._low_rank import LowRank, low_rank
from ..._program._sparse_constraints import SparseConstraints
from ._data import Data, with_terms

_FEWEST_ROWS = 40  # for which a dense matrix is worth holding as a product
_MOST_TERMS = 16  # of such a product, and of all that the factor must be orthogonal to
_MOST_MISSES = 3  # dense constraints that turn out to have no low rank, after which the rest are left alone
_SPARSE_SHARE = 1 / 8  # of its cells, which may be left of a matrix once a constant is taken off
_LARGEST_FORMED = 3000  # rows of one constraint
# Directions that the constraints weigh by less than this are known too roughly to be kept exactly.
_WEAKEST = 1e-3
_LOOSEST = (
    100  # times a cell's tightest limit, or the size of X: a looser limit says little about the optimum
)


def compacted(data: Data) -> Data:
    """The same program, with each dense matrix of low rank as a product."""
    constraints, size = data.constraints, data.size
    if data.has_terms:
        return data
    if data.cost.nnz >= _FEWEST_ROWS**2 / 2 and (cost := _as_low_rank(data.cost.tocoo())):
        data = replace(
            data, cost=cost.rest, cost_terms=low_rank(cost.factor, cost.weights, sp.csr_array((size, size)))
        )
    found, misses = dict[int, LowRank](), 0
    for k in np.flatnonzero(np.diff(constraints.A.indptr) >= _FEWEST_ROWS**2 / 4).tolist():
        if matrix := _as_low_rank(_matrix_of(constraints, k)):
            found[k] = matrix
        elif (misses := misses + 1) >= _MOST_MISSES:
            break
    if not found:
        return data
    A = constraints.A.tocoo()
    kept = ~np.isin(A.row, list(found))
    parts = [(A.row[kept], constraints.rows[A.col[kept]], constraints.cols[A.col[kept]], A.data[kept])]
    rests = {k: matrix.rest.tocoo() for k, matrix in found.items()}
    parts += [(np.full(rest.nnz, k), rest.row, rest.col, rest.data) for k, rest in rests.items()]
    sparse = SparseConstraints.of_entries(
        size, constraints.size, *map(np.concatenate, zip(*parts, strict=True))
    )
    return replace(data, constraints=with_terms(sparse, found))


def _matrix_of(constraints: SparseConstraints, k: int) -> sp.coo_array:
    """The symmetric matrix of one constraint's entries. Those on the diagonal come in two halves."""
    part = slice(*constraints.A.indptr[k : k + 2])
    rows, cols = (each[constraints.A.indices[part]] for each in (constraints.rows, constraints.cols))
    cells = np.append(rows, cols), np.append(cols, rows)
    return sp.coo_array((np.tile(constraints.A.data[part] / 2, 2), cells), shape=constraints.shape)


def _on_support(matrix: sp.coo_array, support: Array) -> Array:
    place = np.zeros(matrix.shape[0], np.int64)
    place[support] = np.arange(side := len(support))
    return np.bincount(place[matrix.row] * side + place[matrix.col], matrix.data, side**2).reshape(side, side)


def _as_low_rank(matrix: sp.coo_array) -> LowRank | None:
    """A symmetric matrix as a constant on its rows plus a sparse matrix, or as a semidefinite product."""
    support = np.flatnonzero(np.bincount(matrix.row))
    if len(support) < _FEWEST_ROWS or 2 * matrix.nnz < len(support) ** 2:
        return None
    dense = _on_support(matrix, support)
    constant = float(np.sort(dense[0])[len(dense) // 2])
    row, col = np.nonzero(dense != constant)
    if len(row) <= _SPARSE_SHARE * dense.size:
        rest = sp.csr_array((dense[row, col] - constant, (support[row], support[col])), shape=matrix.shape)
        return low_rank(
            _placed(np.ones((len(support), 1)), support, matrix.shape[0]), np.array([constant]), rest
        )
    sign = np.sign(dense.trace())
    if (root := _narrow_root(sign * dense)) is None:
        return None
    return low_rank(
        _placed(root, support, matrix.shape[0]), np.full(root.shape[1], sign), sp.csr_array(matrix.shape)
    )


def _placed(block: Array, rows: Array, size: int) -> Array:
    whole = np.zeros((size, block.shape[1]))
    whole[rows] = block
    return whole


def _narrow_root(matrix: Array) -> Array | None:
    """An F of few columns such that F F' is the matrix, cell by cell up to rounding, by pivoted Cholesky."""
    diagonal, root = matrix.diagonal(), np.zeros((len(matrix), 0))
    if not (diagonal > 0).all():
        return None
    while (left := 1 - np.einsum("ij,ij->i", root, root) / diagonal).max() > ROUNDING:
        if root.shape[1] == _MOST_TERMS:
            return None
        pivot = int(left.argmax())
        column = matrix[pivot] - root @ root[pivot]
        root = np.column_stack([root, column / np.sqrt(left[pivot] * diagonal[pivot])])
    is_exact = (np.abs(matrix - root @ root.T) <= ROUNDING * np.sqrt(np.outer(diagonal, diagonal))).all()
    return root if is_exact else None


class NullSpace(NamedTuple):
    """The span that semidefinite constraints with a right-hand side of 0 keep X out of.

    The sum of weights[k] times constraint k is at least the projector on `basis`.
    """

    basis: Array
    weights: Array


def null_space(data: Data) -> NullSpace:
    constraints, roots, weights = data.constraints, [np.zeros((data.size, 0))], np.zeros(len(data.rhs))
    for k in _maybe_semidefinite(data)[: 4 * _MOST_TERMS]:
        terms, matrix = constraints.terms_of(k), _matrix_of(constraints, k)
        diagonal, support = matrix.diagonal(), np.unique(matrix.row)
        sign = np.sign(diagonal.sum() + terms[1].sum())
        if (
            (sign * terms[1] < 0).any()
            or (sign < 0 and data.inequalities[k])
            or len(support) > _LARGEST_FORMED
        ):
            continue
        if (
            root := _narrow_root(sign * _on_support(matrix, support)) if matrix.nnz else np.zeros((0, 0))
        ) is None:
            continue
        root = np.hstack([_placed(root, support, data.size), terms[0] * np.sqrt(sign * terms[1])])
        if root.any() and sum(each.shape[1] for each in roots) + root.shape[1] <= _MOST_TERMS:
            weights[k] = sign / np.vdot(root, root)
            roots.append(root / np.linalg.norm(root))
    if len(roots) == 1:
        return NullSpace(roots[0], weights)
    basis, strengths, _ = np.linalg.svd(np.hstack(roots), full_matrices=False)
    rank = np.count_nonzero(strengths > ROUNDING * strengths[0])
    if strengths[rank - 1] < _WEAKEST or rank == data.size:
        return NullSpace(roots[0], 0 * weights)
    return NullSpace(np.ascontiguousarray(basis[:, :rank]), weights / strengths[rank - 1] ** 2)


def _maybe_semidefinite(data: Data) -> Array:
    """The constraints with a right-hand side of 0 that have terms, or a diagonal of one sign."""
    constraints = data.constraints
    if data.rhs.all():
        return np.zeros(0, int)
    on_diagonal = (constraints.rows == constraints.cols).astype(float)
    signed, absolute = constraints.A @ on_diagonal, abs(constraints.A) @ on_diagonal
    possible = ~constraints.is_sparse | ((absolute > 0) & (np.abs(signed) == absolute))
    return np.flatnonzero(possible & (data.rhs == 0))


class Groups(NamedTuple):
    """Constraints that fix or limit weighted sums of diagonal cells, with every row in exactly one."""

    constraints: Array
    of_row: Array  # its place among those
    limits: Array  # for each row, the most that its cell can be


def diagonal_groups(data: Data) -> Groups | None:
    """Small groups are preferred, since they keep more constraints, and so are equalities."""
    constraints, rhs = data.constraints, data.rhs
    if not len(rhs):
        return None
    A = constraints.A.tocoo()
    row, limit = constraints.rows[A.col], rhs[A.row] / A.data
    misfit = (row != constraints.cols[A.col]) | ~(limit > 0)
    usable = (
        (np.bincount(A.row, misfit, len(rhs)) == 0) & constraints.is_sparse & (~data.inequalities | (rhs > 0))
    )
    tightest = np.full(data.size, np.inf)
    np.minimum.at(tightest, row[usable[A.row]], limit[usable[A.row]])
    if not np.isfinite(tightest).all():
        return None
    usable &= np.bincount(A.row, limit > _LOOSEST * tightest[row], len(rhs)) == 0
    needed = (np.abs(rhs) / constraints.norms)[~data.inequalities | (rhs < 0)].max(initial=0) or np.inf
    usable &= ~data.inequalities | (rhs / constraints.norms <= _LOOSEST * needed)
    counts, entries = np.diff(constraints.A.indptr), np.flatnonzero(usable[A.row])
    for price in counts + data.size * data.inequalities, data.size * data.inequalities - counts:
        order = entries[np.lexsort((A.row[entries], price[A.row[entries]], row[entries]))]
        choices = order[np.unique(row[order], return_index=True)[1]]  # each row's favourite entry
        chosen, of_row, votes = np.unique(A.row[choices], return_inverse=True, return_counts=True)
        if len(choices) == data.size and (votes == counts[chosen]).all():
            return Groups(chosen, of_row, limit[choices])
    return None
