"""Steps on a factor's rank-one terms that sweeps take slowly, but that cost only small dense algebra.

The loss cannot tell U V' from (U T)(V T^-T)', nor an offset from a constant column of a factor, so along
those directions only the penalty has a gradient. Once `best_gauge` has balanced the factor, its `Terms` say
which should change size, which are spare, and the gap to expect.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._checks import Array
from .._program._factors import balancing
from .._program._metrics import Ridge

# A sweep moves a term's size by about the share curvature * size / lam of its error. Below this share, it
# needs help.
_SLOW = 0.03
# A spare term is kept so small that it changes the gradient by this share of lam.
_FAINT = 1e-5
_FADED = 30  # times that size, below which it may be dropped
_FAR_OFF = 0.3  # of a size; smaller corrections only disturb the momentum
_TINY = np.finfo(float).tiny


class Resizing(NamedTuple):
    """What to do with each term."""

    scales: Array
    margins: Array
    spare: Array  # it should vanish, but is kept faint, so that sweeps turn it to any direction of descent
    faded: Array  # it is spare, and already so faint that dropping it changes nothing
    settled: bool  # whether no other term changes by more than half


@dataclass(frozen=True)
class Terms:
    """X = sum of sizes[k] u[k] v[k]', for orthonormal u and v.

    `slack` is sym(u' G v) + lam I. `curvatures` is the loss's second derivative in each size.
    """

    lam: float
    sizes: Array
    slack: Array
    curvatures: Array

    def margins(self, gap: float, value: float) -> Array:
        """A share of lam to take off each term's penalty, which makes a rough point easier to certify.

        A negative eigenvalue of the slack costs the bound that much times the sum of all sizes, but a
        positive one only times its own term's size. Errors go as size^-1/2, so margins do too, and together
        they cost at most `gap`. The objective changes only in second order.
        """
        roots = np.sqrt(self.sizes)
        return np.minimum(gap * value / (self.lam * roots.sum() * roots), min(gap / 3, 1e-4) ** 0.5)

    def resizing(self, margins: Array, step_scale: float) -> Resizing:
        """Take a Newton step, shortened by `step_scale`, on each size that is far off and slow to change."""
        sizes, curvatures = self.sizes, np.maximum(self.curvatures, _TINY)
        slow = (self.curvatures > 0) & (curvatures * sizes < _SLOW * self.lam)
        step = np.where(slow, step_scale * self.slack.diagonal() / curvatures, 0)
        faint = np.minimum(sizes, _FAINT * self.lam / curvatures)
        spare = (step > 0) & (sizes - step <= faint)
        margins = np.where(spare, 0, margins)  # or a term would revive, lose its margin, and die again
        step -= np.where(slow, step_scale * self.lam * margins / curvatures, 0)
        wanted = np.where(np.abs(step) > _FAR_OFF * sizes, sizes - step, sizes)
        scales = np.where(spare, faint, np.maximum(wanted, faint)) / sizes
        faded = spare & (sizes <= _FADED * faint)
        return Resizing(scales, margins, spare, faded, bool((faded | (np.abs(scales - 1) <= 0.5)).all()))

    def gap(self, value: float, *, with_outliers: bool = False) -> float:
        """The gap that a proof would give, if no direction of descent lies outside the terms.

        The proof scales the gradient down to make the slack semidefinite. That costs the same share of the
        penalty and, where outliers make up the loss, of the loss too.
        """
        lowest = min(0.0, float(np.linalg.eigvalsh(self.slack).min(initial=0)))
        exposed = value / self.lam if with_outliers else self.sizes.sum()
        return float(self.sizes @ self.slack.diagonal() - lowest * exposed) / value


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
    if not rank:
        return Tu, Tv, lams
    if short.ridge is not None:
        _shift(Tu, Tv, long.penalty, short.ridge, rank + 1, lams, center)
    if long.ridge is not None:
        _shift(Tv, Tu, short.penalty, long.ridge, rank, lams, 0.0)
    left, right = Tu[:, :rank], Tv[:, :rank]
    Bu, Bv, sizes = balancing(_root(left.T @ long.penalty @ left), _root(right.T @ short.penalty @ right))
    return np.concatenate([left @ Bu, Tu[:, rank:]], 1), np.concatenate([right @ Bv, Tv[:, rank:]], 1), sizes


def _shift(
    own: Array, other: Array, penalty: Array, ridge: Array, place: int, lams: Array, center: float
) -> None:
    """Add the best constant to each of one factor's columns, and take the change out of the other's offsets.

    Column `place` holds ones in `own` and the offsets in `other`. Both transforms are updated in place, and
    `own` has not yet changed its terms.
    """
    rank = len(lams)
    terms, offsets = other[:, :rank], other[:, place] - center * other[:, 2 * rank + 1 - place]
    if not (lams.any() or ridge.any()):  # with no penalty at all, centre the columns
        lams = np.ones(rank)
    weighted = terms.T @ ridge
    matrix = weighted @ terms
    matrix.flat[:: rank + 1] += penalty[place, place] * lams
    *_, shift, is_singular = lapack.dgesv(matrix, weighted @ offsets - lams * penalty[place, :rank])
    if not is_singular:
        own[place, :rank] = shift
        other[:, place] -= terms @ shift


def _root(gram: Array) -> Array:
    """An R with R'R = gram, accurate however the columns are scaled."""
    root, is_singular = lapack.dpotrf(gram)
    if not is_singular:
        return root
    lengths = np.sqrt(np.maximum(gram.diagonal(), _TINY))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths
