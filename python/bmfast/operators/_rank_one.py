"""Rank-one measurements, which never form an n x m matrix."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Array, holds_complex
from .._native import kernels, thread_count
from .._native._tall import blas_product
from ._adjoint import Adjoint
from ._embedding import Embedding, RealForm, real_view
from ._fused import Fused, Pair
from ._gram import Gram
from ._precisions import Precisions, lossless, lossless_complex

if TYPE_CHECKING:
    from .._native._kernels.sensing import Middle

# From this width of the factors, products by BLAS are faster than one fused pass over the vectors.
_BLAS_WIDTH = 20
# Whether the vectors need whitening is judged from this many, and their covariance from this many an entry.
_SAMPLE, _SAMPLE_PER_ENTRY = 64, 16
# They need it if the covariance's eigenvalues have this mean square over their squared mean, plus 1 for every
# so many entries, since whitening then costs more. So they do if some entry's variance is this far below the
# mean.
_UNEVEN, _ENTRIES_PER_UNEVEN, _FAINT_ENTRY = 1.5, 500, 30


class RankOne(Fused):
    """Measurement k is left[k].conj() @ X @ right[k], at a cost of k (n + m) r for all of them.

    Parameters
    ----------
    left : array of shape (k, n)
    right : array of shape (k, m), optional
        By default `left`, which gives the quadratic measurements of phase retrieval and covariance sketching.
        C-contiguous arrays in single or double precision are not copied.

    Examples
    --------
    >>> RankOne([[1.0, 1.0], [1.0, -1.0]]).forward([[1.0], [2.0]])
    array([9., 1.])
    """

    def __init__(self, left: Any, right: Any = None) -> None:
        checked = lossless_complex if holds_complex(left, right) else lossless
        same, left = right is None or right is left, checked(left, "left")
        right = left if same else checked(right, "right")
        if left.ndim != 2 or right.ndim != 2 or not 0 < len(left) == len(right):
            raise ValueError(
                "left and right must be matrices with one row for each measurement, not of shapes"
                f" {left.shape} and {right.shape}."
            )
        self._vectors = [left] if same else [left, right]
        if np.iscomplexobj(left):  # a' u has the parts view(a) view(u) and view(a) view(-i u)
            real = RankOne(real_view(left), None if same else real_view(right))
            self._take_form(RealForm(real, Embedding((1, -1j), (1, -1j))))
            return
        super().__init__((left.shape[1], right.shape[1]), len(left))
        self._left = Precisions(left, "left")
        self._right = self._left if same else Precisions(right, "right")

    def rough_grams(self) -> tuple[Gram, Gram] | None:
        return self._grams

    @cached_property
    def _grams(self) -> tuple[Gram, Gram] | None:
        if not any(map(_is_uneven, self._vectors)):
            return None
        grams = [_covariance(vectors, math.sqrt(self.size)) for vectors in self._vectors]
        return grams[0], grams[-1]

    def _mirrored(self, *pairs: Pair) -> bool:
        """Whether both sides would do the same work, as in a PSD problem with quadratic measurements."""
        return self._left is self._right and all(one is other for one, other in pairs)

    def _pass(
        self, factors: Pair, middle: Middle, first: Array | None, out: Array | None, mirrored: bool
    ) -> None:
        Lt = np.ascontiguousarray(factors[0].T)
        right, Rt = (
            (None, None) if mirrored else (self._right.of(Lt.dtype), np.ascontiguousarray(factors[1].T))
        )
        kernels.sensing.rank_one(self._left.of(Lt.dtype), right, Lt, Rt, middle, first, out, thread_count())

    def _products(self, factors: Pair, middle: Middle, first: Array | None, mirrored: bool) -> Pair:
        if factors[0].shape[1] >= _BLAS_WIDTH:
            return self._products_by_blas(factors, middle, first, mirrored)
        (rows, cols), rank = self.shape, factors[0].shape[1] // (1 if first is None else 2)
        out = np.empty(rank * (rows if mirrored else rows + cols), factors[0].dtype)
        self._pass(factors, middle, first, out, mirrored)
        left, right = out[: rank * rows], out[len(out) - rank * cols :]
        return left.reshape(rank, rows).T.copy(), right.reshape(rank, cols).T.copy()

    def _projections(self, factors: Pair, mirrored: bool) -> Pair:
        """left @ L and right @ R."""
        L, R = factors
        P = blas_product(self._left.of(L.dtype), L)
        return P, P if mirrored else blas_product(self._right.of(R.dtype), R)

    def _products_by_blas(self, factors: Pair, middle: Middle, first: Array | None, mirrored: bool) -> Pair:
        """What `rank_one` in cpp/kernels/sensing.h computes."""
        (P, Q), terms, rank = self._projections(factors, mirrored), middle[3], factors[0].shape[1] // 2
        assert terms is not None
        if mirrored and first is not None:  # L is [A U], and R is [U A]
            Q = np.roll(P, rank, axis=1)
        z = np.einsum("ij,ij->i", P, Q, out=terms[0]).copy()
        kernels.sensing.coefficients(middle, z)

        def gathered(vectors: Precisions, other: Array, at: slice, along: slice) -> Array:
            if first is None:
                other *= z[:, None]
            else:
                other = z[:, None] * other[:, at] + first[:, None] * other[:, along]
            return blas_product(vectors.of(z.dtype).T, other)

        halves = slice(rank), slice(rank, None)
        left = gathered(self._left, Q, *halves)
        return left, left.copy() if mirrored else gathered(self._right, P, *halves[::-1])

    def apply(self, U: Array, V: Array) -> Array:
        if U.shape[1] >= _BLAS_WIDTH:
            return np.einsum("ij,ij->i", *self._projections((U, V), self._mirrored((U, V))))
        terms = np.empty((1, self.size), U.dtype)
        self._pass((U, V), (None, None, None, terms), None, None, self._mirrored((U, V)))
        return terms[0]

    def apply_adjoint(self, z: Array) -> Adjoint:
        return _Outer(self._left.of(z.dtype), z.copy(), self._right.of(z.dtype))

    def fused_gradients(self, factors: Pair, middle: Middle) -> tuple[Adjoint, Pair | None]:
        products, terms = self._products(factors, middle, None, self._mirrored(factors)), middle[3]
        assert terms is not None
        return self.apply_adjoint(terms[2]), products

    def fused_hessian_vector(self, factors: Pair, along: Pair, G: Adjoint, second: Array) -> Pair:
        assert isinstance(G, _Outer)
        (U, V), (A, B) = factors, along
        middle = None, None, second, np.empty((1, self.size), U.dtype)
        return self._products(
            (np.hstack([A, U]), np.hstack([V, B])), middle, G.z, self._mirrored(factors, along)
        )


def _sample(vectors: Array, count: int) -> Array:
    chosen = np.random.default_rng(0).choice(len(vectors), min(count, len(vectors)), replace=False)
    return vectors[chosen].astype(np.result_type(vectors, float), copy=False)


def _is_uneven(vectors: Array) -> bool:
    """Whether the vectors' entries are correlated, or differ much in scale."""
    sample, size = _sample(vectors, _SAMPLE), vectors.shape[1]
    sample /= np.abs(sample).max() or 1.0
    variances, products = np.mean(np.abs(sample) ** 2, axis=0), np.abs(sample @ sample.conj().T)
    lengths = products.diagonal()
    overlap, usual = (np.triu(each, 1).sum() for each in (products**2, np.outer(lengths, lengths) / size))
    is_faint = _FAINT_ENTRY * variances[variances > 0] < variances.mean()
    return bool(overlap > (_UNEVEN + size / _ENTRIES_PER_UNEVEN) * usual or is_faint.any())


def _covariance(vectors: Array, scale: float) -> Gram:
    """The mean of a a' over the vectors a, times a scale."""
    sample = _sample(vectors, _SAMPLE_PER_ENTRY * vectors.shape[1])
    return Gram.of(sample.conj() * math.sqrt(scale / len(sample)))


class _Outer(Adjoint):
    """left' diag(z) right."""

    def __init__(self, left: Array, z: Array, right: Array) -> None:
        super().__init__((left.shape[1], right.shape[1]), z.dtype)
        self.left, self.z, self.right = left, z, right

    def times(self, X: Array) -> Array:
        return blas_product(self.left.T, self.z[:, None] * blas_product(self.right, X))

    def transpose_times(self, X: Array) -> Array:
        return blas_product(self.right.T, self.z[:, None] * blas_product(self.left, X))
