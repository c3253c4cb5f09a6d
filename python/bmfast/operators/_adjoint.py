"""A matrix known by its products with blocks: an operator's adjoint at z, and so every gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._checks import Array


class Adjoint(LinearOperator):
    """A SciPy linear operator G. A subclass writes `times` and `transpose_times`, which check nothing.

    For a complex G, the transpose ' is the conjugate one.
    The certificate works with G' diag(scale) G on the shorter side: with G if it is tall, else with G'.
    """

    is_symmetric = False

    def __init__(self, shape: tuple[int, int], dtype: Any = np.float64) -> None:
        super().__init__(dtype, shape)

    def times(self, X: Array) -> Array:
        raise NotImplementedError

    def transpose_times(self, X: Array) -> Array:
        raise NotImplementedError

    def _matmat(self, X: Array) -> Array:
        return self.times(X)

    def _rmatmat(self, X: Array) -> Array:
        return self.transpose_times(X)

    def _rmatvec(self, x: Array) -> Array:
        return self.transpose_times(x.reshape(-1, 1))

    @property
    def wide(self) -> bool:
        return bool(self.shape[0] < self.shape[1])

    def toarray(self) -> Array:
        """G itself."""
        identity = np.eye(min(self.shape), dtype=self.dtype)
        return self.transpose_times(identity).conj().T if self.wide else self.times(identity)

    def symmetric_part(self) -> Symmetric:
        """(G + G') / 2."""
        return SymmetricPart(self)

    def to_long(self, block: Array) -> Array:
        """Map vectors from the shorter side to the longer."""
        return self.transpose_times(block) if self.wide else self.times(block)

    def to_short(self, block: Array) -> Array:
        return self.times(block) if self.wide else self.transpose_times(block)

    def gram_product(self, scale: Array, block: Array) -> Array:
        return self.to_short(scale[:, None] * self.to_long(block))

    def gram_matrix(self, scale: Array) -> Array:
        return self.by_columns(lambda block: self.gram_product(scale, block))

    def by_columns(self, product: Callable[[Array], Array]) -> Array:
        """The matrix of a product on the shorter side that passes through the longer."""
        size = min(self.shape)
        step = max(1, 2**22 // max(self.shape))  # keeps the long side's block within 32 MB
        blocks = (np.eye(size, min(step, size - k), -k) for k in range(0, size, step))
        return np.hstack([product(block) for block in blocks])

    def gram_cost(self) -> float:
        """The time of `gram_matrix`, counted in calls of `gram_product` on one vector."""
        return min(self.shape) / 4


class Symmetric(Adjoint):
    """A G that equals its (conjugate) transpose, so that a PSD program's slack is G plus a diagonal."""

    is_symmetric = True
    magnitude = 0.0  # of the terms that cancel in its products, if that is known

    def transpose_times(self, X: Array) -> Array:
        return self.times(X)

    def symmetric_part(self) -> Symmetric:
        return self

    def shifted_times(self, X: Array, shift: Array | float) -> Array:
        """(G + diag(shift)) X, for a shift that is a column or one number."""
        return self.times(X) + shift * X

    def shifted_array(self, shift: Array | float) -> Array:
        """G + diag(shift), as a new array."""
        total = self.toarray()
        total.flat[:: len(total) + 1] += np.ravel(shift)
        return total

    def factorisable(self, shift: Array | float) -> Any:
        """The pattern of a sparse Cholesky factor, and G + diag(shift) in blocks; or None if it fills in."""
        return None

    def banded(self, shift: Array | float) -> Array | None:
        """G + diag(shift), in some order, in LAPACK's lower band storage; or None if it is too wide."""
        return None

    def dense_cost(self) -> float:
        """The time of `toarray`, which must make a new array, counted in products with one vector."""
        return self.shape[0] / 4


class SymmetricPart(Symmetric):
    def __init__(self, G: Adjoint) -> None:
        super().__init__(G.shape, np.result_type(G.dtype, float))
        self.G = G

    def times(self, X: Array) -> Array:
        return (self.G.times(X) + self.G.transpose_times(X)) / 2


class Mirrored(SymmetricPart):
    """A G that is known to be its own symmetric part, which spares half the products."""

    def times(self, X: Array) -> Array:
        return self.G.times(X)


class Combination(Adjoint):
    """The sum of weight * G over some adjoints of one shape."""

    def __init__(self, terms: Sequence[tuple[float, Adjoint]]) -> None:
        super().__init__(terms[0][1].shape, np.result_type(*(G.dtype for _, G in terms)))
        self.terms = terms

    def times(self, X: Array) -> Array:
        return np.asarray(sum(weight * G.times(X) for weight, G in self.terms))

    def transpose_times(self, X: Array) -> Array:
        return np.asarray(sum(weight * G.transpose_times(X) for weight, G in self.terms))


class Stored(Adjoint):
    """An adjoint that is held as an array, a sparse matrix or any SciPy linear operator."""

    def __init__(self, matrix: Any, dtype: Any = np.float64) -> None:
        super().__init__(matrix.shape, matrix.dtype if np.iscomplexobj(matrix) else dtype)
        self.matrix = matrix

    def times(self, X: Array) -> Array:
        return _product(self.matrix, X)

    def transpose_times(self, X: Array) -> Array:
        return _product(self.matrix.T, X.conj()).conj()

    def toarray(self) -> Array:
        return self.matrix if isinstance(self.matrix, np.ndarray) else super().toarray()


def _product(matrix: Any, X: Array) -> Array:
    """A linear operator that has only `matvec` cannot multiply a block of no columns."""
    return matrix @ X if X.size else np.zeros((matrix.shape[0], *X.shape[1:]), X.dtype)


def as_adjoint(matrix: Any) -> Adjoint:
    return matrix if isinstance(matrix, Adjoint) else Stored(matrix)
