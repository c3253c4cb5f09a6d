"""Telling that a program is unbounded, or has an infimum that no matrix attains."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ._problem import Point

_DOUBLINGS = 30  # of X, along which the objective must keep falling
_UNDERFLOW = 1e-100  # a slope that shrinks by this and then is 0 has underflowed, not reached a flat minimum
# A prediction this far out on a loss's falling tail is beyond any optimum that float64 can tell from
# infinity.
_RUNAWAY = 100.0
_PLUNGE = 1e28  # floors: a fall beside which the objective at X = 0 is lost in rounding
_UNBOUNDED = "the objective falls without limit, so the problem is unbounded. Raise lam, or constrain X."
_WAY_OUT = "Give a lam above 0, or add constraints."


def divergence(point: Point) -> str | None:
    """A sentence, if the point shows that the program has no solution."""
    problem, f = point.problem, point.problem.f
    promised = problem.trace_bound is not None and point._trace <= 2 * problem.trace_bound
    if promised or f.strong_convexity > 0 or (problem.lam > 0 and f.infimum > -math.inf):
        return None
    reach = f._tail_reach(point._evaluation.U, point._evaluation.V)
    if reach > _RUNAWAY or (reach > 0 and point.objective <= problem._floor):
        return (
            f"the loss keeps falling as predictions grow, and they have reached {reach:.3g} in size, so"
            f" the problem appears to have no minimiser. {_WAY_OUT}"
        )
    if f.infimum == -math.inf and point.objective < -_PLUNGE * problem._floor < 0:
        return _UNBOUNDED
    rank = problem._rank(point.factor)
    for terms in sorted({min(rank, 1), rank} - {0}):
        if (unbounded := _follow(point, terms)) is None:
            continue
        if unbounded and f.infimum == -math.inf:
            return _UNBOUNDED
        return f"the objective falls for ever as X grows, so the problem has no minimiser. {_WAY_OUT}"
    return None


def _follow(point: Point, terms: int) -> bool | None:
    """Keep doubling X's leading terms. If the objective never stops falling: whether it is unbounded."""
    problem, W = point.problem, point.factor
    falls: list[float] = []  # for each doubling
    for _ in range(_DOUBLINGS):
        W = np.hstack([math.sqrt(2) * W[:, :terms], W[:, terms:]])
        if problem._retract(W) is not W:
            return None
        trial = problem._at(W)
        if trial.value == -math.inf:
            return True
        fall = (
            -float(np.vdot(trial.gradient[:, :terms], W[:, :terms]).real) if trial.value < math.inf else -1.0
        )
        if fall == 0 and falls and falls[-1] < _UNDERFLOW * falls[0]:
            return False
        if not fall > 0:
            return None
        falls.append(fall)
    return falls[-1] >= 0.99 * falls[-2]
