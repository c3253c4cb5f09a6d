"""A bound for a sum f = g + <C, X>, which has no infimum, where the penalty outweighs the linear part.

Suppose that the slack S0 of <C, X> and the penalty alone has no eigenvalue below a margin d > 0. Scaling only
g's gradient by a share s gives the slack s S + (1 - s) S0, which is positive semidefinite for
s = d / (d - lowest). So d plays the part that lam plays for g alone.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from ._factors import ROUNDING
from ._function import Evaluation, Function

_LARGEST_DECOMPOSED = 1000  # rows, which take about 0.1 s
_FLOORS: WeakKeyDictionary[Function, dict[bool, float]] = WeakKeyDictionary()


def linear_slack_floor(f: Function, *, symmetric: bool) -> float:
    """d less lam, or -inf unless f is such a sum and g has an infimum."""
    known = _FLOORS.setdefault(f, {})
    if symmetric not in known:
        known[symmetric] = _linear_slack_floor(f, symmetric)
    return known[symmetric]


def _linear_slack_floor(f: Function, symmetric: bool) -> float:
    costs = [weight * sp.csr_array(part.cost) for weight, part in f.parts if part.has_explicit_cost]
    infimums = [part.facts.infimum for _, part in f.parts if not part.has_explicit_cost]
    if not (costs and infimums and min(infimums) > -math.inf):
        return -math.inf
    C = sum(costs[1:], costs[0])
    slack = (C + C.conj().T) / 2 if symmetric else sp.block_array([[None, C], [C.conj().T, None]])
    sums, diagonal = abs(slack).sum(axis=1), slack.diagonal().real
    floor = (diagonal + np.abs(diagonal) - sums).min()  # Gershgorin's
    if len(sums) <= _LARGEST_DECOMPOSED and floor < diagonal.min():
        floor = np.linalg.eigvalsh(slack.toarray())[0]
    return float(floor - ROUNDING * len(sums) * sums.max())


def support_beside_linear(evaluation: Evaluation, share: float) -> float:
    """g's support, plus what the pairing share <G, X> takes off for the linear part."""
    return sum(
        weight * (share * part.value if part.function.has_explicit_cost else part.support(share))
        for weight, part in evaluation.parts
    )
