"""Dense algebra on tall factors, shared among threads here because BLAS is held to one during a solve.

The kernels take real blocks, and neighbouring columns of them without a copy. BLAS, in pieces, takes what it
does better: complex blocks, products with one vector, and products of wide blocks.
"""

import functools
import itertools
from typing import Any

import numpy as np

from .._checks import Array
from ._builds import kernels
from ._pieces import PIECE, as_indices, filled, in_parts, in_pieces
from ._threads import blas_is_held, thread_count

_ASPECT = 8  # a piece is this many times as tall as it is wide, or handling the small matrix would dominate
_TILE = 248  # columns, enough for BLAS to reach its full speed; a power of two would transpose slowly
_WIDE = 96  # columns, from which BLAS makes a Gram matrix sooner
_LEAST_WORK = 4e6  # multiply-adds that repay waking a thread


def _blas_parts(multiply_adds: float) -> int:
    return max(1, min(int(multiply_adds / _LEAST_WORK), thread_count() if blas_is_held() else 1))


def blas_product(A: Array, B: Array) -> Array:
    """A @ B, for any large matrices, on BLAS's threads or else on ours."""
    out = np.empty((len(A), B.shape[1]), np.result_type(A, B))
    parts = _blas_parts(A.size * B.shape[1])

    def multiply(part: int) -> None:
        rows = slice(len(A) * part // parts, len(A) * (part + 1) // parts)
        np.matmul(A[rows], B, out=out[rows])

    in_parts(multiply, parts)
    return out


def times(F: Array, M: Array, out: Array | None = None) -> Array:
    """F @ M. `out` may be F."""
    return plus_times(None, F, M, out=out)


def plus_times(
    A: Array | None, F: Array, M: Array, *, scales: Array | None = None, out: Array | None = None
) -> Array:
    """A + F @ M, with each row multiplied by its scale. `out` may be A or F."""
    if out is None:
        out = np.empty((len(F), M.shape[1]), np.result_type(F, M, *([] if A is None else [A])))
    if out.dtype.kind == "c" or M.shape[1] == 1 < len(M):

        def rows(k: slice) -> Array:
            total = F[k] @ M if A is None else A[k] + F[k] @ M
            return total if scales is None else scales[k, None] * total

        return filled(out, rows, _row_size(F, M))
    A, F, M, scales = _ready(out.dtype, A, F, M, scales)
    kernels.tall.combine(A, None, None, 0.0, F, M, scales, out, thread_count())
    return out


def mixed(a: float, A: Array, b: float, B: Array) -> Array:
    """a A + b B."""
    if A.dtype.kind == "c":
        return a * A + b * B
    out = np.empty(A.shape, A.dtype)
    A, scales, B = _ready(out.dtype, A, np.full(A.shape[1], a), B)
    kernels.tall.combine(A, scales, B, b, None, None, None, out, thread_count())
    return out


def scaled(F: Array, scales: Array) -> Array:
    """F with each row multiplied by its scale."""
    if F.dtype.kind == "c":
        return scales[:, None] * F
    out = np.empty(F.shape, np.result_type(F, scales))
    F, scales = _ready(out.dtype, F, scales)
    kernels.tall.combine(F, None, None, 0.0, None, None, scales, out, thread_count())
    return out


def scaled_columns(F: Array, scales: Array, out: Array | None = None) -> Array:
    """F with each column multiplied by its scale."""
    if F.dtype.kind == "c":
        return np.multiply(F, scales, out=out)
    to = np.empty(F.shape, np.result_type(F, scales)) if out is None else out
    F, scales = _ready(to.dtype, F, scales)
    kernels.tall.combine(F, scales, None, 0.0, None, None, None, to, thread_count())
    return to


def place(F: Array, out: Array) -> Array:
    """`out`, with a copy of F in it. Their precisions may differ."""
    if F.dtype.kind == out.dtype.kind == "f":
        kernels.tall.copy(_ready(np.result_type(F), F)[0], out, thread_count())
    else:
        out[:] = F
    return out


def joined(*blocks: Array) -> Array:
    """The blocks side by side."""
    out = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), np.result_type(*blocks))
    for block, end in zip(blocks, itertools.accumulate(block.shape[1] for block in blocks), strict=True):
        place(block, out[:, end - block.shape[1] : end])
    return out


def stacked(top: Array, bottom: Array) -> Array:
    """One block above the other."""
    out = np.empty((len(top) + len(bottom), top.shape[1]), np.result_type(top, bottom))
    place(top, out[: len(top)])
    place(bottom, out[len(top) :])
    return out


def gram(F: Array, G: Array | None = None, weights: Array | None = None) -> Array:
    """F' diag(weights) G, where G is by default F. Weights must not be negative."""
    other = F if G is None else G
    dtype = np.result_type(F, other)
    if G is None and F.shape[1] >= _WIDE and weights is not None:
        return gram(scaled(F, np.sqrt(weights)))
    if G is None and F.shape[1] > 3 * _TILE:
        return _gram_by_tiles(F)
    if dtype.kind == "c" or other.shape[1] == 1 < F.shape[1] or (G is None and F.shape[1] >= _WIDE):

        def product(k: slice) -> Array:
            return F[k].conj().T @ (other[k] if weights is None else weights[k, None] * other[k])

        return functools.reduce(np.add, in_pieces(product, len(F), _row_size(F, other)))
    out = np.empty((F.shape[1], other.shape[1]))
    F, G, weights = _ready(dtype, F, G, weights)
    kernels.tall.gram(F, F if G is None else G, weights, out, thread_count())
    return out.astype(dtype, copy=False)


def column_products(F: Array, G: Array, weights: Array | None = None) -> Array:
    """The real part of the diagonal of F' diag(weights) G, in float64."""
    if F.dtype.kind == "c":
        return column_products(F.real, G.real, weights) + column_products(F.imag, G.imag, weights)
    out = np.empty(F.shape[1])
    F, G, weights = _ready(np.result_type(F, G), F, G, weights)
    kernels.tall.column_products(F, G, weights, out, thread_count())
    return out


def paired_rows(U: Array, V: Array, a: Array, b: Array, rows: Array, cols: Array) -> Array:
    """U[i] @ V[j] + a[i] + b[j] at some cells, in float64. A negative position adds nothing."""
    out = np.empty(len(rows))
    U, V, a, b = _ready(out.dtype, U, V, a, b)
    kernels.tall.paired_rows(U, V, a, b, as_indices(rows), as_indices(cols), out, thread_count())
    return out


def _ready(dtype: np.dtype, *arrays: Array | None) -> list[Any]:
    """The arrays as the kernels take them: in one precision, and with each row in one piece."""
    return [
        each
        if each is None or (each.dtype == dtype and each.strides[-1] == dtype.itemsize and each.flags.aligned)
        else np.array(each, dtype, order="C")
        for each in arrays
    ]


def _row_size(*factors: Array) -> int:
    width = max(1, *(factor.shape[1] for factor in factors))
    return min(width, PIECE // (_ASPECT * width))


def _gram_by_tiles(F: Array) -> Array:
    out = np.empty((F.shape[1], F.shape[1]), F.dtype)
    bands = [slice(first, first + _TILE) for first in range(0, len(out), _TILE)]
    tiles = list(itertools.combinations_with_replacement(bands, 2))
    parts = min(_blas_parts(len(F) * out.size / 2), len(tiles))

    def fill(part: int) -> None:
        for rows, cols in tiles[part::parts]:
            out[rows, cols] = tile = F[:, rows].conj().T @ F[:, cols]
            out[cols, rows] = tile.conj().T

    in_parts(fill, parts)
    return out
