"""Cholesky factors of sparse symmetric matrices, where their graph keeps the factor sparse too."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._native import kernels

# A factorisation may take this many multiply-adds for each entry of the matrix, which is as long as a hard
# run of Lanczos steps, plus a number that takes some milliseconds.
_WORK_PER_ENTRY, _FREE_WORK = 2e3, 1e7
_MOST_BLOCKS = 2**23  # ordering more can take minutes, and cannot be interrupted
_WIDEST_BLOCK = 3  # that the kernel is compiled for


@dataclass(frozen=True)
class Factor:
    """L, with L L' equal to a matrix up to rounding."""

    compiled: kernels.sparse_cholesky.Factor
    size: int

    def solve(self, B: Array) -> Array:
        X = np.array(B, float, order="C")
        self.compiled.solve(X)
        return X

    def rounding(self) -> float:
        """A bound on the norm of the difference."""
        self.compiled.rounding(each := np.empty(self.size))
        return float(each.max())


@dataclass(frozen=True)
class Pattern:
    """Where a factor has entries, for every matrix with the same stored blocks."""

    compiled: kernels.sparse_cholesky.Elimination

    @classmethod
    def of(cls, matrix: sp.bsr_array) -> Pattern | None:
        """None if the factor would fill in."""
        matrix = _narrow(matrix)
        if len(matrix.indices) > _MOST_BLOCKS:
            return None
        products = (_WORK_PER_ENTRY * matrix.nnz + _FREE_WORK) / matrix.blocksize[0] ** 3
        starts, neighbours = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        compiled = kernels.sparse_cholesky.analyse(starts, neighbours, products)
        return cls(compiled) if compiled else None

    def factorise(self, matrix: sp.bsr_array, shift: float = 0.0) -> Factor | None:
        """Of the matrix plus shift I; or None if that is not positive definite."""
        compiled = self.compiled.factorise(np.ascontiguousarray(_narrow(matrix).data), shift)
        return Factor(compiled, matrix.shape[0]) if compiled else None


def _narrow(matrix: sp.bsr_array) -> sp.bsr_array:
    return matrix if matrix.blocksize[0] <= _WIDEST_BLOCK else matrix.tocsr().tobsr((1, 1))
