"""Steps that alternating sweeps take slowly, but that cost only small dense algebra.

The loss cannot tell U V' from (U T)(V T^-T)', nor an offset from a constant column of a factor, so along those
directions only the penalty pulls. And a term whose size is near 0 grows or dies only geometrically.
"""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._problems._factors import balancing

# A term is resized when one Newton step on its size would change it by more than this share.
_FAR_OFF = 0.5


@dataclass(frozen=True)
class Grams:
    """F' diag(w) F for one side's factor F, under the weights of its penalty, its ridge and its loss."""

    penalty: Array
    ridge: Array | None
    mass: Array
    total_mass: float

    @classmethod
    def of(cls, factor: Array, penalty: Array, ridge: Array, mass: Array, *, offsets: bool) -> "Grams":
        def gram(weights: Array) -> Array:
            if (weights == weights[0]).all():
                return float(weights[0]) * (factor.T @ factor).astype(float)
            scaled = np.sqrt(weights)[:, None] * factor
            return (scaled.T @ scaled).astype(float)

        return cls(gram(penalty), gram(ridge) if offsets else None, gram(mass), float(mass.sum(dtype=float)))


def best_gauge(
    long: Grams, short: Grams, pairing: Array, rank: int, lam: float, intercept: float
) -> tuple[Array, Array, bool]:
    """Matrices to multiply [U a 1] and [V 1 b] by, and whether they change X. `pairing` is U' G V."""
    used = len(pairing)
    Tu, Tv = np.eye(used), np.eye(used)
    if short.ridge is not None:
        _shift(Tu, Tv, long.penalty, short.ridge, rank, rank + 1, lam, intercept)
    if long.ridge is not None:
        _shift(Tv, Tu, short.penalty, long.ridge, rank, rank, lam, 0.0)

    left, right = Tu[:, :rank], Tv[:, :rank]
    Bu, Bv, sizes = balancing(_root(left.T @ long.penalty @ left), _root(right.T @ short.penalty @ right))
    left, right = left @ Bu, right @ Bv

    # A Newton step on each term's size, with the curvature that evenly spread observations would give.
    slopes = np.einsum("ik,ik->k", left, pairing @ right) + lam * sizes
    bends = np.einsum("ik,ik->k", left, long.mass @ left) * np.einsum("ik,ik->k", right, short.mass @ right)
    change = np.divide(-slopes * long.total_mass, bends, out=np.zeros_like(bends), where=bends > 0)
    resized = (np.abs(change) > _FAR_OFF) & (bends < 0.1 * lam * sizes * long.total_mass)
    scales = np.sqrt(np.where(resized, np.clip(1 + change, 0, 16), 1))
    left, right = (left * scales)[:, scales > 0], (right * scales)[:, scales > 0]
    return np.hstack([left, Tu[:, rank:]]), np.hstack([right, Tv[:, rank:]]), bool(resized.any())


def _shift(
    own: Array,
    other: Array,
    penalty: Array,
    ridge: Array,
    rank: int,
    place: int,
    lam: float,
    intercept: float,
) -> None:
    """Add the best constant to each of one factor's columns, and take the change out of the other's offsets.

    Column `place` holds ones in `own` and the offsets in `other`. Both transforms are updated in place.
    """
    ones, terms = own[:, place], other[:, :rank]
    offsets = other[:, place] - intercept * other[:, 2 * rank + 1 - place]
    lam = lam or float(not ridge.any())  # with no penalty at all, centre the columns
    matrix = terms.T @ ridge @ terms + lam * (ones @ penalty @ ones) * np.eye(rank)
    try:
        shift = np.linalg.solve(matrix, terms.T @ ridge @ offsets - lam * own[:, :rank].T @ penalty @ ones)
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
