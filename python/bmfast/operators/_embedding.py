"""A complex matrix through the real kernels, at twice the width and with no copy of the data.

Seen as pairs of real numbers, complex factors multiply to Re(U V') = view(U) view(V)'. Turning a factor by a
phase first gives the other parts of X. So Re A(X) is a real operator's measurement of a real matrix, and
Im A(X) is Re A(-i X). Here ' is the conjugate transpose, and <G, X> = Re tr(G' X).
"""

from typing import Any, NamedTuple

import numpy as np

from .._checks import Array
from ._adjoint import Adjoint, Combination, as_adjoint

Phases = tuple[complex, ...]


def as_complex(array: Array) -> Array:
    """Contiguous, and in the same precision."""
    return np.ascontiguousarray(array, np.result_type(array, np.complex64))


def real_view(array: Array) -> Array:
    """Each number as its two parts, side by side in the last axis."""
    array = as_complex(array)
    return array.view(array.real.dtype)


def complex_view(array: Array) -> Array:
    """The inverse of `real_view`."""
    return np.ascontiguousarray(array).view(np.result_type(array, np.complex64))


def _spread(U: Array, phases: Phases) -> Array:
    """One real row for each of U's rows and each phase."""
    turned = U if phases == (1,) else np.stack([phase * U for phase in phases], axis=1)
    return real_view(turned).reshape(len(U) * len(phases), 2 * U.shape[1])


def _gathered(block: Array, phases: Phases) -> Array:
    """The adjoint of `_spread`."""
    rows = complex_view(block)
    if phases == (1,):
        return rows
    return np.asarray(sum(phase.conjugate() * rows[k :: len(phases)] for k, phase in enumerate(phases)))


class Embedding(NamedTuple):
    """For X, the real matrix that has Re(p conj(q) X[i, j]) in row (i, p) and column (j, q)."""

    left: Phases = (1,)
    right: Phases = (1,)

    @property
    def imaginary(self) -> "Embedding":
        """That of -i X."""
        return Embedding(tuple(-1j * phase for phase in self.left), self.right)

    def factors(self, U: Array, V: Array) -> tuple[Array, Array]:
        """Those of the real matrix. The kernels do half the work if they are one array."""
        left = _spread(U, self.left)
        return left, left if U is V and self.left == self.right else _spread(V, self.right)

    def gathered(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The adjoint of `factors`."""
        return _gathered(left, self.left), _gathered(right, self.right)

    def diagonals(self, left: Array, right: Array) -> tuple[Array, Array]:
        """From a Hessian's diagonal in the real factors, its mean over the two parts of each entry."""

        def mean(diagonal: Array, phases: Phases) -> Array:
            shape = len(diagonal) // len(phases), len(phases), diagonal.shape[1] // 2, 2
            return np.reshape(diagonal, shape).sum(axis=(1, 3)) / 2

        return mean(left, self.left), mean(right, self.right)

    def gradient(self, G: Adjoint) -> Adjoint:
        """In X, from that in the real matrix."""
        return _Gradient(self, G)


class _Gradient(Adjoint):
    def __init__(self, embedding: Embedding, G: Adjoint) -> None:
        (self.left, self.right), self.G = embedding, G
        shape = G.shape[0] // len(self.left), G.shape[1] // len(self.right)
        super().__init__(shape, np.result_type(G.dtype, np.complex64))

    def times(self, X: Array) -> Array:
        return _gathered(self.G.times(_spread(X, self.right)), self.left)

    def transpose_times(self, X: Array) -> Array:
        return _gathered(self.G.transpose_times(_spread(X, self.left)), self.right)


class RealForm(NamedTuple):
    """The complex-linear map whose real part is a real operator's measurement of the embedded matrix."""

    operator: Any
    embedding: Embedding = Embedding()

    @property
    def shape(self) -> tuple[int, int]:
        rows, cols = self.operator.shape
        return rows // len(self.embedding.left), cols // len(self.embedding.right)

    def real_part(self, U: Array, V: Array) -> Array:
        return np.asarray(self.operator.apply(*self.embedding.factors(U, V)))

    def apply(self, U: Array, V: Array) -> Array:
        return self.real_part(U, V) + 1j * self.operator.apply(*self.embedding.imaginary.factors(U, V))

    def apply_adjoint(self, z: Array) -> Adjoint:
        def part(embedding: Embedding, values: Array) -> Adjoint:
            return embedding.gradient(as_adjoint(self.operator.apply_adjoint(np.ascontiguousarray(values))))

        real = part(self.embedding, z.real)
        if not z.imag.any():
            return real
        return Combination([(1.0, real), (1.0, part(self.embedding.imaginary, z.imag))])
