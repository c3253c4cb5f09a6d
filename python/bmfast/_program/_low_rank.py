"""Costs and constraints that are dense but of low rank, and so are never formed."""

from __future__ import annotations

import numbers
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array, holds_complex, real_array
from .._memory import require_memory
from ..operators._adjoint import Adjoint, Combination, Stored
from ._sparse_constraints import SparseConstraints


class LowRank:
    """The matrix factor @ factor.T, which is never formed, for the costs and constraints of `sdp`.

    It can be scaled, and added to a sparse matrix or to another. A complex factor's transpose is conjugated.

    Parameters
    ----------
    factor : array
        A vector, or a matrix with few columns.

    Examples
    --------
    >>> import bmfast as bm, numpy as np, scipy.sparse
    >>> (scipy.sparse.eye_array(2) - 2 * bm.LowRank([1, 1])).toarray()
    array([[-1., -2.],
           [-2., -1.]])
    """

    __array_ufunc__ = None  # so that NumPy's operators defer to these

    def __init__(self, factor: Any) -> None:
        dtype = complex if holds_complex(factor) else float
        factor = real_array(factor.toarray() if sp.issparse(factor) else factor, "factor", dtype=dtype).copy()
        if factor.ndim not in (1, 2) or not len(factor):
            raise ValueError(f"factor must be a vector or a matrix with rows, not of shape {factor.shape}.")
        self.shape = len(factor), len(factor)
        # The matrix is factor diag(weights) factor' + rest.
        self.factor = factor[:, None] if factor.ndim == 1 else factor
        self.weights, self.rest = np.ones(self.factor.shape[1]), sp.csr_array(self.shape)

    def toarray(self) -> Array:
        """The matrix itself."""
        require_memory(16 * self.shape[0] ** 2, f"A dense matrix of {self.shape[0]:,} rows")
        return self.factor * self.weights @ self.factor.conj().T + self.rest

    def diagonal(self) -> Array:
        return np.abs(self.factor) ** 2 @ self.weights + self.rest.diagonal()

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.factor, self.rest.dtype)

    @property
    def T(self) -> LowRank:
        return low_rank(self.factor.conj(), self.weights, self.rest.T)

    def __matmul__(self, block: Array) -> Array:
        along = ((self.factor.conj().T @ block).T * self.weights).T
        return self.factor @ along + self.rest @ block if self.rest.data.size else self.factor @ along

    def __mul__(self, scale: Any) -> LowRank:
        if not isinstance(scale, numbers.Real):
            return NotImplemented
        return low_rank(self.factor, self.weights * float(scale), self.rest * float(scale))

    def __add__(self, other: Any) -> LowRank:
        if isinstance(other, numbers.Real) and other == 0:  # where `sum` starts
            return self
        if not (isinstance(other, LowRank | np.ndarray) or sp.issparse(other)):
            return NotImplemented
        if other.shape != self.shape:
            raise ValueError(f"A LowRank of shape {self.shape} cannot be added to a matrix of {other.shape}.")
        if not isinstance(other, LowRank):
            return low_rank(self.factor, self.weights, self.rest + sp.csr_array(other))
        factor, weights = np.hstack([self.factor, other.factor]), np.append(self.weights, other.weights)
        return low_rank(factor, weights, self.rest + other.rest)

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> LowRank:
        return self * -1

    def __sub__(self, other: Any) -> LowRank:
        return self + -1.0 * other

    def __rsub__(self, other: Any) -> LowRank:
        return (-self).__add__(other)

    def __truediv__(self, scale: float) -> LowRank:
        return self * (1 / scale)

    def __repr__(self) -> str:
        return f"<LowRank: {self.shape[0]} rows, {len(self.weights)} terms, {self.rest.nnz} other entries>"


def low_rank(factor: Array, weights: Array, rest: Any) -> LowRank:
    """factor diag(weights) factor' + rest, with nothing checked or copied."""
    matrix = object.__new__(LowRank)
    matrix.shape, matrix.factor, matrix.weights, matrix.rest = rest.shape, factor, weights, rest
    return matrix


def checked_terms(matrix: LowRank, name: str) -> LowRank:
    """The same matrix without the terms that are 0."""
    sizes = np.abs(term_sizes(matrix))
    if not sizes.max(initial=0) < 1e100:
        raise ValueError(f"{name} is a LowRank with a term of size {sizes.max():.0e}. Rescale it.")
    return low_rank(matrix.factor[:, sizes > 0], matrix.weights[sizes > 0], matrix.rest)


def term_sizes(matrix: LowRank) -> Array:
    """The one eigenvalue of each term that is not 0."""
    return matrix.weights * np.einsum("ij,ij->j", matrix.factor.conj(), matrix.factor).real


class LowRankConstraints(SparseConstraints):
    """Sparse constraints with more terms: constraint owners[j] has weights[j] f f', for column j of F."""

    def __init__(self, sparse: SparseConstraints, F: Array, weights: Array, owners: Array) -> None:
        super().__init__(sparse.shape[0], sparse.A, sparse.rows, sparse.cols)
        self.sparse, self.F, self.weights, self.owners = sparse, F, weights, owners
        self.is_sparse = np.bincount(owners, minlength=self.size) == 0
        self._squared, self._lengths = F**2, np.einsum("ij,ij->j", F, F)
        self._nothing = sp.csr_array(self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return LowRankConstraints, (self.sparse, self.F, self.weights, self.owners)

    def apply(self, U: Array, V: Array) -> Array:
        left = self.F.T @ U
        products = np.einsum("ij,ij->i", left, left if U is V else self.F.T @ V)
        return self.sparse.apply(U, V) + self._totals(self.weights * products)

    def apply_adjoint(self, z: Array) -> Adjoint:
        return Combination([(1.0, self.sparse.apply_adjoint(z)), (1.0, Stored(self._terms(z)))])

    def adjoint_products(self, z: Array, U: Array, V: Array) -> tuple[Array, Array]:
        (left, right), terms = self.sparse.adjoint_products(z, U, V), self._terms(z)
        image = terms @ V
        return left + image, right + (image if U is V else terms @ U)

    def scaled(self, scales: Array) -> SparseConstraints:
        return LowRankConstraints(
            self.sparse.scaled(scales), scales[:, None] * self.F, self.weights, self.owners
        )

    def terms_of(self, k: int) -> tuple[Array, Array]:
        return self.F[:, self.owners == k], self.weights[self.owners == k]

    def magnitude(self, y: Array) -> float:
        return self.sparse.magnitude(y) + float(np.abs(term_sizes(self._terms(y))).sum())

    @cached_property
    def norms(self) -> Array:
        """As if the terms were orthogonal."""
        sparse = self.sparse.norms * (np.diff(self.A.indptr) > 0)
        norms = np.sqrt(sparse**2 + self._totals((self.weights * self._lengths) ** 2))
        return np.where(norms > 0, norms, 1)

    @cached_property
    def least_coefficients(self) -> Array:
        least = np.where(
            self.is_sparse | (np.diff(self.A.indptr) > 0), self.sparse.least_coefficients, np.inf
        )
        np.minimum.at(
            least,
            self.owners,
            np.abs(self.weights) * self._squared.min(axis=0, where=self.F != 0, initial=np.inf),
        )
        return least

    def terms(self, lengths: Array) -> Array:
        return np.sqrt(
            self.sparse.terms(lengths) ** 2 + self._totals((self.weights * (lengths**2 @ self._squared)) ** 2)
        )

    def diagonal(self, y: Array) -> Array:
        return self.sparse.diagonal(y) + self._squared @ (y[self.owners] * self.weights)

    def stiffness(self, U: Array, weights: Array) -> Array:
        each = 2 * weights[self.owners] * self.weights**2
        return self.sparse.stiffness(U, weights) + self._squared @ (each[:, None] * (self.F.T @ U) ** 2)

    def _terms(self, y: Array) -> LowRank:
        return low_rank(self.F, y[self.owners] * self.weights, self._nothing)

    def _totals(self, values: Array) -> Array:
        return np.bincount(self.owners, values, self.size)
