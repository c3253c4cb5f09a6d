"""A semidefinite program's data, checked, and what its structure implies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..._checks import Array, matrix_shape, real_array
from ..._memory import require_memory
from ..._program._linear import sparse_matrix
from ..._program._multipliers import inequality_mask


@dataclass(frozen=True)
class Data:
    """Minimise <cost, X> with A x = rhs or <= rhs, where x is X at (rows, cols) in its upper triangle.

    Each constraint has been divided by its matrix's Frobenius norm, which is in `norms`.
    """

    cost: sp.csr_array
    A: sp.csr_array
    rows: Array
    cols: Array
    rhs: Array
    inequalities: Array
    norms: Array
    blocks: tuple[int, ...]

    @property
    def size(self) -> int:
        return int(self.cost.shape[0])

    def adjoint(self, y: Array) -> sp.csr_array:
        half = sp.csr_array((self.A.T @ y / 2, (self.rows, self.cols)), shape=self.cost.shape)
        return half + half.T

    def fixed_diagonal(self) -> Array | None:
        """The diagonal of X, if the constraints fix it above 0 and say nothing else."""
        one_each = self.A.shape == (self.size,) * 2 and (np.diff(self.A.indptr) == 1).all()
        if not one_each or (self.rows != self.cols).any() or self.inequalities.any():
            return None
        diagonal = self.A.T @ self.rhs
        return diagonal if (diagonal > 0).all() else None

    def implied_trace_bound(self) -> float | None:
        """If sum of w[k] A[k] is at least d I, with w >= 0 on the inequalities, tr X <= w' rhs / d."""
        identity, bounds = (self.rows == self.cols).astype(float), []
        if identity.sum() < self.size:
            return None
        diagonal = abs(self.A) @ (1 - identity) == 0
        for usable in filter(np.any, (diagonal & ~self.inequalities, diagonal, ~self.inequalities)):
            w = np.zeros(len(usable))
            w[usable] = lsqr(self.A[usable].T, identity, atol=1e-14, btol=1e-14, iter_lim=200)[0]
            w[self.inequalities & (w < 0)] = 0
            rounding = 1e-12 * np.linalg.norm(abs(self.A).T @ np.abs(w))
            if (least := eigenvalue_floor(self.adjoint(w)) - rounding) > 0:
                bounds.append(max(w @ self.rhs + 1e-12 * np.abs(w) @ np.abs(self.rhs), 0) / least)
        return float(min(bounds)) if bounds else None


def eigenvalue_floor(matrix: sp.csr_array) -> float:
    """A lower bound on a symmetric matrix's eigenvalues: Gershgorin's, unless the matrix is small."""
    sums, diagonal = abs(matrix).sum(axis=1), matrix.diagonal()
    floor = (diagonal + np.abs(diagonal) - sums).min()
    if len(sums) <= 500 and diagonal.min() > max(2 * floor, 0):
        floor = np.linalg.eigvalsh(matrix.toarray())[0]
    return float(floor - 1e-11 * sums.max())


def checked_data(cost: Any, constraints: Any, rhs: Any, inequalities: Any, blocks: Any) -> Data:
    cost = sparse_matrix(cost, "cost")
    n = matrix_shape(cost.shape)[0]
    if cost.shape != (n, n):
        raise ValueError(f"cost must be square, not {cost.shape}.")
    require_memory(400 * n, f"A matrix of {n:,} rows")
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
    if not max(np.abs(part).max(initial=0) for part in (cost.data, value, rhs)) < 1e100:
        raise ValueError(
            "The data holds a number of 1e100 or more. Leave out a constraint that has no limit."
        )
    cells, place = np.unique(np.minimum(row, col) * n + np.maximum(row, col), return_inverse=True)
    rows, cols = np.divmod(cells, n)
    A = sp.csr_array((value, (index, place)), shape=(count, len(cells)))
    norms = np.sqrt(A**2 @ np.where(rows == cols, 1, 0.5))
    norms[norms == 0] = 1
    A.data /= np.repeat(norms, np.diff(A.indptr))
    cost = sp.csr_array((cost + cost.T) / 2)
    return Data(cost, A, rows, cols, rhs / norms, inequality_mask(inequalities, count), norms, blocks)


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
    return len(parts), index, row, col, value.astype(float)
