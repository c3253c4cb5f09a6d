"""Small dense algebra that puts factors in a standard form without changing their product."""

import numpy as np

from .._checks import Array
from .._native import _tall

# A term this much smaller than the largest is rounding error.
_NEGLIGIBLE = 1e-15
_INDEPENDENT = 1e-4  # of a column's squared length, which lies outside the span of those before it
# Of the objective at a reference point: below this, a gap is measured against the floor.
FLOOR_SHARE = 1e-8
ROUNDING = 16 * np.finfo(float).eps  # of a sum, relative to the size of its terms


def inner(A: Array, B: Array) -> float:
    return float(np.vdot(A, B).real)


def as_reals(W: Array) -> Array:
    """A factor as one real vector with the same inner products, for algorithms that take no other."""
    return np.ascontiguousarray(W).ravel().view(W.real.dtype)


def from_reals(vector: Array, like: Array) -> Array:
    """The inverse of `as_reals`."""
    return np.ascontiguousarray(vector, like.real.dtype).ravel().view(like.dtype).reshape(like.shape)


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], like: Array) -> Array:
    draw = rng.standard_normal(shape)
    return draw + 1j * rng.standard_normal(shape) if np.iscomplexobj(like) else draw


def triangular_root(factor: Array) -> Array:
    """An R with R'R = F'F, however the columns of F are scaled."""
    root = root_of_gram(_tall.gram(factor))
    return np.asarray(np.linalg.qr(factor, mode="r")) if root is None else root


def root_of_gram(gram: Array) -> Array | None:
    """The same from F'F, or None if the columns are so nearly dependent that it is too coarse."""
    try:
        root = np.linalg.cholesky(gram).conj().T
    except np.linalg.LinAlgError:
        return None
    return root if (np.abs(root.diagonal()) ** 2 > _INDEPENDENT * gram.diagonal().real).all() else None


def balancing(left_root: Array, right_root: Array) -> tuple[Array, Array, Array]:
    """Tu, Tv and s, from roots of U and V: U Tu and V Tv have Gram matrices diag(s), and product U V'."""
    L, values, Rt = np.linalg.svd(left_root @ right_root.conj().T, full_matrices=False)
    rank = np.count_nonzero(values > _NEGLIGIBLE * values.max(initial=0))
    inverse = 1 / np.sqrt(values[:rank])
    return (
        right_root.conj().T @ Rt[:rank].conj().T * inverse,
        left_root.conj().T @ L[:, :rank] * inverse,
        values[:rank],
    )


def orthogonal_columns(U: Array) -> Array:
    """A factor of U U' with orthogonal, non-zero columns of falling size."""
    _, values, Rt = np.linalg.svd(triangular_root(U), full_matrices=False)
    return _tall.times(U, Rt[values**2 > _NEGLIGIBLE * values.max(initial=0) ** 2].conj().T)


def principal_axes(U: Array) -> Array:
    """The same, but no column is dropped for being small, since it may be all that a small row has."""
    U = U @ np.linalg.svd(U, full_matrices=False)[2].conj().T
    return U.compress(U.any(axis=0), axis=1)


def standard_signs(V: Array) -> Array:
    """For each column, the sign (or phase) that makes its largest entry positive."""
    largest = V[np.abs(V).argmax(axis=0), np.arange(V.shape[1])]
    return largest.conj() / np.abs(largest)
