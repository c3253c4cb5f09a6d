"""Dense algebra on tall factors, shared among threads here because BLAS is held to one during a solve."""

import functools
import itertools

import numpy as np

from .._checks import Array
from ._pieces import PIECE, in_pieces

_ASPECT = 8  # a piece is this many times as tall as it is wide, or handling the small matrix would dominate
_TILE = 256  # columns, enough for BLAS to reach its full speed


def _row_size(*factors: Array) -> int:
    width = max(1, *(factor.shape[1] for factor in factors))
    return min(width, PIECE // (_ASPECT * width))


def times(F: Array, T: Array, out: Array | None = None) -> Array:
    """F @ T."""
    to = np.empty((len(F), T.shape[1]), np.result_type(F, T)) if out is None else out
    in_pieces(lambda rows: np.matmul(F[rows], T, out=to[rows]), len(F), _row_size(F, T))
    return to


def scaled(F: Array, scales: Array) -> Array:
    """F with each row multiplied by its scale."""
    out = np.empty(F.shape, np.result_type(F, scales))
    in_pieces(lambda rows: np.multiply(F[rows], scales[rows, None], out=out[rows]), len(F), F.shape[1])
    return out


def scaled_columns(F: Array, scales: Array, out: Array | None = None) -> Array:
    """F with each column multiplied by its scale."""
    to = np.empty(F.shape, np.result_type(F, scales)) if out is None else out
    in_pieces(lambda rows: np.multiply(F[rows], scales, out=to[rows]), *F.shape)
    return to


def joined(*blocks: Array) -> Array:
    """The blocks side by side."""
    out = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), np.result_type(*blocks))
    in_pieces(lambda rows: np.concatenate([b[rows] for b in blocks], 1, out[rows]), len(out), out.shape[1])
    return out


def gram(F: Array, G: Array | None = None) -> Array:
    """F' G, where G is by default F."""
    if G is None and F.shape[1] > 3 * _TILE:
        return _gram_by_tiles(F)
    other = F if G is None else G
    products = in_pieces(lambda rows: F[rows].conj().T @ other[rows], len(F), _row_size(F, other))
    return functools.reduce(np.add, products)


def _gram_by_tiles(F: Array) -> Array:
    out = np.empty((F.shape[1], F.shape[1]), F.dtype)
    bands = [slice(first, first + _TILE) for first in range(0, len(out), _TILE)]
    tiles = list(itertools.combinations_with_replacement(bands, 2))

    def fill(piece: slice) -> None:
        for rows, cols in tiles[piece]:
            out[rows, cols] = tile = F[:, rows].conj().T @ F[:, cols]
            out[cols, rows] = tile.conj().T

    in_pieces(fill, len(tiles), PIECE)
    return out
