"""Telling that a program is unbounded, or has an infimum that no matrix attains."""

import math

import numpy as np

from ._constraints import HOPELESS_GROWTH
from ._factors import inner
from ._function import Evaluation
from ._program import Point

_DOUBLINGS = 200  # of X, to 1e60 times its size, along which the objective must keep falling
_NOISE = 1e-12  # of a slope, relative to the terms that add up to it
_STEADY = 0.99  # a fall that shrinks no faster than this with each doubling adds up to infinity
_UNDERFLOW = 1e-100  # a slope that shrinks by this and then is 0 has underflowed, not reached a flat minimum
# A prediction this far out on a loss's falling tail is beyond any optimum that float64 can tell from
# infinity.
_RUNAWAY = 100.0
_PLUNGE = 1e28  # floors: a fall beside which the objective at X = 0 is lost in rounding
_FAR_PAST_BOUND = 250  # times the trace that was assumed
_UNBOUNDED = "the objective falls without limit, so the problem is unbounded. Raise lam, or constrain X."
_WAY_OUT = "Give a lam above 0, or add constraints."


def divergence(point: Point) -> str | None:
    """A sentence, if the point shows that the program has no solution."""
    program, facts = point.program, point.program.facts
    if point.value == -math.inf:
        return _UNBOUNDED
    if program.constraints:
        grown = point.trace / max(program.constraints.scales.largest_trace, program.trace_bound or 0)
        runs_away = grown > HOPELESS_GROWTH and facts.infimum == -math.inf
        return "X grows without limit, so the problem appears to be unbounded." if runs_away else None
    if program.lam < 0:  # a search for a definite slack, where only f can hold the trace
        return _UNBOUNDED if point.trace > _FAR_PAST_BOUND * (program.trace_bound or 0) else None
    promised = program.trace_bound is not None and point.trace <= 2 * program.trace_bound
    # Where f has a lower bound, a penalty stops every fall, and a quadratic has a minimum along every ray.
    if (
        promised
        or facts.strong_convexity > 0
        or (facts.infimum > -math.inf and (program.lam > 0 or facts.quadratic))
    ):
        return None
    reach = program.f.tail_reach(point.evaluation.U, point.evaluation.V)
    if reach > _RUNAWAY or (reach > 0 and point.objective <= program.floor):
        return (
            f"the loss keeps falling as predictions grow, and they have reached {reach:.3g} in size, so"
            f" the problem appears to have no minimiser. {_WAY_OUT}"
        )
    if facts.infimum == -math.inf and point.objective < -_PLUNGE * program.floor < 0:
        return _UNBOUNDED
    rank = point.rank
    for terms in sorted({min(rank, 1), rank} - {0}):
        if (unbounded := _follow(point, terms)) is None:
            continue
        if unbounded and facts.infimum == -math.inf:
            return _UNBOUNDED
        return f"the objective falls for ever as X grows, so the problem has no minimiser. {_WAY_OUT}"
    return None


def _follow(point: Point, terms: int) -> bool | None:
    """Keep doubling X's leading terms. If the objective never stops falling: whether it is unbounded.

    The slope is that of f and the penalty alone. A point's gradient includes the regulariser that balances
    U and V, whose rounding errors grow with X and would pass for a slope where f is flat.
    """
    program, variable, W = point.program, point.program.variable, point.factor
    falls: list[float] = []  # for each doubling
    for _ in range(_DOUBLINGS):
        W = np.hstack([math.sqrt(2) * W[:, :terms], W[:, terms:]])
        evaluation = program.f.at(*variable.factors(W))
        if not math.isfinite(evaluation.value):
            return True if evaluation.value == -math.inf else None
        gradient = variable.add_penalty_gradient(variable.gather(*evaluation.gradients()), W, program.lam)
        fall = -inner(gradient[:, :terms], W[:, :terms])
        if fall == 0 and falls and falls[-1] < _UNDERFLOW * falls[0]:
            return False
        if not (fall > 0 and (falls or fall > _NOISE * _slope_terms(evaluation, terms))):
            return None
        falls.append(fall)
    return falls[-1] >= _STEADY * falls[-2]


def _slope_terms(evaluation: Evaluation, terms: int) -> float:
    """Roughly the slope along the leading terms if nothing in it cancelled."""
    U, V = np.abs(evaluation.U[:, :terms]), evaluation.V[:, :terms]
    scrambled = V * np.random.default_rng(0).standard_normal(V.shape)
    return inner(U, np.abs(evaluation.gradient_matrix().times(scrambled)))
