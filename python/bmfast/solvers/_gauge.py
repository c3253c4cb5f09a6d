"""Steps that alternating sweeps take slowly, but that cost only small dense algebra.

The loss cannot tell U V' from (U T)(V T^-T)', nor an offset from a constant column of a factor, so along
those directions only the penalty has a gradient.
"""

from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._program._factors import balancing
from .._program._metrics import Ridge


class Grams(NamedTuple):
    """The Gram matrices of one side's factor, under its penalty and, with offsets, under their ridge."""

    penalty: Array
    ridge: Array | None

    @classmethod
    def of(cls, factor: Array, used: int, penalty: Ridge, offsets: Ridge | None) -> "Grams":
        return cls(
            penalty.gram(factor)[:used, :used], offsets.gram(factor)[:used, :used] if offsets else None
        )


def best_gauge(long: Grams, short: Grams, lams: Array, center: float) -> tuple[Array, Array, Array]:
    """Matrices to multiply [U a 1] and [V 1 b] by, and the terms' sizes. `lams` is each term's penalty."""
    used, rank = len(long.penalty), len(lams)
    Tu, Tv = np.eye(used), np.eye(used)
    if short.ridge is not None:
        _shift(Tu, Tv, long.penalty, short.ridge, rank + 1, lams, center)
    if long.ridge is not None:
        _shift(Tv, Tu, short.penalty, long.ridge, rank, lams, 0.0)
    left, right = Tu[:, :rank], Tv[:, :rank]
    Bu, Bv, sizes = balancing(_root(left.T @ long.penalty @ left), _root(right.T @ short.penalty @ right))
    return np.hstack([left @ Bu, Tu[:, rank:]]), np.hstack([right @ Bv, Tv[:, rank:]]), sizes


def _shift(
    own: Array, other: Array, penalty: Array, ridge: Array, place: int, lams: Array, center: float
) -> None:
    """Add the best constant to each of one factor's columns, and take the change out of the other's offsets.

    Column `place` holds ones in `own` and the offsets in `other`. Both transforms are updated in place.
    """
    rank = len(lams)
    ones, terms = own[:, place], other[:, :rank]
    offsets = other[:, place] - center * other[:, 2 * rank + 1 - place]
    if not (lams.any() or ridge.any()):  # with no penalty at all, centre the columns
        lams = np.ones(rank)
    matrix = terms.T @ ridge @ terms + (ones @ penalty @ ones) * np.diag(lams)
    try:
        shift = np.linalg.solve(matrix, terms.T @ ridge @ offsets - lams * (ones @ penalty @ own[:, :rank]))
    except np.linalg.LinAlgError:
        return
    own[:, :rank] += np.outer(ones, shift)
    other[:, place] -= terms @ shift


def _root(gram: Array) -> Array:
    """An R with R'R = gram, accurate however the columns are scaled."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    scaled = gram / lengths / lengths[:, None]
    try:
        return np.linalg.cholesky(scaled).T * lengths
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths
