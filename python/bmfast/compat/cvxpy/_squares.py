"""The sum of squares in a program's objective, as an `Objective`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from cvxpy.error import SolverError
from scipy.sparse.linalg import splu

from ..._checks import Array
from ..._program import Objective
from ...operators import Entries, Identity, Operator, Sensing

# The normal equations of the free variables may be singular. This ridge on their unit diagonal lets them be
# factorised, and refinement then removes its effect.
_RIDGE = 1e-13
_REFINEMENTS = 3
# It cannot where they are nearly collinear. A random residual then keeps more than this of some variable's
# column, where rounding leaves up to 1e-11.
_MOST_LEFT = 1e-10


@dataclass(frozen=True)
class Cells:
    """Where each entry of a vector z lies in a matrix."""

    rows: Array
    cols: Array
    shape: tuple[int, int]
    symmetric: bool

    def matrix(self, weights: Array) -> sp.csr_array:
        """The symmetric matrix whose inner product with X is weights' z."""
        kept = np.flatnonzero(weights)
        half = sp.csr_array((weights[kept] / 2, (self.rows[kept], self.cols[kept])), self.shape)
        return half + half.T

    def flattened(self, matrix: sp.csr_array) -> sp.csr_array:
        """The rows of a matrix that acts on z, as flattened matrices."""
        places = self.rows[matrix.indices] * self.shape[1] + self.cols[matrix.indices]
        shape = matrix.shape[0], self.shape[0] * self.shape[1]
        return sp.csr_array((matrix.data, places, matrix.indptr), shape=shape, copy=True)

    def operator(self, matrix: sp.csr_array) -> Operator:
        if (np.diff(matrix.indptr) == 1).all() and (matrix.data == 1).all():
            return Entries(self.rows[matrix.indices], self.cols[matrix.indices], self.shape)
        return Sensing(self.flattened(matrix), self.shape)


class Squares:
    """The least value of |R z + B t - y|^2 / 2 + slope' t over the variables t that no constraint holds.

    It is `objective` plus `cost`' z plus `constant`, unless it is `unbounded`.
    """

    def __init__(self, R: sp.csr_array, y: Array, B: sp.csr_array, slope: Array) -> None:
        norms = np.sqrt((B**2).sum(axis=0))
        self._seen, self._norms = norms > 0, norms[norms > 0]
        self.has_idle_variables = not self._seen.all()
        self._B = sp.csr_array(B[:, self._seen] / self._norms)
        if self._B.nnz:
            self._gram = splu(sp.csc_array(self._B.T @ self._B + _RIDGE * sp.eye_array(len(self._norms))))
            left = self.project(np.random.default_rng(0).standard_normal(len(y))) @ self._B
            if np.abs(left).max() > _MOST_LEFT:
                raise SolverError(
                    "Some variables that occur only in the squares are nearly collinear, so BMFAST cannot"
                    " solve for them exactly. Orthogonalise their columns, or add a ridge on them."
                )
        # With B' u = slope, the linear term joins the square: |r + B t|^2 / 2 + u' B t, for r = R z - y, is
        # |r + u + B t|^2 / 2 - u' r - |u|^2 / 2.
        u = self._B @ self._solve_normal(slope[self._seen] / self._norms)
        self.unbounded = bool((abs(u @ B - slope) > 1e-8 * np.linalg.norm(u) * norms).any())
        self.R, self.y, self.cost, self.constant = R, y - u, -(u @ R), float(u @ y - u @ u / 2)

    def _solve_normal(self, rhs: Array) -> Array:
        t = np.zeros(rhs.shape)
        for _ in range(_REFINEMENTS if len(rhs) else 0):
            t += self._gram.solve(rhs - self._B.T @ (self._B @ t))
        return t

    def project(self, residual: Array) -> Array:
        """The part of a residual that the free variables cannot remove."""
        return residual - self._B @ self._solve_normal(self._B.T @ residual)

    def best_free(self, z: Array) -> Array:
        t = np.zeros(len(self._seen))
        t[self._seen] = self._solve_normal((self.y - self.R @ z) @ self._B) / self._norms
        return t

    @property
    def has_free_variables(self) -> bool:
        return bool(self._B.nnz)

    def merged(self) -> tuple[sp.csr_array, Array, float]:
        """An R and y with no free variable and no empty row, and the constant that they leave out.

        If each square reads one cell, those of one cell become one.
        """
        R = sp.csr_array(self.project(self.R.toarray())) if self.has_free_variables and self.R.nnz else self.R
        y, counts = self.project(self.y), np.diff(R.indptr)
        R, y, rest = R[counts > 0], y[counts > 0], float(y[counts == 0] @ y[counts == 0]) / 2
        if counts.max(initial=0) != 1:
            return R, y, rest
        read, place = np.unique(R.indices, return_inverse=True)
        roots = np.sqrt(np.bincount(place, R.data**2))
        observed = np.bincount(place, R.data * y) / roots
        rest += float(np.sum((R.data * (observed / roots)[place] - y) ** 2)) / 2
        return sp.csr_array((roots, read, np.arange(len(read) + 1)), (len(read), R.shape[1])), observed, rest

    def objective(self, cells: Cells) -> tuple[Objective | None, float]:
        """The squares as a function of the matrix, and the constant that this function leaves out."""
        if self.R.nnz and self.has_free_variables:
            return Objective(_Projected(cells.operator(self.R), self.project), self.project(self.y)), 0.0
        R, y, rest = self.merged()
        if R.nnz > len(y):
            return Objective(cells.operator(R), y), rest
        rows, cols = cells.rows[R.indices], cells.cols[R.indices]  # so the compiled kernels apply
        return _on_cells(rows, cols, y / R.data, R.data**2, cells) if R.nnz else None, rest


def _on_cells(rows: Array, cols: Array, observed: Array, weights: Array, cells: Cells) -> Objective:
    """With every cell read, `Identity` is faster, and its strong convexity gives a bound."""
    n, m = cells.shape
    if len(rows) < (n * (n + 1) // 2 if cells.symmetric else n * m):
        return Objective(Entries(rows, cols, cells.shape), observed, weights=weights)
    Y, W = np.empty((2, n, m))
    if cells.symmetric:
        weights = np.where(rows == cols, weights, weights / 2)
        Y[cols, rows], W[cols, rows] = observed, weights
    Y[rows, cols], W[rows, cols] = observed, weights
    return Objective(Identity(cells.shape), Y, weights=W)


class _Projected(Operator):
    """An operator followed by an orthogonal projection."""

    def __init__(self, operator: Operator, project: Callable[[Array], Array]) -> None:
        super().__init__(operator.shape, operator.size)
        self.operator, self.project = operator, project

    def apply(self, U: Array, V: Array) -> Array:
        return self.project(self.operator.apply(U, V))

    def apply_adjoint(self, z: Array) -> object:
        return self.operator.apply_adjoint(self.project(z))
