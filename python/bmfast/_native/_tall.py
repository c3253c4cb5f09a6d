"""Dense algebra on tall factors. BLAS is held to one thread during a solve, so here rows are shared out."""

import functools

import numpy as np

from .._checks import Array
from ._pieces import in_pieces


def _width(*factors: Array) -> int:
    """A piece has at least as many rows as the small matrices, or handling those would dominate."""
    return min(max(factor.shape[1] for factor in factors), 128)


def times(F: Array, T: Array) -> Array:
    """F @ T."""
    out = np.empty((len(F), T.shape[1]), np.result_type(F, T))
    in_pieces(lambda rows: np.matmul(F[rows], T, out=out[rows]), len(F), _width(F, T))
    return out


def gram(F: Array, G: Array | None = None, weights: Array | None = None) -> Array:
    """F' diag(weights) G, where G is by default F."""

    def product(rows: slice) -> Array:
        left, right = F[rows], (F if G is None else G)[rows]
        return left.conj().T @ (right if weights is None else weights[rows, None] * right)

    return functools.reduce(np.add, in_pieces(product, len(F), _width(F, F if G is None else G)))
