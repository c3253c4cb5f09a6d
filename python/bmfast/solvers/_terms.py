"""Steps on a factor's rank-one terms that sweeps take slowly, but that cost only small dense algebra.

The loss cannot tell U V' from (U T)(V T^-T)', nor an offset from a constant column of a factor, so along
those directions only the penalty has a gradient. Once `best_gauge` has balanced the factor, its `Terms` say
which should change size, which are spare, and the gap to expect.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._program._factors import balancing
from .._program._metrics import Ridge

# A sweep moves a term's size by about the share curvature * size / lam of its error. Below this share, it
# needs help.
_SLOW = 0.03
# A spare term is kept so small that it changes the gradient by this share of lam.
_FAINT = 1e-5
_FAR_OFF = 0.3  # of a size; smaller corrections only disturb the momentum


class Resizing(NamedTuple):
    """What to do with each term."""

    scales: Array
    margins: Array
    spare: Array  # it should vanish, but is kept faint, so that sweeps turn it to any direction of descent
    faded: Array  # it is spare, and already so faint that dropping it changes nothing

    @property
    def settled(self) -> bool:
        return bool((self.faded | (np.abs(self.scales - 1) <= 0.5)).all())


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
        sizes, curvatures = self.sizes, np.maximum(self.curvatures, np.finfo(float).tiny)
        slow = (self.curvatures > 0) & (curvatures * sizes < _SLOW * self.lam)
        step = np.where(slow, step_scale * self.slack.diagonal() / curvatures, 0)
        faint = np.minimum(sizes, _FAINT * self.lam / curvatures)
        spare = (step > 0) & (sizes - step <= faint)
        margins = np.where(spare, 0, margins)  # or a term would revive, lose its margin, and die again
        step -= np.where(slow, step_scale * self.lam * margins / curvatures, 0)
        wanted = np.where(np.abs(step) > _FAR_OFF * sizes, sizes - step, sizes)
        scales = np.where(spare, faint, np.maximum(wanted, faint)) / sizes
        return Resizing(scales, margins, spare, spare & (sizes <= 30 * faint))

    def gap(self, value: float, *, warily: bool = False) -> float:
        """The gap that a proof would give, if no direction of descent lies outside the terms.

        The proof scales the gradient down to make the slack semidefinite. That costs the same share of the
        penalty and, where outliers make up the loss, of the loss too, which `warily` allows for.
        """
        lowest = min(0.0, float(np.linalg.eigvalsh(self.slack).min(initial=0)))
        exposed = value / self.lam if warily else self.sizes.sum()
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
