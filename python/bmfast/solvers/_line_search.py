"""A line search that keeps working when changes of the value are lost in rounding."""

import math

from .._checks import Array
from .._program import Point
from .._program._factors import inner

_SUFFICIENT = 1e-4
_NOISE = 1e-13  # of a value, relative to its size


def line_search(point: Point, direction: Array, length: float = 1.0) -> tuple[Point, float] | None:
    """A lower point along a direction of descent and the step's length, or None if none is found."""
    program, slope = point.program, inner(point.gradient, direction)
    if not slope < 0:
        return None
    best = None
    for _ in range(50):
        trial = program.at(program.manifold.retract(point.factor + length * direction))
        change = trial.value - point.value
        if not math.isfinite(change):  # outside the domain
            if best:
                return best
            length /= 4
            continue
        new_slope = inner(trial.gradient, direction)
        if abs(change) <= _NOISE * point.magnitude:
            change = length * (slope + new_slope) / 2  # the slopes still have digits left
        if change <= _SUFFICIENT * length * slope and (not best or trial.value <= best[0].value):
            best = trial, length
            if new_slope >= 0.9 * slope or length > 1e6:
                return best
            length *= 4
        elif best:
            return best
        else:
            length *= min(0.5, max(0.05, -slope * length / (2 * (change - slope * length))))
    return best
